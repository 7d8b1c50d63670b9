"""Changed models beside the plain fit and the peers, in one run. Every svmqp answer must be certified.

python -m benchmarks.changed --data FOLDER [--only NAME ...] [--repeats 3]
"""

import argparse
import math
import resource
import statistics
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn import linear_model, svm

import svmqp as sq
from benchmarks.speed.workloads import libsvm, rbf_works
from svmqp import kernels, losses, penalties
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import dense
from svmqp._programs.setup import form_of


def medians(repeats, *runs):
    """The median seconds of each, interleaved."""
    seconds = [[] for _ in runs]
    for _ in range(repeats):
        for run, own in zip(runs, seconds, strict=True):
            started = time.perf_counter()
            run()
            own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in seconds]


def certified(make):
    def run():
        answer = sq.solve(make(), time_limit=120)
        certificate = answer.certificate
        assert certificate.ok and certificate.basis == "independent", certificate
        return answer

    return run


def plain(work):
    kernel = kernels.RBF(work.gamma) if work.gamma else kernels.Linear()
    return lambda: sq.soft_margin(work.X, work.y, C=work.C, kernel=kernel)


def limits(work, count):
    """|cᵀf| ≤ b for the centred indicators of the first positive features, at half their free values."""
    groups = np.array([dense(work.X[:, [column]])[:, 0] > 0 for column in range(count)], float)
    c = groups - groups.mean(axis=1, keepdims=True)
    return c, np.abs(c @ certified(plain(work))().decision_function(work.X)) / 2


def limited(work, c, b):
    return lambda: plain(work)().subject_to(fair=lambda v: cp.abs(c @ v.scores) <= b)


def fairness(works, repeats):
    """RBF with one limit, over the plain fit plus one pass over G. Target: a mean of at most 3"""
    for work in works:
        c, b = limits(work, 1)

        def one_pass(work=work, c=c):
            return Gram(kernels.RBF(work.gamma), plain(work)().X).times(c[0])

        ours, base, extra = medians(repeats, certified(limited(work, c, b)), certified(plain(work)), one_pass)
        yield work.name, ours, base + extra


def many_limits(works, repeats):
    """Many constraints, over the plain fit. Target: at most 25 each"""
    spam = works[0]
    yield (
        "spam, 20 limits",
        *medians(repeats, certified(limited(spam, *limits(spam, 20))), certified(plain(spam))),
    )
    random = np.random.default_rng(0)
    x, grid = random.uniform(0, 4, (10_000, 1)), np.linspace(0, 4, 200)[:, None]
    y = np.tanh(2 * x[:, 0] - 3) + 0.3 * random.normal(size=len(x))
    for loss in losses.EpsilonInsensitive(0.1), losses.Squared():

        def curve(loss=loss):
            return sq.Problem(x, y, loss=loss, kernel=kernels.RBF(5.0))

        rising = certified(lambda curve=curve: curve().subject_to(up=lambda v: cp.diff(v.f(grid)) >= 0))
        yield f"monotone, {type(loss).__name__}", *medians(repeats, rising, certified(curve))


def by_hand(works, repeats):
    """The hinge written by hand, less its lowering, over soft_margin. Target: at most 1.5 each"""
    for work in works[:2]:
        X, y, kernel = work.X, work.y, kernels.RBF(work.gamma)

        def custom(X=X, y=y, kernel=kernel, C=work.C):
            hinge = losses.Custom(lambda y, f: cp.pos(1 - cp.multiply(y, f)), task="classification")
            return sq.Problem(X, y, loss=hinge, C=C, kernel=kernel)

        def written(X=X, y=y, kernel=kernel, C=work.C):
            f = sq.Function(kernel)
            return sq.minimize(f.squared_norm / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))

        for name, make in ("Custom", custom), ("minimize", written):
            runs = certified(make), lambda make=make: form_of(make()), certified(plain(work))
            ours, lowering, base = medians(repeats, *runs)
            yield f"{work.name}, {name}", ours - lowering, base


def nu(works, repeats):
    """ν = 0.2, over scikit-learn. Target: a mean of at most 1/3, and none above 1"""
    for work in works[0], works[1], works[3]:
        X, y, ours, theirs = (
            work.X,
            work.y,
            {"nu": 0.2, "kernel": kernels.RBF(work.gamma)},
            {"nu": 0.2, "gamma": work.gamma},
        )
        for name, make, peer in (
            ("ν-SVC", lambda: sq.nu_margin(X, y, **ours), svm.NuSVC(**theirs)),  # noqa: B023
            ("ν-SVR", lambda: sq.nu_regression(X, y, **ours), svm.NuSVR(**theirs)),  # noqa: B023
            ("one-class", lambda: sq.one_class(X, **ours), svm.OneClassSVM(**theirs)),  # noqa: B023
        ):
            yield f"{work.name}, {name}", *medians(repeats, certified(make), lambda: peer.fit(X, y))  # noqa: B023


def linear(works):
    return [type(work)(work.name, work.X, work.y) for work in works]


def signs(works, repeats):
    """Linear with w ≥ 0, over the plain fit. Target: a mean of at most 4"""
    for work in linear(works):
        signed = certified(lambda work=work: plain(work)().subject_to(signs=lambda v: v.w >= 0))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sq.SvmqpWarning)  # some sets have no rising direction
            yield work.name, *medians(repeats, signed, certified(plain(work)))


def linear_fairness(works, repeats):
    """Linear with one limit, over the plain fit. Target: a mean of at most 4"""
    for work in linear(works):
        yield work.name, *medians(repeats, certified(limited(work, *limits(work, 1))), certified(plain(work)))


def rehline(works, repeats):
    """Linear with one limit, over ReHLine, whose intercept is a column. Target: a mean of at most 1/2"""
    from rehline import ReHLine

    for work in linear(works):
        c, b = limits(work, 1)
        X, y = np.column_stack([dense(work.X), np.ones(len(work.y))]), work.y

        def peer(X=X, y=y, row=c @ X, b=b):
            model = ReHLine(
                C=1.0, U=-y[None], V=np.ones((1, len(y))), A=np.vstack([row, -row]), b=np.repeat(b, 2)
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model.fit(X)

        yield work.name, *medians(repeats, certified(limited(work, c, b)), peer)


def ranking(works, repeats):
    """RBF ranking of 10,000 rows by 200,000 pairs, over the plain fit of those rows. Target: certified"""
    letter, random = works[1], np.random.default_rng(0)
    X, y = letter.X[:10_000], letter.y[:10_000]
    better, worse = (random.choice(np.flatnonzero(y == sign), 200_000) for sign in (1, -1))

    def ranked():
        f = sq.Function(kernels.RBF(letter.gamma), intercept=False)
        return sq.minimize(f.squared_norm / 2 + 0.1 * cp.sum(cp.pos(1 - f(X)[better] + f(X)[worse])))

    yield (
        "letter",
        *medians(repeats, certified(ranked), certified(plain(type(letter)("", X, y, 10, letter.gamma)))),
    )


def l1_sets(works):
    X, y = libsvm(FOLDER[0], "rcv1_small", 47_236)
    return [works[0], works[5], type(works[0])("rcv1_small", X, y, 10.0)]


def l1(works, repeats):
    """L1, over the fastest of LIBLINEAR, scikit-learn and skglm. Target: mean at most 1, none above 3.3"""
    import skglm
    from liblinear import liblinearutil

    for work in l1_sets(works):
        X, y, C = work.X, work.y, 10.0 if work.name == "rcv1_small" else 1.0
        columns, n = X.tocsc() if hasattr(X, "tocsc") else np.asfortranarray(X), len(y)

        def liblinear(kind, X=X, y=y, C=C):
            problem = liblinearutil.problem(y, sp.csr_matrix(X))  # as its own format is, this is not timed
            return lambda: liblinearutil.train(problem, f"-q -s {kind} -c {C} -B 1")

        def fits(model, rows, y=y):
            return lambda: model.fit(rows, y)

        peers = {
            losses.Squared(): [
                fits(linear_model.Lasso(alpha=1 / (2 * C * n)), columns),
                fits(skglm.Lasso(alpha=1 / (2 * C * n)), columns),
            ],
            losses.SquaredHinge(): [liblinear(5), fits(svm.LinearSVC(C=C, penalty="l1"), X)],
            losses.Logistic(): [
                liblinear(6),
                fits(skglm.SparseLogisticRegression(alpha=1 / (C * n)), columns),
            ],
        }
        for loss, runs in peers.items():
            run = certified(lambda: sq.Problem(X, y, loss=loss, penalty=penalties.Lasso(), C=C))  # noqa: B023
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the peers may not converge
                ours, *theirs = medians(repeats, run, *runs)
            yield f"{work.name}, {type(loss).__name__}", ours, min(theirs)


def hinge_lasso(works, repeats):
    """The hinge with the lasso, over plain CVXPY on Clarabel, run once. Target: at most 1/10"""
    X, y = works[5].X, works[5].y
    w = cp.Variable(X.shape[1])
    program = cp.Problem(cp.Minimize(cp.norm1(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + cp.Variable())))))
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # at its defaults it calls its answer inaccurate
        program.solve(solver="CLARABEL")
    theirs = time.perf_counter() - started
    yield "a9a", *medians(repeats, certified(lambda: sq.Problem(X, y, penalty=penalties.Lasso()))), theirs


def logistic(works, repeats):
    """Kernel logistic over the hinge fit (target: 10), and logistic ridge over LIBLINEAR (target: 2)"""
    from liblinear import liblinearutil

    spam, _, text = l1_sets(works)
    options = {"loss": losses.Logistic(), "C": spam.C, "kernel": kernels.RBF(spam.gamma)}
    yield (
        "spam",
        *medians(repeats, certified(lambda: sq.Problem(spam.X, spam.y, **options)), certified(plain(spam))),
    )
    problem = liblinearutil.problem(text.y, text.X)
    ours = certified(lambda: sq.Problem(text.X, text.y, loss=losses.Logistic()))
    yield "rcv1_small", *medians(repeats, ours, lambda: liblinearutil.train(problem, "-q -s 0 -c 1 -B 1"))


FOLDER = []
SUITES = [
    fairness,
    many_limits,
    by_hand,
    nu,
    signs,
    linear_fairness,
    rehline,
    ranking,
    l1,
    hinge_lasso,
    logistic,
]


def compile_engines():
    X, y = sq.datasets.moons(2500, noise=0.3)
    for kernel in kernels.Linear(), kernels.RBF(1.0):
        for rows in X, sp.csr_array(X):
            sq.solve(sq.nu_margin(rows, y, kernel=kernel))
            sq.solve(sq.Problem(rows, y, loss=losses.Logistic(), kernel=kernel))
    sq.solve(sq.Problem(X, y, loss=losses.Squared(), penalty=penalties.Lasso()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=[suite.__name__ for suite in SUITES])
    parser.add_argument("--sets", type=int, default=6, help="how many of the six sets")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    FOLDER.append(arguments.data)
    works = list(rbf_works(arguments.data))[: arguments.sets]
    compile_engines()
    for suite in SUITES:
        if arguments.only and suite.__name__ not in arguments.only:
            continue
        print(f"\n{suite.__doc__}\n\n| Work | svmqp, s | Beside, s | Ratio |\n|---|---|---|---|")
        ratios = []
        for name, ours, theirs in suite(works, arguments.repeats):
            ratios.append(ours / theirs)
            print(f"| {name} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |", flush=True)
        print(f"| geometric mean | | | {math.prod(ratios) ** (1 / len(ratios)):.2f} |")
        print(f"\nPeak memory of the process so far: {resource.getrusage(0).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main()
