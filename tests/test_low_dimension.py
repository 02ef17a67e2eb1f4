"""`Subspace` with Gauss rules, on the kinds of problem where eigen-solvers let their users down."""

from math import pi

import numpy as np
import pytest
import torch
from scipy import optimize, special

import ritzlib as rl
from ritzlib import cases, exact

quiet = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
n = np.arange(1, 5)


def line(lower, upper, w=None, **more):
    domain = rl.Space(1) if lower is None else rl.Box([lower], [upper])
    return rl.Problem(domain, w and (lambda x: w(x[:, 0])), **more)


def roots(f, upper, count):
    t = np.linspace(1e-3, upper, 4000)
    changes = np.flatnonzero(np.diff(np.sign(f(t))))[:count]
    return np.array([optimize.brentq(f, t[i], t[i + 1], xtol=1e-14) for i in changes])


def annulus(m):
    return roots(lambda z: special.jv(m, z) * special.yv(m, z / 2) - special.jv(m, z / 2) * special.yv(m, z), 9, 1)[0]


def mixed_sides():
    x, y = (roots(lambda z, a=a: z * np.cos(2 * z) + a * np.sin(2 * z), 9, 3) ** 2 for a in (0.5, 1))
    boundary = {(0, "upper"): rl.Robin(0.5), (1, "upper"): rl.Robin(1)}
    return rl.Problem(rl.Box([-1, -1], [1, 1]), boundary=boundary), np.sort(np.add.outer(x, y).ravel())[:3]


def jump(a=1.38**0.5, b=20):
    z = roots(lambda z: a * np.cos(z / a / 2) * np.sin(z / b / 2) + b * np.sin(z / a / 2) * np.cos(z / b / 2), 20, 2)
    return line(0, 1, diffusion=lambda x: np.where(x[:, 0] < 0.5, a * a, b * b)), z**2


def narrow_well():
    def mismatch(q):
        kappa = np.sqrt(1e4 - q**2)
        return q * np.tan(0.005 * q) - kappa / np.tanh(0.995 * kappa)

    return line(-1, 1, lambda t: -1e4 * (abs(t) < 0.005)), roots(mismatch, 99, 1) ** 2 - 1e4


SECH = line(None, None, lambda t: -15 / torch.cosh(t) ** 2, diffusion=0.5)
KNOWN = {
    "zero function": (line(0, 1, diffusion=0.5), n**2 * pi**2 / 2),
    "negative spectrum": (SECH, -((5 - np.arange(5)) ** 2) / 2),
    "SI units": (line(0, 1e-9, diffusion=6.1e-39), 6.1e-39 * n**2 * pi**2 / 1e-18),
    "shifted": (line(990, 1010, lambda t: (t - 1000) ** 2), 2 * n - 1),
    "huge": (line(-300, 300, lambda t: t**2), 2 * n - 1),
    **{f"copies {k}": (line(0, 2 * pi, boundary="periodic"), (np.arange(1, k + 1) // 2) ** 2) for k in range(1, 8)},
    "zero eigenvalue": (
        rl.Problem(rl.Ball(2), boundary="neumann"),
        [0] + [special.jnp_zeros(m, 1)[0] ** 2 for m in (1, 1, 2, 2)],
    ),
    "density": (line(0, 3, density=4), n**2 * pi**2 / 36),
    "mixed sides": mixed_sides(),
    "negative Robin": (line(0, 1, boundary=rl.Robin(-3)), exact.box(rl.Box([0], [1]), 4, alpha=-3)),
    "hole": (rl.Problem(rl.Ball(2, inner_radius=0.5)), [annulus(m) ** 2 for m in (0, 1, 1, 2, 2)]),
    "thin": (rl.Problem(rl.Box([0, 0], [1, 0.01])), pi**2 * (n**2 + 1e4)),
    "tunnelling": (
        line(None, None, lambda t: t**4 - 10 * t**2),
        exact.interval(lambda t: t**4 - 10 * t**2, -6, 6)[0][:4],
    ),
    "Mathieu": (line(0, pi, lambda t: 2 * np.cos(2 * t)), special.mathieu_b(n, 1)),
    "jump": jump(),
    "narrow well": narrow_well(),
    "disk": cases.ball(2, 50),
    "variable A and ρ": cases.weighted_cube(2, 6),
    "torus": cases.periodic(2, 6),
    "anharmonic": cases.anharmonic(2, 6),
    "3-D cube": cases.cube(3, 4),
    **cases.POLYGONS,
}


@pytest.mark.parametrize("name", KNOWN)
def test_eight_digits_and_bars_that_cover(name):
    problem, spectrum = KNOWN[name]
    result = rl.solve(problem, len(spectrum))
    miss, scale = abs(result.eigenvalues - spectrum), max(abs(np.array(spectrum))) or 1
    assert result.converged and miss.max() <= 1e-8 * scale
    assert (miss <= result.errors + 1e-11 * scale).all()  # the references have eleven or twelve digits


@quiet
def test_a_singular_potential_is_right_or_flagged():
    result = rl.solve(rl.Problem(rl.Space(2), lambda x: -1 / x.norm(dim=1)), 4, rl.Subspace(width=300, steps=0))
    assert not result.converged or (abs(result.eigenvalues - [-1, -1 / 9, -1 / 9, -1 / 9]) <= result.errors).all()


def test_a_feature_between_the_nodes_is_flagged_and_a_slope_is_not():
    domain = cases.POLYGONS["L-shape"].problem.domain
    assert rl.solve(rl.Problem(domain, lambda x: 5 * x[:, 0])).converged
    with pytest.warns(rl.ConvergenceWarning):
        rl.solve(rl.Problem(domain, lambda x: -1e4 * ((x - 0.43).norm(dim=1) < 0.006)), 1, rl.Subspace(width=400))


@pytest.mark.parametrize(
    "problem, k, bound",
    [(SECH, 7, 5), (line(None, None), 2, 0), (line(None, None, lambda t: -(t**2)), 1, 0)],
    ids=["too few", "flat", "upside down"],
)
def test_states_that_are_not_bound_are_flagged(problem, k, bound):
    with pytest.warns(rl.ConvergenceWarning, match=f"binds only {bound}") as caught:
        assert not rl.solve(problem, k).converged
    assert len(caught) == 1


def test_a_well_that_falls_away_gives_its_own_levels():
    result = rl.solve(line(None, None, lambda t: t**2 - 0.05 * t**3), 3)
    assert result.eigenvalues == pytest.approx(exact.interval(lambda t: t**2 - 0.05 * t**3, -9, 11)[0][:3], abs=1e-7)
    assert result.converged and "falls away" in result.notes[0]
    with pytest.warns(rl.ConvergenceWarning):
        rl.solve(line(None, None, lambda t: t**2 - 0.3 * t**3), 3)


def test_modes_are_orthonormal_in_the_density_and_have_fixed_signs():
    t, weights = special.roots_sh_legendre(60)
    u = rl.solve(line(0, 3, density=4), 4).eigenfunctions(3 * t[:, None])
    assert (u.T * 4 * 3 * weights) @ u == pytest.approx(np.eye(4), abs=1e-9)
    assert u == pytest.approx(np.sin(np.outer(t, n * pi)) / 6**0.5, abs=1e-6)


def test_a_cut_cluster_is_named():
    result = rl.solve(line(0, 2 * pi, boundary="periodic"), 4)
    assert result.clusters == [[0], [1, 2], [3]] and "cuts a cluster" in repr(result)


def test_a_missed_tolerance_is_flagged_and_covered():
    case = cases.POLYGONS["L-shape"]
    with pytest.warns(rl.ConvergenceWarning, match="estimated error"):
        result = rl.solve(case.problem, 10, rl.Subspace(width=120, steps=0))
    assert (case.miss(result) <= result.errors).all()


def test_a_singular_corner_without_its_functions_is_flagged():
    with pytest.warns(rl.ConvergenceWarning, match="estimated error"):
        rl.solve(cases.POLYGONS["L-shape"].problem, 10, rl.Subspace(width=200, steps=0, corners=False))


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
    assert abs(whole.eigenvalues - part.eigenvalues) <= whole.errors + part.errors
    assert not whole.eigenfunctions([[0, 0]]).any()
