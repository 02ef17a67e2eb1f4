"""The lowest solutions of Kc = λMc: by a dense solver in 1-D, and by LOBPCG in 2-D and 3-D."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ritzlib.numerics.lobpcg import Lobpcg, ritz_pairs
from ritzlib.subspace.gauss.loop import Budget
from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.forms import Operator
from ritzlib.subspace.gauss.product.preconditioners import SeparableProblem, ShiftedInverse, solve_on_line
from ritzlib.subspace.gauss.quadrature import along_each

NUMBERS_PER_BUDGET = 1.5e8  # work is counted in numbers computed, such as one function's value at one point
FACTORISED_UP_TO = 2  # dimensions; in three, the factors would not fit in memory
MOST_STEPS = 300  # of LOBPCG in one round; the next round goes on from there
TINY = 1e-6  # Ritz values below this share of the largest are solved for again, among themselves
FORBIDDEN_AMPLITUDE = 0.01  # of a random function where V is above the Ritz values, as a mode is small there
VALUE_ROUNDING = 1e-14  # of the largest Ritz value, from the small dense solve in each step
# Safety factors on the two estimates of what the iteration leaves, and on the rounding that the second must exceed.
RESIDUAL_SAFETY, DECREASE_SAFETY, ROUNDING_SAFETY = 3, 2, 10

Tolerance = Callable[[np.ndarray], np.ndarray]  # from Ritz values to the iteration error that each may keep


class RitzPairs(NamedTuple):
    values: np.ndarray  # (m,)
    functions: np.ndarray  # (m, n₁, …, n_d), orthonormal in M
    iteration_errors: np.ndarray  # (m,) how far the values may still be above the eigenvalues of K and M


def lowest_pairs(
    discrete: DiscreteProblem, count: int, start: np.ndarray | None, tolerance: Tolerance, budget: Budget
) -> RitzPairs:
    """The `count` lowest pairs. An iteration begins from the functions `start`, if there are any."""
    if discrete.dim == 1:
        _, functions = solve_on_line(discrete.K, discrete.M, discrete.coefficients.V, count)
        return RitzPairs(*_rayleigh_ritz(discrete, functions), np.zeros(count))
    solver = _start_iteration(discrete, count, start, budget)
    errors = _iterate(solver, discrete, tolerance, budget)
    functions = solver.vectors[:count].reshape(-1, *discrete.shape)
    return RitzPairs(*_rayleigh_ritz(discrete, functions), errors[:count])


def guard_count(count: int) -> int:
    """How many more functions the iteration carries. They start at random, to find a mode that the others lack."""
    return 2 + count // 10


def _rayleigh_ritz(discrete: DiscreteProblem, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Ritz pairs in the span of these functions, with full relative accuracy even for tiny eigenvalues.

    A dense solver errs by 1e-16 of the largest value. So we take Rayleigh quotients, and solve again among tiny values.
    """
    K, M = discrete.K.gram(functions), discrete.M.gram(functions)
    _, coefficients = ritz_pairs(K, M)
    values = (coefficients @ K * coefficients).sum(1) / (coefficients @ M * coefficients).sum(1)
    functions = np.tensordot(coefficients, functions, 1)
    tiny = abs(values) < TINY * abs(values).max()
    if tiny.any():
        values[tiny], functions[tiny] = _rayleigh_ritz(discrete, functions[tiny])
    return values, functions


def _start_iteration(discrete: DiscreteProblem, count: int, start: np.ndarray | None, budget: Budget) -> Lobpcg:
    """Choose the first functions and the preconditioner. Its shift lies up to a spread below the lowest value."""
    separable = SeparableProblem(discrete, start)
    values, functions = _first_guess(discrete, count, separable, start)
    spread = max(values[-1] - values[0], np.partition(separable.excitations.ravel(), count)[count])
    preconditioner: Operator = partial(separable.inverse, distance=spread)
    if discrete.dim <= FACTORISED_UP_TO:
        preconditioner = exact = ShiftedInverse(discrete.K, discrete.M, values[0], spread / 4)
        budget.left -= exact.lu.nnz / NUMBERS_PER_BUDGET
        functions = exact(discrete.M(functions))  # a step of inverse iteration damps them where V is huge
    guards = preconditioner(_random_loads(discrete, values[-1], guard_count(count)))
    functions = np.concatenate([functions, guards])

    def on_rows(operator: Operator) -> Operator:
        return lambda rows: operator(rows.reshape(-1, *discrete.shape)).reshape(len(rows), -1)

    rows = functions.reshape(len(functions), -1)
    return Lobpcg(on_rows(discrete.K), on_rows(discrete.M), on_rows(preconditioner), rows)


def _first_guess(
    discrete: DiscreteProblem, count: int, separable: SeparableProblem, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest Ritz pairs in the span of the separable problem's modes, a constant, and the `start`."""
    candidates = [separable.lowest(count + guard_count(count)), np.ones((1, *discrete.shape))]
    functions = np.concatenate(candidates if start is None else [*candidates, start])
    rows = functions.reshape(len(functions), -1)
    K, M = (form(functions).reshape(rows.shape) @ rows.T for form in (discrete.K, discrete.M))
    values, coefficients = ritz_pairs(K, M)
    return values[:count], np.tensordot(coefficients[:count], functions, 1)


def _random_loads(discrete: DiscreteProblem, level: float, count: int) -> np.ndarray:
    """∫ ρfφ for each basis function φ, where the `count` functions f are white noise, mostly where V < `level`."""
    noise = np.random.default_rng(0).normal(size=(count, *discrete.weights.shape))
    amplitude = np.where(level > discrete.coefficients.V, 1, FORBIDDEN_AMPLITUDE)
    loads = noise * (np.sqrt(discrete.density / discrete.weights) * amplitude)
    return along_each([axis.test_matrix("value") for axis in discrete.axes], loads)


def _iterate(solver: Lobpcg, discrete: DiscreteProblem, tolerance: Tolerance, budget: Budget) -> np.ndarray:
    """Step until every value is within its tolerance. Returns how far each may still fall.

    The residuals give one estimate of that, which is too small with a poor preconditioner. So we add another: how far
    the values fell in the last quarter of the steps.
    """
    history = [solver.values]
    active = np.ones(len(solver.values), bool)
    for _ in range(MOST_STEPS):
        solver.step(active)
        budget.left -= discrete.size * active.sum() / NUMBERS_PER_BUDGET
        history.append(solver.values)
        decrease = history[-1 - max(1, len(history) // 4)] - solver.values
        rounding = discrete.rounding(solver.vectors) + VALUE_ROUNDING * abs(solver.values).max()
        errors = RESIDUAL_SAFETY * solver.errors + DECREASE_SAFETY * (decrease - ROUNDING_SAFETY * rounding).clip(0)
        too_large = errors > tolerance(solver.values)
        if (active.all() and not too_large.any()) or budget.left < 0 or budget.control.interrupted:
            break
        active = too_large if too_large.any() else ~too_large  # a last step with all of them renews every estimate
    return errors
