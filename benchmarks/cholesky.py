"""RBF fits with the engines' own Cholesky factorisation, and with LAPACK's in its place.

python -m benchmarks.cholesky --data FOLDER
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
from scipy.linalg.lapack import dpotrf, dtrttp
from sklearn.preprocessing import scale
from threadpoolctl import ThreadpoolController

import svmqp as sq
from svmqp._compiled.cholesky import Cholesky

REPEATS = 7
BLAS = ThreadpoolController().select(user_api="blas")


@numba.njit
def gathered(matrix, order, shift, extra, ridge, square):
    for i, row in enumerate(order):
        for j in range(i + 1):
            square[i, j] = matrix[row, order[j]] + shift
        square[i, i] = (square[i, i] + extra[row]) * (1 + ridge)
    return square


def by_lapack(self, matrix, order, shift, extra, watch):
    square = gathered(matrix, order, shift, extra, self.ridge, np.empty((len(order), len(order))))
    factor, failed = dpotrf(square.T, clean=0, overwrite_a=1)
    packed = dtrttp(factor)[0]
    self.entries[: len(packed)] = packed
    return not failed


def by_lapack_on_one_thread(*arguments):
    with BLAS.limit(limits=1):
        return by_lapack(*arguments)


def seconds(problem, factorise):
    time.sleep(0.2)  # until the last run's BLAS threads stop spinning
    with patch.object(Cholesky, "_attempt", factorise):
        started = time.perf_counter()
        assert sq.solve(problem, solver="native", progress=False).certificate.ok
        return time.perf_counter() - started


def problems(folder):
    X, labels = sq.io.read_data(folder / "uci/spam.csv.gz")
    for C, gamma in (10, 1 / 57), (100, 0.1):
        yield f"spam, C = {C}", sq.soft_margin(scale(X), labels, C=C, kernel=sq.kernels.RBF(gamma=gamma))
    X, labels = sq.io.read_data(folder / "uci/letter.csv.gz", label=0)
    X, y = scale(X)[:16_000], np.asarray(labels)[:16_000] < "N"
    yield "letter, A to M against the rest", sq.soft_margin(X, y, C=10, kernel=sq.kernels.RBF(gamma=0.25))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="the folder that holds uci/")
    ways = Cholesky._attempt, by_lapack, by_lapack_on_one_thread
    print("| Fit | Ours | LAPACK | LAPACK on one thread |\n|---|---|---|---|")
    for name, problem in problems(parser.parse_args().data):
        runs = [[seconds(problem, way) for way in ways] for _ in range(1 + REPEATS)]  # the first compiles
        print(f"| {name} |", *(f"{median:.3f} s |" for median in np.median(runs[1:], axis=0)), flush=True)


if __name__ == "__main__":
    main()
