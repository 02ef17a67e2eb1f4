"""One round of the adaptive loop for sines. The layer grows while it may, and after that its frequencies train."""

import copy
import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ritzlib.numerics.control import Control
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.format_1 import SineModes
from ritzlib.subspace.gauss.loop import Budget, Settings
from ritzlib.subspace.gauss.sines.advice import advice, unresolved_well
from ritzlib.subspace.gauss.sines.errors import estimate_errors
from ritzlib.subspace.gauss.sines.layer import SineLayer
from ritzlib.subspace.gauss.sines.layout import Layout
from ritzlib.subspace.gauss.sines.ritz import Solution, WeakForm, solve_layer
from ritzlib.subspace.gauss.sines.rules import Rule
from ritzlib.subspace.locate.scaling import ScaledProblem
from ritzlib.subspace.modes import TruncatedModes

PRODUCTS_PER_BUDGET = 5e11  # work is counted in the multiplications that make the matrices
QUICK = 1 / 30  # of the default budget: about a second
FIRST_SHARE = 0.25  # of the default budget, for the first layer at most, so that there can be a second
LEAST_GROWTH = 1.15  # a layer that the budget cuts down to less than this many times the last is not worth solving
SHRINKING = 0.95  # a layer is cut a little further than its work suggests, so that few tries are needed
EXTRA_NODES = 6  # on each line of the first rule, beyond what the waves need
FINER_BAND, FINER_NODES = 1.07, 2  # by which a rule that checks another exceeds it: enough to move every node
TRAINING_STEPS = 20  # unless the user says how many; each costs about two solves
LEARNING_RATE = 0.1  # in radians per half-width


@dataclass
class SineSpace:
    """A `level`'s layer, cut to `width` units, and a rule with `extra` nodes. With `steps`, the frequencies train."""

    layout: Layout
    settings: Settings
    level: int
    width: int
    extra: int
    steps: int = 0
    earlier: list[Estimate] = field(default_factory=list)  # of the spaces that this one refines

    def __post_init__(self) -> None:
        self.layer, self.band = self.layout.layer(self.level, self.width)
        self.rule = self.layout.tiling.rule(self.band, self.extra)

    @classmethod
    def first(cls, problem: ScaledProblem, settings: Settings, start: TruncatedModes | None) -> "SineSpace":
        """The coarsest space, or that of `start` if it is a plain sine layer."""
        layout = Layout(problem, settings.count, settings.corners)
        if not isinstance(start, SineLayer | SineModes) or start.config.get("stretches"):
            return cls(layout, settings, 0, settings.width, EXTRA_NODES)._within(FIRST_SHARE)
        level = start.config["level"]
        space = cls(layout, settings, level, settings.width, EXTRA_NODES + level)._within(1)
        same_modes = isinstance(start, SineLayer) and start.config["count"] == settings.count
        if same_modes and torch.equal(start.phases, space.layer.phases):
            space.layer.frequencies = start.frequencies  # they may have been trained
        return space

    @property
    def size(self) -> int:
        return len(self.layer.phases)

    @property
    def work(self) -> float:
        """Of one solve. At each node, each pair of units has a product for each derivative, for w and for ρ."""
        nodes = len(self.rule.x) + len(self.rule.walls.x)
        return nodes * self.size**2 * (self.layout.dim + 2) / PRODUCTS_PER_BUDGET

    def solve(self, budget: Budget) -> Estimate:
        """Ctrl-C aborts a long solve, even the first. A quick one ends, and gives a result to keep."""
        budget.left -= self.work * (1 + self.steps)
        with budget.control.abortable(self.work > QUICK):
            form = WeakForm(self.layout.problem, self.rule)
            if self.steps:
                self._train(form, budget.control)
            solution = self._rayleigh_ritz(form)
            finer = _finer_rule(self.layout, self.band, self.extra, times=1)
            estimate, diagnostics = estimate_errors(self.layout, self.layer, self.band, finer, solution)
        self.layer.config.update(penalty=solution.penalty, extra=self.extra)  # for `quotients`
        estimate.doubts += unresolved_well(self.layout, diagnostics, self.size)
        estimate.advice = advice(self.layout, self.settings, [*self.earlier, estimate], diagnostics, self.work < QUICK)
        return estimate

    def is_converged(self, estimate: Estimate) -> bool:
        return estimate.meets(self.settings.k, self.settings.tol) and not estimate.doubts

    def refined(self, estimate: Estimate, budget: Budget) -> "SineSpace | None":
        """The next level, with a richer rule if that is what errs most. Failing that, this layer trained."""
        if self.steps or budget.control.interrupted:
            return None
        earlier, width = [*self.earlier, estimate], self.settings.width
        rule_errs = estimate.largest_part(self.settings.k) == "integration"
        extra = self.extra + (2 if rule_errs else 1)
        finer = replace(self, level=self.level + 1, width=width, extra=extra, earlier=earlier)._within(budget.left)
        grows = finer.size >= min(LEAST_GROWTH * self.size, width) and finer.size > self.size
        if grows and finer.work <= budget.left:
            return finer
        steps = self.settings.steps
        if steps is None:
            is_affordable = 2 * TRAINING_STEPS * self.work <= budget.left
            steps = TRAINING_STEPS if is_affordable and not rule_errs else 0
        if not steps:
            return None
        trained = replace(self, steps=steps, earlier=earlier)
        trained.layer = copy.deepcopy(self.layer)
        return trained

    def _within(self, work: float) -> "SineSpace":
        """This space, without as many of its finest units as it takes to cost at most `work`."""
        space, fewest = self, 2 * self.settings.count
        while space.work > work and space.size > fewest:
            share = SHRINKING * math.sqrt(max(work, 0) / space.work)
            space = replace(space, width=max(int(share * space.size), fewest))
        return space

    def _rayleigh_ritz(self, form: WeakForm) -> Solution:
        return solve_layer(self.layer, form, shift=self.layout.mode_energy / 4)

    def _train(self, form: WeakForm, control: Control) -> None:
        """Move the frequencies down the gradient of the sum of the Ritz values, and keep the best ones."""
        layer, k = self.layer, self.settings.k
        half_widths = torch.from_numpy(self.layout.half_widths)
        scaled = (layer.frequencies * half_widths).detach().requires_grad_()  # so that thin shapes train alike
        optimizer = torch.optim.Adam([scaled], lr=LEARNING_RATE, eps=1e-30)  # the gradients are as tiny as the error
        lowest, best = math.inf, layer.frequencies.data
        for _ in control.steps(0, self.steps, "training"):
            layer.frequencies.data = scaled.detach() / half_widths
            solution = self._rayleigh_ritz(form)
            control.report(lambda: self.layout.problem.unit * solution.values)  # noqa: B023
            if solution.values[:k].sum() < lowest:
                lowest, best = solution.values[:k].sum(), layer.frequencies.data
            # ∂θ = cᵀ(∂K − θ∂M)c. A Ritz value θ is stationary in its vector c, so that is held fixed.
            theta = torch.from_numpy(solution.values - form.offset)
            for K, M in form.pieces(layer.combined, self.size, solution.penalty):
                (K.diagonal() - theta * M.diagonal())[:k].sum().backward()
            assert layer.frequencies.grad is not None
            scaled.grad = layer.frequencies.grad / half_widths
            optimizer.step()
            layer.zero_grad()
        layer.frequencies.data = best


@torch.no_grad()
def quotients(problem: ScaledProblem, modes: TruncatedModes) -> np.ndarray:
    """The Rayleigh quotients (m,) of stored modes, on a rule that the solve did not use."""
    assert isinstance(modes, SineLayer | SineModes)
    config = modes.config
    if isinstance(modes, SineLayer):
        layout = Layout(problem, config["count"], corner_terms=bool(config["corners"]))
        _, band = layout.layer(config["level"], config["units"])
        extra, penalty = config["extra"], config["penalty"]
    else:  # the modes of format 1 vanish on the Dirichlet walls, and their levels lie between ours
        layout = Layout(problem, config["count"], corner_terms=True)
        band = layout.band(config["level"] + 1)
        extra, penalty = EXTRA_NODES + config["level"], 0
    form = WeakForm(problem, _finer_rule(layout, band, extra, times=2))
    pieces = form.pieces(modes.combined, config["units"], penalty)
    energies, masses = np.sum([[K.diagonal().numpy(), M.diagonal().numpy()] for K, M in pieces], 0)
    return energies / masses + form.offset


def _finer_rule(layout: Layout, band: np.ndarray, extra: int, times: int) -> Rule:
    """The rule that checks the solve's, or with `times` = 2, the one that checks that."""
    return layout.tiling.rule(FINER_BAND**times * band, extra + FINER_NODES * times)
