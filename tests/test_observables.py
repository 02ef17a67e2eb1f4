"""Matrix elements, gradients, samples and marginals, against known answers."""

import copy
import cProfile
import math
import pickle
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from conftest import SAMPLES, TINY
from scipy import special, stats

import ritzlib as rl
from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.result import Modes, monte_carlo, plots
from ritzlib.result.cells import cells_around
from ritzlib.result.density import NoMassError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def r2(x):
    return (x**2).sum(1)


def first(x):
    return x[:, 0]


def assert_covers(matrix, exact, widest):
    values, errors = matrix
    assert (abs(abs(values) - abs(np.array(exact))) <= errors).all() and errors.max() < widest


class Gaussians(Modes):
    """Sums, by `mixing`, of the normalised exp(−‖x − center‖²/2 width²), with periodic images in a bounded domain."""

    def __init__(self, domain, centers, mixing, width=1.0, reach=12.0, own_walkers=False):
        super().__init__(domain)
        self.centers, self.mixing = (torch.tensor(a, dtype=torch.float64) for a in (centers, mixing))
        self.width, self.reach, self.own_walkers = width, reach, own_walkers
        self.periods = torch.tensor(np.nan_to_num(2 * domain.half_widths, posinf=0))

    def forward(self, x):
        offsets = x[:, None] - self.centers
        offsets = offsets - self.periods * (offsets / self.periods.clamp(min=1e-9)).round()
        z2 = (offsets / self.width).square().sum(2)
        return (-z2 / 2).exp() / (math.pi * self.width**2) ** (x.shape[1] / 4) @ self.mixing

    def extent(self):
        lower, upper = self.domain.bounds()
        return lower.clip(-self.reach), upper.clip(max=self.reach)

    def cells(self):
        if not self.own_walkers or self.domain.bounded:
            return super().cells()
        x, wells = self.walkers(torch.Generator().manual_seed(0)).x.numpy(), len(self.centers)
        return cells_around([x[i::wells] for i in range(wells)], *self.extent())

    def walkers(self, generator):
        if not self.own_walkers:
            return super().walkers(generator)
        wells, dim = self.centers.shape
        noise = torch.randn(2048, dim, generator=generator, dtype=torch.float64)
        roots = self.width * torch.eye(dim, dtype=torch.float64).repeat(wells, 1, 1)
        x = self.centers[torch.arange(2048) % wells] + self.width * noise
        return Walkers(x, Mixture(self.centers, roots, self.periods), generator)


def exact_result(modes):
    k = modes.mixing.shape[1]
    details = {"spare_eigenvalues": np.array([k + 1.0])}
    return rl.Result(np.arange(1.0, k + 1), np.full(k, 1e-14), modes, details=details, record={"density": 1.0})


def two_wells(dim, **settings):
    """The first mode has 0.64 of its mass at x₁ = 6, and the rest at x₁ = −6."""
    centers = np.outer([6, -6], np.eye(dim)[0])
    return exact_result(Gaussians(rl.Space(dim), centers, [[0.8, -0.6], [0.6, 0.8]], **settings))


ENDS = ("lower", "upper")
WELL_POSITIONS = 6 * np.array([[0.28, -0.96], [-0.96, -0.28]])


@pytest.fixture(scope="module")
def oscillator():
    return rl.solve(rl.Problem(rl.Space(1), r2), k=3)


@pytest.fixture(scope="module")
def weighted():
    """With ρ = 1/x² on [1, e], u_n = √(2x) sin(nπ log x)."""
    return rl.solve(rl.Problem(rl.Box([1], [math.e]), density=lambda x: x[:, 0] ** -2), k=2)


def test_the_oscillators_dipoles_have_many_digits(oscillator):
    ladder = np.diag(np.sqrt([0.5, 1]), 1)
    matrix = oscillator.matrix(first)
    assert abs(matrix.values) == pytest.approx(ladder + ladder.T, abs=1e-8)
    assert_covers(matrix, ladder + ladder.T, 1e-3)
    assert matrix.notes == () and matrix._fields == ("values", "errors")


def test_a_number_gives_a_multiple_of_the_identity(oscillator):
    assert_covers(oscillator.matrix(3), 3 * np.eye(3), 1e-9)


def test_a_constant_added_to_f_leaves_the_bars(oscillator):
    assert oscillator.matrix(lambda x: r2(x) + 1e3).errors == pytest.approx(oscillator.matrix(r2).errors, abs=1e-7)


@pytest.mark.parametrize("edge", [0, 1e-5, 0.3, 1.234, 3])
def test_a_jump_is_found_wherever_it_lies(oscillator, edge):
    values, errors = oscillator.matrix(lambda x: x[:, 0] > edge)
    assert abs(values[0, 0] - special.erfc(edge) / 2) < errors[0, 0] < 1e-5


def test_an_integral_that_does_not_exist_is_flagged(oscillator):
    with pytest.warns(rl.ConvergenceWarning, match="did not settle"):
        oscillator.matrix(lambda x: (x[:, 0] - 0.3) ** -2)


def test_a_function_that_was_never_hit_is_flagged(oscillator):
    with pytest.warns(rl.ConvergenceWarning, match="zero at every point"):
        oscillator.matrix(lambda x: abs(x[:, 0] - 0.3) < 1e-12)


@pytest.mark.parametrize(
    "domain, f, exact",
    [
        (rl.Ball(2), r2, (1 - 2 / special.jn_zeros(0, 1)[0] ** 2) / 3),
        (rl.Ball(3), lambda x: r2(x) ** -0.5, np.euler_gamma + np.log(2 * np.pi) - special.sici(2 * np.pi)[1]),
        (rl.Polygon([(0, 0), (1, 1), (0, 2), (-1, 1)]), lambda x: x[:, 0] ** 2, 1 / 6 - 1 / np.pi**2),
        (rl.Box([0, 0], [1, 2]), lambda x: np.sqrt(x[:, 0]) ** 4, 1 / 3 - 0.5 / np.pi**2),
    ],
    ids=["disk", "ball", "polygon", "box"],
)
def test_every_domain_has_a_rule_and_samples(domain, f, exact):
    result = rl.solve(rl.Problem(domain))
    assert_covers(result.matrix(f), exact, 1e-4)
    x = result.sample(2000)
    assert domain.contains(x).all() and abs(f(x).mean() - exact) < 4 * f(x).std() / 2000**0.5


class Cap(Modes):
    """√(3/π) (1 − r²) on the unit disk."""

    mixing = torch.ones(1, 1)

    def forward(self, x):
        return (3 / math.pi) ** 0.5 * (1 - r2(x))[:, None]


def test_a_regions_walls_may_cut_the_cells():
    result = exact_result(Cap(rl.Region([lambda x: 1 - r2(x)], [-1.1, -1.2], [1.3, 1.1])))
    assert_covers(result.matrix(r2), 0.25, 1e-4)
    assert r2(result.sample(500)).max() < 1


def test_a_narrow_mode_is_found_in_a_large_extent():
    solved = rl.solve(rl.Problem(rl.Box([-1e4], [1e4]), lambda x: 1e4 * (x[:, 0] - 77) ** 2))
    assert_covers(solved.matrix(lambda x: (x[:, 0] - 77) ** 2), 0.005, 1e-6)
    assert_covers(two_wells(2, width=0.05, reach=100).matrix(first), WELL_POSITIONS, 1e-4)
    assert_covers(two_wells(2, width=1e-3, own_walkers=True).matrix(first), WELL_POSITIONS, 1e-2)


def test_the_density_weighs_elements_and_samples(weighted):
    dipole = 16 / (9 * np.pi**2)
    assert_covers(weighted.matrix(lambda x: np.log(x[:, 0])), [[0.5, dipole], [dipole, 0.5]], 1e-5)
    t = np.log(weighted.sample(20000, mode=1)[:, 0])
    assert stats.kstest(t, lambda t: t - np.sin(4 * np.pi * t) / (4 * np.pi)).pvalue > 0.01
    assert len(np.unique(t)) == len(t)


def test_a_langevin_weight_may_underflow():
    result = rl.solve(rl.Langevin(rl.Space(1), lambda x: r2(x) / 2 + 1e5, kT=0.5), k=2)
    assert_covers(result.matrix(r2), [[0.5, 0], [0, 1.5]], 1e-4)


def test_a_cluster_is_announced_and_its_sums_are_right():
    with pytest.warns(UserWarning, match=r"modes \[1:3\] form clusters"):
        matrix = rl.solve(rl.Problem(rl.Space(2), r2), k=3).matrix(first)
    assert (matrix.values[0, 1:] ** 2).sum() == pytest.approx(0.5, abs=1e-8)
    assert "only sums" in repr(matrix) and pickle.loads(pickle.dumps(matrix)).notes == matrix.notes
    with pytest.warns(UserWarning, match="k = 2 cuts"):
        rl.solve(rl.Problem(rl.Ball(2)), k=2).matrix(first)


def test_the_bars_of_penalized_cover_its_bias():
    result = rl.load(SAMPLES / "penalized_box.npz", rl.Problem(rl.Box([0, 0], [1, 2])))
    exact = np.diag([4 / 3 - 2 / np.pi**2, 4 / 3 - 0.5 / np.pi**2]) + 64 / (9 * np.pi**2) * (1 - np.eye(2))
    matrix = result.matrix(lambda x: x[:, 1] ** 2)
    assert_covers(matrix, exact, 1.5)
    assert result._spectrum().beyond[0] == pytest.approx(3.25 * np.pi**2, rel=0.1)


def test_a_spare_eigenvalue_joins_the_last_cluster_by_its_own_bar(oscillator):
    details = oscillator.details | {"next_bar": np.array(2.5)}
    with pytest.warns(UserWarning, match="k = 3 cuts"):
        replace(oscillator, details=details).matrix(first)


def test_an_older_file_knows_that_it_cuts_a_cluster():
    result = rl.load(SAMPLES / "format_2/mixture.npz")
    exact = replace(result, errors=np.zeros(2))
    assert exact._spectrum().clusters[1][:2] == [1, 2] and replace(exact, notes=[])._spectrum().clusters[1] == [1]


@pytest.mark.parametrize(
    "problem",
    [
        rl.Problem(rl.Box([0], [1]), diffusion=3, density=2),
        rl.Problem(rl.Box([0, 0], [1, 2]), diffusion=[1, 3], boundary={(1, end): "periodic" for end in ENDS}),
    ],
)
def test_a_file_without_its_problem_estimates_the_same_gap(problem, tmp_path):
    result = replace(rl.solve(problem), details={})
    result.save(tmp_path / "a")
    beyond = result._spectrum().beyond
    assert len(beyond) and rl.load(tmp_path / "a")._spectrum().beyond == pytest.approx(beyond)


@pytest.mark.parametrize(
    "method, potential",
    [(rl.Penalized(steps=300), r2), (rl.Penalized(steps=300), lambda x: r2(x).float()), (rl.Subspace(), r2)],
    ids=["Penalized", "float32", "Subspace"],
)
def test_a_solve_runs_no_code_for_observables(method, potential):
    with cProfile.Profile() as profile:
        result = rl.solve(rl.Problem(rl.Box([0], [1]), potential), 1, method)
    files = {getattr(call.code, "co_filename", "") for call in profile.getstats()}
    used = {Path(file).stem for file in files if Path(file).parent == Path(plots.__file__).parent}
    assert result.converged and "result" in used and used <= {"result", "modes", "origin", "rounding"}


def test_a_network_in_low_dimension_offers_cells_at_its_walkers():
    problem = rl.Problem(rl.Particles(1, 2), lambda x: 1e4 * r2(x - 3))
    result = rl.solve(problem, 1, rl.Subspace(steps=0, evaluation_points=4096))
    assert_covers(result.matrix(lambda x: r2(x - 3)), 0.01, 1e-4)


def test_a_result_that_did_not_converge_warns(oscillator):
    doubted = replace(oscillator, doubts=["too few steps"])
    with pytest.warns(rl.ConvergenceWarning, match="too few steps"):
        assert "NOT CONVERGED" in repr(doubted.matrix(first))
    with pytest.warns(rl.ConvergenceWarning, match="too few steps"):
        doubted.sample(5)


@pytest.mark.parametrize("own_walkers", [False, True])
def test_walkers_give_each_well_its_share(own_walkers, monkeypatch):
    monkeypatch.setattr(monte_carlo, "POINTS", 12 * monte_carlo.WALKERS)
    result = two_wells(4, own_walkers=own_walkers)
    assert_covers(result.matrix(lambda x: x[:, 1] ** 2 + x[:, 0]), WELL_POSITIONS + np.eye(2) / 2, 0.3)
    x = result.sample(4096, mode=1)
    assert (x[:, 0] > 0).mean() == pytest.approx(0.36, abs=0.03) and x[:, 1].var() == pytest.approx(0.5, rel=0.08)
    assert abs(np.corrcoef(x[:2048, 0], x[2048:4096, 0])[0, 1]) < 0.2


@pytest.mark.parametrize("dim", [2, 4])
def test_samples_are_wrapped_into_a_periodic_box(dim):
    box = rl.Box([0] * dim, [10] * dim)
    x = exact_result(Gaussians(box, [[0.0] * dim], [[1.0]], own_walkers=True)).sample(2000)
    assert box.contains(x).all() and (x > 5).mean() == pytest.approx(0.5, abs=0.03)
    assert (np.minimum(x, 10 - x) ** 2).mean() == pytest.approx(0.5, rel=0.08)


@pytest.mark.parametrize("dim", [1, 4])
def test_one_seed_gives_one_sample_and_global_state_stays(dim):
    result = exact_result(Gaussians(rl.Space(dim), [[0.0] * dim], [[1.0]], own_walkers=True))
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    one, same, other = (result.sample(9, seed=seed) for seed in (1, 1, 2))
    assert (one == same).all() and (one != other).all()
    assert (before[0] == torch.get_rng_state()).all() and (before[1] == np.random.get_state()[1]).all()


def test_gradients_hold_on_the_walls_and_vanish_outside():
    x = np.array([[0.1], [0.25], [0.7], [0.8]])
    with torch.inference_mode():
        gradients = rl.solve(rl.Problem(rl.Box([0.1], [0.7])), k=2).gradients(x)
    omega = np.pi / 0.6 * np.array([1, 2])
    exact = (2 / 0.6) ** 0.5 * omega * np.cos(omega * (x - 0.1)) * (x <= 0.7)
    assert gradients.shape == (4, 2, 1) and abs(gradients[..., 0]) == pytest.approx(abs(exact), abs=1e-3)


@pytest.mark.parametrize("path", [*sorted(SAMPLES.glob("*.npz")), SAMPLES / "format_2/disk.npz"], ids=lambda p: p.stem)
def test_gradients_match_differences_in_every_kind_of_file(path):
    result = rl.load(path)
    x = np.array([0.3, 0.4, -0.2, 0.1])[: result.modes.domain.dim]
    steps = 1e-3 * np.eye(len(x))
    differences = (result.eigenfunctions(x + steps) - result.eigenfunctions(x - steps)).T / 2e-3
    assert result.gradients([x])[0] == pytest.approx(differences, abs=3e-3 * abs(differences).max())


def test_a_users_network_has_gradients_and_elements():
    def network(dim):
        return torch.nn.Sequential(torch.nn.Linear(dim, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))

    with pytest.warns(UserWarning, match="not converged|NOT CONVERGED|cluster|gap"):
        result = rl.solve(rl.Problem(rl.Box([0], [1])), 1, rl.Penalized(**TINY | {"width": None}, network=network))
        element = result.matrix(first).values[0, 0]
    x = np.linspace(0, 1, 2001)[:, None]
    u = result.eigenfunctions(x)[:, 0]
    assert np.trapezoid(result.gradients(x)[:, 0, 0], x[:, 0]) == pytest.approx(u[-1] - u[0], abs=1e-4)
    assert element == pytest.approx(np.trapezoid(x[:, 0] * u**2) / np.trapezoid(u**2), 1e-4)


def test_marginals_are_the_densities(oscillator, monkeypatch):
    monkeypatch.setattr(plots, "MARGINAL_POINTS", 2**15)
    plt.switch_backend("agg")
    (ax,) = oscillator.plot_marginals(modes=1).axes
    x, density = ax.lines[0].get_data()
    assert density == pytest.approx(2 * x**2 * np.exp(-(x**2)) / np.pi**0.5, abs=0.01)
    (ax,) = two_wells(5, own_walkers=True).plot_marginals(axes=3).axes
    x, density = ax.lines[1].get_data()
    assert density == pytest.approx(np.exp(-(x**2)) / np.pi**0.5, abs=0.06)
    assert ax.get_xlabel() == "$x_{4}$" and ax.get_ylabel()
    plt.close("all")


def test_a_slice_starts_from_the_walkers():
    plt.switch_backend("agg")
    modes = Gaussians(rl.Space(3), [[9.0, -9.0, 9.0]], [[1.0]], width=0.2, own_walkers=True)
    assert exact_result(modes).plot().axes[0].images[0].get_array().max() > 2
    plt.close("all")


def test_a_constant_density_needs_no_problem(oscillator, tmp_path):
    oscillator.save(tmp_path / "a")
    for bare in (rl.load(tmp_path / "a"), pickle.loads(pickle.dumps(oscillator))):
        assert bare.problem is None and (bare.matrix(r2).values == oscillator.matrix(r2).values).all()


def test_any_other_density_asks_for_the_problem(weighted, tmp_path):
    weighted.save(tmp_path / "a")
    for bare in (rl.load(tmp_path / "a"), rl.load(SAMPLES / "subspace_interval.npz")):
        for call in (lambda r: r.matrix(1), lambda r: r.sample(1), lambda r: r.plot_marginals()):
            with pytest.raises(ValueError, match=r"rl.load\(path, problem=problem\)"):
                call(bare)
    for whole in (rl.load(tmp_path / "a", weighted.problem), copy.copy(weighted), copy.deepcopy(weighted)):
        assert (whole.matrix(first).values == weighted.matrix(first).values).all()


@pytest.mark.parametrize("change", [{"density": 2}, {"potential": first}, {"boundary": "neumann"}, {"diffusion": 2}])
def test_another_problem_is_refused(weighted, tmp_path, change):
    weighted.save(tmp_path / "a")
    with pytest.raises(ValueError, match=f"problem is not that of .* differ in {next(iter(change))}"):
        rl.load(tmp_path / "a", rl.Problem(rl.Box([1], [math.e]), **{"density": lambda x: x[:, 0] ** -2} | change))


def test_a_wrong_density_that_the_file_cannot_tell_is_flagged():
    result = rl.load(SAMPLES / "penalized_box.npz", rl.Problem(rl.Box([0, 0], [1, 2]), density=2))
    with pytest.warns(rl.ConvergenceWarning, match="ρ is another"):
        result.sample(5)


def test_an_eigenvalue_below_its_bar_has_no_digits(oscillator):
    result = replace(oscillator, eigenvalues=np.array([1.2345e-3, 3, 5]), errors=np.full(3, 2e-3))
    for table in (repr(result), result._repr_html_()):
        assert "123" not in table and "within ±3.2e-03" in table and "mode 1: " in table and "no known digit" in table
    assert "digit" not in repr(oscillator)


@pytest.mark.parametrize(
    "method, arguments, name",
    [
        ("matrix", {"f": "x"}, "f must"),
        ("matrix", {"f": lambda x: x.sum()}, "f must map"),
        ("matrix", {"f": lambda x: x[:, 0] ** 0.5}, "f must be finite"),
        ("matrix", {"f": 1, "seed": -1}, "seed must"),
        ("gradients", {"x": [1.0]}, "x must"),
        ("sample", {"n": 0}, "n must"),
        ("sample", {"n": 1, "mode": 3}, "mode must"),
        ("plot_marginals", {"modes": [3]}, "modes must"),
        ("plot_marginals", {"axes": 1}, "axes must"),
    ],
)
def test_a_wrong_argument_is_named(oscillator, method, arguments, name):
    with pytest.raises((TypeError, ValueError), match=name):
        getattr(oscillator, method)(**arguments)


def test_the_error_for_modes_without_mass_survives_the_way_back_from_a_worker():
    error = pickle.loads(pickle.dumps(NoMassError()))
    assert isinstance(error, NoMassError) and "zero or NaN" in str(error)
