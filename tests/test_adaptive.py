"""Products of piecewise polynomials: rough, narrow, steep and singular coefficients, infinite ends and small rates."""

import signal
from math import inf, pi

import numpy as np
import pytest
from scipy import optimize, special

import ritzlib as rl
from ritzlib.compendium.pitfalls import line
from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.forms import assemble, cell_unknowns, mass_form, stiffness_form
from ritzlib.subspace.gauss.product.mesh import DEGREE, NODES
from ritzlib.subspace.gauss.product.preconditioners import ShiftedInverse
from ritzlib.subspace.gauss.product.scan import SCAN_POINTS, AxisScan
from tests.sweep import NAMED
from tests.sweep.galerkin import Line


def along(f):
    return lambda x: f(np.asarray(x)[:, 0])


def radius(x):
    return np.linalg.norm(np.asarray(x), axis=1)


def mueller_brown(x):
    terms = [(-200, -1, 0, -10, 1, 0), (-100, -1, 0, -10, 0, 0.5), (-170, -6.5, 11, -6.5, -0.5, 1.5)]
    terms.append((15, 0.7, 0.6, 0.7, -1, 1))
    s, t = np.asarray(x).T
    return sum(h * np.exp(a * (s - p) ** 2 + b * (s - p) * (t - q) + c * (t - q) ** 2) for h, a, b, c, p, q in terms)


DOUBLE_WELL = along(lambda t: (t**2 - 1) ** 2)
HALF_STRIP = rl.Problem(rl.Box([0, 0], [inf, pi]), along(lambda t: t**2))

# The levels of the named problems as other methods gave them, to their last digit.
LEVELS = {
    "periodic step": "4.48547 44.32029 44.94699",
    "far well": "-1.33918441",
    "far narrow well": "-19.4069002 1.0000000 3.0000000",
    "spike": "12.6589806",
    "comb": "13.0561854",
    "one Robin end": "4.115858365695",
    "Lennard-Jones": "-2332.03577570 -2076.97451450",
    "unequal ends": "-6.8635009363 -4.7478272783",
    "ten barriers": "5.34939838703 5.37727720765",
    "Airy": "2.338107410460 4.087949444131 5.520559828096",
    "Hermite": "0.0000000000000 1.0000000000000 2.0000000000000",
    "a wall where A vanishes": "5.783185962947 30.471262343662",
    "two materials": "44.37626627 76.32782252 126.5591678",
}


@pytest.mark.parametrize("name", LEVELS)
def test_the_named_problems_reach_eight_digits(name):
    drawn = NAMED[name]()
    result = rl.solve(drawn.problem, drawn.k)
    assert result.converged and result.errors.max() <= 1e-8 * result.record["scale"]
    assert drawn.score(result.eigenvalues, result.errors).covered.all()
    for value, bar, word in zip(result.eigenvalues, result.errors, LEVELS[name].split(), strict=True):
        assert abs(value - float(word)) <= bar + 10.0 ** -len(word.partition(".")[2])


# name: the problem, its levels, and the uncertainty of those
CASES = {
    "mirrored Coulomb": (line(-inf, 3, lambda t: -2 / (3 - t)), -1 / np.arange(1, 4) ** 2, 0),
    "hard walls": (line(None, None, lambda t: 1e12 * (abs(t) > 0.37)), [(pi / (0.74 + 2e-6)) ** 2], 1e-12),
    "overflowing wall": (line(None, None, lambda t: np.where(abs(t) > 1, inf, 0)), [pi**2 / 4], 1e-8),
    "interval as a ball": (rl.Problem(rl.Ball(1, 2, [5]), boundary="neumann"), (pi * np.arange(3) / 4) ** 2, 0),
    "a weight far beyond floats": (rl.Langevin(rl.Box([-100], [100]), along(lambda t: t**2 / 2), 1), range(5), 0),
    "a steep slope": (rl.Langevin(rl.Box([0], [1]), along(lambda t: 320 * t), 1), [0, 160**2 + pi**2], 0),
    "an energy that grows linearly": (rl.Langevin(rl.Space(1), along(lambda t: np.exp(-t) + 6 * t), 1), [0, 5, 8], 0),
    "an energy without curvature": (rl.Langevin(rl.Space(1), along(abs), 1), [0], 0),
    "above a channel's floor": (
        rl.Problem(rl.Space(2), lambda x: 4 * x[:, 1] ** 2 - 6 / x[:, 0].cosh() ** 2),
        [-2, 1],
        0,
    ),
    "half strip": (HALF_STRIP, [4, 7, 8], 0),
    "two Morse bonds": (
        rl.Problem(rl.Space(2), lambda x: (25 * (1 - np.exp(-np.asarray(x))) ** 2).sum(1)),
        [9.5, 17.5, 17.5],
        0,
    ),
    "long box": (rl.Problem(rl.Box([0, 0, 0], [1, 2, 9]), boundary="neumann"), (pi * np.arange(5) / 9) ** 2, 0),
}


@pytest.mark.parametrize("name", CASES)
def test_eight_digits_and_bars_that_cover(name):
    problem, spectrum, uncertainty = CASES[name]
    result = rl.solve(problem, len(spectrum))
    assert result.converged and result.errors.max() <= 1e-8 * result.record["scale"]
    assert (abs(result.eigenvalues - spectrum) <= result.errors + uncertainty).all()


def test_a_singular_end_reaches_six_digits():
    # The mode is t^⅓, so the energy within the last cell that floats allow is about 1e-7.
    zeros = np.array([optimize.brentq(lambda z: special.jv(1 / 3, z), z, z + 1) for z in (2.5, 5.5)])
    result = rl.solve(NAMED["Bessel's singular end"]().problem, 2)
    assert result.converged and (abs(result.eigenvalues - zeros**2) <= result.errors).all()
    assert result.errors.max() < 1e-6 * zeros[1] ** 2


def test_a_deep_narrow_well_does_not_hide_its_level_among_shallow_ones():
    """The well −n(n + 1)/s² · sech²(t/s) has its ground state n²/s² below its edge, which we put at 90."""
    n, s = 2.4, 3.5e-4

    def w(t):
        return (90 + n**2 / s**2) * (t > 0.5) - n * (n + 1) / (s * np.cosh(((t - 0.71) / s).clip(-300, 300))) ** 2

    result = rl.solve(line(0, 1, w), 2)
    assert result.converged and abs(result.eigenvalues[1] - 90) <= result.errors[1]


@pytest.mark.parametrize("dim, width", [(1, 1.3e-5), (2, 1 / 300), (3, 1 / 40)])
def test_the_scan_leaves_no_gap_of_the_stated_width(dim, width):
    for cells in (1, 3, 4, 7):
        breaks = np.r_[0, np.sort(np.random.default_rng(cells).random(cells - 1)), 1]
        axis = Axis(breaks, DEGREE[dim], NODES[dim], (False, False), False)
        assert np.diff(np.r_[0, AxisScan(axis, SCAN_POINTS[dim], 1, np.zeros(2, bool)).points, 1]).max() < width


@pytest.mark.parametrize("centre", np.random.default_rng(0).uniform(0.1, 0.9, 3))
def test_a_barrier_of_that_width_is_found_wherever_it_lies(centre):
    barrier = Line(w=lambda t: 1e3 * (abs(t - centre) < 6.5e-6), breaks=(centre - 6.5e-6, centre + 6.5e-6))
    assert rl.solve(line(0, 1, barrier.w)).eigenvalues == pytest.approx(barrier.levels(1).values, rel=1e-9)


@pytest.mark.parametrize(
    "problem, spectrum, uncertainty",
    [
        (rl.Problem(rl.Ball(2, 4), lambda x: -50.0 * (radius(x) < 1)), [-45.578711, -38.839365, -38.839365], 5e-7),
        (rl.Problem(rl.Space(2), lambda x: -1 / radius(x - 0.3)), [-1], 0),
    ],
    ids=["round well", "hydrogen"],
)
def test_a_curved_jump_and_a_pole_are_covered(problem, spectrum, uncertainty):
    result = rl.solve(problem, len(spectrum), rl.Subspace(tol=1e-3))
    assert result.converged and (abs(result.eigenvalues - spectrum) <= result.errors + uncertainty).all()


def test_a_well_whose_weight_underflows_is_flagged():
    problem = rl.Langevin(rl.Box([-1.5], [1.5]), along(lambda t: 4000 * (t**2 - 1) ** 2 + 500 * t), 1)
    with pytest.warns(rl.ConvergenceWarning, match="floats cannot carry"):
        rl.solve(problem, 2)


@pytest.mark.parametrize("dim, thickness", [(1, 1e-6), (2, 1e-4)])
def test_a_thin_layer_on_a_wall_is_seen(dim, thickness):
    """It runs along the first axis, and the others are Neumann, so the lowest level is a line's."""
    layered = Line(A=lambda t: np.where(t < thickness, 0.01, 1), breaks=(thickness,))
    boundary = {(i, end): "neumann" for i in range(1, dim) for end in ("lower", "upper")}
    problem = rl.Problem(rl.Box([0] * dim, [1] * dim), diffusion=along(layered.A), boundary=boundary)
    result = rl.solve(problem, 1, rl.Subspace(tol=1e-6))
    assert result.converged and result.eigenvalues == pytest.approx(layered.levels(1).values, rel=1e-6)


def test_a_wall_that_attracts_finds_its_mode_over_a_higher_well():
    def w(x):
        s, t = np.asarray(x).T
        return np.minimum(100 * (s + 6) ** 2 + 200 * (t - 1.5) ** 2, 100 * (s - 6) ** 2 + 100 * t**2 + 150)

    across = Line(0, 3, lambda t: 100 * t**2, walls=(-15, inf)).levels(1).values
    problem = rl.Problem(rl.Box([-10, 0], [10, 3]), w, boundary={(1, "lower"): rl.Robin(-15)})
    result = rl.solve(problem, 1, rl.Subspace(tol=1e-6))
    assert result.converged and result.eigenvalues == pytest.approx(150 + 10 + across, rel=1e-6)


@pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
@pytest.mark.parametrize("hole", [0, 1e-12, 1e-10, 1e-8])
def test_a_tiny_hole_is_not_taken_for_the_centre(hole):
    def mismatch(z):
        return special.j0(z) - special.y0(z) * special.j0(z * hole) / special.y0(z * hole)

    result = rl.solve(line(hole, 1, diffusion=along(lambda t: t), density=along(lambda t: t)))
    assert abs(result.eigenvalues[0] - optimize.brentq(mismatch, 2, 3, xtol=1e-15) ** 2) <= result.errors[0] < 1
    assert any("no effect" in note for note in result.notes) == (hole == 0)


@pytest.mark.parametrize("domain", [rl.Box([-1, -1], [1, 1]), rl.Ball(2)], ids=["polynomials", "sines"])
def test_ctrl_c_drops_the_round_at_once_and_returns_the_last(domain):
    seen, calls_after = [], []

    def w(x):
        if seen and len(x) > 20_000:  # the second round's scan
            calls_after.append(len(x))
            signal.raise_signal(signal.SIGINT)
            calls_after.append("went on")
        return 30 * np.sin(9 * np.asarray(x)[:, 0])

    with pytest.warns(rl.ConvergenceWarning, match="interrupted"):
        result = rl.solve(rl.Problem(domain, w), callback=lambda _, values: seen.append(values))
    assert len(calls_after) == len(seen) == 1 and result.eigenvalues == pytest.approx(seen[0])


def test_a_flag_names_the_jump_and_the_right_tool():
    problem = rl.Problem(rl.Box([-2, -2], [2, 2]), lambda x: -50.0 * (radius(x) < 1))
    with pytest.warns(rl.ConvergenceWarning, match="has a jump.* near x.*finite elements"):
        rl.solve(problem, 1, rl.Subspace(width=80))


@pytest.mark.parametrize("kT, rate", [(0.5, 0.2272733010), (0.1, 7.8357092e-5), (0.03, 5.9416e-15)])
def test_a_small_rate_has_a_bar_of_its_own_size(kT, rate):
    result = rl.solve(rl.Langevin(rl.Space(1), DOUBLE_WELL, kT), 3)
    assert result.converged and result.eigenvalues[1] == pytest.approx(rate, rel=1e-5, abs=0)
    assert result.errors[1] < 1e-5 * rate and abs(result.eigenvalues[0]) <= result.errors[0] < 1e-5 * rate


def test_the_energys_zero_does_not_matter_and_the_modes_are_orthonormal_in_the_weight():
    low, high = (rl.solve(rl.Langevin(rl.Space(1), along(lambda t, c=c: t**2 / 2 + c), 2), 3) for c in (3, 1e6))
    assert low.eigenvalues == pytest.approx([0, 1, 2], abs=1e-8) == high.eigenvalues
    t, weights = special.roots_hermitenorm(12)
    u = low.eigenfunctions(2**0.5 * t[:, None])
    assert (u.T * 2**0.5 * np.exp(-3 / 2) * weights) @ u == pytest.approx(np.eye(3), abs=1e-5)


def test_the_slow_mode_of_a_surface_is_right_and_stays_bounded_where_the_weight_is_negligible():
    result = rl.solve(rl.Langevin(rl.Box([-1.5, -0.3], [1.1, 2]), mueller_brown, 10), 2)
    assert result.converged and result.eigenvalues[1] == pytest.approx(0.19994, abs=5e-6)
    in_wells, in_corners = result.eigenfunctions([[-0.56, 1.44], [0.62, 0.03]]), result.eigenfunctions([[1.1, 2]])
    assert in_wells[0, 1] * in_wells[1, 1] < 0 and abs(in_corners[0, 1]) < 10 * abs(in_wells[:, 1]).max()


def test_langevin_on_a_disk_is_the_weighted_problem():
    weight = along(lambda t: np.exp(-t))
    plain = rl.solve(rl.Problem(rl.Ball(2), 0, weight, weight, "neumann"), 3)
    shifted = rl.solve(rl.Langevin(rl.Ball(2), along(lambda t: t + 5000), 1), 3)
    assert shifted.converged and shifted.eigenvalues == pytest.approx(plain.eigenvalues, abs=1e-7)


def test_a_result_is_saved_confirmed_and_continued(tmp_path):
    problem = HALF_STRIP
    (first := rl.solve(problem, 3, rl.Subspace(tol=1e-4))).save(tmp_path / "r")
    loaded, x = rl.load(tmp_path / "r"), np.array([[1.0, 1.0], [-1.0, 1.0]])
    assert (loaded.eigenfunctions(x) == first.eigenfunctions(x)).all()
    exact = 4 / pi**0.5 * 2 / pi * np.exp(-1) * np.sin(1) ** 2  # of the square of t exp(−t²/2) sin s, normalised
    assert loaded.eigenfunctions(x)[:, 0] ** 2 == pytest.approx([exact, 0], abs=1e-3)
    assert rl.Subspace().confirms(problem, loaded) and rl.solve(problem, 3, start=loaded).converged
    loaded.eigenvalues[1] *= 1.001
    assert not rl.Subspace().confirms(problem, loaded)


@pytest.mark.parametrize(
    "name, build",
    [
        ("kT must be", lambda: rl.Langevin(rl.Space(1), DOUBLE_WELL, 0)),
        ("energy", lambda: rl.solve(rl.Langevin(rl.Box([0], [1]), along(lambda t: np.log(t - 0.5)), 1))),
        ("periodic", lambda: rl.Problem(rl.Box([0], [inf]), boundary="periodic")),
        ("infinite Box", lambda: rl.solve(HALF_STRIP, 1, rl.Penalized())),
    ],
)
def test_bad_input_is_named(name, build):
    with pytest.raises(ValueError, match=name):
        build()


def test_the_forms_their_elements_and_the_factorisation_are_one_matrix():
    rng = np.random.default_rng(0)
    axes = [
        Axis(np.array([-1, 0.2, 1]), 3, 5, (True, False), False),
        Axis(np.array([-1.0, 0, 0.3, 1]), 3, 5, (False, False), True),
    ]
    w, A, rho = 1 + rng.random((3, 10, 15))
    K = stiffness_form(axes, w, A, np.array([[1, 0.3], [0.3, 2]]), np.array([[0, 0.7], [0, 0]]))
    M = mass_form(axes, rho)
    basis, unknowns = np.eye(54).reshape(54, 6, 9), cell_unknowns(axes)
    matrix = K(basis).reshape(54, 54)
    assert assemble(K.element_matrices(), unknowns, unknowns, 54).toarray() == pytest.approx(matrix)
    assert K.gram(basis) == pytest.approx(matrix) and K.diagonal.ravel() == pytest.approx(matrix.diagonal())
    inverse = ShiftedInverse(K, M, guess=100, distance=1)
    assert inverse.shift < 100 - 4 and inverse(K(basis) - inverse.shift * M(basis)) == pytest.approx(basis, abs=1e-10)
