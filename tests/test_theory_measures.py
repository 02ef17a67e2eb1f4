"""The measures of a class's size and of a run's error, against closed forms."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import special

import ritzlib as rl
from ritzlib.compendium import complexity, exact, rates, theory


@pytest.mark.parametrize("n", [2, 6, 12])
def test_the_complexity_of_a_constant_is_the_mean_distance_of_a_random_walk(n):
    expected = math.comb(n, n // 2) / 2**n
    assert complexity.rademacher(np.ones((1, n))) == pytest.approx(expected)
    assert complexity.rademacher(np.ones((1, n)), np.random.default_rng(0), 40000) == pytest.approx(expected, abs=0.01)


def test_an_exact_complexity_of_many_points_is_refused():
    with pytest.raises(ValueError, match="give an rng"):
        complexity.rademacher(np.ones((1, 17)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("radius", [0.1, 0.3, 0.6])
def test_the_covers_bracket_the_smallest_one(seed, radius):
    functions = np.vstack([np.zeros(2), np.random.default_rng(seed).uniform(-1, 1, (8, 2))])
    near = abs(functions[:, None] - functions).max(2) <= radius
    subsets = map(np.array, itertools.product([False, True], repeat=len(functions)))
    smallest = min(subset.sum() for subset in subsets if near[subset].any(0).all())
    covers = complexity.Covers(functions)
    assert covers.at_least(radius) <= smallest <= covers.at_most(radius)
    assert abs(functions[:, None] - covers.centres[: covers.at_most(radius)]).max(2).min(1).max() <= radius
    assert abs(covers.links(radius)).max() <= 3 * radius


@pytest.mark.parametrize("n", [4, 100, 2500])
def test_dudleys_bound_equals_a_fine_sum(n):
    covers = complexity.Covers(np.random.default_rng(0).random((30, 1)) * np.ones(n))
    radii, step = np.linspace(0.5, 0, 20001, retstep=True)
    integrals = -step * np.cumsum(np.sqrt(np.log(2 * covers.at_least(radii))))
    assert covers.dudley(1) == pytest.approx(np.min(4 * radii + 12 / math.sqrt(n) * integrals), rel=1e-3)


def test_lines_cut_the_plane_into_the_known_number_of_cells():
    angles = np.pi * np.arange(5) * 2 / 5  # the sides of a regular pentagon
    points = np.random.default_rng(0).uniform(-6, 6, (20000, 2))
    assert complexity.count_patterns(points @ [np.cos(angles), np.sin(angles)] > 1) == 1 + 5 + math.comb(5, 2)


@pytest.mark.parametrize("most", range(5))
def test_sets_of_bounded_size_have_that_vc_dimension(most):
    labels = np.array(list(itertools.product([False, True], repeat=6)))
    assert complexity.vc_dimension(labels[labels.sum(1) <= most]) == most


@pytest.mark.parametrize("alpha", [2, 100])
def test_the_excess_is_the_rayleigh_quotient_less_the_eigenvalue(alpha):
    def potential(t):
        return 10 * t**2

    t, weights = special.roots_sh_legendre(20)
    f = 0.1 + t - t**2  # u = f(x) f(y), so the quotient is twice that of f
    quotient = 2 * (weights @ ((1 - 2 * t) ** 2 + potential(t) * f**2) + 2 * alpha * 0.1**2) / (weights @ f**2)
    ground = rates.GroundState(2, potential, alpha)
    assert ground.eigenvalue == pytest.approx(exact.box(rl.Box([0, 0], [1, 1]), 1, potential, alpha)[0])
    excess = ground.excess(lambda x: torch.prod(0.1 + x - x**2, 1, keepdim=True))
    assert excess == pytest.approx(quotient - ground.eigenvalue, rel=1e-3)


def test_the_slopes_interval_holds_the_truth_nineteen_times_in_twenty():
    rng, n = np.random.default_rng(0), np.array([10, 20, 40])
    fits = [rates.fit_power_law(n, n[:, None] ** -0.7 * rng.lognormal(0, 0.3, (3, 2))) for _ in range(1000)]
    assert np.mean([abs(fit.slope + 0.7) < fit.margin for fit in fits]) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    "memorising, at_floor, expected",
    [("1100", "0001", "0010"), ("0000", "0000", "1111"), ("0001", "0000", "0000"), ("0100", "1000", "0011")],
)
def test_the_sizes_to_fit_lie_between_the_two_regimes(memorising, at_floor, expected):
    memorising, at_floor, expected = (np.array(list(text)) == "1" for text in (memorising, at_floor, expected))
    assert (rates.between(memorising, at_floor) == expected).all()


def test_the_excess_on_a_ball_with_dirichlet_walls():
    """u = 1 − r² has the quotient d(d + 4)/2."""
    ground = rates.GroundState(6, None, math.inf, ball=True)
    assert ground.eigenvalue == pytest.approx(special.jn_zeros(2, 1)[0] ** 2)
    assert ground.excess(lambda x: 1 - x.square().sum(1, keepdim=True)) == pytest.approx(
        30 - ground.eigenvalue, rel=1e-3
    )


def test_the_theorems_sizes():
    assert theory.sizes(2**18, d=5, m=4) == (32, pytest.approx(2))
    assert theory.sizes(2**18 + 1000, d=5, m=4)[0] == 33
    with pytest.raises(ValueError, match="m must exceed"):
        theory.sizes(100, d=20, m=8)
