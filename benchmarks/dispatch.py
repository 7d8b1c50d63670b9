"""ECOS beside Clarabel on the programs that must stay in CVXPY, which is what the dispatch rule rests on.

python -m benchmarks.dispatch
"""

import cvxpy as cp

import svmqp as sq
from benchmarks.changed import medians
from benchmarks.speed.workloads import clusters


def programs():
    for rows in 50, 100, 200, 400, 800:
        X, y = clusters(rows, 10)
        kernel = sq.soft_margin(X, y, kernel=sq.kernels.RBF())
        yield f"RBF with a cone, {rows} rows", kernel.subject_to(short=lambda v: v.norm <= 2)
        yield f"RBF primal, {rows} rows", kernel
    for rows, columns in (200, 10), (2000, 10), (500, 60), (2000, 60), (1000, 200):
        linear = sq.soft_margin(*clusters(rows, columns))
        yield (
            f"linear with a cone, {rows} × {columns}",
            linear.subject_to(short=lambda v: cp.norm(v.w) <= 0.3),
        )


def main():
    print("| Program | ECOS, s | Clarabel, s |\n|---|---|---|")
    for name, problem in programs():
        program = sq.primal(problem)
        runs = (
            lambda each=each, program=program: sq.solve(program, solver=each) for each in ("ecos", "clarabel")
        )
        print("| {} | {:.2g} | {:.2g} |".format(name, *medians(3, *runs)), flush=True)


if __name__ == "__main__":
    main()
