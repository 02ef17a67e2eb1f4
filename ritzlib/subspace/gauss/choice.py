"""Which trial space a problem gets: products of polynomials if its modes live in a box, and otherwise sines."""

import copy
import math

import numpy as np
import torch

from ritzlib.numerics.control import Control
from ritzlib.problem import Box, Problem
from ritzlib.subspace.estimate import TRUNCATION, Estimate
from ritzlib.subspace.gauss.loop import WIDTH, Budget, Settings, refine_until_converged
from ritzlib.subspace.gauss.product import report
from ritzlib.subspace.gauss.product.space import ProductEstimate, ProductSpace
from ritzlib.subspace.gauss.sines.space import SineSpace, quotients
from ritzlib.subspace.locate.scaling import ScaledProblem, TruncatedDomain
from ritzlib.subspace.locate.truncation import truncate
from ritzlib.subspace.modes import TruncatedModes

CONTINUED_BUDGET = 4  # times the default, for a solve that has a `start`: it must get farther than that one did
LARGEST_TAIL = 1e-4  # u² at an artificial end, over its peak, however loose the `tol`


def solve_by_gauss_rules(
    problem: Problem, settings: Settings, start: TruncatedModes | None, control: Control
) -> tuple[ScaledProblem, Estimate]:
    """Solve a problem in up to three dimensions. Returns it as it was scaled, and the estimate in those units."""
    problem = _as_box_if_interval(problem)
    work = max(1, settings.width / WIDTH) ** 3  # as a dense solve grows
    budget = Budget(work if start is None else CONTINUED_BUDGET * work, control)
    decay = -math.log(min(settings.tol, LARGEST_TAIL)) / 2
    control.progress.begin("searching for wells")
    truncated = truncate(problem, settings.count, decay, settings.normal_modes)
    control.progress.begin("building the first basis")
    if truncated.shape.is_product:
        scaled = ScaledProblem(problem, truncated)
        estimate = refine_until_converged(ProductSpace.first(scaled, settings), settings, budget, scaled.unit)
        if problem.domain.is_product or control.interrupted or _holds_the_modes(estimate, settings):
            return scaled, estimate
    scaled = ScaledProblem(problem, TruncatedDomain.whole(problem))
    return scaled, refine_until_converged(SineSpace.first(scaled, settings, start), settings, budget, scaled.unit)


def rayleigh_quotients(modes: TruncatedModes, problem: Problem, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The quotients of stored `modes` in the user's units, and their uncertainties. They check a result anew."""
    if not _as_box_if_interval(problem).domain.is_product:
        scaled = ScaledProblem(problem, TruncatedDomain.whole(problem))
        if np.allclose(modes.config["axes"], scaled.truncated.axes, rtol=1e-12, atol=0):  # so they are sines
            return scaled.unit * quotients(scaled, modes), np.zeros(settings.k)
    scaled, estimate = solve_by_gauss_rules(problem, settings, None, Control(torch.Generator()))
    if not isinstance(estimate, ProductEstimate):  # the stored modes live in a box, and this problem's do not
        return np.full(settings.k, np.nan), np.zeros(settings.k)
    return scaled.unit * report.quotients(estimate.discrete, modes, settings.k), scaled.unit * estimate.errors


def _holds_the_modes(estimate: Estimate, settings: Settings) -> bool:
    """Whether a box within a ball or a polygon, where it cannot grow, has turned out large enough."""
    assert isinstance(estimate, ProductEstimate)
    leaks = estimate.largest_part(settings.k) == TRUNCATION and not estimate.meets(settings.k, settings.tol)
    return not leaks and estimate.marking.well_to_include is None


def _as_box_if_interval(problem: Problem) -> Problem:
    """A ball in one dimension is an interval, with its one condition at both ends."""
    if problem.domain.dim > 1 or problem.domain.is_product:
        return problem
    interval = copy.copy(problem)
    interval.domain = Box(*problem.domain.bounds())
    interval.dirichlet = np.repeat(problem.dirichlet, 2)
    interval.periodic = np.repeat(problem.periodic, 2)
    interval.alpha = np.repeat(problem.alpha, 2)
    return interval
