"""The references of the inseparable cases agree with closed forms, with other methods and with their own problems."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import optimize, sparse, special

import ritzlib as rl
from ritzlib.compendium import cases, exact, inseparable, pruned_basis, spectra
from ritzlib.compendium.pruned_basis import Bond
from tests.sweep.rates import rates

# From a separate program with another pruned basis, good to about 1e-6.
PHI4 = np.repeat([8.282880, 10.219731, 10.498692, 11.058823, 11.523406, 11.697344, 12.260310], [1, 1, 2, 2, 2, 1, 1])
ROTORS = np.array([-4.314172, -3.446621, -3.174311, -2.677927, -2.666080, -2.506013, -2.241924])


def points(dim, n=20):
    return torch.from_numpy(np.random.default_rng(0).normal(size=(n, dim)))


@pytest.mark.parametrize(
    ("make", "levels", "expected"),
    [(inseparable.phi4_ring, inseparable.phi4_levels, PHI4), (inseparable.rotors, inseparable.rotor_levels, ROTORS)],
)
def test_the_lattices_agree_with_a_separate_program(make, levels, expected):
    case, scale = make(), abs(expected).max()
    _, uncertainty = levels(case.problem.domain.dim, case.k)
    assert abs(case.spectrum - expected).max() < 2e-6 * scale
    assert (abs(case.spectrum - expected) < uncertainty + 1e-6).all()
    assert uncertainty.max() < 2e-5 * scale


def test_the_potentials_of_the_lattices_are_the_stated_ones():
    x = points(3)
    a, b, c = x.T
    ring = (x**4 - x**2).sum(1) + ((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2) / 2
    chain = -x.cos().sum(1) / 2 - 1.5 * ((a - b).cos() + (b - c).cos())
    assert torch.allclose(inseparable.phi4_ring(3, 2).problem.potential(x), ring)
    assert torch.allclose(inseparable.rotors(3, 1).problem.potential(x), chain)


@pytest.mark.parametrize("size", [200, 2000])
def test_a_harmonic_ring_is_within_its_uncertainty_with_every_copy(size):
    sites = [pruned_basis.on_line(np.square, reach=9)] * 5
    bonds = [Bond(i, (i + 1) % 5, 0.4, inseparable.PRODUCT) for i in range(5)]
    frequencies = np.sqrt(1 + 0.4 * np.cos(2 * math.pi * np.arange(5) / 5))
    expected = [total for total, _ in exact.lowest_sums(np.outer(frequencies, 2 * np.arange(9) + 1), 9)]
    values, uncertainty = pruned_basis.levels(sites, bonds, 9, size)
    assert (abs(values - expected) <= uncertainty).all()
    assert uncertainty.max() < 0.05


def test_lanczos_drops_no_copy():
    diagonal = np.r_[0, np.ones(8), np.linspace(1.1, 50, 300)]
    values, _ = pruned_basis._lowest_pairs(sparse.diags_array(diagonal).tocsr(), 10)
    assert np.sort(values) == pytest.approx(diagonal[:10], abs=1e-8)


def test_too_many_sites_are_refused():
    with pytest.raises(ValueError, match="too many"):
        inseparable.phi4_ring(20)


def test_helium_has_its_potential_and_nine_levels():
    case = inseparable.helium()
    x = torch.tensor([[3.0, 0, 0, 0, 4, 0]], dtype=torch.float64)
    assert case.problem.potential(x).item() == pytest.approx(-2 / 3 - 2 / 4 + 1 / 5)
    assert np.unique(case.spectrum, return_counts=True)[1].tolist() == [1, 1, 1, 3, 3]
    with pytest.raises(ValueError, match="^k must be"):
        inseparable.helium(10)


def test_hydrogen_agrees_with_the_radial_equation():
    radial = spectra.central(lambda r: -2 / r, reach=90, k=14) / 2
    assert inseparable.hydrogen(14).spectrum == pytest.approx(radial, abs=1e-10)


def test_the_trapped_pair_has_its_closed_ground_state():
    case = inseparable.trapped_pair(7)
    assert case.spectrum[[0, 4, 5, 6]] == pytest.approx([2, 2.5, 2.5, 2.5], abs=1e-10)

    def u(x):
        return (1 + (x[:3] - x[3:]).norm() / 2) * torch.exp(-x.square().sum() / 4)

    x = points(6)[0]
    kinetic = -torch.autograd.functional.hessian(u, x).trace() / (2 * u(x))
    assert (kinetic + case.problem.potential(x[None])).item() == pytest.approx(2)


def test_the_simplex_has_the_sums_of_distinct_squares():
    sums = sorted(sum(n**2 for n in chosen) for chosen in itertools.combinations(range(1, 14), 5))
    assert inseparable.simplex(5, 12).spectrum == pytest.approx(math.pi**2 * np.array(sums[:12]))


def test_the_ellipse_agrees_with_mathieu_and_with_the_disk():
    focus = math.sqrt(3)
    wall = math.atanh(1 / 2)
    spectrum = inseparable.ellipse().spectrum
    for order, value in enumerate(spectrum[:3]):
        q = value * focus**2 / 4
        root = optimize.brentq(lambda q, m: special.mathieu_modcem1(m, q, wall)[0], 0.9 * q, 1.1 * q, args=(order,))
        assert root == pytest.approx(q, rel=1e-9)
    assert spectrum[3:] == pytest.approx([11.73666543, 14.87730414], abs=1e-8)
    assert spectra.ellipse(1, 1, 12) == pytest.approx(exact.ball(rl.Ball(2), 12), rel=1e-11)


@pytest.mark.parametrize("barrier", [1, 4, 25])
def test_the_slanted_well_agrees_with_finite_volumes(barrier):
    expected = rates(lambda t: barrier * (t**2 - 1) ** 2, 1, -3, 3, 4).values
    assert inseparable.slanted_double_well(1, 4, barrier).spectrum == pytest.approx(expected, rel=1e-7, abs=0)


def test_the_slow_rate_tends_to_kramers():
    slow = inseparable.slanted_double_well(barrier=25).spectrum[1]
    assert slow / inseparable.kramers_rate(25) == pytest.approx(1 - 3 / (8 * 25), abs=1e-3)


def test_the_slanted_well_lies_along_its_slant():
    case = inseparable.slanted_double_well(4, 5, stiffness=3)
    R, _ = cases.rotation(4)
    x = torch.from_numpy(np.outer([0, 1, -1], inseparable.slant(4)) + np.outer([0, 0, 2], R[1]))
    assert case.problem.energy(x).tolist() == pytest.approx([4, 0, 6])
    assert case.spectrum[2:].tolist() == [3, 3, 3]
