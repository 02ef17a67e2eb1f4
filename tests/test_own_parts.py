"""`Penalized` with the user's network, optimiser and sampling, and `solve` with a callback."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from conftest import SAMPLES, TINY
from torch import nn

import ritzlib as rl
from ritzlib.compendium import exact
from ritzlib.compendium.executor import compute
from ritzlib.compendium.runs import Solve
from ritzlib.numerics import blocks
from ritzlib.numerics.digest import differences, method_fingerprint
from ritzlib.numerics.soap import Soap

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
STRING = rl.Problem(rl.Box([1], [3]))


def mlp(dim, activation=nn.Tanh):
    return nn.Sequential(nn.Linear(dim, 16), activation(), nn.Linear(16, 1))


class Wrapped(nn.Module):
    """function(y, a small network's values at y)"""

    def __init__(self, dim, function):
        super().__init__()
        self.inner, self.function = mlp(dim), function

    def forward(self, y):
        return self.function(y, self.inner(y))


class Fourier(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.unstored, self.drop, self.last = torch.randn(dim, 8), nn.Dropout(), nn.LazyLinear(1)

    def forward(self, y):
        return self.last(self.drop((y @ self.unstored + 1).sin()))[:, 0]


def gauss(n, generator):
    t, weights = np.polynomial.legendre.leggauss(32)
    return 2 + t[:, None], weights


def careless(n, generator):
    return torch.rand(n, 2), torch.full((n,), 1 / n)


def lbfgs(parameters):
    return torch.optim.LBFGS(parameters, max_iter=5, line_search_fn="strong_wolfe")


OWN = dict(network=Fourier, optimizer=lambda p: torch.optim.RMSprop(p, 1e-3), sampling=careless)


@pytest.mark.parametrize(
    "parts",
    [
        dict(network=lambda dim: nn.Sequential(nn.Linear(dim, 32), nn.Tanh(), mlp(32)), steps=400, learning_rate=0.01),
        dict(network=lambda dim: mlp(dim).double(), optimizer=lbfgs, sampling=gauss, steps=60, schedule=False),
        dict(optimizer=lambda p: Soap(p, 5e-3), sampling=gauss, steps=300),
    ],
    ids=["network", "L-BFGS and a Gauss rule", "optimiser"],
)
def test_own_parts_find_the_robin_eigenvalues(parts):
    result = rl.solve(STRING, 2, rl.Penalized(50, 40, **parts))
    assert result.eigenvalues == pytest.approx(exact.box(STRING.domain, 2, alpha=50), rel=3e-3)
    assert result.converged and (abs(result.eigenvalues - exact.box(STRING.domain, 2)) <= result.errors).all()


def test_an_optimiser_by_name_and_by_function_is_the_same(square):
    by_name = rl.solve(square, 2, rl.Penalized(**TINY, optimizer="adam"))
    by_function = rl.solve(square, 2, rl.Penalized(**TINY, optimizer=lambda p: torch.optim.Adam(p, 1e-3)))
    assert (by_name.eigenvalues == by_function.eigenvalues).all()


def test_one_seed_gives_one_answer_whatever_the_global_state_and_leaves_that_alone(square):
    found = []
    for global_seed, seed in [(1, 5), (2, 5), (2, 6)]:
        with torch.random.fork_rng():
            before = torch.manual_seed(global_seed).get_state()
            found.append(rl.solve(square, 2, rl.Penalized(**TINY, **OWN), seed).eigenvalues)
            assert torch.equal(before, torch.get_rng_state())
    assert (found[0] == found[1]).all() and (found[1] != found[2]).all()


@pytest.mark.parametrize("optimizer", [OWN["optimizer"], lbfgs, "soap"])
def test_a_stopped_run_resumes_to_the_same_answer_and_not_with_other_parts(square, tmp_path, optimizer):
    method, path, steps = rl.Penalized(**TINY, **OWN | {"optimizer": optimizer}), tmp_path / "state", []
    rl.solve(square, 2, method, checkpoint=path, callback=lambda step, _: step == 9)
    with pytest.raises(ValueError, match="checkpoint"):
        rl.solve(square, 2, replace(method, network=mlp), checkpoint=path)
    resumed = rl.solve(square, 2, method, checkpoint=path, callback=lambda step, _: steps.append(step))
    assert steps == [10, 11, 12] and (resumed.eigenvalues == rl.solve(square, 2, method).eigenvalues).all()


def test_a_result_loads_with_its_network_and_gives_its_numbers_without(square, tmp_path):
    result, x = rl.solve(square, 2, rl.Penalized(**TINY, **OWN)), [[0.2, 0.7]]
    result.save(tmp_path / "a")
    bare = rl.load(tmp_path / "a")
    assert repr(bare) == repr(result) and bare.record == result.record and bare.plot_training().axes
    with pytest.raises(ValueError, match="network="):
        bare.eigenfunctions(x)
    bare.save(tmp_path / "b")
    loaded = rl.load(tmp_path / "b", network=Fourier)
    assert (loaded.eigenfunctions(x) == result.eigenfunctions(x)).all() and len(loaded.plot().axes) == 4


@pytest.mark.parametrize("other", [Fourier, lambda dim: mlp(dim, nn.SiLU)], ids=["layers", "activation"])
def test_loading_with_another_network_is_refused(other):
    with pytest.raises(ValueError, match="^network"):
        rl.load(SAMPLES / "format_2/own_network.npz", network=other)


def test_the_committed_sample_of_format_2_opens():
    result = rl.load(SAMPLES / "format_2/own_network.npz", network=mlp)
    assert result.eigenfunctions([[2.0]])[0, 0] == pytest.approx(1, rel=0.02)  # cos(π(x − 2)/2), but for the penalty


@pytest.mark.parametrize(
    "name, part",
    [
        ("network", lambda dim: mlp(dim, nn.SiLU)),
        ("optimizer", lambda p: torch.optim.RMSprop(p, 2e-3)),
        ("optimizer", lambda p: torch.optim.Adam(p, 1e-3)),
        ("sampling", lambda n, generator: (torch.rand(n, 2, generator=generator) ** 2, torch.full((n,), 1 / n))),
    ],
)
def test_a_stored_run_notices_when_a_part_changes(square, tmp_path, name, part):
    job = Solve(square, 1, rl.Penalized(**TINY, **OWN | {"network": mlp}))
    (path,) = compute({tmp_path / "run.npz": job}, 0, parallel=False)
    result, stored = job.read(path)
    assert job.method.confirms(square, result) and differences(stored, job.settings(0)) == []
    assert differences(stored, replace(job, method=replace(job.method, **{name: part})).settings(0)) == [name]


SHARED = mlp(2)


@pytest.mark.parametrize(
    "message, parts",
    [
        ("network must be a function", dict(network=SHARED)),
        ("network must build a new", dict(network=lambda dim: SHARED)),
        ("network must return a torch", dict(network=lambda dim: torch.sin)),
        ("network has no parameters", dict(network=lambda dim: nn.Tanh())),
        ("network failed", dict(network=lambda dim: mlp(dim + 1))),
        ("network must map.*shape", dict(network=lambda dim: nn.Linear(dim, 2))),
        ("network gives NaN", dict(network=lambda dim: Wrapped(dim, lambda y, u: u * y[:, :1].log()))),
        ("network must give.*point alone", dict(network=lambda dim: Wrapped(dim, lambda y, u: u - u.mean(0) * len(u)))),
        ("network.*jumps", dict(network=lambda dim: Wrapped(dim, lambda y, u: u + (5 * y[:, :1]).floor()))),
        ("network.*detach", dict(network=lambda dim: Wrapped(dim, lambda y, u: u * y[:, :1].detach()))),
        ("optimizer.*must return", dict(optimizer=lambda p: "adam")),
        ("optimizer does not move", dict(optimizer=lambda p: torch.optim.Adam(SHARED.parameters()))),
        ("sampling.*add up to 32.*volume is 1", dict(sampling=lambda n, g: (torch.rand(n, 2), torch.ones(n)))),
        ("sampling.*outside", dict(sampling=lambda n, g: (torch.randn(n, 2), torch.ones(n) / n))),
        ("sampling.*shape", dict(sampling=lambda n, g: (torch.rand(n, 3), torch.ones(n) / n))),
        ("sampling must return a pair", dict(sampling=lambda n, g: torch.rand(n, 2))),
    ],
)
def test_a_bad_part_is_named_before_training(square, message, parts):
    with pytest.raises((TypeError, ValueError), match=message):
        rl.solve(square, 1, rl.Penalized(**TINY, **parts), callback=lambda *_: pytest.fail("training began"))


def test_noisy_weights_that_are_right_on_average_are_taken():
    def toward_the_left(n, generator):
        t = torch.rand(n, generator=generator, dtype=torch.float64)
        return 1 + 2 * t[:, None] ** 3, 6 * t**2 / n

    assert np.isfinite(rl.solve(STRING, 1, rl.Penalized(**TINY, sampling=toward_the_left)).eigenvalues).all()


@pytest.mark.parametrize("parts", [{}, dict(network=lambda dim: mlp(dim).double(), optimizer=lbfgs)])
def test_a_batch_in_blocks_gives_the_same_training(monkeypatch, parts):
    problem = rl.Problem(rl.Box([0, 0], [1, 2]), lambda x: x[:, 0] ** 2, boundary={(0, "lower"): rl.Robin(2)})
    settings = dict(optimizer="adam", steps=3, boundary_points=5, schedule=False, restarts=0)
    method = rl.Penalized(**TINY | settings | parts)
    whole = rl.solve(problem, 3, method)
    monkeypatch.setitem(blocks.BLOCK_SIZE, "cpu", 45)
    blocked = rl.solve(problem, 3, method)
    assert blocked.history["eigenvalues"] == pytest.approx(whole.history["eigenvalues"], rel=1e-4)
    assert blocked.eigenvalues == pytest.approx(whole.eigenvalues, rel=1e-4)


@pytest.mark.parametrize(
    "dim, method, last",
    [
        (1, rl.Subspace(), 1),
        (4, rl.Subspace(steps=300, evaluation_points=4096), 100),
        (1, rl.Penalized(steps=200), 380),
    ],
)
def test_a_callback_sees_each_step_in_the_problems_units_and_can_stop_the_run(dim, method, last):
    seen = {}

    def callback(step, eigenvalues):
        seen[step] = eigenvalues
        return step == last

    with pytest.warns(rl.ConvergenceWarning, match=f"callback, at step {last}"):
        rl.solve(rl.Problem(rl.Box([0] * dim, [0.1] * dim), diffusion=3), 2, method, callback=callback)
    assert list(seen) == list(range(1, last + 1)) and {values.shape for values in seen.values()} == {(2,)}
    assert seen[last] == pytest.approx(300 * math.pi**2 * np.array([dim, dim + 3]), rel=0.1)


def test_activations_that_differ_only_far_out_are_told_apart():
    plain, capped = (rl.Penalized(network=partial(mlp, activation=kind)) for kind in (nn.ReLU, nn.ReLU6))
    assert differences(method_fingerprint(plain), method_fingerprint(capped)) == ["network"]


def test_sampling_that_ignores_the_generator_gets_a_note(square):
    rng = np.random.default_rng(0)
    method = rl.Penalized(**TINY, sampling=lambda n, _: (rng.random((n, 2)), np.full(n, 1 / n)))
    assert "no seed repeats this run" in rl.solve(square, 1, method).notes[0]


def test_a_checkpoint_is_refused_for_a_potential_that_differs_near_a_wall(tmp_path):
    flat, raised = (rl.Problem(rl.Box([0], [1]), lambda x, h=h: h * (x[:, 0] < 0.3).double()) for h in (0, 500))
    rl.solve(flat, 1, rl.Penalized(**TINY), checkpoint=tmp_path / "c", callback=lambda step, _: step == 3)
    with pytest.raises(ValueError, match="another problem"):
        rl.solve(raised, 1, rl.Penalized(**TINY), checkpoint=tmp_path / "c")
