"""Identical particles: the projection, the sign under every exchange, closed forms, and what is refused."""

import json
import zipfile
from itertools import combinations, combinations_with_replacement, permutations, product

import numpy as np
import pytest
import torch
from conftest import SAMPLES
from scipy import linalg

import ritzlib as rl
from ritzlib.compendium import inseparable
from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.subspace.locate.wells import find_wells
from tests.sweep import identical

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


def short(steps, **settings):
    return rl.Subspace(steps=steps, evaluation_points=2**15, **settings)


def trap(x):
    return x.square().sum(1) / 2


def fermions(n, dim=1, spins=None):
    return rl.Particles(n, dim, statistics="fermions", spins=spins)


def exchanges(domain):
    """Each permutation within the groups, as an order of the axes, with its determinant for fermions."""
    groups = np.split(np.arange(domain.n), np.cumsum(domain.spins))[:-1]
    for permuted in product(*map(permutations, groups)):
        particles = [particle for group in permuted for particle in group]
        sign = round(np.linalg.det(np.eye(domain.n)[particles])) if domain.statistics == "fermions" else 1
        yield np.arange(domain.dim).reshape(domain.n, -1)[particles].ravel(), sign


def levels_on_a_line(potential, reach, points=240):
    """Of −u″/2 + wu, in a basis of sinc functions (Colbert and Miller, J. Chem. Phys. 96, 1992)."""
    t, step = np.linspace(-reach, reach, points, retstep=True)
    n = np.arange(1, points)
    kinetic = linalg.toeplitz(np.r_[np.pi**2 / 3, 2 * (-1.0) ** n / n**2]) / (2 * step**2)
    return np.linalg.eigvalsh(kinetic + np.diag(potential(torch.from_numpy(t)).numpy()))[:12]


def assert_right(result, exact, bar):
    assert (abs(result.eigenvalues - exact) <= result.errors).all()
    assert result.errors.max() < bar * np.abs(exact).max() and result.converged


@pytest.mark.parametrize("statistics", ["fermions", "bosons"])
@pytest.mark.parametrize("spins", [(4,), (2, 1), (1, 3), (4, 2), (3, 0, 3)])
def test_the_group_has_every_permutation_with_its_sign(statistics, spins):
    domain = rl.Particles(sum(spins), 2, statistics=statistics, spins=spins)
    found = {(tuple(order), sign) for order, sign in zip(domain.symmetry.orders, domain.symmetry.signs, strict=True)}
    assert found == {(tuple(order), sign) for order, sign in exchanges(domain)} and len(found) == len(domain.symmetry)


def test_the_projection_of_a_product_is_a_determinant():
    x = torch.randn(5, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    symmetry, powers = fermions(4).symmetry, torch.tensor([0, 1, 3, 4])
    projected = symmetry.project((image**powers).prod(1) for image in symmetry.images(x))
    assert torch.allclose(projected, torch.linalg.det(x[:, :, None] ** powers))


@pytest.mark.parametrize("statistics, choose", [("fermions", combinations), ("bosons", combinations_with_replacement)])
def test_the_lowest_products_are_those_of_a_search_through_all(statistics, choose):
    along_x, along_y = np.sort(np.random.default_rng(0).uniform(size=(2, 4)))
    orbitals = np.add.outer(along_x, along_y).ravel()
    expected = sorted(sum(three) + other for three in choose(orbitals, 3) for other in orbitals)[:20]
    levels = np.array([along_x, along_y] * 4)
    sums, indices = rl.Particles(4, 2, statistics=statistics, spins=(1, 3)).symmetry.lowest_sums(levels, 20)
    assert sums == pytest.approx(expected) and levels[range(8), indices].sum(1) == pytest.approx(expected)


def test_walkers_reach_every_copy_of_a_well_equally():
    symmetry, center = fermions(3).symmetry, torch.tensor([[-20.0, 0, 20]], dtype=torch.float64)
    mixture = Mixture(center + 0.5, torch.eye(3).to(center)[None], 0 * center[0], orders=symmetry.orders)
    walkers = Walkers(center.repeat(3000, 1), mixture, torch.Generator().manual_seed(0))

    def log_density(x):
        return torch.stack([-(image - center).square().sum(1) / 2 for image in symmetry.images(x)]).logsumexp(0)

    walkers.burn_in(log_density, 30)
    counts = walkers.x.argsort(1).unique(dim=0, return_counts=True)[1]
    assert counts.tolist() == pytest.approx([500] * 6, abs=90)
    assert walkers.log_integral(log_density, 4) == pytest.approx(np.log(6 * (2 * np.pi) ** 1.5), abs=0.02)


def test_the_levels_on_springs_are_those_of_the_normal_modes():
    assert inseparable.springs(3, 1, "bosons", coupling=0).spectrum.tolist() == [1.5, 2.5, 3.5, 3.5]
    assert inseparable.springs(4, 2, k=4, coupling=0).spectrum.tolist() == [8, 8, 8, 9]
    assert inseparable.springs(2, 1, k=5, coupling=4).spectrum.tolist() == [5, 6, 7, 8, 9]  # ½ + (1 + ½) · 3, …
    x = torch.tensor([[1.0, 0, 0, 2, 3, 3]], dtype=torch.float64)
    assert inseparable.springs(3, 2, coupling=2).problem.potential(x) == pytest.approx(23 / 2 + 5 + 13 + 10)


@pytest.mark.parametrize(
    "n, dim, statistics, coupling",
    [(3, 1, "fermions", 0), (3, 1, "bosons", 0), (3, 2, "fermions", 1), (3, 1, "fermions", -0.2), (4, 1, "bosons", 1)],
)
def test_particles_on_springs_have_their_closed_form(n, dim, statistics, coupling):
    case = inseparable.springs(n, dim, statistics, coupling=coupling)
    assert_right(rl.solve(case.problem, case.k, short(10)), case.spectrum, 1e-3)


@pytest.fixture(scope="module")
def three_fermions():
    return rl.solve(rl.Problem(fermions(3), trap, 0.5), 2, short(10))


@pytest.fixture(scope="module")
def lithium():
    return rl.solve(inseparable.lithium().problem, 1, short(800))


def test_lithium_obeys_paulis_principle(lithium):
    assert_right(lithium, -7.478060324, 1e-2)
    assert lithium.eigenvalues[0] < -7.45 and not lithium.notes


@pytest.mark.parametrize(
    "domain",
    [fermions(4), fermions(4, 2, (2, 2)), rl.Particles(3, 2, statistics="bosons"), fermions(3, 1, (1, 2))],
    ids=repr,
)
def test_modes_and_gradients_have_their_sign_under_every_exchange(domain):
    method = rl.Subspace(steps=5, width=8, evaluation_points=4096)
    result = rl.solve(rl.Problem(domain, lambda x: x.pow(4).sum(1)), 2, method)
    x = np.random.default_rng(0).normal(size=(50, domain.dim)) * np.geomspace(0.3, 5, 50)[:, None]
    u, gradients = result.eigenfunctions(x), result.gradients(x)
    assert abs(u).max(0).min() > 0.01
    for order, sign in exchanges(domain):
        assert result.eigenfunctions(x[:, order]) == pytest.approx(sign * u, abs=1e-4)
        assert result.gradients(x[:, order]) == pytest.approx(sign * gradients[:, :, order], abs=1e-3)


def test_the_ground_state_of_three_fermions_is_slaters_determinant(three_fermions):
    x = np.random.default_rng(0).normal(size=(200, 3))
    vandermonde = (x[:, 0] - x[:, 1]) * (x[:, 0] - x[:, 2]) * (x[:, 1] - x[:, 2])
    exact = vandermonde * np.exp(-(x**2).sum(1) / 2) / np.sqrt(1.5 * np.pi**1.5)
    u = three_fermions.eigenfunctions(x)[:, 0]
    assert u * np.sign(u @ exact) == pytest.approx(exact, abs=0.02 * abs(exact).max())


def test_each_fermion_has_the_mean_square_of_the_three_orbitals(three_fermions):
    values, errors = three_fermions.matrix(lambda x: x[:, 2] ** 2)
    assert abs(values[0, 0] - 1.5) <= errors[0, 0] < 0.05
    assert (three_fermions.sample(8000) ** 2).mean(0) == pytest.approx([1.5] * 3, abs=0.08)


def test_lithiums_two_like_electrons_are_each_outside_half_of_the_time(lithium):
    outermost = np.linalg.norm(lithium.sample(8000).reshape(-1, 3, 3), axis=2).argmax(1)
    assert np.bincount(outermost) / 8000 == pytest.approx([0.5, 0.5, 0], abs=0.04)


def test_a_result_loads_with_its_symmetry(lithium, tmp_path):
    lithium.save(tmp_path / "r.npz")
    loaded, x = rl.load(tmp_path / "r.npz", inseparable.lithium().problem), lithium.sample(20)
    assert (loaded.eigenfunctions(x) == lithium.eigenfunctions(x)).all()
    assert rl.Subspace().confirms(inseparable.lithium().problem, loaded)
    with zipfile.ZipFile(tmp_path / "r.npz") as file:
        assert json.loads(np.load(file.open("header.npy")).tobytes())["version"] == 3
    with pytest.raises(ValueError, match="is on Particles.*fermions"):
        rl.load(tmp_path / "r.npz", inseparable.atom(3, rl.Particles(3, centers=[(0, 0, 0)])))


def test_a_committed_file_of_fermions_opens():
    stored = rl.load(SAMPLES / "format_3" / "fermions.npz")
    exact = np.sqrt(1 / np.pi) * np.exp(-1 / 2)  # |x − y| exp(−(x² + y²)/2)/√π at (1, 0)
    u = stored.eigenfunctions([[1, 0], [0, 1]])[:, 0]
    assert u * np.sign(u[0]) == pytest.approx([exact, -exact], rel=0.02) and stored.eigenvalues == pytest.approx([2])


def test_a_start_serves_a_nearby_problem_of_the_same_statistics(three_fermions):
    case = inseparable.springs(3, 1, k=2, coupling=0.01)
    result = rl.solve(case.problem, 2, short(100), start=three_fermions)
    assert_right(result, case.spectrum, 1e-3)
    assert not any("anew" in note for note in result.notes)
    with pytest.raises(ValueError, match="start must be a result for the same domain"):
        rl.solve(inseparable.springs(3, 1, "bosons").problem, 2, start=three_fermions)


def test_a_stopped_run_resumes_to_the_same_answer(tmp_path):
    problem, method = rl.Problem(fermions(2, 2), lambda x: x.pow(4).sum(1)), short(40, width=8)
    rl.solve(problem, 2, method, checkpoint=tmp_path / "c", callback=lambda step, _: step == 20)
    steps = []
    resumed = rl.solve(problem, 2, method, checkpoint=tmp_path / "c", callback=lambda step, _: steps.append(step))
    assert len(steps) == 20 and resumed.eigenvalues == pytest.approx(rl.solve(problem, 2, method).eigenvalues, rel=1e-9)


def test_wells_that_differ_by_an_exchange_count_once():
    def potential(x):
        return (4 * (x**2 - 4) ** 2).sum(1)

    found = [find_wells(rl.Problem(domain, potential), 2, False) for domain in (rl.Particles(3, 1), fermions(3))]
    assert [len(wells.minima) for wells in found] == [8, 4]


@pytest.mark.parametrize("tilt, k", [(0.3, 2), (3.5, 1)])
def test_paulis_principle_pushes_a_fermion_into_the_higher_well(tilt, k):
    """At the larger tilt that well lies two quanta up, where no distinguishable particle would go."""

    def one(t):
        return 2 * (t**2 - 4) ** 2 + tilt * t

    exact = inseparable.fermion_sums(levels_on_a_line(one, 5), 3, k)
    assert_right(rl.solve(rl.Problem(fermions(3), lambda x: one(x).sum(1), 0.5), k, short(100)), exact, 1e-2)


def test_the_continuum_begins_where_the_fermions_that_stay_obey_paulis_principle():
    """The well has the levels −12.5, −8, −4.5, −2, …. Two fermions have −20.5, where two bosons would have −25."""
    result = rl.solve(rl.Problem(fermions(3), lambda x: -(15 / x.cosh() ** 2).sum(1), 0.5), 2, short(100))
    assert_right(result, [-25, -22.5], 1e-2)


def test_fermions_on_a_line_may_repel_as_the_inverse_square():
    case = identical.calogero(3)
    assert case.spectrum == [7.5]
    assert_right(rl.solve(case.problem, 1, short(200)), case.spectrum, 1e-2)


def test_the_last_of_five_particles_may_be_the_loose_one():
    """Its well is 1.5 sech², with the levels −1/2 (√13/2 − 1/2 − n)². The second decays four times as slowly."""
    depths = torch.tensor([10, 10, 10, 10, 1.5])
    problem = rl.Problem(rl.Particles(5, 1), lambda x: -(depths / x.cosh() ** 2).sum(1), 0.5)
    exact = 4 * -8 - (13**0.5 / 2 - 0.5 - np.arange(2)) ** 2 / 2
    result = rl.solve(problem, 2, short(0))
    assert result.modes.config["envelopes"] == 6 and result.eigenvalues == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: fermions(3, spins=(2, 2)), r"spins must add up to n = 3, got \(2, 2\)"),
        (lambda: fermions(2, spins=(0.5, -0.5)), "each of spins must be an integer"),
        (lambda: fermions(2, spins=(3, -1)), "each of spins must be at least 0"),
        (lambda: fermions(2, spins=2), "spins must be the number of particles in each group"),
        (lambda: fermions(5), r"spins = \(5,\) has more than 48 permutations"),
        (lambda: fermions(7, spins=(4, 3)), "more than 48 permutations"),
        (lambda: rl.Particles(2, spins=(1, 1)), "spins needs statistics"),
        (lambda: rl.Particles(2, statistics="fermion"), "statistics must be"),
    ],
)
def test_bad_statistics_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize(
    "coefficients, name",
    [
        (dict(potential=lambda x: trap(x) + 1e-5 * x[:, 2]), "potential"),
        (dict(potential=lambda x: 1e-20 * (trap(1e9 * x) + (1e9 * x[:, 2] > 5)), diffusion=1e-38), "potential"),
        (dict(potential=trap, diffusion=[1, 1, 2]), "diffusion"),
        (dict(potential=trap, diffusion=lambda x: 2 + x[:, 2].tanh()), "diffusion"),
        (dict(potential=trap, density=lambda x: 2 + x[:, 2].tanh()), "density"),
    ],
)
def test_a_coefficient_that_tells_identical_particles_apart_is_refused_before_training(coefficients, name):
    with pytest.raises(ValueError, match=f"{name} changes when particles 1 and 2 are exchanged"):
        rl.solve(rl.Problem(fermions(3), **coefficients), callback=lambda *_: pytest.fail("it trained"))


def test_particles_of_different_groups_may_differ_and_rounding_is_no_asymmetry():
    problem = rl.Problem(fermions(3, spins=(2, 1)), lambda x: trap(x.float()) + 1.5 * x[:, 2].float() ** 2, 0.5)
    assert_right(rl.solve(problem, 2, short(10)), [3, 4], 1e-3)


@pytest.mark.parametrize("n, stiffness, has_note", [(3, 1, True), (3, 2, False), (2, 1, False)])
def test_a_note_names_statistics_where_three_particles_look_identical(n, stiffness, has_note):
    problem = rl.Problem(rl.Particles(n, 1), lambda x: trap(x) + (stiffness - 1) * x[:, 0] ** 2, 0.5)
    notes = rl.solve(problem, 1, short(0)).notes
    assert any("distinguishable" in note and "statistics" in note for note in notes) == has_note


class Monomials(rl.Method):
    referee = short(10)

    def __init__(self, degree):
        self.powers = torch.tensor(list(product(range(degree + 1), repeat=2)))

    def train(self, problem, k, generator):
        return lambda x: (-trap(x)).exp()[:, None] * (x[:, None] ** self.powers).prod(2)


def test_a_method_is_judged_within_the_class():
    problem = rl.Problem(fermions(2), trap, 0.5)
    assert_right(rl.solve(problem, 2, Monomials(2)), [2, 3], 1e-3)
    assert not rl.solve(problem, 1, Monomials(0)).converged
