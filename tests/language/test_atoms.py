"""All that CVXPY can state gets plain CVXPY's answer, or an InputError. The lists are CVXPY's own."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq

RANDOM = np.random.default_rng(0)
X, T = RANDOM.normal(size=(4, 3)), np.array([1.5, 0.4, 0.9, 2.0])
A = np.array([[2.0, 0.5], [0.5, 1.0]])

pytestmark = pytest.mark.filterwarnings("ignore::cvxpy.utilities.warn.CvxpyDeprecationWarning")


def table(s):
    return cp.reshape(s, (2, 2), order="F")


def symmetric(s):
    return cp.symmetric_wrap((table(s) + table(s).T) / 2 + np.eye(2))


def reference(state):
    """Plain CVXPY's optimum of a ridge fit, with the cost and the constraints that `state(scores)` adds."""
    w = cp.Variable(3)
    scores = X @ w + cp.Variable()
    cost, constraints = state(scores)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum_squares(scores - T) + cost), constraints)
    with warnings.catch_warnings(action="ignore"):
        return problem.solve(solver="CLARABEL")


def written(state):
    f = sq.Function()
    cost, constraints = state(f(X))
    named = {"given": constraints} if constraints else {}
    return sq.minimize(f.squared_norm / 2 + cp.sum_squares(f(X) - T) + cost, **named)


def built_in(state):
    """The same through `losses.Custom` or `subject_to`."""
    cost, _ = state(cp.Variable(4))
    if isinstance(cost, cp.Expression):
        return sq.Problem(X, T, loss=custom(lambda y, f: cp.sum_squares(f - y) + state(f)[0]))
    problem = sq.Problem(X, T, loss=custom(lambda y, f: cp.square(f - y)))
    return problem.subject_to(given=lambda v: state(v.scores)[1])


def custom(function):
    return sq.losses.Custom(function, task="regression")


def check(state, *makers):
    expected = reference(state)
    for make in makers:
        assert sq.solve(make(state), tol=1e-6).objective == pytest.approx(expected, rel=1e-5, abs=1e-6)


def check_refused(state, message, *makers):
    for make in makers:
        with pytest.raises(sq.InputError, match=message):
            sq.solve(make(state))


# The arguments of each atom that takes more than a vector of scores.
ARGUMENTS = {
    "AddExpression": lambda s: ([s, s[::-1]],),
    "block bmat": lambda s: ([[table(s), A], [A, table(s).T]],),
    "broadcast_to": lambda s: (s, (2, 4)),
    "concatenate hstack vstack stack": lambda s: ([s, 2 * s - 1],),
    "conv convolve": lambda s: (A[0], s),
    "cvar": lambda s: (s, 0.6),
    "diff_pos kl_div rel_entr maximum minimum": lambda s: (s, s[::-1] + 0.1),
    "dotsort": lambda s: (s, A[0]),
    "einsum": lambda s: ("ij,jk->ik", A, table(s)),
    "gen_lambda_max quantum_rel_entr": lambda s: (symmetric(s), cp.Constant(A)),
    "gmatmul": lambda s: (cp.Constant(A), cp.Variable((2, 2), pos=True)),
    "kron matmul MulExpression multiply": lambda s: (A, table(s)),
    "HuberPerspectiveAtom quad_over_lin": lambda s: (s[:3], s[3]),
    "lambda_sum_largest lambda_sum_smallest resolvent": lambda s: (symmetric(s), 1),
    "matrix_frac MatrixFrac": lambda s: (s[:2], symmetric(s)),
    "mixed_norm": lambda s: (table(s), 2, 1),
    "moveaxis": lambda s: (table(s), [0], [1]),
    "swapaxes": lambda s: (table(s), 0, 1),
    "outer scalar_product vdot": lambda s: (T, s),
    "partial_trace partial_transpose": lambda s: (cp.kron(A, table(s)), (2, 2), 1),
    "permute_dims": lambda s: (table(s), (1, 0)),
    "perspective": lambda s: (cp.sum_squares(s), cp.Variable(nonneg=True)),
    "pnorm Pnorm PnormApprox power Power PowerApprox sum_largest sum_smallest": lambda s: (s, 3),
    "promote": lambda s: (s[0], (3,)),
    "quad_form QuadForm": lambda s: (s[:2], A),
    "quantum_cond_entr": lambda s: (symmetric(s), (1, 2)),
    "reshape": lambda s: (s, (2, 2), "C"),
    "scalene": lambda s: (s - 1, 2, 3),
    "vec": lambda s: (table(s), "C"),
    "vec_to_upper_tri": lambda s: (s[:3],),
    "skew_symmetric_wrap": lambda s: (table(s) - table(s).T,),
    "normNuc sigma_max trace Trace transpose upper_tri": lambda s: (table(s),),
    "condition_number eye_minus_inv hermitian_wrap lambda_max lambda_min log_det pf_eigenvalue psd_wrap "
    "symmetric_wrap tr_inv von_neumann_entr": lambda s: (symmetric(s),),
    "dist_ratio": lambda s: (s, T, -T),
}
ARGUMENTS = {name: make for names, make in ARGUMENTS.items() for name in names.split()}
ATOMS = [name for name, atom in vars(cp.atoms).items() if callable(atom) and not name.startswith("_")]


def pressed(value):
    """One convex number of all its entries, each with a weight of its own."""
    weights = np.linspace(0.2, 0.7, value.size)
    return (weights if value.is_convex() else -weights) @ cp.vec(value, order="F")


@pytest.mark.parametrize("name", ATOMS)
def test_every_atom(name):
    def atom(s):
        return getattr(cp.atoms, name)(*ARGUMENTS.get(name, lambda s: (s,))(s))

    def as_cost(s):
        return pressed(atom(s)), []

    def as_limit(s):
        return 0, [pressed(atom(s)) <= at_targets - 0.1 + s[0] - T[0]]

    at_targets, plain = 0.0, cp.Variable(4, value=T)
    if name in ("perspective", "real", "imag") or not atom(plain).is_dcp():
        check_refused(as_cost, "not convex|does not take|NaN", written)
        check_refused(as_limit, "not convex|does not take|NaN", built_in)
    else:
        at_targets = pressed(atom(plain)).value
        check(as_cost, written)
        check(as_limit, built_in)


@pytest.mark.parametrize(
    "atom",
    [
        cp.exp,
        cp.logistic,
        cp.log_sum_exp,
        cp.xexp,
        lambda e: -cp.log(2 - e),
        lambda e: cp.rel_entr(1, 2 - e),
    ],
)
def test_a_limit_on_an_atom_of_an_atom(atom):
    def state(s):
        limit = cp.sum(atom(cp.Constant(np.full(4, 0.1)))).value
        return 0, [cp.sum(atom(2 * cp.pos(s - 1))) <= limit]

    check(state, written, built_in)


def kinds(base):
    return {name for each in base.__subclasses__() for name in (each.__name__, *kinds(each))}


CONSTRAINTS = {
    "Equality": lambda s: s[0] == s[1],
    "ExpCone": lambda s: cp.ExpCone(s[:2], s[2:], s[1:3] + 1),
    "Inequality": lambda s: s <= 1,
    "NonNeg": lambda s: cp.NonNeg(s - 1),
    "NonPos": lambda s: cp.NonPos(s - 1),
    "OpRelEntrConeQuad": lambda s: cp.OpRelEntrConeQuad(*[symmetric(s)] * 3, 2, 2),
    "PSD": lambda s: table(s) >> A,
    "PowCone3D": lambda s: cp.PowCone3D(s[1], s[2], s[3], 0.3),
    "PowCone3DApprox": lambda s: cp.constraints.PowCone3DApprox(s[1], s[2], s[3], 0.25),
    "PowConeND": lambda s: cp.PowConeND(s[:3], s[3], np.array([0.2, 0.3, 0.5])),
    "RelEntrConeQuad": lambda s: cp.RelEntrConeQuad(s[:1], s[1:2], s[2:3], 3, 3),
    "RSOC": lambda s: cp.constraints.RSOC(s[1], s[2], s[::3]),
    "SOC": lambda s: cp.SOC(s[1], s[2:]),
    "Zero": lambda s: cp.Zero(s[0] - 1),
    "FiniteSet": lambda s: cp.FiniteSet(s, [0, 1]),
    "SvecPSD": lambda s: cp.constraints.SvecPSD(s[:3], 2),
}


@pytest.mark.parametrize("name", sorted(kinds(cp.Constraint) - {"Cone"}))
def test_every_kind_of_constraint(name):
    def state(s):
        return 0, [CONSTRAINTS[name](s)]

    if name in ("FiniteSet", "OpRelEntrConeQuad", "SvecPSD"):
        check_refused(state, f"'given' holds CVXPY's {name}", written, built_in)
    else:
        check(state, written, built_in)


@pytest.mark.parametrize("name", cp.Variable().attributes)
def test_every_attribute_of_a_variable(name):
    def state(s):
        value = {"bounds": [A - 1, cp.Parameter(value=1.2)], "sparsity": ([0], [1])}.get(name, True)
        variable = cp.Variable((2, 2), name="V", **{name: value})
        return 0, [cp.abs(variable - table(s) + 1) <= 0.1]

    if name in ("boolean", "integer", "complex", "imag", "hermitian", "diag", "sparsity"):
        check_refused(state, f"{name} variable 'V'", written, built_in)
    else:
        check(state, written, built_in)


@pytest.mark.parametrize(
    "cost",
    [
        lambda s: cp.sum(cp.power(s, 0) + s),
        lambda s: cp.sum(cp.power(s, 1)) + cp.sum(cp.power(cp.pos(s), 1)),
        lambda s: cp.sum(cp.pos(s[T > 5])) + s[0],
        lambda s: cp.sum(cp.cumsum(cp.exp(s))),
        lambda s: cp.sum_squares(cp.cumsum(table(s), axis=1)),
        lambda s: cp.sum_squares(cp.max(cp.abs(table(s)), axis=0, keepdims=True)),
        lambda s: cp.norm1(cp.sum(cp.stack([table(s), A - table(s).T], axis=2), axis=(0, 2))),
        lambda s: cp.norm1(cp.multiply(sp.csr_array(A), table(s)) - A @ table(s) @ sp.eye_array(2)),
        lambda s: cp.sum(cp.maximum(table(s), s[:2], 1)),
        lambda s: cp.sum(s / cp.Parameter(4, value=T)),
    ],
)
def test_atoms_in_other_shapes_and_places(cost):
    check(lambda s: (cost(s), []), written, built_in)


@pytest.mark.parametrize(
    "cost",
    [
        lambda e: 0 * cp.sum(cp.inv_pos(e)),
        lambda e: np.zeros(4) @ -cp.log(e),
        lambda e: cp.Parameter(nonneg=True, value=0) * cp.sum(cp.power(e, 1.5)),
        lambda e: cp.hstack([cp.Constant(0), -cp.geo_mean(e)])[0],
    ],
)
def test_an_atom_at_no_cost_keeps_its_domain(cost):
    expected = reference(lambda s: (0, [s >= 1.5]))
    assert expected > 1.1 * reference(lambda s: (0, []))
    for make in written, built_in:
        assert sq.solve(make(lambda s: (cost(s - 1.5), []))).objective == pytest.approx(expected, rel=1e-6)


def test_a_symmetric_variable_stays_so_for_an_atom_that_asks():
    def state(s):
        V = cp.Variable((2, 2), symmetric=True)
        return -cp.von_neumann_entr(V), [table(s) + np.eye(2) == V]

    check(state, written)


def test_a_zeroth_power_is_a_factor_of_one():
    found = sq.solve(written(lambda s: (cp.power(s, 0) @ s, [])))
    assert found.objective == pytest.approx(reference(lambda s: (cp.sum(s), [])))


def inner_minimum(s):
    from cvxpy.transforms.partial_optimize import partial_optimize

    v = cp.Variable(4)
    return partial_optimize(cp.Problem(cp.Minimize(cp.norm1(s - v)), [v <= 0]), opt_vars=[v])


def support_function(s):
    v = cp.Variable(4)
    return cp.suppfunc(v, [cp.norm(v) <= 1])(s)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda s: (cp.transforms.indicator([s >= 1]), []), "indicator.*constraints by name"),
        (lambda s: (inner_minimum(s), []), "PartialProblem"),
        (lambda s: (support_function(s), []), "SuppFunc"),
        (lambda s: (0, [s[T > 5] >= 1]), "'given' has no entries"),
        (lambda s: (cp.mean(s[T > 5]), []), "divides by 0"),
        (lambda s: (cp.sum(s) / cp.Parameter(name="p", value=0), []), "divides by p"),
        (lambda s: (0, [cp.norm(s / cp.Parameter(name="p", value=0)) <= 1]), "divides by.*p"),
        (lambda s: (cp.quad_over_lin(s, cp.Parameter(name="p", value=-1)), []), "divides by p.*positive"),
        (lambda s: (s[0] * cp.log(cp.Parameter(value=0)), []), "NaN, infinity"),
        (lambda s: (0, [s <= cp.Variable(bounds=[0, cp.Parameter(name="p")])]), "'p', which has no value"),
    ],
)
def test_what_has_no_answer_is_refused(state, message):
    check_refused(state, message, written, built_in)


@pytest.mark.parametrize(
    "cost",
    [
        lambda s, norm: cp.norm(cp.hstack([s, norm])),
        lambda s, norm: cp.norm(cp.hstack([-2 * norm, s - 1]), 3),
        lambda s, norm: cp.sum_squares(cp.vstack([s[0], norm])),
        lambda s, norm: cp.norm_inf(cp.hstack([s, cp.hstack([s[0], norm])])),
    ],
)
def test_a_norm_of_scores_and_the_functions_norm(cost):
    w, bound, f = cp.Variable(3), cp.Variable(), sq.Function()
    scores = X @ w + cp.Variable()
    objective = cp.sum_squares(scores - T) + cost(scores, bound)
    expected = cp.Problem(cp.Minimize(objective), [cp.norm(w) <= bound]).solve(solver="CLARABEL")
    found = sq.solve(sq.minimize(cp.sum_squares(f(X) - T) + cost(f(X), f.norm)), tol=1e-7)
    assert found.objective == pytest.approx(expected, rel=1e-6)

    objective = cp.sum_squares(scores - T) + cp.sum_squares(w) / 2
    limited = cp.Problem(cp.Minimize(objective), [cp.norm(w) <= bound, cost(scores, bound) <= 0.5])
    problem = sq.Problem(X, T, loss=custom(lambda y, f: cp.square(f - y)))
    found = sq.solve(problem.subject_to(small=lambda v: cost(v.scores, v.norm) <= 0.5), tol=1e-7)
    assert found.objective == pytest.approx(limited.solve(solver="CLARABEL"), rel=1e-6)


def test_a_norm_that_may_be_pushed_up_inside_a_norm_is_refused():
    f = sq.Function()
    with pytest.raises(sq.InputError, match="pushed down"):
        sq.minimize(cp.norm(cp.hstack([f(X), f.norm - 1])))
