"""Time svmqp against its peers, and print Markdown tables. Progress goes to standard error."""

from __future__ import annotations

import argparse
import math
import os
import platform
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path

import scipy.sparse as sp

from benchmarks.speed import contenders as call
from benchmarks.speed import workloads
from benchmarks.speed.gaps import fill_gaps
from benchmarks.speed.report import cell, comparison, duration, table
from benchmarks.speed.startup import startup_seconds
from benchmarks.speed.timing import Contender, Run, measure
from benchmarks.speed.workloads import Work

CVXPY_KERNEL_ROWS = 1000
CVXPY_LINEAR_ROWS = 5000
TEXT_GAP = 1e-6


def race(work: Work, peers: dict[str, Contender], cap: float) -> dict[str, Run]:
    runs = measure({"svmqp": call.svmqp, **peers}, work, cap)
    fill_gaps(work, runs.values())
    return runs


def rbf(data: Path | None, cap: float) -> None:
    results = {}
    for work in workloads.rbf_works(data):
        peers: dict[str, Contender] = {"SVC, dense": partial(call.svc, dense=True)}
        if sp.issparse(work.X):
            peers["SVC, sparse"] = call.svc
        peers |= {"LIBSVM": call.libsvm, "intelex": partial(call.svc, dense=True, intel=True)}
        results[work.name] = race(work, peers, cap)
    comparison("RBF kernel", results)
    rows = [
        [
            work,
            name,
            duration(run.predict_seconds),
            f"{run.predict_seconds / runs['svmqp'].predict_seconds:.1f}×",
        ]
        for work, runs in results.items()
        for name, run in runs.items()
        if not math.isnan(run.predict_seconds)
    ]
    table("RBF prediction on the test rows", ["Work", "Library", "Time", "Against svmqp"], rows)
    work = next(workloads.rbf_works(data))
    rows_kept = slice(None, None, len(work.y) // CVXPY_KERNEL_ROWS)
    X, y = work.X[rows_kept][:CVXPY_KERNEL_ROWS], work.y[rows_kept][:CVXPY_KERNEL_ROWS]
    work = replace(work, name=f"{work.name}, {len(y):,} rows", X=X, y=y)
    runs = race(work, {"SVC": call.svc, "CVXPY": call.cvxpy}, cap)
    comparison("RBF kernel, at a size that plain CVXPY can take", {work.name: runs})


def linear(data: Path | None, cap: float) -> None:
    results = {}
    for work in workloads.linear_works(data):
        peers: dict[str, Contender] = {
            "LinearSVC": call.linear_svc,
            "LIBLINEAR": call.liblinear,
            "ReHLine": call.rehline,
        }
        if len(work.y) <= CVXPY_LINEAR_ROWS:
            peers["CVXPY"] = call.cvxpy
        results[work.name] = race(work, peers, cap / 10)
    comparison("Linear", results, ["LinearSVC"])


def text(data: Path | None, cap: float) -> None:
    work = Work(
        "200,000 × 100,000, 50 entries a row", *workloads.words(200_000, 100_000, 50), intercept=False
    )
    runs = race(work, {"LIBLINEAR, default": call.liblinear}, cap)
    name = f"LIBLINEAR to a gap of {TEXT_GAP:.0e}"
    for tol in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6):  # the loosest that gets there
        runs |= measure({name: partial(call.liblinear, tol=tol)}, work, cap)
        fill_gaps(work, runs.values())
        if not runs[name].gap > TEXT_GAP:
            break
    comparison("Text-like data, no intercept", {work.name: runs}, [name])


def constraints(data: Path | None, cap: float) -> None:
    work = (
        Work("shuttle", *workloads.shuttle(data))
        if data
        else Work("clusters", *workloads.clusters(50_000, 9))
    )
    contenders: dict[str, Contender] = {"svmqp": partial(call.svmqp, constrained=True)}
    contenders |= {name: partial(call.full_program, solver=name.upper()) for name in ("Clarabel", "ECOS")}
    runs = measure(contenders, work, cap)
    fill_gaps(work, runs.values(), constrained=True)
    comparison("Sign and norm constraints, against the full program", {work.name: runs})


def scale(data: Path | None, cap: float) -> None:
    rows, seconds = [], []
    for count in (100_000, 1_000_000):
        work = Work(f"linear, {count:,} × 50", *workloads.clusters(count, 50))
        run = race(work, {}, cap)["svmqp"]
        seconds.append(run.seconds)
        growth, memory = seconds[-1] / seconds[0], run.megabytes * 2**20 / work.X.nbytes
        remark = f"{growth:.1f}× the time, {memory:.1f}× the data's memory"
        rows.append([work.name, cell(run), f"{run.megabytes:,.0f}", remark if len(seconds) > 1 else ""])
    work = Work("RBF, 100,000 × 20", *workloads.clusters(100_000, 20), gamma=1 / 20)
    run = race(work, {}, 10 * cap)["svmqp"]
    rows.append([work.name, cell(run), f"{run.megabytes:,.0f}", f"a cache budget of {call.CACHE_MB:,} MB"])
    table("Scale, on generated data", ["Work", "svmqp", "MB", ""], rows)


def startup(data: Path | None, cap: float) -> None:
    table(
        "Start-up", ["Stage", "Time"], [[stage, duration(time)] for stage, time in startup_seconds().items()]
    )


def describe_machine() -> str:
    cpuinfo, processor = Path("/proc/cpuinfo"), platform.processor()
    if cpuinfo.exists():
        processor = (
            cpuinfo.read_text().partition("model name")[2].partition("\n")[0].strip("\t :") or processor
        )
    wanted = {
        "numpy",
        "numba",
        "cvxpy",
        "scikit-learn",
        "scikit-learn-intelex",
        "libsvm-official",
        "liblinear-official",
        "rehline",
    }
    versions = sorted({f"{d.name} {d.version}" for d in metadata.distributions() if d.name.lower() in wanted})
    return f"{processor}, {os.cpu_count()} CPUs, Python {platform.python_version()}; {', '.join(versions)}."


def main() -> None:
    parts = {part.__name__: part for part in (rbf, linear, text, constraints, scale, startup)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with uci/ and libsvm/; without it, data is generated"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the tables to make")
    parser.add_argument(
        "--cap", type=float, default=60.0, help="seconds for one fit; a tenth for a linear one"
    )
    arguments = parser.parse_args()
    if arguments.data and not all((arguments.data / name).is_dir() for name in ("uci", "libsvm")):
        parser.error(f"{arguments.data} must hold the folders uci and libsvm.")
    print(describe_machine())
    for name in arguments.only:
        parts[name](arguments.data, arguments.cap)


if __name__ == "__main__":
    main()
