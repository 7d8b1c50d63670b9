"""Solve seeded random problems, and fail if any answer is at fault.

python -m benchmarks.sweep [--family NAME ...] [--count N] [--first 0] [--verbose]
"""

import argparse
import sys
import time
from collections import Counter

from benchmarks.sweep.families import FAMILIES
from benchmarks.sweep.trials import trial

COLUMNS = ("certified", "InputError", "infeasible", "AccuracyWarning", "SolveError", "FAULT")
LEAST_MILD_SHARE = 0.99


def outcomes_of(family, arguments):
    for seed in range(arguments.first, arguments.first + (arguments.count or FAMILIES[family].count)):
        outcome = trial(seed, family)
        if outcome.verdict.startswith("FAULT") or (arguments.verbose and outcome.verdict != "certified"):
            print(family, seed, outcome.verdict, "mild" * outcome.mild, outcome.detail, flush=True)
        yield outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--count", type=int, help="problems in each family, instead of its own number")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--verbose", action="store_true", help="list every problem that is not certified")
    arguments = parser.parse_args()
    table, mild, faults = [["Family", *COLUMNS, "seconds"], ["---"] * (len(COLUMNS) + 2)], [], 0
    for family in arguments.family:
        started, outcomes = time.perf_counter(), list(outcomes_of(family, arguments))
        counts = Counter(outcome.verdict.partition(":")[0] for outcome in outcomes)
        table.append([family, *(counts[column] for column in COLUMNS), round(time.perf_counter() - started)])
        mild += [outcome.verdict == "certified" for outcome in outcomes if outcome.mild]
        faults += counts["FAULT"]
    for row in table:
        print("| " + " | ".join(map(str, row)) + " |")
    print(f"\nFeasible, automatic and mild: {sum(mild)} of {len(mild)} are certified")
    return int(faults > 0 or sum(mild) < LEAST_MILD_SHARE * len(mild))


if __name__ == "__main__":
    sys.exit(main())
