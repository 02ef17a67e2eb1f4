"""`boundary_penalty=math.inf`: the network times a factor that vanishes on the Dirichlet walls."""

import math

import numpy as np
import pytest
import torch
from conftest import SAMPLES, TINY
from scipy import optimize

import ritzlib as rl
from ritzlib.compendium import exact
from ritzlib.numerics import control
from ritzlib.numerics.sampling import Sampler
from ritzlib.penalized.factor import factor, forms_with_factor

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")

ROBIN = optimize.brentq(lambda s: s * math.cos(s) + 3 * math.sin(s), 2, 3)  # sin(st) has u′ + 3u = 0 at t = 1
UNIT = rl.Box([0, 0], [1, 1])
MODES = {  # a problem, its ground state and its eigenvalue
    "anisotropic": (
        rl.Problem(rl.Box([0, 0], [1, 2]), 5, diffusion=[2, 3]),
        lambda x: (math.pi * x[:, 0]).sin() * (math.pi * x[:, 1] / 2).sin(),
        5 + 2.75 * math.pi**2,
    ),
    "mixed walls": (
        rl.Problem(UNIT, boundary={(0, "upper"): rl.Robin(3), (1, "lower"): "neumann"}),
        lambda x: (ROBIN * x[:, 0]).sin() * (math.pi * x[:, 1] / 2).cos(),
        ROBIN**2 + math.pi**2 / 4,
    ),
    "variable diffusion": (
        rl.Problem(rl.Box([1], [math.e]), diffusion=lambda x: x[:, 0] ** 2),
        lambda x: (math.pi * x[:, 0].log()).sin() / x[:, 0].sqrt(),
        math.pi**2 + 1 / 4,
    ),
    "ball": (rl.Problem(rl.Ball(3)), lambda x: x.norm(dim=1).sinc(), math.pi**2),
    "shell": (
        rl.Problem(rl.Ball(3, 2, inner_radius=1)),
        lambda x: (math.pi * x.norm(dim=1)).sin() / x.norm(dim=1),
        math.pi**2,
    ),
}


@pytest.mark.parametrize("name", MODES)
def test_an_exact_mode_over_the_factor_gives_its_eigenvalue(name):
    problem, mode, eigenvalue = MODES[name]
    domain, sampler = problem.domain, Sampler(problem.domain, torch.Generator().manual_seed(0))
    forms = forms_with_factor(problem, *sampler.interior(2**15), sampler.walls(2**14))

    def g(x):
        return mode(x) / factor(domain, problem.dirichlet, x)

    x = forms.x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(g(x).sum(), x)
    on_wall = torch.where(forms.robin != 0, g(forms.wall_x), 0)  # g is 0/0 on the Dirichlet walls
    K, M = forms.matrices(g(forms.x)[:, None], grad[..., None], on_wall[:, None])
    assert float(K / M) == pytest.approx(eigenvalue, rel=1e-3)


@pytest.mark.parametrize("name", MODES)
def test_training_finds_the_dirichlet_value_with_no_bias(name):
    problem, _, eigenvalue = MODES[name]
    result = rl.solve(problem, 1, rl.Penalized(math.inf, steps=300, points=256, evaluation_points=2**15))
    assert result.converged and abs(result.eigenvalues[0] - eigenvalue) <= result.errors[0] < 0.02 * eigenvalue
    assert result.corrected_eigenvalues == result.eigenvalues and "corrected" not in repr(result)


def test_the_modes_vanish_on_the_walls_and_are_orthonormal():
    result = rl.solve(rl.Problem(rl.Box([1], [3])), 2, rl.Penalized(math.inf, steps=300))
    x = np.linspace(1, 3, 2001)
    u = result.eigenfunctions(x[:, None])
    assert not u[[0, -1]].any()
    assert np.trapezoid(u[:, :, None] * u[:, None], x, axis=0) == pytest.approx(np.eye(2), abs=2e-3)
    assert result.eigenvalues == pytest.approx(exact.box(rl.Box([1], [3]), 2), rel=1e-3)


@pytest.mark.parametrize("network", [None, lambda dim: torch.nn.Linear(dim, 1)])
def test_a_result_keeps_its_factor_in_a_file(square, tmp_path, network):
    result = rl.solve(square, 2, rl.Penalized(math.inf, network=network, **TINY))
    result.save(tmp_path / "r.npz")
    loaded, x = rl.load(tmp_path / "r.npz", square, network=network), [[0.3, 0.4], [0, 0.5]]
    assert (loaded.eigenfunctions(x) == result.eigenfunctions(x)).all() and not loaded.eigenfunctions(x)[1].any()
    assert loaded.record["boundary_penalty"] == math.inf


def test_a_stopped_run_resumes_to_the_same_answer(square, tmp_path, monkeypatch):
    monkeypatch.setattr(control, "CHECKPOINT_SECONDS", 0)
    method, path = rl.Penalized(math.inf, **TINY), tmp_path / "state"
    assert not rl.solve(square, 2, method, checkpoint=path, callback=lambda step, _: step == 9).converged
    assert (rl.solve(square, 2, method, checkpoint=path).eigenvalues == rl.solve(square, 2, method).eigenvalues).all()


def test_the_committed_sample_of_format_3_opens():
    """The ground state of (0, 1) × (0, 2), with a Neumann wall at x₂ = 0."""
    result = rl.load(SAMPLES / "format_3/factor.npz")
    assert result.converged and result.eigenvalues == pytest.approx([17 / 16 * math.pi**2], rel=1e-3)
    assert result.eigenfunctions([[0.5, 0], [1, 1]])[:, 0] == pytest.approx([math.sqrt(2), 0], rel=1e-2)


def test_a_polygon_is_refused():
    with pytest.raises(ValueError, match="boundary_penalty=inf needs a Box or a Ball"):
        rl.solve(rl.Problem(rl.Polygon([(0, 0), (1, 0), (0, 1)])), 1, rl.Penalized(math.inf))
