"""`rl.Method`: exact functions give exact eigenvalues, and faulty ones are covered by the bars or flagged."""

import math
from functools import cache

import numpy as np
import pytest
import torch
from scipy import optimize
from torch import nn

import ritzlib as rl
from ritzlib.numerics.control import Control

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
PI = math.pi
INTERVAL = rl.Problem(rl.Box([0], [1]))


class Given(rl.Method):
    evaluation_points = 2**14
    referee = rl.Subspace(steps=20, evaluation_points=2**13)

    def __init__(self, function):
        self.function = function

    def train(self, problem, k, generator):
        return self.function


@pytest.fixture(scope="module", autouse=True)
def one_reference_solve_for_each_problem():
    @cache
    def solved(referee, problem, k):
        method = rl.Method()
        method.referee = referee
        return method._reference_solve(problem, k, Control(torch.Generator().manual_seed(0), k=k))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Given, "_reference_solve", lambda self, problem, k, control: solved(self.referee, problem, k))
        yield


def sines(*n):
    return lambda x: torch.sin(PI * x * torch.tensor(n))


def with_ones(x):
    return torch.cat([1 + 0 * x[:, :1], x], 1)


def gaussians(x):
    return with_ones(x) * torch.exp(-x.square().sum(1, keepdim=True) / 2)


def cube_modes(x):
    return torch.sin(PI * x).prod(1, keepdim=True) * with_ones(torch.cos(PI * x))


ROBIN = optimize.brentq(lambda w: w * math.tan(w) - 2, 0.1, 1.5)
EXACT = {
    "interval": (INTERVAL, sines(3, 1, 2), [PI**2, 4 * PI**2]),
    "Neumann": (rl.Problem(rl.Box([0], [1]), boundary="neumann"), lambda x: with_ones(torch.cos(PI * x)), [0, PI**2]),
    "Robin": (rl.Problem(rl.Box([-1], [1]), boundary=rl.Robin(2)), lambda x: torch.cos(ROBIN * x), [ROBIN**2]),
    "half-line": (rl.Problem(rl.Box([0], [math.inf]), boundary=rl.Robin(-1)), lambda x: torch.exp(-x), [-1]),
    "periodic": (rl.Problem(rl.Box([0], [2 * PI]), boundary="periodic"), lambda x: with_ones(x.sin()), [0, 1]),
    "weighted": (
        rl.Problem(rl.Box([0], [1]), diffusion=lambda x: x[:, 0].exp(), density=lambda x: x[:, 0].exp()),
        lambda x: sines(1, 2)(x) * torch.exp(-x / 2),
        [PI**2 + 0.25, 4 * PI**2 + 0.25],
    ),
    "Langevin": (rl.Langevin(rl.Space(2), lambda x: x.square().sum(1) + 100, 0.5), with_ones, [0, 2, 2]),
    "SI units": (rl.Problem(rl.Box([0], [1e-9]), diffusion=1e-38), lambda x: sines(1)(x * 1e9), [1e-20 * PI**2]),
    "triangle": (
        rl.Problem(rl.Polygon([(0, 0), (1, 0), (1, 1)])),
        lambda x: torch.sin(PI * x).prod(1) * torch.cos(PI * x).diff()[:, 0],
        [5 * PI**2],
    ),
    "oscillator in 4-D": (rl.Problem(rl.Space(4), lambda x: x.square().sum(1)), gaussians, [4, 6, 6]),
    "cube in 5-D": (rl.Problem(rl.Box([0] * 5, [1] * 5)), cube_modes, [5 * PI**2, 8 * PI**2]),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_give_exact_eigenvalues(name):
    problem, function, exact = EXACT[name]
    method = Given(function)
    if problem.domain.has_gauss_rule:
        method.referee = rl.Subspace(tol=1e-5)  # enough for the bars below, and far quicker than the default aim
    result = rl.solve(problem, len(exact), method)
    scale = np.abs(exact).max()
    assert result.converged, result.doubts
    assert abs(result.eigenvalues - exact).max() < 1e-8 * scale
    assert result.errors.max() < 1e-3 * scale
    assert result.residuals.max() < 1e-5 * scale


def test_the_values_are_the_functions_own():
    result = rl.solve(INTERVAL, 1, Given(lambda x: x * (1 - x)))
    assert result.eigenvalues[0] == pytest.approx(10, rel=1e-4)
    assert 1 <= result.errors[0] / (result.eigenvalues[0] - PI**2) < 1.01


def test_the_walls_terms_count_for_a_function_that_does_not_meet_their_condition():
    problem = rl.Problem(rl.Box([-1], [1]), boundary=rl.Robin(2))
    result = rl.solve(problem, 1, Given(lambda x: 2 - x**2))
    assert result.eigenvalues[0] == pytest.approx((8 / 3 + 4) / (86 / 15), rel=1e-3)


def test_hat_functions_give_the_values_of_linear_elements():
    h = 1 / 16
    nodes = torch.arange(1, 16) * h
    result = rl.solve(INTERVAL, 2, Given(lambda x: (1 - (x - nodes).abs() / h).relu()))
    cosines = np.cos(PI * h * np.array([1, 2]))
    assert result.eigenvalues == pytest.approx(6 / h**2 * (1 - cosines) / (2 + cosines), rel=2e-3)
    assert "kinks" in result.notes[0]


FAULTY = {
    "too low": lambda x: with_ones(x),
    "does not vanish": lambda x: torch.cos(PI * x * torch.tensor([1, 2])),
    "not near an eigenfunction": lambda x: sines(1, 2)(x) * (x - 0.4).sign(),
    "dependent": sines(1, 1, 1),
    "skipped": sines(1, 3),
    "zero wherever": lambda x: sines(1, 2)(x) * 0,
    "not finite": lambda x: sines(1, 2)(x) * math.nan,
    "not finite in the domain": lambda x: torch.where(x < 0.9, sines(1, 2)(x), math.nan),
    "jump": lambda x: sines(1, 2)(x.detach()),
}


@pytest.mark.parametrize("doubt", FAULTY)
def test_faulty_functions_are_flagged_and_covered(doubt, tmp_path):
    with pytest.warns(rl.ConvergenceWarning, match=doubt):
        result = rl.solve(INTERVAL, 2, Given(FAULTY[doubt]))
    found = np.isfinite(result.eigenvalues)
    assert (np.isfinite(result.errors) == found).all()
    assert (abs(result.eigenvalues - [PI**2, 4 * PI**2]) <= result.errors)[found].all()
    assert result.doubts[0].cause != "unnamed"
    result.save(tmp_path / "flagged.npz")
    assert rl.load(tmp_path / "flagged.npz").doubts == result.doubts


SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
SQUARE_WALLS = [lambda x: x[:, 0] * (1 - x[:, 0]), lambda x: x[:, 1] * (1 - x[:, 1])]


def shifted_sines(x, shift):
    return torch.sin(PI * x + shift).prod(1)


def in_a_shell(x, shift):
    r = x.norm(dim=1)
    return torch.sin(PI * r + shift) / r


# Each function is the ground state if its shift is zero, and has the same eigenvalue, or nearly, if it is not.
SHIFTED = {
    "interval": (INTERVAL, shifted_sines, 0.2),
    "slightly": (INTERVAL, shifted_sines, 1e-4),
    "SI units": (rl.Problem(rl.Box([3e-9], [4e-9]), diffusion=1e-38), lambda x, s: shifted_sines(x * 1e9, s), 0.01),
    "half-line": (
        rl.Problem(rl.Box([0], [math.inf]), lambda x: x[:, 0] ** 2),
        lambda x, s: (x + s) * torch.exp(-(x**2) / 2),
        0.001,
    ),
    "shell": (rl.Problem(rl.Ball(3, 2, inner_radius=1)), in_a_shell, 0.01),
    "polygon": (rl.Problem(rl.Polygon(SQUARE)), shifted_sines, 0.01),
    "region": (rl.Problem(rl.Region(SQUARE_WALLS, [0, 0], [1, 1])), shifted_sines, 0.05),
    "cube in 5-D": (rl.Problem(rl.Box([0] * 5, [1] * 5)), shifted_sines, 0.05),
}


@pytest.mark.parametrize("name", SHIFTED)
def test_a_mode_that_does_not_vanish_on_a_dirichlet_wall_is_flagged(name):
    problem, function, shift = SHIFTED[name]
    right, wrong = (rl.solve(problem, 1, Given(lambda x, s=s: function(x, s))) for s in (0, shift))
    assert right.doubts == []
    assert wrong.doubts[0].startswith("mode 1 does not vanish on a Dirichlet wall")


FREE_ON_A_WALL = {
    "Neumann end": (
        rl.Problem(rl.Box([0], [1]), boundary={(0, "upper"): "neumann"}),
        lambda x: torch.sin(PI * x / 2),
        PI**2 / 4,
    ),
    "Neumann edges": (
        rl.Problem(rl.Polygon(SQUARE[::-1]), boundary={0: "neumann", 2: "neumann"}),
        lambda x: torch.sin(PI * x[:, 0]),
        PI**2,
    ),
    "Legendre": (rl.Problem(rl.Box([-1], [1]), 1.0, diffusion=lambda x: 1 - x[:, 0] ** 2), with_ones, 1),
    "float32, far from the origin": (rl.Problem(rl.Box([7], [8])), lambda x: torch.sin(PI * x.float()), PI**2),
}


@pytest.mark.parametrize("name", FREE_ON_A_WALL)
def test_other_walls_and_rounding_do_not_count_as_a_value_on_a_dirichlet_wall(name):
    problem, function, exact = FREE_ON_A_WALL[name]
    result = rl.solve(problem, 1, Given(function))
    assert result.doubts == []
    assert result.eigenvalues[0] == pytest.approx(exact, rel=1e-5)


def test_a_skipped_mode_is_flagged_in_high_dimension():
    problem = EXACT["oscillator in 4-D"][0]
    result = rl.solve(problem, 1, Given(lambda x: gaussians(x)[:, 1:]))
    assert result.eigenvalues[0] == pytest.approx(6)
    assert result.errors[0] >= 2 and not result.converged


def test_the_result_is_a_full_one():
    result = rl.solve(INTERVAL, 2, Given(lambda x: sines(1, 2)(x) @ torch.tensor([[3.0, 1], [1, 2]]).double()))
    x = np.linspace(0, 1, 9)[:, None]
    assert result.eigenfunctions(x) == pytest.approx(2**0.5 * np.sin(PI * x * [1, 2]), abs=1e-3)
    assert result.gradients(x)[:, 0] == pytest.approx(2**0.5 * PI * np.cos(PI * x), abs=1e-2)
    assert result.matrix(lambda x: x[:, 0]).values[0, 1] == pytest.approx(-16 / (9 * PI**2), abs=1e-4)
    assert result.sample(2000).mean() == pytest.approx(0.5, abs=0.02)


class Net(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(dim, 8), nn.Tanh(), nn.Dropout(0.5))

    def forward(self, x):
        return x * (1 - x) * self.layers(x)


class Untrained(rl.Method):
    def train(self, problem, k, generator):
        return Net(problem.domain.dim)


def test_a_float32_module_is_seeded_and_its_file_keeps_its_weights(tmp_path):
    result, again, other = (rl.solve(INTERVAL, 1, Untrained(), seed) for seed in (0, 0, 1))
    assert result.eigenvalues == again.eigenvalues != other.eigenvalues
    assert result.converged and abs(result.eigenvalues - PI**2) <= result.errors

    result.save(tmp_path / "a.npz")
    bare = rl.load(tmp_path / "a.npz")
    with pytest.raises(ValueError, match="network="):
        bare.eigenfunctions([[0.3]])
    bare.save(tmp_path / "b.npz")
    for network in (Net, Net(1)):
        assert rl.load(tmp_path / "b.npz", network=network).eigenfunctions([[0.3]]) == result.eigenfunctions([[0.3]])


def test_a_plain_function_is_known_again(tmp_path):
    rl.solve(INTERVAL, 1, Given(sines(1, 2))).save(tmp_path / "a.npz")
    assert rl.load(tmp_path / "a.npz", network=sines(1, 2)).eigenfunctions([[0.5]]) == pytest.approx(2**0.5, abs=1e-3)
    with pytest.raises(ValueError, match="network gives other values"):
        rl.load(tmp_path / "a.npz", network=sines(1, 3))


@pytest.mark.parametrize(
    "function", [None, sines(1), lambda x: x.numpy(), lambda x: x.sum(), lambda x: sines(1, 2)(x - x.mean())]
)
def test_what_train_returns_is_checked(function):
    with pytest.raises((TypeError, ValueError), match="train must return"):
        rl.solve(INTERVAL, 2, Given(function))


def test_arguments_that_need_our_training_loop_are_refused():
    with pytest.raises(ValueError, match="callback cannot"):
        rl.solve(INTERVAL, 1, Untrained(), callback=print)
