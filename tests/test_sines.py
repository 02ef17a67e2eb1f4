"""The sine layer on polygons and balls, against closed forms and published values."""

import re
from math import pi

import numpy as np
import pytest
import torch
from scipy import optimize, special

import ritzlib as rl
from ritzlib.compendium import cases, exact
from ritzlib.numerics.control import Control
from ritzlib.subspace.gauss import choice
from ritzlib.subspace.gauss.loop import Budget, Settings
from ritzlib.subspace.gauss.sines.rules import tile
from ritzlib.subspace.gauss.sines.space import SineSpace, quotients
from ritzlib.subspace.locate.scaling import ScaledProblem, TruncatedDomain

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")

L_SHAPE = cases.POLYGONS["L-shape"]
SQUARE = rl.Polygon([(0, 0), (1, 0), (1, 1), (0, 1)])
SMALL = rl.Subspace(width=300, steps=0)


def regular(sides, radii=1):
    angles = 2 * pi * np.arange(sides) / sides
    return (radii * np.array([np.cos(angles), np.sin(angles)])).T


def assert_solved(result, spectrum, tol=1e-8):
    miss, scale = abs(result.eigenvalues - spectrum), abs(np.array(spectrum)).max()
    assert result.converged and miss.max() <= tol * scale
    assert (miss <= result.errors + 1e-11 * scale).all()  # published values have eleven or twelve digits


def assert_flagged_and_covered(result, spectrum):
    assert not result.converged and (abs(result.eigenvalues - spectrum) <= result.errors).all()
    assert (result.errors < abs(result.eigenvalues)).all()  # an infinite bar would cover anything


def blamed_point(caught):
    """The point that the warning gives for a rough coefficient."""
    place = re.search(r"a narrow feature near x = \((.*?)\)", str(caught[0].message)).group(1)
    return np.array(place.split(","), dtype=float)


@pytest.fixture
def only_sines(monkeypatch):
    """Skip the attempt with polynomials in a box around the potential's wells."""
    monkeypatch.setattr(choice, "truncate", lambda problem, *_: TruncatedDomain.whole(problem))


@pytest.mark.parametrize("sides", [32, 100])
def test_a_regular_polygon(sides):
    """Against the asymptotic series in 1/sides for the lowest eigenvalue of a regular polygon of area π."""
    disk, zeta = special.jn_zeros(0, 1)[0] ** 2, special.zeta
    series = {
        0: 1,
        3: 4 * zeta(3),
        5: (12 - 2 * disk) * zeta(5),
        6: (8 + 4 * disk) * zeta(3) ** 2,
        7: (36 - 12 * disk - disk**2 / 2) * zeta(7),
        8: (48 + 8 * disk + 2 * disk**2) * zeta(3) * zeta(5),
    }
    area = sides / 2 * np.sin(2 * pi / sides)
    lowest = pi / area * disk * sum(term / sides**power for power, term in series.items())
    assert_solved(rl.solve(rl.Problem(rl.Polygon(regular(sides))), 1, rl.Subspace(tol=1e-7)), [lowest], tol=1e-7)


def test_a_ball_in_three_dimensions():
    assert_solved(rl.solve(rl.Problem(rl.Ball(3)), 5), exact.ball(rl.Ball(3), 5))


@pytest.mark.parametrize("alpha", [-6, 3])
def test_robin_walls_of_either_sign(alpha):
    result = rl.solve(rl.Problem(SQUARE, boundary=rl.Robin(alpha)), 4)
    assert_solved(result, exact.box(rl.Box([0, 0], [1, 1]), 4, alpha=alpha))


def test_a_dirichlet_wall_carries_the_flux_of_a_variable_diffusion():
    """With A = ρ = exp(2x₁), the function exp(x₁) u solves the problem with w = 1."""

    def weight(x):
        return torch.exp(2 * x[:, 0])

    result = rl.solve(rl.Problem(L_SHAPE.problem.domain, diffusion=weight, density=weight), 3)
    assert_solved(result, np.array(L_SHAPE.spectrum[:3]) + 1)


def test_modes_are_orthonormal_and_vanish_on_the_wall():
    t, weights = special.roots_sh_legendre(20)
    x = np.stack(np.meshgrid(t, t), -1).reshape(-1, 2)
    result = rl.solve(rl.Problem(SQUARE, density=4), 3)
    u = result.eigenfunctions(x)
    assert (u.T * 4 * np.outer(weights, weights).ravel()) @ u == pytest.approx(np.eye(3), abs=1e-9)
    assert u[:, 0] == pytest.approx(np.sin(pi * x).prod(1), abs=1e-6)
    assert abs(result.eigenfunctions(np.c_[t, 0 * t])).max() < 1e-6


def test_a_jump_in_the_potential_is_covered_and_placed():
    def mismatch(value):  # of the logarithmic derivatives at r = 1
        inside, outside = np.sqrt(value + 50), np.sqrt(-value)
        reflected = special.k0(1.5 * outside) / special.i0(1.5 * outside)
        tail = special.k0(outside) - reflected * special.i0(outside)
        fall = outside * (special.k1(outside) + reflected * special.i1(outside))
        return inside * special.j1(inside) / special.j0(inside) - fall / tail

    with pytest.warns(rl.ConvergenceWarning, match="finite elements") as caught:
        result = rl.solve(rl.Problem(rl.Ball(2, 1.5), lambda x: -50.0 * (x.norm(dim=1) < 1)), 1, SMALL)
    assert_flagged_and_covered(result, optimize.brentq(mismatch, -49, -44.5))
    assert np.linalg.norm(blamed_point(caught)) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("contrast", [1.01, 10])
def test_a_jump_in_the_diffusion_that_the_rule_integrates_exactly_is_covered(contrast):
    """The two extra vertices put the jump on an edge of the cells, where the scan has nothing to find."""
    square = rl.Polygon([(0, 0), (0.5, 0), (1, 0), (1, 1), (0.5, 1), (0, 1)])
    boundary = dict.fromkeys([0, 1, 3, 4], "neumann")
    root = contrast**0.5

    def mismatch(z):
        return np.cos(z / 2) * np.sin(z / root / 2) + root * np.sin(z / 2) * np.cos(z / root / 2)

    problem = rl.Problem(square, diffusion=lambda x: np.where(x[:, 0] < 0.5, 1, contrast), boundary=boundary)
    result = rl.solve(problem, 1, rl.Subspace(width=300, steps=0, tol=1e-8))
    assert_flagged_and_covered(result, optimize.brentq(mismatch, 3, 6) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_the_narrowest_feature_that_the_scan_promises_is_seen(seed, only_sines):
    """A weak bump raises the lowest value by its integral times u², to first order."""
    center, radius, height = torch.from_numpy(np.random.default_rng(seed).uniform(0.3, 0.7, 2)), 1 / 400, 100.0
    problem = rl.Problem(SQUARE, lambda x: height * ((x - center).norm(dim=1) < radius))
    with pytest.warns(rl.ConvergenceWarning) as caught:
        result = rl.solve(problem, 1, rl.Subspace(width=150, steps=0))
    rise = height * pi * radius**2 * 4 * float(torch.sin(pi * center).prod()) ** 2
    assert_flagged_and_covered(result, 2 * pi**2 + rise)
    assert blamed_point(caught) == pytest.approx(center.numpy(), abs=0.07)


def test_a_narrow_well_where_the_other_modes_vanish_is_not_passed_over():
    def potential(x):  # the wide well's lowest level is 2, and the narrow one's is −100
        return torch.minimum(x.square().sum(1), 1e4 * (x - 4.6).square().sum(1) - 300)

    with pytest.warns(rl.ConvergenceWarning, match=r"a well near x = \(4\.[56]"):
        rl.solve(rl.Problem(rl.Ball(2, 7), potential), 1, rl.Subspace(width=500, steps=0, tol=1e-3))


@pytest.mark.parametrize(
    "problem, settings, advice",
    [
        (L_SHAPE.problem, dict(width=80), "width = 80 is too small"),
        (L_SHAPE.problem, dict(width=200, corners=False), "use corners=True"),
    ],
)
def test_a_small_layer_is_covered_and_told_why(problem, settings, advice):
    with pytest.warns(rl.ConvergenceWarning, match=f"the estimated error is .*{advice}"):
        result = rl.solve(problem, 10, rl.Subspace(steps=0, **settings))
    assert_flagged_and_covered(result, L_SHAPE.spectrum)
    assert [doubt.cause for doubt in result.doubts] == ["too inexact"]


def test_the_cells_tile_a_star_with_a_hole():
    star = rl.Polygon(regular(30, radii=np.tile([0.9, 0.6], 15)), [0.2 * regular(9)])
    rule = tile(star, np.ones(39, dtype=bool), with_corners=True).rule(np.full(2, 5.0), extra=6)
    waves = torch.sin(5 * rule.x[:, 0] + 1), -torch.cos(5 * rule.walls.x[:, 0] + 1) / 5 * rule.walls.normals[:, 0]
    assert float(rule.weights.sum()) == pytest.approx(1, abs=1e-12)
    assert float(rule.weights @ waves[0]) == pytest.approx(float(rule.walls.weights @ waves[1]), abs=1e-10)


def test_quotients_confirm_the_modes_and_expose_altered_ones():
    problem = ScaledProblem(L_SHAPE.problem, TruncatedDomain.whole(L_SHAPE.problem))
    space = SineSpace.first(problem, Settings(k=3, count=5, tol=1e-8), None)
    estimate = space.solve(Budget(1, Control(torch.Generator())))
    assert (abs(quotients(problem, estimate.modes) - estimate.values) <= estimate.errors).all()
    estimate.modes.mixing[:, 0] += 0.01 * estimate.modes.mixing[:, 2]
    expected = (estimate.values[0] + 1e-4 * estimate.values[2]) / (1 + 1e-4)
    assert quotients(problem, estimate.modes)[0] == pytest.approx(expected, rel=1e-8)


def test_a_result_is_stored_and_serves_as_a_start(tmp_path):
    trained = rl.solve(L_SHAPE.problem, 4, rl.Subspace(width=80, steps=10))
    trained.save(tmp_path / "trained.npz")
    loaded = rl.load(tmp_path / "trained.npz")
    x = np.array([[0.3, 0.4], [-0.3, 0.6]])
    assert loaded.eigenfunctions(x) == pytest.approx(trained.eigenfunctions(x), abs=1e-12)
    untrained, resumed = (rl.solve(L_SHAPE.problem, 4, rl.Subspace(width=80, steps=0), start=s) for s in (None, loaded))
    assert resumed.eigenvalues.sum() < untrained.eigenvalues.sum()
    assert resumed.eigenvalues == pytest.approx(trained.eigenvalues, rel=1e-9)
