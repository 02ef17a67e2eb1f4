import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special

import ritzlib as rl
from ritzlib.compendium import exact, paper
from ritzlib.numerics.sums import lowest_sums


@pytest.mark.parametrize("k", [1, 7, 100])
def test_the_lowest_sums_are_those_of_a_full_search(k):
    levels = [np.random.default_rng(size).normal(size=size) for size in (4, 1, 5, 3)]
    sums, indices = lowest_sums(levels, k)
    assert sums.tolist() == sorted(map(sum, itertools.product(*levels)))[:k]
    assert sums.tolist() == [sum(axis[n] for axis, n in zip(levels, row)) for row in indices]


def test_sums_that_might_need_a_further_level_are_refused():
    with pytest.raises(ValueError, match="needs more levels"):
        exact.lowest_sums([[1, 2], [1, 10, 20]], 3)


def test_box_has_every_copy():
    expected = np.array([10] + [13] * 10 + [16] * 45 + [18] * 10) * math.pi**2
    assert exact.box(rl.Box([0] * 10, [1] * 10), 66) == pytest.approx(expected, rel=1e-12)


def test_long_interval_spectrum():
    assert exact.box(rl.Box(1, 4), 100) == pytest.approx((np.arange(1, 101) * math.pi / 3) ** 2, rel=1e-9)


@pytest.mark.parametrize("alpha", [0.5, 20, 5000])
def test_robin_interval_solves_its_equation(alpha):
    root = optimize.brentq(lambda z: z * math.tan(z / 2) - alpha, 0, math.pi - 1e-9, xtol=1e-14)
    assert exact.box(rl.Box(0, 1), 1, alpha=alpha)[0] == pytest.approx(root**2, rel=1e-10)
    assert exact.ball(rl.Ball(1, 0.5), 4, alpha) == pytest.approx(exact.box(rl.Box(0, 1), 4, alpha=alpha), rel=1e-9)


def test_mathieu():
    values = exact.box(rl.Box(0, math.pi), 3, lambda t: 2 * np.cos(2 * t))
    assert values == pytest.approx(special.mathieu_b([1, 2, 3], 1), abs=1e-10)


@pytest.mark.parametrize("alpha, zeros", [(math.inf, special.jn_zeros), (0, special.jnp_zeros)])
def test_disk(alpha, zeros):
    roots = [z for n in range(20) for z in zeros(n, 10) for _ in range(1 + (n > 0))] + [0] * (alpha == 0)
    assert exact.ball(rl.Ball(2, 2), 50, alpha) == pytest.approx((np.sort(roots)[:50] / 2) ** 2, rel=1e-11)


@pytest.mark.parametrize(
    "name, dirichlet, robin",
    [
        ("cube_square", [125.534770, 155.652171], [121.747878, 150.742890]),
        ("cube_exponential", [154.984280, 184.528702], [151.090455, 179.486077]),
        ("ball_10", [57.582941, 76.938928], [56.998555, 76.158175]),
        ("ball_20", [178.337341, 209.540120], [176.864297, 207.809464]),
    ],
)
def test_the_papers_problems_match_an_independent_computation(name, dirichlet, robin):
    case = paper.HIGH_DIMENSIONAL[name]
    assert case.spectrum(case.dim + 1) == pytest.approx(np.repeat(dirichlet, [1, case.dim]), abs=1e-6)
    assert case.robin(2) == pytest.approx(robin, abs=1e-6)
