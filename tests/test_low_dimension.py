"""`Subspace` with Gauss rules, on the kinds of problem where eigen-solvers let their users down."""

from math import pi

import numpy as np
import pytest
from scipy import special

import ritzlib as rl
from ritzlib.compendium import cases, exact
from ritzlib.compendium.pitfalls import KNOWN, SECH, line
from tests.sweep import HARD

quiet = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


CASES = KNOWN | cases.POLYGONS | {"disk": cases.ball(2, 50)}


@pytest.mark.parametrize("name", CASES)
def test_eight_digits_and_bars_that_cover(name):
    problem, spectrum = CASES[name]
    result = rl.solve(problem, len(spectrum))
    miss, scale = abs(result.eigenvalues - spectrum), max(abs(np.array(spectrum))) or 1
    assert result.converged and miss.max() <= 1e-8 * scale
    assert (miss <= result.errors + 1e-11 * scale).all()  # the references have eleven or twelve digits


@quiet
@pytest.mark.parametrize("name", HARD)
def test_a_hard_problem_in_a_small_space_is_covered(name):
    problem, spectrum = HARD[name]
    result = rl.solve(problem, len(spectrum), rl.Subspace(width=30, steps=0))
    assert (abs(result.eigenvalues - spectrum) <= result.errors + 1e-13 * abs(result.eigenvalues)).all()
    assert np.isfinite(result.errors).all()


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
@pytest.mark.parametrize("name", ["L-shape", "long tails", "hole", "anharmonic"])
def test_bars_cover_at_a_loose_tolerance_too(name, tol):
    problem, spectrum = CASES[name]
    result = rl.solve(problem, len(spectrum), rl.Subspace(tol=tol))
    assert result.converged and (abs(result.eigenvalues - spectrum) <= result.errors).all()


def test_a_feature_between_the_nodes_is_flagged_and_a_slope_is_not():
    domain = cases.POLYGONS["L-shape"].problem.domain
    assert rl.solve(rl.Problem(domain, lambda x: 5 * x[:, 0])).converged
    with pytest.warns(rl.ConvergenceWarning, match=r"near x = \(0\.4\d*, 0\.4"):
        rl.solve(rl.Problem(domain, lambda x: -1e4 * ((x - 0.43).norm(dim=1) < 0.006)), 1, rl.Subspace(width=400))


@pytest.mark.parametrize(
    "problem, k, bound",
    [(SECH, 7, 5), (line(None, None), 2, 0), (line(None, None, lambda t: -(t**2)), 1, 0)],
    ids=["too few", "flat", "upside down"],
)
def test_states_that_are_not_bound_are_flagged(problem, k, bound):
    with pytest.warns(rl.ConvergenceWarning, match=f"binds only {bound}") as caught:
        result = rl.solve(problem, k)
    assert not result.converged and len(caught) == 1 and result.doubts[0].cause == "not bound"


def test_a_well_that_falls_away_gives_its_own_levels():
    result = rl.solve(line(None, None, lambda t: t**2 - 0.05 * t**3), 3)
    assert result.eigenvalues == pytest.approx(exact.interval(lambda t: t**2 - 0.05 * t**3, -9, 11)[0][:3], abs=1e-7)
    assert result.converged and "falls away" in result.notes[0]
    with pytest.warns(rl.ConvergenceWarning, match="binds only"):
        rl.solve(line(None, None, lambda t: t**2 - 0.3 * t**3), 3)


def test_modes_are_orthonormal_in_the_density_and_have_fixed_signs():
    t, weights = special.roots_sh_legendre(60)
    u = rl.solve(line(0, 3, density=4), 4).eigenfunctions(3 * t[:, None])
    assert (u.T * 4 * 3 * weights) @ u == pytest.approx(np.eye(4), abs=1e-9)
    assert u == pytest.approx(np.sin(np.outer(t, pi * np.arange(1, 5))) / 6**0.5, abs=1e-6)


def test_the_continuum_is_no_cluster_with_the_last_bound_state():
    well = rl.Problem(rl.Space(1), lambda x: np.where(abs(x[:, 0]) < 1, 0.0, 13.2))  # it binds ⌈2√13.2/π⌉ = 3 states
    result = rl.solve(well, 3)
    assert result.converged and not result.notes


def test_a_cut_cluster_is_named():
    result = rl.solve(line(0, 2 * pi, boundary="periodic"), 4)
    assert result.clusters == [[0], [1, 2], [3]] and "cuts a cluster" in repr(result)


@quiet
def test_training_improves_a_small_layer():
    case = cases.POLYGONS["L-shape"]
    before, after = (rl.solve(case.problem, 10, rl.Subspace(width=100, steps=steps)) for steps in (0, 30))
    assert case.worst(after.eigenvalues) < case.worst(before.eigenvalues) / 2


# Properties, each on a few seeded problems


def agree(first, second, expected):
    miss = abs(second.eigenvalues[: len(expected)] - expected)
    return miss.max() <= 3e-8 * abs(expected).max() and first.converged and second.converged


def random_polygon(rng):
    angles = (np.arange(5) + rng.uniform(0, 0.5, 5)) * 2 * pi / 5
    return np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.6, 1, (5, 1))


@pytest.mark.parametrize("seed", range(3))
def test_shifting_scaling_and_moving_a_box(seed):
    rng = np.random.default_rng(seed)
    wave, shift, size, offset = rng.normal(size=2), 50 * rng.normal(), 10 ** rng.uniform(-6, 6), 9 * rng.normal(size=2)
    first = rl.solve(rl.Problem(rl.Box([0, 0], [1, 2]), lambda x: 9 * np.sin(x @ wave)), 4)
    moved = rl.Box(size * offset, size * (offset + [1, 2]))
    second = rl.solve(rl.Problem(moved, lambda x: (9 * np.sin((x / size - offset) @ wave) + shift) / size**2), 7)
    assert agree(first, second, (first.eigenvalues + shift) / size**2)


@pytest.mark.parametrize("seed", range(3))
def test_turning_reversing_and_closing_a_polygon(seed):
    rng = np.random.default_rng(seed)
    vertices, turn = random_polygon(rng), np.linalg.qr(rng.normal(size=(2, 2)))[0]
    other = np.roll(vertices[::-1], seed + 1, 0) @ turn * 30 + 100
    first, second = (rl.solve(rl.Problem(rl.Polygon(v)), 4) for v in (vertices, [*other, other[0]]))
    assert agree(first, second, first.eigenvalues / 900)


def test_a_diffusion_matrix_is_a_change_of_coordinates():
    case, shear = cases.POLYGONS["L-shape"], np.array([[1.0, 0.4], [-0.2, 2.0]])
    problem = rl.Problem(rl.Polygon(case.problem.domain.rings[0] @ shear), diffusion=shear.T @ shear)
    assert case.worst(rl.solve(problem, 10).eigenvalues) < 1e-8


def test_a_polygons_sides_are_its_edges_in_the_given_order():
    problem = rl.Problem(rl.Polygon([(0, 0), (0, 1), (2, 1), (2, 0)]), boundary={0: "neumann"})
    assert rl.solve(problem, 2).eigenvalues == pytest.approx(pi**2 * (1 + np.array([1, 9]) / 16), rel=1e-8)


def test_a_hole_matches_a_quarter_of_the_domain():
    ring = rl.Polygon([(-3, -3), (3, -3), (3, 3), (-3, 3)], [[(-1, -1), (1, -1), (1, 1), (-1, 1)]])
    quarter = rl.Polygon([(1, 0), (3, 0), (3, 3), (0, 3), (0, 1), (1, 1)])
    whole = rl.solve(rl.Problem(ring), 1, rl.Subspace(tol=1e-6))
    part = rl.solve(rl.Problem(quarter, boundary={0: "neumann", 3: "neumann"}))
    assert whole.converged and part.converged
    assert abs(whole.eigenvalues - part.eigenvalues) <= whole.errors + part.errors
    assert not whole.eigenfunctions([[0, 0]]).any()


def test_a_jump_far_from_the_origin_is_placed_to_the_window_and_not_to_six_digits():
    box = rl.Box([1e6, 0], [1e6 + 1, 1])
    problem = rl.Problem(box, lambda x: 50.0 * (np.hypot(*(np.asarray(x) - box.center).T) < 0.25))
    with pytest.warns(rl.ConvergenceWarning, match=r"1000000\.[1-8]"):
        rl.solve(problem, 1, rl.Subspace(tol=1e-9, width=40))
