"""A run on sampled points stays finite, is checked, and says what is wrong and what would help."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from test_high_dimension import BRIEF, short, squares

import ritzlib as rl
from ritzlib.compendium import cases, exact
from ritzlib.subspace.gauss.product import space
from ritzlib.subspace.sampled import run, start
from ritzlib.subspace.sampled.training import Trainer

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
ANHARMONIC = cases.anharmonic(4, 2)


def before_each_step(monkeypatch, change):
    step = Trainer.step

    def changed(trainer, *arguments):
        with torch.no_grad():
            change(trainer)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", changed)


def test_an_amplitude_that_drifts_does_not_overflow(monkeypatch):
    """In 300 steps this drift is e⁶⁰⁰, and float32 ends at e⁸⁸. In the box it takes 4,500 steps by itself."""
    sides = np.linspace(1, 1.6, 7)
    lines = [exact.interval(lambda t: 6 * np.sin(3 * t), 0, side)[0][:10] for side in sides]
    levels = [total for total, _ in exact.lowest_sums(lines, 10)]
    before_each_step(monkeypatch, lambda trainer: trainer.cloud.rescale(torch.tensor(2.0).exp()))
    result = rl.solve(rl.Problem(rl.Box(0 * sides, sides), lambda x: 6 * (3 * x).sin().sum(1)), 10, short(300))
    assert (abs(result.eigenvalues - levels) <= result.errors).all() and np.isfinite(result.errors).all()
    assert result.eigenvalues == pytest.approx(levels, rel=5e-3)


def test_a_network_that_is_no_longer_finite_ends_the_run_with_that_cause(monkeypatch, tmp_path):
    before_each_step(monkeypatch, lambda trainer: trainer.net.wells[0].first[0, :1].fill_(math.nan))
    with pytest.warns(rl.ConvergenceWarning, match="training broke down: the functions .* are NaN"):
        result = rl.solve(ANHARMONIC.problem, 2, BRIEF)
    result.save(tmp_path / "r")
    assert np.isnan(rl.load(tmp_path / "r").eigenvalues).all() and np.isinf(result.errors).all()


@pytest.mark.parametrize("shift, witnesses", [(0, []), (0.05, ["training"]), (1, ["gradient form", "training"])])
def test_a_final_estimate_that_is_off_is_not_confirmed(monkeypatch, shift, witnesses):
    """The shift is in quanta. The gradient form is the noisier, and notices only the larger one."""
    estimate_error = run.estimate_error

    def shifted(*arguments, **named):
        estimate = estimate_error(*arguments, **named)
        return replace(estimate, values=estimate.values - shift)

    monkeypatch.setattr(run, "estimate_error", shifted)
    doubts = rl.solve(ANHARMONIC.problem, 2, short(20)).doubts
    assert len(doubts) == len(witnesses)
    assert all(doubt.cause == "not confirmed" and witness in doubt for doubt, witness in zip(doubts, witnesses))


def test_a_low_well_that_the_start_gives_up_is_flagged(monkeypatch):
    problem = rl.Problem(rl.Space(4), lambda x: (x[:, 0] ** 2 - 9) ** 2 + 0.1 * x[:, 0] + squares(x[:, 1:]))
    assert rl.solve(problem, 2, BRIEF).converged
    monkeypatch.setattr(start, "_ritz_pairs", only_the_first_well(start._ritz_pairs))
    with pytest.warns(rl.ConvergenceWarning, match=r"a mode may be missing.*near x = \[2\.9"):
        rl.solve(problem, 2, BRIEF)


def only_the_first_well(ritz_pairs):
    return lambda K, M, columns: ritz_pairs(K, M, columns[: len(columns) // 2])


def test_a_rate_below_its_own_bar_is_flagged():
    problem = rl.Langevin(rl.Space(4), lambda x: 12 * (x[:, 0] ** 2 - 1) ** 2 + 2 * squares(x[:, 1:]), 1)
    result = rl.solve(problem, 3, short(100, tol=0.9))
    assert result.errors[1] > result.eigenvalues[1] / 2 and "rate of mode 2 is lost" in result.doubts[0]


def test_a_start_from_a_nearby_problem_does_less_work_and_one_from_the_same_does_more():
    def quartic(g):
        return rl.Problem(rl.Space(4), lambda x: squares(x) + g * (x**4).sum(1))

    method = rl.Subspace(tol=1e-4, evaluation_points=2**16)
    first = rl.solve(quartic(0.5), 1, method)
    nearby, same = (rl.solve(quartic(g), 1, method, start=first) for g in (0.55, 0.5))
    assert abs(nearby.eigenvalues - 4 * exact.interval(lambda t: t**2 + 0.55 * t**4, -6, 6)[0][0]) <= nearby.errors
    assert nearby.converged and nearby.record["evaluation_points"] < first.record["evaluation_points"]
    assert nearby.record["sizes"]["width"] == first.record["sizes"]["width"] < same.record["sizes"]["width"]


@pytest.mark.parametrize("tol", [None, 1e-7])
def test_only_a_run_without_a_tol_is_told_to_give_one(tol):
    problem = rl.Problem(rl.Space(4), lambda x: squares(x) + 5 * (3 * x[:, 0] * x[:, 1]).cos())
    (doubt,) = rl.solve(problem, 2, replace(BRIEF, tol=tol)).doubts
    assert "raise steps" in doubt and ("give a tol" in doubt) == (tol is None)


def test_a_smooth_problem_that_runs_out_of_memory_is_not_blamed_on_a_corner(monkeypatch):
    monkeypatch.setitem(space.MOST_UNKNOWNS, 3, 5000)
    problem = rl.Problem(rl.Box([0] * 3, [1] * 3), lambda x: 3000 * (25 * x).cos().prod(1))
    doubts = "; ".join(rl.solve(problem, 2).doubts)
    assert "do not fit in memory" in doubts and "too many waves" in doubts and "corner" not in doubts
