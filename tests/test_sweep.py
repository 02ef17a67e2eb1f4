"""The sweep's references are right, its score notices a wrong result, and the solver passes a few dozen problems."""

import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate, linalg, sparse, special

import ritzlib as rl
from ritzlib.compendium import cases, exact, executor, inseparable, pitfalls, runs
from ritzlib.result import Doubt
from tests import sweep
from tests.sweep import (
    batch,
    elements,
    families,
    far_wells,
    high,
    intervals,
    langevin,
    separable,
    shapes,
    unbounded,
)
from tests.sweep.__main__ import main
from tests.sweep.galerkin import DIRICHLET, NEUMANN, PERIODIC, Line
from tests.sweep.high import blocks, boxes, lattices, manufactured, particles, radial, regions, wells
from tests.sweep.levels import closed_form, sums
from tests.sweep.model import in_natural_units, in_random_units
from tests.sweep.rates import rates

INF = math.inf
EIGHTHS = np.arange(9) / 8


def near(t, centres, distance):
    return abs(np.subtract.outer(t, centres)).min(-1) < distance


def fermi_well(t):
    y = 1 / (np.exp(t) + 0.2)
    return 2 * y**2 - 12 * y + 10


# Each line comes with its levels as other methods gave them, to their last digit.
KNOWN = {
    "periodic step": (
        Line(w=lambda t: 10 * near(t, [0.5], 0.25), walls=PERIODIC, breaks=(0.25, 0.75)),
        "4.48547 44.32029 44.94699",
    ),
    "narrow peak": (
        Line(w=lambda t: 1e4 * np.exp(-(((t - 0.61) / 1e-4) ** 2)), breaks=(0.6094, 0.61, 0.6106)),
        "12.6589806",
    ),
    "comb": (
        Line(w=lambda t: 1e4 * near(t, EIGHTHS, 2e-5), breaks=(*(EIGHTHS - 2e-5), *(EIGHTHS + 2e-5))),
        "13.0561854",
    ),
    "one Robin end": (Line(walls=(DIRICHLET, 1)), "4.115858365695"),
    "r to the -12": (
        Line(0, 10, lambda t: 102 * (4343 / t**12 - 650 / t**6) + 33 / t**2, 0.5, breaks=(0.5, 1, 1.5, 2, 3)),
        "-2332.035775701 -2076.974514497",
    ),
    "unequal tails": (Line(-INF, INF, fermi_well, 0.5), "-6.86350093633 -4.747827278341"),
    "ten barriers": (
        Line(0, 10, lambda t: 100 * near(t % 1, [0.5], 0.1), 0.5, breaks=np.add.outer(range(10), [0.4, 0.6]).ravel()),
        "5.349398387034 5.377277207651",
    ),
    "two materials": (Line(A=lambda t: np.where(t < 0.5, 1.38, 400), breaks=(0.5,)), "54.10200349 216.3543232"),
    "tunnelling": (
        Line(-INF, INF, lambda t: t**4 - 10 * t**2),
        "-20.6335767029 -20.6335468844 -12.3795437860 -12.3756737207",
    ),
    "narrow well": (Line(-1, 1, lambda t: -1e4 * (abs(t) < 0.005), breaks=(-0.005, 0.005)), "-1893.3886"),
}


def assert_digits(levels, text):
    """Each value agrees with the text to a unit of its last digit, or within its own uncertainty."""
    for value, trust, word in zip(levels.values, levels.trust, text.split(), strict=True):
        assert abs(value - float(word)) <= 10.0 ** -len(word.partition(".")[2]) + trust


def assert_within_trust(levels, expected, useful=1e-10):
    """The uncertainty covers the error, and is itself small."""
    size = abs(levels.values).max()
    assert len(levels.values) == len(expected)
    assert (abs(levels.values - expected) <= levels.trust + 1e-13 * size).all()
    assert levels.trust.max() <= useful * size


@pytest.mark.parametrize("name", KNOWN)
def test_spectral_elements_give_known_values(name):
    line, text = KNOWN[name]
    levels = line.levels(len(text.split()))
    assert_digits(levels, text)
    assert levels.trust.max() <= 1e-10 * abs(levels.values).max()


def test_spectral_elements_skip_no_copy_of_two_hundred_levels():
    n = np.arange(200)
    assert_within_trust(Line(walls=PERIODIC).levels(200), (math.pi * (n + n % 2)) ** 2)


def test_spectral_elements_find_a_far_well():
    crossings = np.roots([2499, -2 * 2500 * 12, 2500 * 144 - 51])
    line = Line(-INF, INF, lambda t: np.minimum(t**2, (50 * (t - 12)) ** 2 - 51), breaks=(0, 12, *crossings))
    # The narrow parabola alone would give −1, but the wide one cuts its flanks. Finite differences confirm that.
    t, h = np.linspace(-8, 14, 200_000, retstep=True)
    differences = linalg.eigvalsh_tridiagonal(2 / h**2 + line.w(t), np.full(len(t) - 1, -1 / h**2), "i", (0, 2))
    assert line.levels(3).values == pytest.approx(differences, abs=1e-4)
    assert differences == pytest.approx([-1.3392, 1, 3], abs=1e-4)


def test_spectral_elements_agree_with_mathieu_and_with_a_cusp():
    mathieu = Line(0, math.pi, lambda t: 2 * np.cos(2 * t))
    assert_within_trust(mathieu.levels(5), special.mathieu_b(np.arange(1, 6), 1))
    even, odd = (unbounded.airy_levels(alpha, 3).values for alpha in (NEUMANN, DIRICHLET))
    assert_within_trust(Line(-INF, INF, np.abs, cusps=(0,)).levels(6), np.sort([*even, *odd]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "maker",
    [
        *(intervals.bessel, intervals.jacobi, unbounded.oscillator, unbounded.morse, unbounded.poschl_teller),
        *(unbounded.airy, unbounded.coulomb, unbounded.laguerre),
    ],
)
def test_each_formula_belongs_to_its_coefficients(maker, seed):
    line = maker(np.random.default_rng(seed), intervals.ALONE)
    stated = line.levels(4).values
    computed = replace(line, formula=None, cusps=(0,)).levels(4).values[: len(stated)]
    assert computed == pytest.approx(stated, rel=1e-4, abs=1e-9)  # a singular end limits the elements


@pytest.mark.parametrize(("dim", "alpha"), [(2, DIRICHLET), (2, NEUMANN), (3, 2.5)])
def test_radial_equations_give_the_ball(dim, alpha):
    levels = separable.radial_levels(Line(0, 2, walls=(DIRICHLET, alpha)), dim, 20)
    assert_within_trust(levels, exact.ball(rl.Ball(dim, 2), 20, alpha))


def test_radial_equations_give_a_hole_and_three_wells():
    assert_within_trust(
        separable.radial_levels(Line(0.5, 1), 2, 5), [pitfalls.annulus(m) ** 2 for m in (0, 1, 1, 2, 2)]
    )
    coulomb = Line(0, INF, lambda r: -1 / r, ceiling=unbounded.BOUND)
    assert_within_trust(separable.radial_levels(coulomb, 2, 4), [-1, -1 / 9, -1 / 9, -1 / 9])
    jump = Line(0, 4, lambda r: -50 * (r < 1), breaks=(1,))
    assert_digits(separable.radial_levels(jump, 2, 3), "-45.578711 -38.839365 -38.839365")
    woods_saxon = Line(0, INF, lambda r: -50 * special.expit((5 - r) / 0.6), 20.65253, ceiling=unbounded.BOUND)
    assert_digits(
        separable.radial_levels(woods_saxon, 3, 10), "-41.1620" + " -33.0960" * 3 + " -23.7884" * 5 + " -21.3513"
    )


def test_sums_stop_at_the_continuum():
    well = closed_form([-9, -4, -1], ceiling=0)
    assert sums([well, well], 9).values.tolist() == [-18, -13, -13, -10, -10]


@pytest.mark.parametrize(("kT", "expected"), [(0.5, 0.2272733010), (0.1, 7.8357092e-5), (0.03, 5.9416e-15)])
def test_a_small_rate_is_right_to_a_small_part_of_itself(kT, expected):
    levels = rates(lambda t: (t**2 - 1) ** 2, kT, -2.5, 2.5, 2)
    assert levels.values.tolist() == [0, pytest.approx(expected, rel=1e-5 if kT < 0.1 else 1e-8, abs=0)]
    assert levels.trust[1] < 1e-8 * expected


def test_rates_of_the_harmonic_well_are_the_integers():
    assert_within_trust(rates(lambda t: t**2 / 2, 1, -12, 12, 6), np.arange(6))


def escape_rate(V, upper):
    """The lowest rate with an absorbing wall at the deep minimum t = −1, by inverse iteration with Green's function."""
    t, h = np.linspace(-1, upper, 200_001, retstep=True)
    weight, u = np.exp(-V(t)), 1.0 * (t > 0)
    for _ in range(60):
        flux = integrate.cumulative_trapezoid((weight * u)[::-1], dx=h, initial=0)[::-1]
        image = integrate.cumulative_trapezoid(flux / weight, dx=h, initial=0)
        u = image / image[-1]
    return 1 / image[-1]


@pytest.mark.parametrize(("difference", "barrier"), [(30, 2), (30, 20), (250, 2), (250, 20)])
def test_the_rates_of_wells_many_kt_apart_are_right(difference, barrier):
    V, lower, upper = langevin.uneven_landscape(difference, barrier)
    assert V(np.sort(V.deriv().roots())) == pytest.approx([0, difference + barrier, difference], abs=1e-8)
    levels = rates(V, 1, lower, upper, 6)
    assert levels.values[1] == pytest.approx(escape_rate(V, upper), rel=1e-6, abs=0)
    assert (levels.trust <= 1e-8 * levels.values).all()
    schroedinger = Line(lower, upper, V.deriv() ** 2 / 4 - V.deriv(2) / 2, breaks=(-1, 0, 1)).levels(6)
    assert (abs(levels.values - schroedinger.values) <= levels.trust + schroedinger.trust).all()


def about_the_first_axis(model, h):
    """The two lowest levels with axial symmetry, by finite volumes in the axial and the radial coordinate."""
    z, faces = np.arange(-5, 18, h), np.arange(0, 5, h)
    points = np.zeros((len(z), len(faces) - 1, model.dim))
    points[..., 0], points[..., 1] = z[:, None], faces[1:] - h / 2
    w = model.w(points.reshape(-1, model.dim))
    volumes = np.diff(faces ** (model.dim - 1)) / (model.dim - 1)
    jumps = sparse.csr_array(np.diff(np.diag(volumes**-0.5), axis=0))
    across = jumps.T @ sparse.diags_array(faces[1:-1] ** (model.dim - 2) / h) @ jumps
    along = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(len(z), len(z))) / h**2
    H = sparse.kronsum(across, along) + sparse.diags_array(w)
    return np.sort(sparse.linalg.eigsh(H.tocsc(), 2, sigma=w.min(), tol=1e-8)[0])


@pytest.mark.parametrize(("dim", "seed"), [(2, 0), (3, 1), (4, 2), (5, 3), (6, 4)])
def test_a_far_second_well_has_the_levels_of_the_whole_potential(dim, seed):
    radial_levels = radial.levels if dim > 3 else separable.radial_levels
    model = far_wells.two_wells(np.random.default_rng(seed), np.eye(dim)[0], radial_levels)
    coarse, fine = (about_the_first_axis(model, h) for h in (0.1, 0.05))
    assert model.levels(2).values == pytest.approx(fine + (fine - coarse) / 3, abs=0.01)


def test_finite_elements_give_the_l_shape():
    case = cases.POLYGONS["L-shape"]
    vertices = case.problem.domain.rings[0] - [-0.4, 0.4]
    assert_within_trust(elements.star_shaped(vertices, np.ones(6, bool), 5), case.spectrum[:5], useful=1e-5)


@pytest.mark.parametrize("alpha", [DIRICHLET, NEUMANN])
@pytest.mark.parametrize("name", shapes.TRIANGLES)
def test_finite_elements_and_the_triangles_agree(name, alpha):
    vertices = np.array(shapes.TRIANGLES[name])
    levels = elements.star_shaped(vertices - vertices.mean(0), np.full(3, alpha == DIRICHLET), 6)
    assert_within_trust(levels, shapes.triangle_levels(name, alpha, 6).values, useful=1e-3)


@pytest.mark.parametrize("alpha", [DIRICHLET, NEUMANN])
def test_one_sector_gives_the_square(alpha):
    square = exact.box(rl.Box([0, 0], [2**0.5] * 2), 11, alpha=alpha)
    assert_within_trust(elements.regular(4, alpha == DIRICHLET, 11), square, useful=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_change_of_units_keeps_problem_and_spectrum_together(seed):
    rng = np.random.default_rng(seed)
    line = Line(w=lambda t: 30 * t, A=lambda t: 1 + t, rho=lambda t: 2 - t, walls=(-2, 5))
    case = in_random_units(rng, separable.single(line), 4)
    problem = case.problem
    (lower,), (upper,) = problem.domain.lower, problem.domain.upper
    length = upper - lower

    def stated(coefficient, unit):
        return lambda t: coefficient(torch.tensor(lower + length * t).reshape(-1, 1)).numpy().reshape(t.shape) / unit

    a, r = (stated(coefficient, 1)(np.array(0.5)) for coefficient in (problem.diffusion, problem.density))
    w, A, rho = stated(problem.potential, a / length**2), stated(problem.diffusion, a), stated(problem.density, r)
    again = Line(0, 1, w, A, rho, tuple(problem.alpha * length / a)).levels(4).times(a / r / length**2)
    assert abs(again.values - case.spectrum).max() <= 1e-9 * case.scale


def test_families_have_their_shares_and_all_recur_soon():
    names = [sweep.family_of(index) for index in range(1000)]
    assert sorted(Counter(sweep.FAMILIES[name].group for name in names).values()) == [50, 110, 240, 600]
    for name, family in sweep.FAMILIES.items():
        assert np.diff(np.flatnonzero(np.array(names) == name)).max() <= 100 / family.share + 7


def test_an_index_gives_one_problem():
    first, again, other = sweep.draw(4), sweep.draw(4), sweep.draw(104)
    assert first.problem.fingerprint() == again.problem.fingerprint() != other.problem.fingerprint()
    assert first.spectrum.tolist() == again.spectrum.tolist()


def test_the_scale_is_the_first_gap_where_that_is_larger():
    levels = closed_form([0, 0, 3, 10])
    assert (levels.scale(1), levels.scale(4)) == (3, 10)


def answer_with(monkeypatch, eigenvalues, bars, flagged=False):
    """Make every `solve` of a sweep return this result. Returns the list that collects the methods asked for."""
    methods = []

    def solve(problem, k, method, *arguments):
        methods.append(method)
        return rl.Result(eigenvalues, bars, None, doubts=[Doubt("too inexact", "unresolved")] if flagged else [])

    monkeypatch.setattr(runs, "solve", solve)
    return methods


def scored(monkeypatch, miss=0.0, flagged=False):
    """The row of a result with bars of 1e-9, whose last eigenvalue is off by `miss`."""
    case = sweep.draw(0)
    eigenvalues = case.spectrum.copy()
    eigenvalues[-1] += miss * case.scale
    answer_with(monkeypatch, eigenvalues, np.full(case.k, 1e-9 * case.scale), flagged)
    return sweep.solve_drawn(0)


def test_the_score_tells_right_wrong_flagged_and_crashed_apart(monkeypatch):
    rows = [scored(monkeypatch, miss) for miss in (5e-10, 2e-9, -1, math.nan)]
    rows.append(scored(monkeypatch, 1, flagged=True))
    monkeypatch.setattr(runs, "solve", lambda *arguments: 1 / 0)
    rows.append(sweep.solve_drawn(0))

    assert [sweep.silently_wrong(row) for row in rows] == [False, True, True, True, False, False]
    assert rows[-1]["crashed"].startswith("ZeroDivisionError")
    assert json.loads(json.dumps(rows, allow_nan=False)) == rows
    summary = sweep.counts(rows)["all"]
    assert [summary[name] for name in ("converged", "flagged", "crashed", "silently wrong")] == [4, 1, 1, 3]
    assert (summary["share reaching 1e-8"], summary["median bar/error"]) == (2 / 6, 0.5)


def test_a_sweep_in_which_every_run_is_flagged_fails(monkeypatch):
    right, flagged = scored(monkeypatch), scored(monkeypatch, flagged=True)
    assert sweep.faults([right] * 9 + [flagged]) == []
    assert sweep.faults([flagged] * 10) == ["only 0% of the runs converged"]


def test_an_interrupted_solve_ends_the_sweep_whatever_its_message(monkeypatch):
    result = rl.Result(np.ones(1), np.ones(1), None, doubts=[Doubt("interrupted", "stopped by the callback")])
    monkeypatch.setattr(runs, "solve", lambda *arguments: result)
    with pytest.raises(KeyboardInterrupt):
        sweep.solve_drawn(0)


def test_the_command_writes_its_file_and_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(batch, "WORKERS", 1)  # starting a worker takes longer than both solves
    output = tmp_path / "sweep.json"
    arguments = ["--first=30", "--count=40", "--family=plain", f"--output={output}", f"--build={tmp_path}"]
    assert main(arguments) == 0
    written = json.loads(output.read_bytes())
    assert [row["family"] for row in written["rows"]] == ["plain"] * 2
    assert written["counts"]["all"]["converged"] == 2 and written["versions"] and written["hardware"]

    stored, _ = tmp_path.glob("*/*.json")
    stored.write_text(stored.read_text().replace('"covered": true', '"covered": false'))
    assert main(arguments) == 1
    assert "silently wrong, with the error" in capsys.readouterr().out


def test_a_change_in_the_source_of_the_sweeps_starts_a_new_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "__file__", str(tmp_path / "batch.py"))
    for source in ("a = 1", "a = 1", "a = 2"):
        (tmp_path / "family.py").write_text(source)
        batch.values_of({}, tmp_path / "build", str)
    assert len(list((tmp_path / "build").iterdir())) == 2


SLOW_FAMILIES = ("solid", "solid second well", "central", "meshed polygon")  # `make sweep` has them
QUICK = [index for index in range(48) if sweep.family_of(index) not in SLOW_FAMILIES]
ONCE_WRONG = {"whole line": (245, 587), "rates": (280, 1280), "box": (409, 764), "plain": (820,), "wells": (879,)}
DRAWS = [(sweep.family_of(index), index) for index in QUICK]
DRAWS += [(family, index) for family, indices in ONCE_WRONG.items() for index in indices]
MAY_BE_FLAGGED = {18}  # a far second well, of which the solver says that it finds no bound state


@pytest.mark.parametrize(("family", "index"), DRAWS)
def test_a_drawn_problem_converges_within_its_bars(family, index, monkeypatch):
    monkeypatch.setattr(families, "family_of", lambda index: family)  # the same problem, whatever the shares are
    row = sweep.solve_drawn(index)
    assert not row["crashed"], row
    assert not sweep.silently_wrong(row), row
    if index not in MAY_BE_FLAGGED:
        assert row["converged"] and row["bar"] <= 1e-6, row


def test_high_families_are_as_often_inseparable_as_not_and_have_their_own_names():
    names = [high.family_of(index) for index in range(100)]
    assert Counter(high.FAMILIES[name].group for name in names) == dict(zip(high.GROUPS, (48, 48, 4)))
    assert set(names) == set(high.FAMILIES) and not set(names) & set(sweep.FAMILIES)


@pytest.mark.parametrize("family", high.FAMILIES)
def test_the_first_high_problem_of_each_family_can_be_stated(family):
    case = high.draw(next(index for index in range(100) if high.family_of(index) == family))
    assert case.problem.domain.dim > (1 if family == "pieces" else 3)
    assert case.problem.examine() == []
    assert (np.diff(case.spectrum) >= 0).all() and 1 <= case.k <= 10
    assert case.uncertainty.min() >= 0 and case.uncertainty.max() < 2e-5 * case.scale


@pytest.mark.parametrize(
    "make",
    [
        *(boxes.box, boxes.sine_box, boxes.open_box, boxes.weighted, wells.anharmonic, wells.tilted),
        *(lattices.phi4, lattices.rotors, blocks.coupled_pairs, manufactured.in_space, manufactured.on_torus),
    ],
)
def test_high_models_have_their_levels_in_the_plane(make):
    case = in_natural_units(make(np.random.default_rng(1), 2), 4)
    result = rl.solve(case.problem, case.k, rl.Subspace(tol=1e-6))
    score = case.score(result.eigenvalues, result.errors)
    assert result.converged and score.covered.all() and score.bars.max() <= 1e-5


@pytest.mark.parametrize(("dim", "alpha"), [(4, DIRICHLET), (7, NEUMANN), (12, 2.5)])
def test_the_reduced_radial_equation_gives_the_ball(dim, alpha):
    levels = radial.levels(Line(walls=(DIRICHLET, alpha)), dim, 15)
    assert_within_trust(levels, exact.ball(rl.Ball(dim), 15, alpha), useful=1e-8)


def test_the_reduced_radial_equation_gives_coulomb_and_a_robin_shell():
    coulomb = Line(0, INF, lambda r: -4 / r, ceiling=unbounded.BOUND)
    assert_within_trust(radial.levels(coulomb, 5, 7), [-1] + [-4 / 9] * 6)
    shell = Line(0.4, 1, rho=lambda r: 1 + r, walls=(-1.5, 4))
    assert radial.levels(shell, 3, 10).values == pytest.approx(separable.radial_levels(shell, 3, 10).values, rel=1e-10)


def test_an_anharmonic_line_agrees_with_spectral_elements():
    for seed in range(4):
        line = wells.anharmonic_line(np.random.default_rng(seed))
        levels, other = line.levels(10), replace(line, formula=None).levels(10)
        assert (abs(levels.values - other.values) <= levels.trust + other.trust).all()


def test_hookes_pair_has_its_closed_forms():
    assert_within_trust(particles.pair(lambda r: 2 / r, 4).levels(1), [6])
    in_space = particles.pair(lambda r: 8**0.5 / r, 6)
    assert in_space.levels(8).values == pytest.approx(4 * inseparable.trapped_pair(8).spectrum, rel=1e-10)
    assert in_space.w(np.array([[3.0, 0, 0, 0, 4, 0]])) == pytest.approx(25 + 8**0.5 / 5)


def test_calogeros_ground_state_solves_its_equation():
    model, x = particles.in_order(2.5, 4), torch.tensor([-1.3, -0.2, 0.6, 2.0], dtype=torch.float64)

    def u(x):
        return torch.combinations(x).diff().prod() ** 2.5 * torch.exp(-x.square().sum() / 2)

    kinetic = -torch.autograd.functional.hessian(u, x).trace() / u(x)
    assert kinetic.item() + model.w(x[None].numpy()) == pytest.approx(model.levels(1).values)


def test_calogeros_free_particles_are_fermions():
    fermions = inseparable.fermion_sums(2.0 * np.arange(20) + 1, 4, 10)
    assert_within_trust(particles.in_order(1, 4).levels(10), fermions)


@pytest.mark.parametrize("make", [regions._ellipse, regions._triangle])
def test_a_shapes_walls_belong_to_its_levels(make):
    """Five-point differences on the cells inside err by about a cell's width."""
    shape = make(np.random.default_rng(0))
    axes, steps = np.linspace(shape.lower, shape.upper, 150, retstep=True)
    t = torch.cartesian_prod(*torch.from_numpy(axes.T))
    inside = torch.stack([wall(t) > 0 for wall in shape.walls]).all(0).numpy()
    second = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(150, 150))
    laplacian = sparse.kronsum(second / steps[1] ** 2, second / steps[0] ** 2, "csr")[inside][:, inside]
    assert np.sort(sparse.linalg.eigsh(laplacian, 4, sigma=0)[0]) == pytest.approx(shape.levels(4).values, rel=0.04)


def test_two_discs_have_the_union_of_their_spectra():
    model = regions.separate_balls(np.array([[0.0, 0], [6, 4]]), np.array([1, 0.9]))
    assert_digits(model.levels(5), "5.78319 7.13974 14.68197 14.68197 18.12589")
    region = model.place(np.zeros(2), 1.0)
    assert region.contains(np.array([[0, 0.99], [6.89, 4], [6.7, 4.7], [3, 2]])).tolist() == [True, True, False, False]


@pytest.mark.parametrize("seed", range(3))
def test_the_wall_of_a_region_in_pieces_belongs_to_its_levels(seed):
    """Five-point differences on the cells inside err by about a cell's width."""
    model = regions.pieces(np.random.default_rng(seed), 2)
    region = model.place(np.zeros(2), 1.0)
    x, y = (np.arange(*ends, 0.02) for ends in zip(*region.bounds()))
    inside = region.contains(torch.cartesian_prod(torch.from_numpy(x), torch.from_numpy(y)).numpy())
    second = [sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(len(t), len(t))) for t in (y, x)]
    laplacian = sparse.kronsum(*second, "csr")[inside][:, inside] / 0.02**2
    assert np.sort(sparse.linalg.eigsh(laplacian, 8, sigma=0)[0]) == pytest.approx(model.levels(8).values, rel=0.04)


CHEAP_HIGH = 50  # an index of the family "high box"
BOX = in_natural_units(boxes.box(np.random.default_rng(0), 4), 2)


def solving_with(monkeypatch, ratio, flagged=False):
    """Draw only BOX, and answer it with bars of 1e-4 and errors of 0.25 and `ratio` bars. Returns the methods."""
    monkeypatch.setattr(high.calibration, "draw", lambda index: BOX)
    bars = np.full(2, 1e-4 * BOX.scale)
    return answer_with(monkeypatch, BOX.spectrum + bars * [0.25, ratio], bars, flagged)


def test_many_modes_are_trained_for_the_default_steps_in_a_shortened_sweep(monkeypatch):
    methods = solving_with(monkeypatch, 0.5)
    for family in ("many modes", "high box"):
        high.solve_drawn(high.families.SCHEDULE.index(family), steps=1000)
    assert [method.steps for method in methods] == [None, 1000]


def test_the_high_sweep_counts_the_eigenvalues_of_converged_runs(monkeypatch):
    def row(ratio, flagged=False):
        solving_with(monkeypatch, ratio, flagged)
        return high.solve_drawn(CHEAP_HIGH)

    right, short, wrong, lost, flagged = row(0.5), row(2), row(4), row(math.nan), row(50, flagged=True)
    monkeypatch.setattr(runs, "solve", lambda *arguments: 1 / 0)
    crashed = high.solve_drawn(CHEAP_HIGH)

    assert (short["errors"], short["bars"]) == ([2.5e-5, 2e-4], [1e-4, 1e-4])
    summary = high.counts([right, short, flagged, crashed])["above 3-D, separable"]
    assert [summary[name] for name in ("converged", "flagged", "crashed", "eigenvalues")] == [2, 1, 1, 4]
    assert (summary["share covered"], summary["worst ratio"]) == (0.75, 2)
    assert (summary["median bar/error"], summary["median error"]) == (3, 3.75e-5)

    assert high.faults([right] * 49 + [short, flagged]) == []
    assert high.faults([flagged] * 10) == ["only 0% of the runs converged"]
    assert "98.0%" in high.faults([right] * 24 + [short])[0]
    for bad, words in [(wrong, "factor of 3"), (lost, "factor of 3"), (crashed, "ZeroDivisionError")]:
        (fault,) = high.faults([right] * 99 + [bad])
        assert words in fault
    json.dumps([lost, crashed, high.counts([lost]), high.counts([crashed])], allow_nan=False)


def test_an_exact_zero_rate_without_a_bar_is_covered(monkeypatch):
    case = high.draw(48)
    answer_with(monkeypatch, case.spectrum, np.zeros(2))
    assert (case.spectrum[0], case.uncertainty[0]) == (0, 0)
    assert high.solve_drawn(48)["ratios"] == [0, 0]


def test_the_high_command_stores_its_steps_and_resumes_only_the_same(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(executor, "_pool", lambda *options: ThreadPoolExecutor(1))  # so that the patches hold
    monkeypatch.chdir(tmp_path)
    arguments = ["--high", f"--first={CHEAP_HIGH}", "--count=1"]
    methods = solving_with(monkeypatch, 0.5)
    assert main([*arguments, "--steps=7"]) == main([*arguments, "--steps=7"]) == 0
    assert [method.steps for method in methods] == [7]
    assert "high box" in capsys.readouterr().err
    written = json.loads((tmp_path / "data/sweep_high.json").read_bytes())
    assert (written["steps"], written["counts"]["all"]["eigenvalues"]) == (7, 2)

    methods = solving_with(monkeypatch, 4)
    assert main(arguments) == 1
    assert [method.steps for method in methods] == [None]
    with pytest.raises(SystemExit):
        main(["--steps=7"])
