"""This checkout beside another one, on the plain workloads, in alternating processes.

python -m benchmarks.against --data FOLDER OTHER_CHECKOUT
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def seconds_here(data):
    """The median time of each workload, with the svmqp that this process imports."""
    import svmqp as sq
    from benchmarks.speed.workloads import linear_works, rbf_works

    found = {}
    for work in [*rbf_works(data), *linear_works(data)]:
        kernel, times = sq.kernels.RBF(work.gamma) if work.gamma else sq.kernels.Linear(), []
        sq.solve(sq.soft_margin(work.X[::20], work.y[::20], kernel=kernel), solver="native")  # compiles
        while sum(times) < 0.5:
            started = time.perf_counter()
            assert sq.solve(sq.soft_margin(work.X, work.y, C=work.C, kernel=kernel)).certificate.ok
            times.append(time.perf_counter() - started)
        found[work.name] = statistics.median(times)
    return found


def seconds_in(checkout, data):
    script = [sys.executable, "-P", __file__, "--data", data]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.run(script, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("other", type=Path, nargs="?")
    arguments = parser.parse_args()
    if arguments.other is None:
        return print(json.dumps(seconds_here(arguments.data)))
    checkouts = Path(__file__).parents[1], arguments.other
    rounds = [[seconds_in(checkout, arguments.data) for checkout in checkouts] for _ in range(3)]
    print("| Work | This, s | Other, s | Ratio |\n|---|---|---|---|")
    ratios = []
    for name in rounds[0][0]:
        ours, theirs = (statistics.median(pair[k][name] for pair in rounds) for k in (0, 1))
        ratios.append(ours / theirs)
        print(f"| {name} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |")
    print(f"| geometric mean | | | {math.prod(ratios) ** (1 / len(ratios)):.2f} |")


if __name__ == "__main__":
    main()
