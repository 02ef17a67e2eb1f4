"""Which trial space a problem gets: products of polynomials if its modes live in a box, and otherwise sines."""

import copy
import math
from typing import Any

import numpy as np
import torch

from ritzlib.numerics.control import Control
from ritzlib.problem import Box, Problem
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.gauss.loop import WIDTH, WORK, Budget, Goal, refine_until
from ritzlib.subspace.gauss.product.report import quotients
from ritzlib.subspace.gauss.product.space import ProductEstimate, ProductSpace
from ritzlib.subspace.gauss.sines import space as sine_space
from ritzlib.subspace.locate.scaling import ScaledProblem, TruncatedDomain
from ritzlib.subspace.locate.truncation import find_window
from ritzlib.subspace.modes import WindowModes

GOING_ON = 4  # times the work, for a solve that has a `start`


def by_gauss_rules(
    problem: Problem, goal: Goal, method: Any, start: WindowModes | None, control: Control
) -> tuple[ScaledProblem, Estimate]:
    """Solve a problem in up to three dimensions with the settings `method`, a `Subspace` with its sizes filled in."""
    work = WORK * max(1, method.width / WIDTH) ** 3 * (1 if start is None else GOING_ON)
    budget, problem = Budget(work, control), _as_box_if_interval(problem)
    window = _box_window(problem, goal, method.normal_modes)
    if window is not None:
        standard = ScaledProblem(problem, window)
        estimate = refine_until(ProductSpace.first(standard, goal, method.width), goal, budget, standard.unit)
        if not _is_cut_short(problem, estimate, goal) or control.interrupted:
            return standard, estimate
    standard = ScaledProblem(problem, TruncatedDomain.whole(problem))
    return standard, refine_until(
        sine_space.SineSpace.first(standard, goal, method, start), goal, budget, standard.unit
    )


def quotients_of(modes: WindowModes, problem: Problem, goal: Goal, method: Any) -> tuple[np.ndarray, np.ndarray]:
    """The Rayleigh quotients of any result's `modes` in the user's units, and how far they can be trusted."""
    if problem.domain.bounded and not isinstance(problem.domain, Box) and problem.domain.dim > 1:
        standard = ScaledProblem(problem, TruncatedDomain.whole(problem))
        if np.allclose(modes.config["axes"], standard.window.axes, rtol=1e-12, atol=0):
            return standard.unit * sine_space.quotients(standard, modes), np.zeros(goal.k)
    standard, estimate = by_gauss_rules(problem, goal, method, None, Control(torch.Generator()))
    if not isinstance(estimate, ProductEstimate):  # these modes have a window, which this problem's have not
        return np.full(goal.k, np.nan), np.zeros(goal.k)
    return standard.unit * quotients(estimate.discrete, modes, goal.k), standard.unit * estimate.errors


def _box_window(problem: Problem, goal: Goal, rotate: bool) -> TruncatedDomain | None:
    """A box outside which the modes are small, if the domain holds one. At its walls u² has fallen to about `tol`."""
    window = find_window(problem, goal.count, -math.log(min(goal.tol, 1e-4)) / 2, rotate)
    return window if isinstance(window.shape, Box) else None


def _is_cut_short(problem: Problem, estimate: Estimate, goal: Goal) -> bool:
    """Whether a box within a ball or a polygon, where it cannot grow, has turned out too small."""
    assert isinstance(estimate, ProductEstimate)
    if isinstance(problem.domain, Box) or not problem.domain.bounded:
        return False
    leaks = estimate.largest_part(goal.k) == "window" and not estimate.meets(goal.k, goal.tol)
    return leaks or estimate.plan.beyond is not None


def _as_box_if_interval(problem: Problem) -> Problem:
    """A ball in one dimension is an interval, with its one condition at both ends."""
    domain = problem.domain
    if domain.dim > 1 or len(domain.sides) != 1:
        return problem
    interval = copy.copy(problem)
    interval.domain = Box(*domain.bounds())
    interval.dirichlet, interval.periodic, interval.alpha = (
        np.repeat(condition, 2) for condition in (problem.dirichlet, problem.periodic, problem.alpha)
    )
    return interval
