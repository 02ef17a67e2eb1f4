"""A solve works whatever torch's global state is, leaves that as it was, and does not hide a divergence."""

import math

import numpy as np
import pytest
import torch

import ritzlib as rl
from ritzlib.numerics.soap import Soap
from ritzlib.numerics.tensors import seeded

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
SHORT = {"steps": 20, "evaluation_points": 2**12}


@pytest.mark.parametrize(("dim", "method"), [(1, None), (2, rl.Penalized(**SHORT)), (4, rl.Subspace(**SHORT))])
def test_a_solve_in_inference_mode_equals_the_next_ordinary_one(dim, method):
    def solve():
        box = rl.Box([0] * dim, [1.2345] * dim)  # no other test has cached its constants
        rl.Problem(box).examine()
        return rl.solve(rl.Problem(box), 1, method).eigenvalues

    with torch.inference_mode():
        inside = solve()
    assert np.isfinite(inside).all() and inside == solve()


@pytest.mark.parametrize("parent", [torch.backends, torch.backends.cudnn], ids=["all backends", "CUDA"])
@pytest.mark.parametrize(("own", "after_reset"), [("none", "ieee"), ("tf32", "tf32")])
def test_a_precision_is_inherited_after_a_solve_only_if_it_was_before(parent, own, after_reset):
    matmul, seen = torch.backends.cuda.matmul, set()
    try:
        parent.fp32_precision, matmul.fp32_precision = "tf32", own
        rl.solve(rl.Problem(rl.Box([0], [1])), callback=lambda *_: seen.add(matmul.fp32_precision))
        assert seen == {"ieee"} and matmul.fp32_precision == parent.fp32_precision == "tf32"
        parent.fp32_precision = "ieee"
        assert matmul.fp32_precision == after_reset
    finally:
        parent.fp32_precision = matmul.fp32_precision = "none"


def test_a_gpu_is_seeded_before_anything_has_started_cuda(monkeypatch):
    generator = torch.Generator().manual_seed(0)

    def start_cuda(device):
        monkeypatch.setattr(torch.cuda, "default_generators", (generator,))
        return generator.get_state()

    monkeypatch.setattr(torch.cuda, "default_generators", ())
    monkeypatch.setattr(torch.cuda, "get_rng_state", start_cuda)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: generator.set_state(state))
    with seeded(7, device=torch.device("cuda")):
        assert generator.initial_seed() == torch.initial_seed() != 0
    assert generator.initial_seed() == 0


@pytest.mark.parametrize("bad_step", [0, 5])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_one_gradient_that_is_not_finite_shows_in_soaps_weights(bad_step, value):
    weights = torch.ones(3, 4, requires_grad=True)
    optimizer = Soap([weights], lr=0.01)
    for step in range(25):
        weights.grad = torch.ones(3, 4)
        weights.grad[1, 2] = value if step == bad_step else 2
        optimizer.step()
    assert weights.isnan().all()


class UndefinedGradient(torch.nn.Linear):
    def forward(self, y):
        return super().forward(y) + (0 * self.bias).sqrt()


def test_penalized_reports_a_gradient_that_is_not_finite():
    method = rl.Penalized(network=lambda dim: UndefinedGradient(dim, 1), **SHORT | {"steps": 120})
    result = rl.solve(rl.Problem(rl.Box([0, 0], [1, 1])), 2, method)
    assert np.isnan(result.eigenvalues).all() and "training diverged" in result.doubts[0]
