"""Wells that are far, narrow, high or in another piece of the domain. A missed one leaves no trace in a residual."""

from math import pi

import numpy as np
import pytest
import torch
from scipy import special
from test_high_dimension import short, squares

import ritzlib as rl
from ritzlib.compendium import cases
from ritzlib.subspace.locate import wells as search
from ritzlib.subspace.locate.descent import _gradient
from ritzlib.subspace.locate.landscape import Gaussians, Landscape
from ritzlib.subspace.locate.wells import find_wells
from tests.sweep import high
from tests.sweep.galerkin import Line
from tests.sweep.langevin import uneven_landscape
from tests.sweep.rates import rates

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


def around(x, *center):
    return squares(x - torch.tensor(center, dtype=x.dtype))


def radial_ground_state(w, reach):
    """In four dimensions, from the equation −(r³u′)′ + r³wu = λr³u."""
    line = Line(0, reach, lambda r: r**3 * w(r), lambda r: r**3, lambda r: r**3, walls=(0, np.inf))
    return line.levels(1).values[0]


def ring(x):
    """The first example of the public code EigenPDE-NN: three wells on a circle, and no limit at its centre."""
    r2, a = squares(x[:, :2]), torch.atan2(x[:, 1], x[:, 0]).abs()
    g = torch.where(a > pi / 3, (1 - (3 * a / pi - 1) ** 2) ** 2, 0.6 - 0.4 * (3 * a).cos())
    return g + 2 * (r2.sqrt() - 1) ** 2 + 5 * (-5 * r2).exp() + 5 * squares(x[:, 2:])


def two_discs(radius):
    return rl.Problem(rl.Region(lambda x: -(1 - squares(x)) * (radius**2 - around(x, 6, 4)), [-1, -1], [7, 5]))


@pytest.mark.parametrize("kT", [0.1, 0.05, 0.03, 0.02, 0.015, 0.01])
@pytest.mark.parametrize("tilt", [0.2, 0.4, 0.6, 0.8, 1.0, 1.2])
def test_the_rate_out_of_a_high_well_is_within_its_bar(tilt, kT):
    def V(t):
        return (t**2 - 1) ** 2 + tilt * t

    result, known = rl.solve(rl.Langevin(rl.Space(1), lambda x: V(x[:, 0]), kT), 2), rates(V, kT, -1.7, 1.6, 2)
    assert abs(result.eigenvalues[1] - known.values[1]) <= result.errors[1] + known.trust[1]
    if known.values[1] > 1e-15:  # a smaller rate is lost in the rounding of the faster ones
        assert result.converged and result.errors[1] < 1e-4 * known.values[1]
    else:
        assert result.converged == (result.errors[1] < result.eigenvalues[1] / 2)


def test_a_mode_enters_the_steep_slope_below_its_well():
    """The cells there are too steep for their rule, which once made a wall of them that no bar showed."""
    V, lower, upper = uneven_landscape(difference=223, barrier=3.1)
    result, known = rl.solve(rl.Langevin(rl.Space(1), lambda x: V(x.numpy()[:, 0]), 1), 4), rates(V, 1, lower, upper, 4)
    assert result.converged and (abs(result.eigenvalues - known.values) <= result.errors + known.trust).all()


def test_the_rate_out_of_a_well_a_hundred_kT_up_on_sampled_points():
    V, lower, upper = uneven_landscape(difference=100, barrier=3)
    problem = rl.Langevin(rl.Space(4), lambda x: V(x.numpy()[:, 0]) + 10 * squares(x[:, 1:]).numpy(), 1)
    result, rate = rl.solve(problem, 2, short(300)), rates(V, 1, lower, upper, 2).values[1]
    assert abs(result.eigenvalues[1] - rate) <= result.errors[1] < rate / 3


FAR_WELLS = {
    "Gaussian": (
        lambda x: -20 * (-squares(x) / 2).exp() - 30 * (-around(x, 5, -5, 5, 5) / 2).exp(),
        radial_ground_state(lambda r: -30 * np.exp(-(r**2) / 2), 8),
    ),
    "parabola": (lambda x: torch.minimum(squares(x), 16 * around(x, 3, -3, 3, 3) - 20), -4),
}


@pytest.mark.parametrize("name", FAR_WELLS)
def test_a_deeper_well_far_off_holds_the_ground_state(name):
    potential, lowest = FAR_WELLS[name]
    result = rl.solve(rl.Problem(rl.Space(4), potential), 1, short(100))
    assert result.converged and abs(result.eigenvalues[0] - lowest) <= result.errors[0]


def narrow_well(*center):
    return rl.Problem(rl.Space(4), lambda x: squares(x) - 200 * (-around(x, *center) / 0.18).exp())


def narrow_wells_level(distance):
    """Around the well, ‖x‖² is distance² + r² + a linear term, which lowers the level in second order only."""
    return distance**2 + radial_ground_state(lambda r: r**2 - 200 * np.exp(-(r**2) / 0.18), 3)


@pytest.mark.parametrize("center", [(4, 0, 0, 0), (2, 2, -2, 2)])
def test_a_narrow_well_up_the_side_of_another_is_found(center):
    result = rl.solve(narrow_well(*center), 1, short(100))
    assert result.converged and result.eigenvalues[0] == pytest.approx(narrow_wells_level(4), abs=0.1)


def test_a_small_well_fifteen_widths_up_a_trap_is_found_in_five_dimensions():
    case = high.draw(300_004)
    result = rl.solve(case.problem, case.k, short(100))
    score = case.score(result.eigenvalues, result.errors)
    assert score.covered.all() and score.errors.max() < 0.05  # without that well, 0.29


@pytest.mark.parametrize("seed", range(3))
def test_a_small_well_in_any_direction_is_found_in_six_dimensions(seed):
    direction = np.random.default_rng(seed).normal(size=6)
    center = 9 * direction / np.linalg.norm(direction)
    problem = rl.Problem(rl.Space(6), lambda x: squares(x) - 200 * (-around(x, *center) / 0.5).exp())
    assert find_wells(problem, 3, rotate=True).minima.centers[0] == pytest.approx(center, abs=0.1)


def test_a_well_that_only_the_walkers_meet_is_taken_in(monkeypatch):
    monkeypatch.setattr(search, "dips_around", lambda *_: np.zeros((0, 4)))
    monkeypatch.setattr(search, "closer_look", lambda *_: np.zeros((0, 4)))
    monkeypatch.setattr(search, "RANDOM_STARTS", 0)
    problem = narrow_well(1.5, 1.5, -1.5, 1.5)
    assert find_wells(problem, 3, rotate=True).levels == pytest.approx([4], abs=0.1)
    result = rl.solve(problem, 1, short(100))
    assert result.converged and result.eigenvalues[0] == pytest.approx(narrow_wells_level(3), abs=0.1)


def test_a_faint_tail_leads_to_its_well_in_ten_dimensions():
    problem = rl.Problem(rl.Space(10), lambda x: -40 * (-squares(x) / 2).exp() - 60 * (-squares(x - 6) / 2).exp())
    assert find_wells(problem, 3, rotate=True).minima.centers[0] == pytest.approx(np.full(10, 6), abs=0.05)


@pytest.mark.parametrize("radius", [0.9, 0.3])
def test_a_region_in_two_pieces_has_the_levels_of_both(radius):
    squared_zeros = np.array([special.jn_zeros(order, 1)[0] ** 2 for order in (0, 1)])
    levels = np.sort(np.r_[squared_zeros, squared_zeros / radius**2])[:2]
    result = rl.solve(two_discs(radius), 2, short(100))
    assert result.converged and (abs(result.eigenvalues - levels) <= result.errors).all()


def test_pieces_that_touch_at_a_point_are_told_apart():
    quadrants = rl.Region([lambda x: x[:, 0] * x[:, 1], lambda x: 1 - squares(x)], [-1, -1], [1, 1])
    centers = find_wells(rl.Problem(quadrants).confined(), 3, rotate=True).minima.centers
    assert sorted(np.sign(centers[:, 0])) == [-1, 1]


@pytest.mark.parametrize("dim", [2, 8, 10, 50])
def test_the_three_wells_of_the_ring_are_found_in_any_frame(dim):
    rotation = cases.rotation(dim)[0]
    wells = find_wells(rl.Langevin(rl.Space(dim), lambda x: ring(x @ torch.tensor(rotation)), 1), 6, rotate=True)
    s, t = (wells.minima.centers @ rotation).T[:2]
    assert np.sort(np.arctan2(t, s)) == pytest.approx([-2 * pi / 3, 0, 2 * pi / 3], abs=pi / 4)


def test_the_rates_of_the_ring_in_ten_dimensions():
    """The other eight axes relax faster, so the rates are those of the plane."""
    in_the_plane = rl.solve(rl.Langevin(rl.Box([-4, -4], [4, 4]), ring, 1), 4, rl.Subspace(tol=1e-3)).eigenvalues
    assert in_the_plane[1:] == pytest.approx([0.21884, 0.76368, 2.79016], rel=1e-3)
    result = rl.solve(rl.Langevin(rl.Space(10), ring, 1), 4, short(500))
    assert (abs(result.eigenvalues - in_the_plane) <= result.errors).all()
    assert result.errors.max() < in_the_plane[2] / 2  # a missed well would cost more; notebook 14 has the full run


def test_a_mode_on_top_of_a_barrier_has_a_well_of_its_own():
    """Its rate is about |V″| there, which is half of that within the wells."""
    problem = rl.Langevin(rl.Space(4), lambda x: 10 * (x[:, 0] ** 2 - 1) ** 2 + 50 * squares(x[:, 1:]), 1)
    assert np.sort(find_wells(problem, 5, rotate=True).minima.centers[:, 0]) == pytest.approx([-1, 0, 1], abs=0.05)


def test_a_well_far_along_a_channel_is_found_and_the_channel_is_no_well():
    def w(x):
        return 4 * x[:, 1] ** 2 - 2 / x[:, 0].cosh() ** 2 - 6 / (x[:, 0] - 200).clamp(-300, 300).cosh() ** 2

    result = rl.solve(rl.Problem(rl.Space(2), w), 2)
    assert result.converged and result.eigenvalues == pytest.approx([-2, 1], rel=1e-7)
    assert np.ptp(result.modes.extent(), axis=0)[0] < 1000


def test_a_well_behind_a_thin_high_wall_is_found():
    def w(t):
        return np.where((abs(t - 1) < 0.02) | (t < 0) | (t > 2.5), 1e8, 0.0)

    result = rl.solve(rl.Problem(rl.Space(1), lambda x: w(x.numpy()[:, 0])), 2)
    assert result.converged and result.eigenvalues == pytest.approx((pi / (np.array([1.48, 0.98]) + 2e-4)) ** 2, 1e-6)


@pytest.mark.parametrize("length, center", [(1, 0), (1e-9, 30)])
def test_a_well_too_shallow_for_a_gaussian_binds_its_state(length, center):
    """The well −s(s + 1) sech²t has its one level at −s²."""

    def w(x):
        return -0.04 * 1.04 / (length * (x[:, 0] / length - center).clamp(-300, 300).cosh()) ** 2

    result = rl.solve(rl.Problem(rl.Space(1), w))
    assert result.converged and result.eigenvalues == pytest.approx(-((0.04 / length) ** 2), rel=1e-7)


@pytest.mark.parametrize("domain", [rl.Box([-1000] * 2, [1000] * 2), rl.Ball(2, 1000), rl.Space(2)], ids=repr)
def test_a_small_well_off_the_centre_of_a_huge_domain_is_found(domain):
    lowest = Line(0, 8, lambda r: -30 * r * np.exp(-(r**2)), lambda r: r, lambda r: r, walls=(0, np.inf)).levels(1)
    result = rl.solve(rl.Problem(domain, lambda x: 1000 - 30 * (-around(x, 25, -12)).exp()))
    assert result.converged and result.eigenvalues == pytest.approx(1000 + lowest.values, rel=1e-8)


def test_the_gradient_of_a_gaussians_energy_matches_its_differences():
    """With a quadratic potential and log ρ the energy is a known function of the centre and the width."""
    landscape = Landscape(
        rl.Problem(
            rl.Space(1), lambda x: 3 * squares(x - 1) * (-squares(x)).exp(), *[lambda x: (-squares(x)).exp()] * 2
        )
    )

    def energy(m, sigma):
        return 3 * ((m - 1) ** 2 + sigma**2) + ((1 / sigma - 2 * sigma) ** 2 + 4 * m**2) / 4

    m, sigma, h = 0.4, 0.5, 1e-6
    g = Gaussians(np.full((4000, 1), m), np.full((4000, 1), sigma), np.eye(1))
    by_shift = (energy(m + h * sigma, sigma) - energy(m - h * sigma, sigma)) / (2 * h)
    by_growth = (energy(m, sigma * (1 + h)) - energy(m, sigma * (1 - h))) / (2 * h)
    assert landscape.energies(g[:1])[0] == pytest.approx(energy(m, sigma))
    assert _gradient(landscape, g).mean((1, 2)) == pytest.approx([by_shift, by_growth], abs=0.05)


def test_two_wells_in_a_box_far_larger_than_they_are():
    def w(t):
        return np.minimum((t + 300) ** 2, 4 * (t - 500) ** 2 - 1.5)

    result = rl.solve(rl.Problem(rl.Box([-1000], [1000]), lambda x: w(x.numpy()[:, 0])), 3)
    assert result.converged and result.eigenvalues == pytest.approx([0.5, 1, 3], rel=1e-8)
