"""`Penalized` as a newcomer calls it: the right modes, the defaults that choose for them, and advice that helps."""

import math

import numpy as np
import pytest
import torch
from conftest import TINY

import ritzlib as rl
from ritzlib.compendium import exact
from ritzlib.numerics.sampling import BINS
from ritzlib.penalized.points import bubble_sampler, uniform_share

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


def box(*lengths):
    return rl.Box([0] * len(lengths), lengths)


def assert_right_modes(domain, k, seed=0):
    result, levels = rl.solve(rl.Problem(domain), k, rl.Penalized(), seed), exact.box(domain, k)
    assert result.converged
    assert (abs(result.eigenvalues - levels) <= result.errors).all() and (result.errors < 0.1 * levels[-1]).all()
    assert result.corrected_eigenvalues == pytest.approx(levels, rel=0.01)


@pytest.mark.parametrize("lengths, k", [((3, 1.3), 4), ((4, 1), 5)])
def test_no_mode_of_a_long_rectangle_is_skipped(lengths, k):
    assert_right_modes(box(*lengths), k)


@pytest.mark.parametrize("seed", [101])
def test_no_mode_of_a_random_long_box_is_skipped(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.permutation([rng.uniform(2, 4), 1]) * 10 ** rng.uniform(-1, 1)
    assert_right_modes(box(*lengths), int(rng.integers(4, 7)), seed)


def test_a_network_that_settles_on_a_higher_mode_is_flagged_or_trained_again():
    class TwoModes(torch.nn.Module):
        """Starts as the second mode of the interval."""

        def __init__(self, dim):
            super().__init__()
            self.coefficients = torch.nn.Parameter(torch.tensor([[0.0], [0.35]]))

        def forward(self, y):
            return 4 * torch.cat([(torch.pi * y / 2).cos(), (torch.pi * y).sin()], 1) @ self.coefficients

    def frozen(parameters):
        return torch.optim.SGD(parameters, lr=1e-6)

    def solve(restarts):
        method = rl.Penalized(1000, 200, steps=300, points=64, network=TwoModes, optimizer=frozen, restarts=restarts)
        return rl.solve(rl.Problem(box(1)), 1, method)

    stuck = solve(restarts=0)
    assert stuck.eigenvalues == pytest.approx([4 * math.pi**2], rel=1e-2) and not stuck.converged
    assert stuck.errors[0] > 3 * math.pi**2
    mended = solve(restarts=2)
    assert mended.eigenvalues == pytest.approx([math.pi**2], rel=1e-2) and "trained again" in mended.notes[0]


def test_a_narrow_mode_in_a_wide_box_is_within_its_bar():
    result = rl.solve(rl.Problem(rl.Box([-50], [50]), lambda x: x[:, 0] ** 2), 2, rl.Penalized())
    assert result.eigenvalues == pytest.approx([1, 3], rel=0.02)
    assert (abs(result.eigenvalues - [1, 3]) <= result.errors).all() and result.errors.max() < 1


def test_the_papers_recipe_solves_the_unit_square(square):
    result = rl.solve(square, 1, rl.Penalized.paper())
    assert result.converged and result.eigenvalues == pytest.approx([2 * math.pi**2], rel=0.02)
    assert not result.details["restarts"].any()


@pytest.mark.parametrize("steps", [40, 80, 160])
def test_converged_means_a_training_error_of_about_two_percent(square, steps):
    result = rl.solve(square, 1, rl.Penalized(100, steps=steps, restarts=0))
    error = result.eigenvalues[0] / exact.box(square.domain, 1, alpha=100)[0] - 1
    assert error < 0.03 if result.converged else error > 0.005


@pytest.mark.parametrize("dim", [5, 20, 30, 40])
def test_the_default_penalty_follows_from_the_exact_area_and_volume(dim):
    method = rl.Penalized(sampling="uniform", **TINY | {"steps": 1}, restarts=0)
    assert rl.solve(rl.Problem(box(*[1] * dim)), 1, method).record["boundary_penalty"] == pytest.approx(200)


def test_the_first_histograms_are_the_bubbles_square():
    sampler = bubble_sampler(rl.Problem(box(*[1] * 40)), torch.Generator())
    t, share = np.linspace(0, 1, BINS + 1), uniform_share(sampler.domain)
    profile = np.diff(t - np.sin(2 * np.pi * t) / (2 * np.pi))  # the integrals of 2 sin²πt
    expected = (1 - share) * profile + share / BINS
    assert sampler.probabilities.numpy() == pytest.approx(np.tile(expected, (40, 1)), abs=1e-4)


def test_the_default_takes_the_factor_on_a_20_dimensional_cube():
    result = rl.solve(rl.Problem(box(*[1] * 20)), 1, rl.Penalized(steps=600, evaluation_points=2**15))
    assert result.converged and "factor" in result.notes[0]
    assert abs(result.eigenvalues[0] - 20 * math.pi**2) <= min(result.errors[0], 2e-3 * 20 * math.pi**2)


def test_a_memorised_pool_is_named(square):
    (doubt,) = rl.solve(square, 1, rl.Penalized(pool=(1024, 1024))).doubts
    assert "memorised its pool" in doubt and "raise steps" not in doubt


def test_the_printed_result_has_the_corrected_values_and_no_empty_column():
    result = rl.solve(rl.Problem(box(1)), 1, rl.Penalized(steps=300))
    header, row = (line.split() for line in repr(result).splitlines()[:2])
    assert header == ["mode", "eigenvalue", "error", "corrected"]
    assert float(row[3]) == pytest.approx(math.pi**2, rel=1e-3) and float(row[1]) < 0.997 * math.pi**2


def test_the_papers_loss_given_as_ones_own_gives_the_same_run(square):
    def loss(energy, norm, overlaps, eps2):
        return energy / 2 + eps2 / 4 * ((norm - 1) ** 2 + 2 * overlaps.square().sum())

    own, built_in = (rl.solve(square, 2, rl.Penalized(**TINY, loss=f)).eigenvalues for f in (loss, None))
    assert own == pytest.approx(built_in, rel=1e-6)


def test_another_loss_is_not_held_to_the_penalty_theorem():
    def quotient(energy, norm, overlaps, eps2):
        return (energy + eps2 * overlaps.square().sum()) / norm + eps2 * (norm - 4) ** 2 / 16

    result = rl.solve(rl.Problem(box(math.pi)), 2, rl.Penalized(loss=quotient, steps=400))
    assert result.converged and result.details["norms"] == pytest.approx([4, 4], rel=0.05)
    assert result.corrected_eigenvalues == pytest.approx([1, 4], rel=3e-3)


@pytest.mark.parametrize(
    "loss, message",
    [
        (lambda energy, norm: energy, r"loss\(energy, norm, overlaps, eps2\) failed"),
        (lambda energy, norm, overlaps, eps2: energy + overlaps.max(), "failed on 0 overlaps"),
        (lambda energy, norm, overlaps, eps2: energy + overlaps, "loss must return one finite number"),
        (lambda energy, norm, overlaps, eps2: energy.detach(), "so that autograd can differentiate"),
    ],
)
def test_a_loss_that_cannot_train_is_refused_first(square, loss, message):
    with pytest.raises(ValueError, match=message):
        rl.solve(square, 2, rl.Penalized(loss=loss), callback=lambda *_: pytest.fail("training began"))
