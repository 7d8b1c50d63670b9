"""Markdown tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from benchmarks.speed.timing import Run


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def comparison(title: str, results: dict[str, dict[str, Run]], against: Sequence[str] | None = None) -> None:
    """A row for each workload. The ratio is to the fastest of `against`, or of all the peers."""
    names = list(dict.fromkeys(name for runs in results.values() for name in runs))
    ratios = {work: ratio(runs, against) for work, runs in results.items()}
    for what, show in ("time", cell), ("peak memory in MB", _memory), ("gap", _gap):
        rows = [
            [work, *(show(runs[name]) if name in runs else "–" for name in names)]
            for work, runs in results.items()
        ]
        if show is cell:
            rows = [[*row, f"**{ratios[row[0]]:.1f}×**"] for row in rows]
        table(f"{title}: {what}", ["Work", *names, *["Speed-up"] * (show is cell)], rows)
    if len(ratios) > 1:
        mean = math.exp(sum(map(math.log, ratios.values())) / len(ratios))
        print(f"\nGeometric mean {mean:.1f}×, least {min(ratios.values()):.1f}×.", flush=True)


def ratio(runs: dict[str, Run], against: Sequence[str] | None) -> float:
    peers = [
        run.seconds for name, run in runs.items() if name != "svmqp" and (not against or name in against)
    ]
    fastest = min((seconds for seconds in peers if not math.isnan(seconds)), default=math.nan)
    return fastest / runs["svmqp"].seconds


def cell(run: Run) -> str:
    if run.answer is None:
        return run.note if math.isnan(run.seconds) else f"> {run.seconds:g} s"
    remark = ", not certified" if run.answer.certified is False else ""
    return duration(run.seconds) + remark


def _memory(run: Run) -> str:
    return "–" if run.answer is None else f"{run.megabytes:,.0f}"


def _gap(run: Run) -> str:
    return "–" if run.answer is None else f"{run.gap:.0e}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
