"""The command's words for the cures that errors and warnings name."""

from __future__ import annotations

from svmqp.errors import _CureName

_FITTING = "train compare select"

# One wording for every command, or one for those that have the flag. `{}` stands for the cure's value.
# An empty or missing wording leaves the cure out.
WORDS: dict[_CureName, str | dict[str, str]] = {
    "another solver": "",
    "attribute": "",
    "cache_mb": {"train": "-m"},
    "cv": "",
    "decimal": "--decimal {}",
    "encoding": "--encoding",
    "explicit features": {_FITTING: "Use -t 0, -t 1 or --penalty ridge."},
    "fewer folds": {"train select": "Use fewer folds, with -v."},
    "format": {"train select": "--format {}"},
    "header": "--header",
    "ignore": "--ignore {}",
    "label": "--label {}",
    "larger tol": {"train": "accept a larger -e"},
    "less memory": {"train": "a smaller cache with -m"},
    "many classes": "svmqp train or svmqp select",
    "n_jobs": {"select": "--jobs"},
    "no header": "--no-header",
    "one_based": "--no-zero-based",
    "prepare": {
        _FITTING: "Or pass --prepare, which turns text into indicators and fills gaps.",
        "predict": "Or use a model from `svmqp train --prepare`, which takes text and gaps.",
    },
    "probabilities": {"predict": "Train with -b 1."},
    "scoring": {"select": "--scoring"},
    "separator": "--separator",
    "sheet": "--sheet",
    "soft margin": {"train compare": "use -c instead of --hard"},
    "standardise": {_FITTING: "pass --scale"},
    "tol": {"train": "-e"},
    "wider grid": {"select": "Extend the grid that way, with -c and -g."},
    "zero_based": "--zero-based",
}


def words_of(command: str) -> dict[_CureName, str]:
    return {
        name: words if isinstance(words, str) else "".join(words[key] for key in words if command in key)
        for name, words in WORDS.items()
    }
