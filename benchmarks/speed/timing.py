"""One contender on one workload, in a process of its own, so that its memory and threads are its own too."""

from __future__ import annotations

import math
import multiprocessing
import os
import pickle
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.speed.contenders import Answer, Fit
from benchmarks.speed.workloads import Work

_ROUNDS = 3
_COMPARED = ("svmqp", "LinearSVC")  # named in a ratio, however slow
_REPEAT_SECONDS = 0.3  # a quicker fit is repeated for this long, and counts as its median
_OUTRUN = 2  # a peer that takes this many times as long as another is timed only once

Contender = Callable[[Work], Fit]


@dataclass
class Run:
    seconds: float = math.nan  # the cap, if `note` says that it was reached
    megabytes: float = math.nan
    answer: Answer | None = None
    predict_seconds: float = math.nan
    note: str = ""
    gap: float = math.nan


def measure(contenders: dict[str, Contender], work: Work, cap: float) -> dict[str, Run]:
    """The median of three interleaved runs of each."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work.pickle")
        with path.open("wb") as file:
            pickle.dump(work, file, protocol=5)
        rounds: dict[str, list[Run]] = {name: [] for name in contenders}
        for _ in range(_ROUNDS):
            for name in _still_in_the_race(rounds):
                print(f"{work.name}: {name}", file=sys.stderr, flush=True)
                rounds[name].append(_in_a_process(contenders[name], path, cap))
        return {
            name: sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for name, runs in rounds.items()
        }


def _still_in_the_race(rounds: dict[str, list[Run]]) -> list[str]:
    if not all(rounds.values()):
        return list(rounds)
    first = {name: runs[0].seconds for name, runs in rounds.items() if not runs[0].note}
    fastest = min((seconds for name, seconds in first.items() if name != "svmqp"), default=0.0)
    return [name for name, seconds in first.items() if name in _COMPARED or seconds < _OUTRUN * fastest]


def _in_a_process(contender: Contender, path: Path, cap: float) -> Run:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(contender, path, sender))
    process.start()
    sender.close()
    run = Run(cap, note="stopped at the cap")
    try:
        # The child reports when it is ready, and then after every stage, each of which gets the whole cap.
        if (failure := receiver.recv()) is not None:
            return failure
        while receiver.poll(cap) and (update := receiver.recv()) is not None:
            run = update
        return run
    except EOFError:
        return Run(note="crashed")
    finally:
        process.kill()
        process.join()


def _child(contender: Contender, path: Path, sender: Any) -> None:
    warnings.simplefilter("ignore")  # the peers warn of their iteration limits, and the gap shows the effect
    os.dup2(2, 1)  # some of them print, and standard output is for the tables
    with path.open("rb") as file:
        work = pickle.load(file)
    try:
        fit = contender(work)
        sender.send(None)
        answer, seconds = _timed(fit)
        run = Run(seconds, _peak_megabytes(), replace(answer, predict=None))
        sender.send(run)
        # svmqp loads or compiles its engine during the first fit, which `startup` reports apart.
        times = [seconds] if answer.certified is None else []
        while sum(times) < _REPEAT_SECONDS:
            answer = None  # so that two models are never held at once
            answer, seconds = _timed(fit)
            times.append(seconds)
        run.seconds = statistics.median(times)
        sender.send(run)
        if work.test is not None and answer.predict is not None:
            run.predict_seconds = _timed(lambda: answer.predict(work.test))[1]
            sender.send(run)
    except ImportError:
        sender.send(Run(note="not installed"))
    except Exception as error:
        sender.send(Run(note=f"failed: {type(error).__name__}"))
    sender.send(None)


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    result = function()
    return result, time.perf_counter() - started


def _peak_megabytes() -> float:
    # On Linux, getrusage would also count the parent's memory from before this process started.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return math.nan
