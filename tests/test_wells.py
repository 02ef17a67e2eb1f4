"""Potentials with several wells above three dimensions, where a mode in another well leaves no trace in a residual."""

from math import pi

import numpy as np
import pytest
import torch
from test_high_dimension import BRIEF, short, squares

import ritzlib as rl
from ritzlib.compendium import cases, exact, inseparable
from ritzlib.subspace.locate.wells import find_wells

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
CUBE = rl.Box([0] * 4, [1] * 4)


def along_an_axis(w, k):
    """w along one slanted direction of R⁴, and t² across it."""
    axis = torch.tensor(cases.rotation(4)[0][0])
    levels = [exact.interval(w, -6, 6)[0][:k]] + [2.0 * np.arange(k) + 1] * 3
    problem = rl.Problem(rl.Space(4), lambda x: w(x @ axis) + squares(x) - (x @ axis) ** 2)
    return cases.Case(problem, np.array([total for total, _ in exact.lowest_sums(levels, k)]))


def lattice(t):
    return 600 * np.cos(4 * pi * t) + 5 * t


def hat(r):
    return (r**2 - 4) ** 2


def radial(w, degree):
    """The lowest level in 5-D: r² times the mode's radial part solves a problem on the half-line."""
    return exact.interval(lambda r: w(r) + (degree + 1) * (degree + 2) / r**2, 0, 6)[0][0]


KINDS = {
    "tilted double well": along_an_axis(lambda t: t**4 - 10 * t**2 + 0.3 * t, 3),
    "triple well": along_an_axis(lambda t: 0.3 * t**2 * (t**2 - 6.25) ** 2 + 0.3 * t, 6),
    "wells in a box": cases.Case(
        rl.Problem(CUBE, lambda x: lattice(x[:, 0].numpy())), exact.interval(lattice, 0, 1)[0][:2] + 3 * pi**2
    ),
    "shell": cases.Case(
        rl.Problem(rl.Space(5), lambda x: hat(x.norm(dim=1))), np.array([radial(hat, degree) for degree in (0, 1, 1)])
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_no_well_is_skipped(name):
    case = KINDS[name]
    result = rl.solve(
        case.problem, case.k, rl.Subspace(steps=600 if name == "shell" else 200, width=24, evaluation_points=2**15)
    )
    assert result.converged and (case.miss(result) <= result.errors).all()
    assert case.miss(result).max() < 0.2 * np.diff(case.spectrum).max()


def test_too_many_wells_are_flagged():
    with pytest.warns(rl.ConvergenceWarning):
        result = rl.solve(rl.Problem(rl.Space(6), lambda x: (x**4 - 8 * x**2).sum(1)), 3, BRIEF)
    assert not result.converged and len(result.modes.config["searched"]["levels"]) > 24


def test_wells_in_a_ball_are_found():
    case = KINDS["tilted double well"]
    wells = find_wells(rl.Problem(rl.Ball(4, 4), case.problem.potential.function).confined(), 3, rotate=True)
    assert wells.minima.centers @ cases.rotation(4)[0][0] == pytest.approx([-(5**0.5), 5**0.5], abs=0.2)


def test_a_warm_start_does_not_hide_a_well_that_has_become_lower():
    before, after = (along_an_axis(lambda t, b=b: (t**2 - 9) ** 2 / 4 + b * t, 1) for b in (1, -0.2))
    result = rl.solve(after.problem, 1, short(60), start=rl.solve(before.problem, 1, BRIEF))
    assert after.miss(result) <= result.errors < 0.05


def test_many_small_changes_do_not_hide_a_well_either():
    result = None
    for tilt in np.linspace(1.1, 0.98, 5):  # each moves the upper well by under a tenth of a quantum
        problem = along_an_axis(lambda t, b=tilt: (t**2 - 9) ** 2 / 4 + b * t, 1).problem
        result = rl.solve(problem, 1, short(0), start=result)
        rises = np.ptp(result.modes.config["searched"]["levels"]), np.ptp(find_wells(problem, 3, rotate=True).levels)
        assert rises[0] == pytest.approx(rises[1], abs=0.21)
        if any("anew" in note for note in result.notes):
            return
    pytest.fail("the network was never built anew")


def test_a_deeper_well_far_along_a_long_box_is_found():
    def potential(x):
        return squares(x[:, 1:]) + torch.minimum(x[:, 0] ** 2, (x[:, 0] - 700) ** 2 - 5)

    box = rl.Box([-1000, -9, -9, -9], [1000, 9, 9, 9])
    assert find_wells(rl.Problem(box, potential).confined(), 3, rotate=True).minima.centers[0, 0] == pytest.approx(
        700, 1e-3
    )


def test_a_flat_saddle_of_the_rotors_is_not_a_well():
    assert len(find_wells(inseparable.rotors(6, 1).problem.confined(), 9, rotate=True).minima) == 1


@pytest.mark.parametrize(
    "potential",
    [
        lambda x: 10 * (2 * pi * x).sin().sum(1),
        lambda x: -20 * squares(x - 0.5),
        lambda x: 500 * (-30 * squares(x - 0.5)).exp(),
    ],
    ids=["ripples", "shallow corners", "plateau"],
)
def test_minima_that_trap_nothing_are_not_wells(potential):
    assert len(find_wells(rl.Problem(rl.Box([0] * 6, [1] * 6), potential).confined(), 6, rotate=True).minima) == 1


def test_a_result_with_several_wells_is_saved_confirmed_and_continued(tmp_path):
    case = KINDS["tilted double well"]
    rl.solve(case.problem, case.k, short(0)).save(tmp_path / "r")
    start = rl.load(tmp_path / "r")
    assert len(start.modes.wells) == 2 and short().confirms(case.problem, start)
    second = rl.solve(case.problem, case.k, short(40), start=start)
    assert (case.miss(second) <= second.errors).all() and second.converged
    assert not any("anew" in note for note in second.notes)


def test_an_untrained_start_in_each_well_is_flagged_and_covered():
    case = KINDS["triple well"]
    result = rl.solve(case.problem, case.k, short(3, tol=1e-5))
    assert not result.converged and (case.miss(result) <= result.errors).all() and np.isfinite(result.errors).all()
