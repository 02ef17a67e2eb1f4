import math
import os
import signal

import numpy as np
import pytest
import torch
from conftest import TINY

import ritzlib as rl
from ritzlib import penalized
from ritzlib.compendium import exact
from ritzlib.numerics import control as training
from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import Sampler
from ritzlib.penalized.network import ResidualNet

quiet = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


def test_exact_eigenfunctions_give_the_theorems_loss():
    """Each of the five terms, and both measures, enters this value."""
    box, eps1, eps2 = rl.Box([0, 0], [2, 1.5]), 3.0, 40.0
    values, modes = exact.box_modes(box, 2, lambda t: 3 * t**2, eps1)
    sampler = Sampler(box, torch.Generator().manual_seed(0))
    forms = Forms.on(rl.Problem(box, lambda x: 3 * (x**2).sum(1)), *sampler.interior(2**14), sampler.walls(2**14), eps1)

    def at(x):
        return torch.from_numpy(modes(x.numpy())) * math.sqrt(3)  # the weights are relative to the volume

    grad = torch.stack([at(forms.x + h) - at(forms.x - h) for h in 1e-5 * torch.eye(2).double()], 1) / 2e-5
    c = torch.tensor([0.3, 0.7]).double()
    loss = penalized.loss(forms, at(forms.x) @ c, grad @ c, at(forms.wall_x) @ c, [at(forms.x)[:, 0]], eps2)[0]
    expected = values @ c.numpy() ** 2 / 2 + eps2 / 4 * ((0.58 - 1) ** 2 + 2 * 0.3**2)
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_written_out_gradient_equals_autograd():
    generator = torch.Generator().manual_seed(0)
    net = ResidualNet(3, 8, 4, generator).double()
    y = torch.randn(20, 3, generator=generator).double().requires_grad_()
    u, grad = net(y, 20)
    assert torch.allclose(grad, torch.autograd.grad(u.sum(), y)[0], rtol=1e-12)


@pytest.mark.parametrize(
    "lower, upper, w, diffusion, density",
    [(0, 1, -1000.0, 1, 1), (5, 8, 1e4, 1, 4), (0, 1e-9, 0.0, 6.1e-39, 1)],
    ids=["negative", "large", "SI units"],
)
def test_default_penalties_suit_the_problem(lower, upper, w, diffusion, density):
    problem = rl.Problem(rl.Box(lower, upper), w, diffusion, density)
    result = rl.solve(problem, 2, rl.Penalized(steps=400))
    kinetic = diffusion * (np.arange(1, 3) * math.pi / (upper - lower)) ** 2 / density
    assert result.converged
    assert (abs(result.eigenvalues - kinetic - w / density) <= result.errors).all()
    assert result.corrected_eigenvalues - w / density == pytest.approx(kinetic, rel=3e-3, abs=0)
    x = np.linspace(lower, upper, 2001)
    u = result.eigenfunctions(x[:, None])
    assert np.trapezoid(density * u[:, :, None] * u[:, None], x, axis=0) == pytest.approx(np.eye(2), abs=2e-3)
    assert (u[200] > 0).all()


@quiet
@pytest.mark.parametrize("dim, steps", [(2, 1), (2, 60), (2, 200), (6, 150)])
def test_a_run_cut_short_is_covered(dim, steps):
    box = rl.Box([0] * dim, [1] * dim)
    result = rl.solve(rl.Problem(box), 2, rl.Penalized(steps=steps, evaluation_points=2**14))
    misses = abs(result.eigenvalues - exact.box(box, 2))
    assert (misses <= result.errors).all() and np.isfinite(result.errors).all()


def test_collapse_to_zero_is_named():
    with pytest.warns(rl.ConvergenceWarning, match="mode 1 collapsed: its squared norm") as caught:
        result = rl.solve(rl.Problem(rl.Box(0, 1)), 1, rl.Penalized(100, 3, steps=200))
    assert not result.converged and len(caught) == 1


def test_falling_back_onto_an_earlier_mode_is_named():
    with pytest.warns(rl.ConvergenceWarning, match="mode 2 collapsed: its overlap with mode 1"):
        rl.solve(rl.Problem(rl.Box(0, 1), -100), 2, rl.Penalized(100, 10, steps=300))


@quiet
@pytest.mark.parametrize("settings", [{}, {"pool": (64, 8)}, {"optimizer": "adam", "sampling": "uniform"}])
def test_one_seed_gives_one_answer_and_leaves_no_trace(square, settings):
    before = torch.get_rng_state(), torch.get_num_threads()
    a, b, c = (rl.solve(square, 2, rl.Penalized(**TINY, **settings), seed=s).eigenvalues for s in (1, 1, 2))
    assert (a == b).all() and (a != c).all()
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()


@quiet
@pytest.mark.parametrize("make", [rl.Penalized, rl.Penalized.paper])
def test_an_interrupted_run_resumes_from_its_checkpoint_to_the_same_answer(square, tmp_path, monkeypatch, make):
    method, path, calls = make(**TINY), tmp_path / "state", []
    whole = rl.solve(square, 2, method)

    def interrupt(step, _):
        calls.append(step)
        if len(calls) == 9:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    assert "training was interrupted" in rl.solve(square, 2, method, checkpoint=path, callback=interrupt).doubts
    assert (rl.solve(square, 2, method, checkpoint=path, callback=interrupt).eigenvalues == whole.eigenvalues).all()
    assert calls == list(range(1, 1 + (2 + whole.details["restarts"].sum()) * TINY["steps"]))
    with pytest.raises(ValueError, match="checkpoint"):
        rl.solve(square, 2, method, seed=1, checkpoint=path)
