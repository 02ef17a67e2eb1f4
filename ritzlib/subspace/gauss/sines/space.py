"""The trial space for polygons and balls: a sine layer that grows while it may, and then trains."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.format_1 import SineModes
from ritzlib.subspace.gauss.loop import WORK, Budget, Goal
from ritzlib.subspace.gauss.sines.advice import advice, unexplored_well
from ritzlib.subspace.gauss.sines.errors import Resolution, examine
from ritzlib.subspace.gauss.sines.layer import SineLayer, blocks
from ritzlib.subspace.gauss.sines.layout import Layout
from ritzlib.subspace.gauss.sines.ritz import Solution, WeakForm, solve_layer
from ritzlib.subspace.gauss.sines.rules import Rule, Tiling
from ritzlib.subspace.gauss.sines.scan import scan
from ritzlib.subspace.locate.scaling import ScaledProblem
from ritzlib.subspace.modes import WindowModes

EXTRA_NODES = 6  # on each line of the first rule, beyond what the waves need
FINER_BAND, FINER_NODES = 1.07, 2  # by which a rule that checks another exceeds it
FIRST_SHARE = 0.25  # of the work, for the first layer at most
LEAST_GROWTH = 1.15  # a layer that the budget cuts down to less than this many times the last is not worth solving
TRAINING_STEPS = 20  # at most, unless the user says how many
LEARNING_RATE = 0.1  # in radians per half-width
FLOPS = 2.5e10  # in matrix products, for each unit of work
ENTRIES = 2.5e7  # of the units' table, for each unit of work
CORNER_ENTRIES = 4  # a multiplier costs as much as this many plain waves
SCAN_WORK = 0.2


@dataclass
class SineSpace:
    """One layer, and the rule that integrates it. With `steps`, its frequencies train before it is judged."""

    problem: ScaledProblem
    goal: Goal
    method: Any
    layout: Layout
    tiling: Tiling
    level: int
    width: int
    extra: int = EXTRA_NODES
    steps: int = 0
    earlier: list[Estimate] = field(default_factory=list)  # of the spaces that this one refines

    def __post_init__(self) -> None:
        self.net, self.band = self.layout.layer(self.level, self.width)
        self.rule = self.tiling.rule(self.band, self.extra)

    @classmethod
    def first(cls, problem: ScaledProblem, goal: Goal, method: Any, start: WindowModes | None) -> "SineSpace":
        """The coarsest space, or that of `start` if it is a plain sine layer."""
        layout = Layout(problem, goal.count, method.corners)
        if not isinstance(start, SineLayer | SineModes) or start.config.get("stretches"):
            return cls(problem, goal, method, layout, _tiling(layout), 0, method.width)._within(FIRST_SHARE * WORK)
        level = start.config["level"]
        space = cls(problem, goal, method, layout, _tiling(layout), level, method.width, EXTRA_NODES + level)
        space = space._within(WORK)
        same_modes = isinstance(start, SineLayer) and start.config["count"] == goal.count
        if same_modes and torch.equal(start.phases, space.net.phases):
            space.net.frequencies = start.frequencies
        return space

    @property
    def size(self) -> int:
        return len(self.net.phases)

    @property
    def work(self) -> float:
        """Of one solve: the Gram matrices, the walls, the dense algebra, the units on both rules, and the scan."""
        nodes, on_walls, dim = len(self.rule.x), len(self.rule.walls.x), self.layout.dim
        varies = any(c.function for c in self.problem.coefficients)
        per_node = (dim + 2 + varies) * (self.size + 4 * self.goal.count)
        flops = self.size * (per_node * nodes + self.size * (4 * on_walls + 6 * self.size))
        entries = (nodes + on_walls) * (self.size + CORNER_ENTRIES * len(self.net.family))
        return flops / FLOPS + entries / ENTRIES + SCAN_WORK * varies

    def solve(self, budget: Budget) -> Estimate:
        """Ctrl-C aborts a long solve, even the first. A short one ends, and gives a result to keep."""
        budget.left -= self.work * (1 + self.steps)
        with budget.control.abortable(self.work > 1):
            form = WeakForm(self.problem, self.rule)
            self._train(form, budget)
            return self._judge(self._ritz(form))

    def is_enough(self, estimate: Estimate) -> bool:
        return estimate.meets(self.goal.k, self.goal.tol) and not estimate.doubts

    def refined(self, estimate: Estimate, budget: Budget) -> "SineSpace | None":
        """The next level, with a richer rule if that is what errs most. Failing that, this layer trained."""
        if self.steps or budget.control.interrupted:
            return None
        earlier = [*self.earlier, estimate]
        rule_errs = estimate.largest_part(self.goal.k) == "integration"
        extra = self.extra + (2 if rule_errs else 1)
        finer = replace(self, level=self.level + 1, width=self.method.width, extra=extra, earlier=earlier)
        finer = finer._within(budget.left)
        grows = finer.size >= min(LEAST_GROWTH * self.size, self.method.width) and finer.size > self.size
        if grows and finer.work <= budget.left:
            return finer
        steps = self.method.steps
        if steps is None:
            affordable = int(budget.left / (2 * self.work))
            steps = TRAINING_STEPS if affordable >= TRAINING_STEPS and not rule_errs else 0
        if not steps:
            return None
        trainee = replace(self, steps=steps, earlier=earlier)
        trainee.net = copy.deepcopy(self.net)
        return trainee

    def _within(self, work: float) -> "SineSpace":
        """This space, without as many of its finest units as it takes to cost at most `work`."""
        space, least = self, 2 * self.goal.count
        while space.work > work and space.size > least:
            share = 0.95 * math.sqrt(max(work, 0) / space.work)
            space = replace(space, width=max(int(share * space.size), least))
        return space

    def _ritz(self, form: WeakForm) -> Solution:
        return solve_layer(self.net, form, self.layout.own_energy / 4)

    def _train(self, form: WeakForm, budget: Budget) -> None:
        """Descend the sum of the Ritz values. They are stationary in the last layer, so a step holds that fixed."""
        if not self.steps:
            return
        net, k, half_widths = self.net, self.goal.k, torch.from_numpy(self.layout.half_widths)
        phase_gains = (net.frequencies * half_widths).detach().requires_grad_()  # so that thin shapes train alike
        optimizer = torch.optim.Adam([phase_gains], lr=LEARNING_RATE, eps=1e-30)
        lowest, best = math.inf, net.frequencies.data
        for _ in budget.control.steps(0, self.steps, "training"):
            net.frequencies.data = phase_gains.detach() / half_widths
            values, penalty = self._ritz(form)
            budget.control.report(lambda: self.problem.unit * values)  # noqa: B023
            if values[:k].sum() < lowest:
                lowest, best = values[:k].sum(), net.frequencies.data
            net.zero_grad()
            form.wall_matrix(*form.traces(net.combined), penalty).diagonal()[:k].sum().backward()
            for rows in blocks(len(form.rule.x), self.size):
                u, gradient = net.combined(form.rule.x[rows], form.forms.root, order=1)
                K, M = form.inner_matrices(u, gradient, rows)
                (K.diagonal() - torch.from_numpy(values - form.floor) * M.diagonal())[:k].sum().backward()
            assert net.frequencies.grad is not None
            phase_gains.grad = net.frequencies.grad / half_widths
            optimizer.step()
        net.zero_grad()
        net.frequencies.data = best

    def _judge(self, solution: Solution) -> Estimate:
        """The values that are reported, and their errors, come from a finer rule."""
        problem, net = self.problem, self.net
        rule = _finer_rule(self.tiling, self.band, self.extra, times=1)
        found = scan(problem, rule, solution.values[-1])
        reach = float((self.band**2 * problem.matrix.diagonal()).min())
        resolution = Resolution(reach, self.tiling.singular, rule.walls.x)
        findings = examine(problem, net, rule, solution, found, resolution)
        net.config.update(penalty=solution.penalty, extra=self.extra)
        estimate = Estimate(net, findings.values, findings.parts, findings.residuals, len(rule.x))
        estimate.doubts = unexplored_well(self.layout, found, findings, reach, self.size)
        estimate.advice = advice(self.layout, self.method, [*self.earlier, estimate], findings, self.goal.k, self.work)
        return estimate


@torch.no_grad()
def quotients(problem: ScaledProblem, modes: WindowModes) -> np.ndarray:
    """The Rayleigh quotients (m,) of the modes, on a rule that the solve did not use."""
    assert isinstance(modes, SineLayer | SineModes)
    config = modes.config
    if isinstance(modes, SineLayer):
        layout = Layout(problem, config["count"], corner_terms=bool(config["corners"]))
        band, extra, penalty = layout.layer(config["level"], config["units"])[1], config["extra"], config["penalty"]
    else:  # an old file's modes vanish on the Dirichlet walls, and its levels lie between ours
        layout = Layout(problem, config["count"], corner_terms=True)
        band, extra, penalty = layout.band(config["level"] + 1), EXTRA_NODES + config["level"], 0
    form = WeakForm(problem, _finer_rule(_tiling(layout), band, extra, times=2))
    K = form.wall_matrix(*form.traces(modes.combined), penalty)
    M = torch.zeros_like(K)
    for rows in blocks(len(form.rule.x), config["units"]):
        u, gradient = modes.combined(form.rule.x[rows], form.forms.root, order=1)
        stiffness, mass = form.inner_matrices(u, gradient, rows)
        K, M = K + stiffness, M + mass
    return (K.diagonal() / M.diagonal()).numpy() + form.floor


def _tiling(layout: Layout) -> Tiling:
    return Tiling(layout.problem.domain, np.reshape([corner.at for corner in layout.corners], (-1, layout.dim)))


def _finer_rule(tiling: Tiling, band: np.ndarray, extra: int, times: int) -> Rule:
    """The rule that checks the solve's, or with `times` = 2, the one that checks that."""
    return tiling.rule(FINER_BAND**times * band, extra + FINER_NODES * times)
