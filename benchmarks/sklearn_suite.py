"""The installed scikit-learn's own SVM tests, run on svmqp's estimators.

python -m benchmarks.sklearn_suite [--verbose]

A failure must match a deliberate difference that docs/estimators.md lists, or the exit status is 1.
"""

import argparse
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
import sklearn
from sklearn import svm

from svmqp import estimators
from svmqp.estimators._base import BaseSVM

# By cause: patterns for "test name: error". Each names its error, so that another failure is not excused.
DIFFERENCES = {
    "an indefinite kernel is refused": [r".*sigmoid.*: InputError: The Gram matrix of Sigmoid.* indefinite"],
    "negative weights are refused": [r"test_negative_.*sample_weight is negative"],
    "an error has other words": [
        r"test_negative_sample_weights.*did not match.*Every sample weight is zero",
        r"test_svc_nonfinite_params.*did not match.*overflows",
        r"test_sparse_precomputed.*did not match.*dense data is required",
    ],
    "`probability` is not deprecated": [r"test_.*prob.*DID NOT WARN.*FutureWarning"],
    "`max_iter` has no effect": [r"test_(timeout|.*convergence_warnings).*DID NOT WARN.*ConvergenceWarning"],
    "every `loss`, `penalty` and `dual` go together": [r"test_linearsvc_parameters.*DID NOT RAISE"],
    "a kernel function gets blocks of any shape": [
        r"test_(svr_errors|custom_kernel_not_array_input).*must return a len\(A\) × len\(B\) matrix"
    ],
    "private attributes are absent": [
        r".*AttributeError: '\w+' object has no attribute '_(gamma|n_support)'",
        r"test_tweak_params: AssertionError",  # it writes to _dual_coef_
    ],
    "sparse rows are accepted after a dense fit": [r"test_bad_input.*DID NOT RAISE"],
    "a score of exactly 0": [r"test_svc_ovr_tie_breaking.*AssertionError: assert not"],
}


class Outcomes:
    """A pytest plugin. A test counts only if it makes one of our estimators or is handed one."""

    def __init__(self):
        self.by_cause = defaultdict(list)
        self.uses_ours = False

    def pytest_runtest_setup(self, item):
        given = getattr(getattr(item, "callspec", None), "params", {}).values()
        self.uses_ours = any(isinstance(value, BaseSVM) for value in given)

    def pytest_runtest_makereport(self, item, call):
        if call.excinfo is None and call.when != "call":
            return
        error = call.excinfo and " ".join(f"{call.excinfo.typename}: {call.excinfo.value}".split())
        line = f"{item.name}: {error}"
        if call.excinfo is None:
            cause = "passes" if self.uses_ours else "uses none of the estimators"
        elif call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
            cause = "skipped by scikit-learn"
        else:
            matches = (
                name for name, patterns in DIFFERENCES.items() if any(re.match(p, line) for p in patterns)
            )
            cause = next(matches, "UNEXPLAINED")
        self.by_cause[cause].append(line if error else item.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="list the failures under each cause")
    verbose, outcomes, store = parser.parse_args().verbose, Outcomes(), BaseSVM._store

    def noting(self, parameters):
        outcomes.uses_ours = True
        store(self, parameters)

    BaseSVM._store = noting
    for name in (each for each in estimators.__all__ if not each.startswith("Formulation")):
        setattr(svm, name, getattr(estimators, name))
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "pytest.ini")).touch()  # ours turn warnings into errors
        tests, root = Path(svm.__file__).with_name("tests"), Path(sklearn.__file__).parent
        quiet = ["-p", "no:cacheprovider", "-p", "no:terminal"]
        status = pytest.main([str(tests), "-c", str(settings), f"--confcutdir={root}", *quiet], [outcomes])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or not outcomes.by_cause:
        sys.exit(f"The tests could not be run: {status!r}.")
    print(f"scikit-learn {sklearn.__version__}\n\n| Outcome | Tests |\n|---|---|")
    for cause, lines in sorted(outcomes.by_cause.items(), key=lambda pair: -len(pair[1])):
        print(f"| {cause} | {len(lines)} |")
    for cause, lines in outcomes.by_cause.items():
        if cause == "UNEXPLAINED" or (verbose and cause in DIFFERENCES):
            print(f"\n{cause}", *(line[:330] for line in lines), sep="\n  ")
    sys.exit("UNEXPLAINED" in outcomes.by_cause)


if __name__ == "__main__":
    main()
