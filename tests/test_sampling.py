import numpy as np
import pytest
import torch

import ritzlib as rl
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.soap import Soap
from ritzlib.penalized.points import bubble_sampler

DOMAINS = [rl.Box([0, -1, 2], [1, 3, 2.5]), rl.Ball(1), rl.Ball(5, 2, [1] * 5), rl.Ball(3, inner_radius=0.6)]


@pytest.mark.parametrize("domain", DOMAINS, ids=repr)
@pytest.mark.parametrize("make", [Sampler, lambda domain, generator: bubble_sampler(rl.Problem(domain), generator)])
def test_weights_obey_the_divergence_theorem(domain, make):
    sampler = make(domain, torch.Generator().manual_seed(0))
    (x, weights), walls = sampler.interior(2**16), sampler.walls(2**16)
    assert domain.contains(x.numpy()).all() and domain.contains(walls.x.numpy()).all()
    assert weights.sum() == pytest.approx(1, rel=5e-3)
    flux = walls.weights @ (walls.x**3 * walls.normals).sum(1)
    assert flux == pytest.approx(float(weights @ (3 * x**2).sum(1)), rel=2e-2)


@pytest.mark.parametrize("core", [0, 4096])
def test_uniform_points_in_a_ball(core):
    x, weights = Sampler(rl.Ball(4), torch.Generator().manual_seed(0)).uniform(4096, core)
    assert weights @ x.square().sum(1) == pytest.approx(4 / 6, rel=1e-3)
    assert (x.norm(dim=1) < 0.5).sum() == (core or 256)


def test_volume_of_a_shell():
    assert np.exp(rl.Ball(3, 2, inner_radius=1).log_volume) == pytest.approx(4 / 3 * np.pi * 7)


def test_soap_solves_an_ill_conditioned_problem_that_adam_does_not():
    generator = torch.Generator().manual_seed(0)
    A = torch.linalg.qr(torch.randn(8, 8, generator=generator))[0] * torch.logspace(0, -2, 8)
    target, errors = torch.randn(8, 5, generator=generator), []
    for kind in (Soap, torch.optim.Adam):
        X = torch.zeros(8, 5, requires_grad=True)
        optimizer = kind([X], 0.1)
        for step in range(400):
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 400)
            optimizer.zero_grad()
            (A.T @ (X - target)).square().sum().backward()
            optimizer.step()
        errors.append((X - target).norm().item())
    assert errors[0] < errors[1] / 10


def test_rounding_does_not_choose_soaps_basis_for_a_gradient_of_rank_one():
    """Otherwise another processor takes other steps, and stored runs with this optimiser count as stale there."""
    start, ends = torch.linspace(-1, 2, 6, dtype=torch.float64), []
    for rounding in (0, 1e-15):
        x = (start * (1 + rounding * torch.arange(6.0).double())).requires_grad_()
        optimizer = Soap([x], lr=0.01)
        for _ in range(4):
            optimizer.zero_grad()
            x.pow(4).sum().backward()
            optimizer.step()
        ends.append(x.detach() - start)
    assert (ends[0] - ends[1]).norm() < 1e-5 * ends[0].norm()
