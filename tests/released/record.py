"""Record a release's pickles and saved models: `python -m tests.released.record CHECKOUT VERSION`."""

import json
import pickle
import sys
from pathlib import Path


def record(checkout, version):
    sys.path.insert(0, checkout)
    import svmqp as sq
    from tests.released.objects import build, report

    assert Path(sq.__file__).is_relative_to(Path(checkout).resolve())
    folder, lines = Path(__file__).parent / version, []
    folder.mkdir()  # what a release recorded is never recorded again
    for name, (thing, rows) in build().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
        if isinstance(thing, sq.Model):
            sq.io.save(thing, folder / f"{name}.svmqp")
        entry = {"name": name, "rows": rows.tolist(), "report": report(thing, rows)}
        lines.append(json.dumps(entry) + "\n")
    (folder / "expected.jsonl").write_text("".join(lines))
    record_analyses(folder)


def record_analyses(folder):
    import cvxpy

    from tests.released.analyses import build, report

    reports = {}
    for name, thing in build().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
        reports[name] = report(name, thing)
    (folder / "analyses.json").write_text(json.dumps({"cvxpy": cvxpy.__version__, "reports": reports}) + "\n")


if __name__ == "__main__":
    record(*sys.argv[1:])
