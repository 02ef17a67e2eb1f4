"""`Subspace` on sampled points. The runs are short; notebook 8 measures the targets."""

import signal
from math import pi

import numpy as np
import pytest
import torch
from conftest import SAMPLES

import ritzlib as rl
from ritzlib.compendium import cases, exact, inseparable
from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.subspace.locate.wells import find_wells
from ritzlib.subspace.sampled.confirm import quotients
from ritzlib.subspace.sampled.operator import Applied, Operator
from ritzlib.subspace.sampled.ritz import schur_pairs
from ritzlib.subspace.sampled.training import ritz_residuals
from tests.sweep import high

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
CUBE, COUPLED = rl.Box([0] * 4, [1] * 4), np.eye(4) + 0.3
BRIEF = rl.Subspace(steps=20, width=16, evaluation_points=4096)


def short(steps=300, **settings):
    return rl.Subspace(steps=steps, width=24, evaluation_points=2**14, **settings)


def squares(x):
    return x.square().sum(1)


def operator_on(problem):
    return Operator(problem, find_wells(problem, 3, rotate=True), torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "problem",
    [
        rl.Problem(CUBE, squares, COUPLED, boundary={(1, "lower"): "periodic", (1, "upper"): "periodic"}),
        rl.Problem(rl.Ball(4, inner_radius=0.2), 1, lambda x: 2 + x[:, 0], lambda x: x[:, 1].exp()),
        rl.Problem(rl.Particles(2, 2, [[0, 1]]), squares, COUPLED),
    ],
    ids=["coupled box", "weighted shell", "particles"],
)
def test_the_forward_pass_applies_the_operator_as_autograd_does(problem):
    net, operator = rl.solve(problem, 6, BRIEF).modes.double(), operator_on(problem)
    x = net.points[::100].clone().requires_grad_()
    u = (net.functions(x, problem.domain.log_cutoff(x, problem.dirichlet)) @ net.mixing[:, 5]).flatten()
    a = problem.diffusion.function(x) if problem.diffusion.function else torch.ones_like(u)
    flux = a[:, None] * torch.autograd.grad(u.sum(), x, create_graph=True)[0] @ torch.tensor(problem.matrix)
    divergence = sum(torch.autograd.grad(flux[:, i].sum(), x, retain_graph=True)[0][:, i] for i in range(4))
    expected = (problem.potential(x) - divergence / u) / problem.density(x)
    with torch.no_grad():
        U, HU, _ = operator.apply(net, operator.batch(x, 0 * x[:, 0]))
    found = operator.zero + operator.unit * (HU @ net.mixing[:, 5]) / (U @ net.mixing[:, 5])
    assert torch.allclose(found, expected, rtol=1e-6)


def test_exact_eigenfunctions_have_no_residual_and_no_variance():
    t, n = torch.rand(2000, 1, generator=torch.Generator().manual_seed(0)).double(), torch.arange(1, 5).double()
    mixing = torch.eye(4).double() + 0.3
    applied = Applied((pi * n * t).sin() @ mixing, n**2 * (pi * n * t).sin() @ mixing, inside=2000)
    K, M = applied.matrices()
    assert schur_pairs(K, M, sweeps=6)[0].tolist() == pytest.approx([1, 4, 9, 16], rel=1e-9)
    assert schur_pairs(K, M, sweeps=0)[0].tolist() != pytest.approx([1, 4, 9, 16], rel=1e-5)
    assert ritz_residuals(applied)[2].norm() < 1e-10


def test_the_points_on_neumann_walls_integrate_without_bias():
    """A weight that depended on its own point's depth put the 10-D cube's zero level at 2.7e-3, beyond its bar."""
    operator = operator_on(rl.Problem(rl.Box([0] * 10, [1] * 10), boundary="neumann"))
    x = torch.rand(600, 256, 10, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    batches = (operator.batch(points, torch.full_like(points[:, 0], -np.log(256))) for points in x)
    areas = [float(batch.log_weights[batch.inside :].exp().sum()) for batch in batches]
    assert np.mean(areas) == pytest.approx(20, rel=8e-3)


def test_walkers_share_themselves_between_two_far_wells_and_find_the_mass():
    centers = torch.tensor([[0.2, -30.0], [0.7, 30.0]]).double()
    ends = torch.tensor([[0, -torch.inf], [1, torch.inf]]).double()
    mixture = Mixture.around(centers, torch.tensor([[0.1, 0], [0, 1]]).double().repeat(2, 1, 1), 0 * ends[0, :1], ends)
    walkers = Walkers(centers[:1].repeat(4000, 1), mixture, torch.Generator().manual_seed(0))

    def log_density(x):
        return (2 * x[:, 0] * ((-(x[:, 1] + 30).abs()).exp() + 3 * (-(x[:, 1] - 30).abs()).exp())).log()

    walkers.burn_in(log_density, 40)
    assert walkers.x.mean(0).tolist() == pytest.approx([2 / 3, 15], rel=0.08)
    assert walkers.log_integral(log_density, 10) == pytest.approx(np.log(8), abs=0.02)


SIDES = {(0, "lower"): "neumann", (1, "lower"): "periodic", (1, "upper"): "periodic"}
KINDS = {
    "ball": cases.ball(5, 6),
    "anharmonic": cases.anharmonic(4, 5),
    "variable A and ρ": cases.weighted_cube(4, 5),
    "Robin ball": (rl.Problem(rl.Ball(4, 2), boundary=rl.Robin(3)), exact.ball(rl.Ball(4, 2), 5, 3)),
    "mixed sides": (rl.Problem(CUBE, boundary=SIDES), pi**2 * np.array([2.25, 4.25])),
    "far away": (rl.Problem(rl.Space(4), lambda x: squares(x - 1000)), [4, 6, 6]),
    "huge box": (rl.Problem(rl.Box([-300] * 4, [300] * 4), squares), [4, 6, 6]),
    "matrix": (rl.Problem(rl.Space(4), squares, COUPLED), 2.2**0.5 + np.array([3, 5, 5, 5])),
    "SI units": (rl.Problem(rl.Box([0] * 4, [1e-9] * 4), diffusion=6e-39), 6e-21 * pi**2 * np.array([4, 7, 7])),
    "hydrogen": inseparable.hydrogen(2),
    "triangle": inseparable.simplex(2, 3),
    "weight that underflows": (
        rl.Problem(rl.Space(4), diffusion=lambda x: (-squares(x)).exp(), density=lambda x: (-squares(x)).exp()),
        [0, 2],
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_a_short_run_is_close_and_its_bars_are_neither_too_small_nor_idle(name):
    problem, spectrum = KINDS[name]
    result = rl.solve(problem, len(spectrum), short(150))
    miss = abs(result.eigenvalues - spectrum)
    assert (miss <= result.errors).all() and miss.max() < 5e-3 * abs(np.array(spectrum)).max()
    assert result.errors.max() < 100 * miss.max() + 1e-5 * abs(np.array(spectrum)).max()


@pytest.mark.parametrize("steps", [0, 40])
def test_a_run_cut_short_is_flagged_and_covered(steps):
    case = cases.double_well(4, 4)
    result = rl.solve(case.problem, case.k, short(steps, tol=1e-5))
    assert not result.converged and (case.miss(result) <= result.errors).all() and np.isfinite(result.errors).all()


def test_modes_are_orthonormal_and_zero_on_a_dirichlet_wall():
    case = cases.weighted_cube(4, 5)
    result, x = (
        rl.solve(case.problem, 5, rl.Subspace(steps=30, evaluation_points=2**22, tol=1e-3)),
        torch.quasirandom.SobolEngine(4).draw(2**16).double(),
    )
    u = result.eigenfunctions(x)
    assert (u.T * case.problem.density(x).numpy()) @ u / len(x) == pytest.approx(np.eye(5), abs=0.01)
    assert not result.eigenfunctions([[0.3, 1, 0.5, 0.5]]).any()


@pytest.mark.parametrize(
    "potential", [0, lambda x: -squares(x), lambda x: -(-squares(x)).exp(), lambda x: x[:, 0] ** 2]
)
def test_a_potential_that_binds_nothing_is_flagged(potential):
    with pytest.warns(rl.ConvergenceWarning, match="binds only 0"):
        assert not rl.solve(rl.Problem(rl.Space(4), potential), 2, BRIEF).converged


def test_modes_with_more_nodes_than_the_basis_are_flagged():
    problem = rl.Problem(rl.Space(4), lambda x: x[:, 0] ** 2 + 1600 * squares(x[:, 1:]))
    with pytest.warns(rl.ConvergenceWarning, match="nodes or more along one axis"):
        rl.solve(problem, 35, short(0))


def two_electrons(charge):
    def potential(x):
        return 1 / (x[:, :3] - x[:, 3:]).norm(dim=1) - charge / x[:, :3].norm(dim=1) - charge / x[:, 3:].norm(dim=1)

    return rl.Problem(rl.Particles(2, centers=[(0, 0, 0)]), potential, 0.5)


@pytest.mark.parametrize("charge, k, bound", [(2, 2, True), (1, 2, False)])
def test_a_free_electron_is_told_from_a_bound_one(charge, k, bound):
    """Helium binds many states, and H⁻ one, at −0.527751 (Pekeris, Phys. Rev. 126, 1962)."""
    result = rl.solve(two_electrons(charge), k, short(1000))
    lowest = {1: -0.527751, 2: -2.903724}[charge]
    assert abs(result.eigenvalues[0] - lowest) <= result.errors[0] < 0.02
    assert any("binds only" in doubt for doubt in result.doubts) != bound


def test_the_weakly_bound_hydrogen_anion_is_found():
    """Its outer electron is bound by 0.028, too little for the check of free particles, which may flag it."""
    result = rl.solve(two_electrons(1), 1, short(300))
    assert abs(result.eigenvalues[0] + 0.527751) <= result.errors[0] < 0.02


def test_a_learning_rate_that_is_far_too_large_does_not_throw_helium_off():
    case = inseparable.helium(9)
    result = rl.solve(case.problem, case.k, short(150, learning_rate=0.1))
    assert case.miss(result).max() < 0.05


def test_poor_spares_do_not_widen_the_bars_of_good_modes():
    case = cases.cube(6, 7)
    result = rl.solve(case.problem, case.k, short(50))
    assert (case.miss(result) <= result.errors).all() and result.errors.max() < 2e-4 * case.spectrum[-1]


def test_a_jump_in_diffusion_is_flagged():
    with pytest.warns(rl.ConvergenceWarning, match="diffusion jumps"):
        rl.solve(rl.Problem(CUBE, diffusion=lambda x: 1 + 9.0 * (x[:, 0] > 0.5)), 1, BRIEF)


@pytest.mark.parametrize("dim", [2, 4])
def test_one_seed_gives_one_answer_and_global_state_is_untouched(dim):
    problem, method = cases.anharmonic(dim, 2).problem, BRIEF if dim > 3 else None
    state = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    first, second, other = (rl.solve(problem, 2, method, seed).eigenvalues for seed in (1, 1, 2))
    assert (first == second).all() and (dim <= 3 or (first != other).all())
    assert (state[0] == torch.get_rng_state()).all() and (state[1] == np.random.get_state()[1]).all()
    assert (torch.get_default_dtype(), torch.get_num_threads()) == (torch.float32, state[2])


@pytest.mark.parametrize("method", [short(10**6, tol=1e-12), rl.Penalized(steps=10**4, evaluation_points=4096)])
def test_ctrl_c_returns_what_there_is(method):
    calls = iter(range(10**9))

    def potential(x):
        if next(calls) == 250:
            signal.raise_signal(signal.SIGINT)
        return squares(x)

    handler = signal.getsignal(signal.SIGINT)
    with pytest.warns(rl.ConvergenceWarning, match="interrupted"):
        result = rl.solve(rl.Problem(CUBE, potential), 1, method)
    assert abs(result.eigenvalues - exact.box(CUBE, 1, np.square)) <= result.errors < np.inf
    assert signal.getsignal(signal.SIGINT) is handler


def test_training_goes_on_from_a_saved_result(tmp_path):
    case = cases.correlated(4)
    (first := rl.solve(case.problem, 1, short(10))).save(tmp_path / "r")
    start = rl.load(tmp_path / "r")
    second = rl.solve(case.problem, 1, short(200), start=start)
    assert case.miss(second) < second.errors < first.errors / 3 < np.inf
    assert (start.eigenfunctions([[0.1] * 4]) == first.eigenfunctions([[0.1] * 4])).all()
    assert len(second.notes) == len(first.notes)
    with pytest.raises(ValueError, match="start must be a result for the same domain"):
        rl.solve(rl.Problem(CUBE), 3, start=start)


def test_a_run_that_resumes_from_its_checkpoint_ends_as_an_unbroken_one(tmp_path):
    problem, path, steps = cases.anharmonic(4, 2).problem, tmp_path / "state", []
    rl.solve(problem, 2, BRIEF, checkpoint=path, callback=lambda step, _: step == 7)
    resumed = rl.solve(problem, 2, BRIEF, checkpoint=path, callback=lambda step, _: steps.append(step))
    assert len(steps) == 13 and (resumed.eigenvalues == rl.solve(problem, 2, BRIEF).eigenvalues).all()
    with pytest.raises(ValueError, match="another problem"):
        rl.solve(problem, 1, BRIEF, checkpoint=path)


def test_a_mode_that_is_excited_along_two_axes_between_neumann_walls_is_not_skipped():
    case = high.draw(301_030)  # λ₈ is such a mode, and λ₉ is only 0.1% above it
    result = rl.solve(case.problem, 8, short(300))
    tenth = result.details["spare_eigenvalues"][1]
    assert tenth / case.spectrum[7] == pytest.approx(1.021, abs=0.02)  # if λ₈ is skipped, this is λ₁₁, at 1.101


def test_helium_on_plain_space_is_pointed_to_particles():
    with pytest.warns(rl.ConvergenceWarning, match="singular.*Particles"):
        rl.solve(rl.Problem(rl.Space(6), inseparable.helium(1).problem.potential.function, 0.5), 1, BRIEF)


@pytest.mark.parametrize("name", ["space", "shell", "wells"])
def test_a_file_of_format_1_serves_as_start(name):
    old = rl.load(SAMPLES / f"subspace_{name}.npz")
    dirichlet = old.record["walls"][1]
    walls = {side: "neumann" for side, zero in zip(old.modes.domain.sides, dirichlet) if not zero}
    problem = rl.Problem(old.modes.domain, squares, boundary=walls)
    warm = rl.solve(problem, 1, BRIEF, start=old)
    assert np.isfinite(warm.errors).all() and "began anew" in warm.notes[0]


def test_the_standard_errors_of_quotients_match_their_scatter():
    problem = cases.ball(5, 6).problem
    net = rl.solve(problem, 6, BRIEF).modes
    found, noise = np.stack([quotients(net, problem, 6, seed) for seed in range(8)], 1)
    assert np.sqrt(found.var(0, ddof=1).sum() / (noise**2).mean(0).sum()) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("case", [cases.anharmonic(4, 3), cases.POLYGONS["L-shape"]])
def test_weights_confirm_their_own_eigenvalues_and_no_others(case):
    method = short(50) if case.problem.domain.dim > 3 else rl.Subspace()
    result = rl.solve(case.problem, case.k, method)
    assert method.confirms(case.problem, result)
    result.eigenvalues[-1] += 10 * result.errors[-1]
    assert not method.confirms(case.problem, result)
