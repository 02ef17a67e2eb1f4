"""A solve on sampled points, from the wells to the estimate. `__init__.py` has the overview."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.control import Control
from ritzlib.numerics.forms import spectrum_scale
from ritzlib.numerics.walkers import tempering
from ritzlib.problem import Problem
from ritzlib.result import Doubt, Modes
from ritzlib.result.origin import RunIdentity
from ritzlib.subspace.estimate import TRUNCATION, Estimate, Units
from ritzlib.subspace.locate.wells import Wells, find_wells, leads_to_new_well
from ritzlib.subspace.sampled import checkpoint, start
from ritzlib.subspace.sampled.bars import GROUPS, estimate_error
from ritzlib.subspace.sampled.cloud import BATCHES, Cloud
from ritzlib.subspace.sampled.confirm import DEVIATIONS, contradictions
from ritzlib.subspace.sampled.exchange import notes_on_statistics, require_symmetry
from ritzlib.subspace.sampled.ground import ground_states
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Operator
from ritzlib.subspace.sampled.report import finish
from ritzlib.subspace.sampled.training import FIRST_STEPS, Trainer

WIDTH, MOST_WIDTH = 64, 256  # of the hidden layers: at first, and after any number of larger stages
POINTS_FOR_A_MODE = 12  # at least, in a batch, so that M is well conditioned
WORK = 2.4e6  # the budget of one training run, a minute or two; a step costs about d · (50 + max(k, d))
LEAST_STEPS, MOST_STEPS = 1000, 5000  # of a default stage in one well
# A step takes one pass through the network for each permutation of identical particles. A default stage may take:
PASSES_FOR_AN_AXIS, LEAST_PASSES = 1000, 8000  # the second leaves four like particles 300 steps
FULL_ESTIMATE = 4  # permutations; with more, the estimate draws fewer points, so that it takes no longer
MOST_SEARCHES = 3  # for wells; each costs a whole training
LOG_EVERY = 100  # steps; and once after the first ones, since the start may be good enough
INTERRUPTED_POINTS = 2**14  # for the estimate after Ctrl-C, which must be quick


@dataclass(frozen=True, match_args=False)  # to a type checker, this makes the members read-only
class Settings(Protocol):
    """What a run reads of `Subspace`, which documents these."""

    tol: float | None
    steps: int | None
    width: int | None
    spare: int | None
    points: int
    evaluation_points: int
    learning_rate: float
    estimator: str
    optimizer: str
    adaptive: bool
    own_exponents: bool
    normal_modes: bool


@dataclass(frozen=True)
class Stage:
    """The sizes of one course of training, whose learning rate falls to zero, and of the estimate after it."""

    steps: int
    width: int
    points: int
    evaluation_points: int
    stop_at_tol: bool = False  # whether an estimate ends once it meets the target; a scan over a parameter wants speed

    def larger(self) -> "Stage":
        """About four times the work."""
        width = min(self.width * 3 // 2, MOST_WIDTH)
        return Stage(self.steps * 3 // 2, width, 2 * self.points, 6 * self.evaluation_points)


class Run:
    """One solve for k modes. It stops early once the error, relative to the spectrum's scale, is below `target`."""

    def __init__(self, problem: Problem, k: int, method: Settings, target: float, control: Control) -> None:
        self.problem, self.k, self.method, self.target, self.control = problem, k, method, target, control
        self.identity = RunIdentity(problem, k, method, control)
        self.power = tempering(problem.domain.dim) if method.adaptive else 1.0

    def solve(self, earlier: Modes | None, same_problem: bool) -> tuple[Estimate, Units]:
        """Search, train and estimate. If the walkers have met a well that the search missed, begin again with it.

        `earlier` are the modes to start from, if any, and `same_problem` says whether they were trained on this one.
        """
        saved = self.control.restore(self.identity) if self.control.checkpoint else {}
        self.hints: list[list[float]] = saved.get("hints", [])  # points from which the next search for wells starts
        modes = self.k + start.LEAST_SPARES
        for _ in range(MOST_SEARCHES):
            self.control.progress.begin("searching for wells")
            self.wells = find_wells(self.problem, modes, self.method.normal_modes, self.hints)
            require_symmetry(self.problem, self.wells)
            self.operator = Operator(self.problem, self.wells, self.control.generator)
            estimate, units = self._solve_in_wells(earlier, same_problem, saved)
            lowest_points = self.operator.lowest_points.cpu().numpy()
            if self.control.interrupted or not leads_to_new_well(self.problem, self.wells, modes, lowest_points):
                return estimate, units
            self.hints += lowest_points.tolist()
            saved = {}
        message = "a mode may be missing: training keeps meeting wells that the search has not found"
        estimate.doubts.append(Doubt("missing mode", message))
        return estimate, units

    def _solve_in_wells(
        self, earlier: Modes | None, same_problem: bool, saved: dict[str, Any]
    ) -> tuple[Estimate, Units]:
        """Go through the stages until one meets the target or raises a doubt. `saved` is a checkpoint, or empty."""
        warm = earlier if isinstance(earlier, MixtureModes) and self._can_start_from(earlier) else None
        stages = self._stages(warm, same_problem)
        self.log: list[Tensor] = []  # each (3, k): a number of steps, and their median values and squared residuals
        cloud = None
        for index in range(saved.get("stage", 0), len(stages)):
            self.stage = stages[index]
            cloud = checkpoint.cloud_of(saved, self.operator, self.power) if saved else self._start(cloud, warm)
            try:
                estimate = self._train(cloud, index, saved)
            except FloatingPointError as cause:
                unknown = np.full(len(cloud.net.mixing), np.nan)
                estimate = Estimate(cloud.net, unknown, {TRUNCATION: unknown}, unknown)
                estimate.doubts.append(Doubt("broke down", f"training broke down: {cause}"))
            if self.control.interrupted or estimate.doubts or estimate.meets(self.k, self.target):
                break
            saved = {}
        assert cloud is not None
        cloud.net.config["k"] = self.k
        cloud.net.config.setdefault("searched", self.wells.as_lists())  # a warm start keeps those it was built for
        estimate.history = self._history()
        estimate.notes += notes_on_statistics(self.problem, self.wells)
        if earlier is not None and warm is None:
            estimate.notes.append("start has other wells, fewer modes or release 0.1.0's network; training began anew")
        return finish(cloud, estimate, self.k, self.stage.evaluation_points, self.method.tol is not None)

    def _can_start_from(self, earlier: MixtureModes) -> bool:
        """Whether an earlier network has all the modes that may now be wanted. Training would not find another well."""
        is_finite = all(weights.isfinite().all() for weights in earlier.state_dict().values())
        built_for = Wells.from_lists(earlier.config["searched"])
        return is_finite and self.k <= earlier.config["k"] and built_for.cover(self.wells, self.problem.domain.symmetry)

    def _stages(self, warm: MixtureModes | None, same_problem: bool) -> list[Stage]:
        """One stage. Unless `steps` is given, a `tol` adds a larger one, and a continued run has that one alone."""
        method = self.method
        width = warm.config["width"] if warm else WIDTH
        points = max(method.points, POINTS_FOR_A_MODE * self.k)
        # Every second point is also projected onto a wall, and both counts must be multiples of GROUPS.
        points = 2 * GROUPS * math.ceil(points / (2 * GROUPS))
        evaluation_points = int(method.evaluation_points * min(1, FULL_ESTIMATE / len(self.problem.domain.symmetry)))
        is_scan = warm is not None and not same_problem
        first = Stage(self._default_steps(), width, points, evaluation_points, stop_at_tol=is_scan)
        if method.steps is not None:
            stages = [replace(first, steps=method.steps)]
        elif warm and same_problem:
            stages = [first.larger()]
        else:
            stages = [first] if method.tol is None else [first, first.larger()]
        return [replace(stage, width=method.width or stage.width) for stage in stages]

    def _default_steps(self) -> int:
        """A step's cost grows with d, k and the numbers of wells and permutations, so `WORK` buys fewer steps."""
        dim = self.problem.domain.dim
        in_one_well = np.clip(WORK / (dim * (50 + max(self.k, dim))), LEAST_STEPS, MOST_STEPS)
        in_one_well = min(in_one_well, max(PASSES_FOR_AN_AXIS * dim, LEAST_PASSES) / len(self.problem.domain.symmetry))
        return max(LOG_EVERY, int(round(in_one_well / max(1, len(self.wells.envelopes) / 2), -2)))

    def _start(self, previous: Cloud | None, warm: MixtureModes | None) -> Cloud:
        """The network and its walkers for this stage: from the `previous` stage, a `warm` start, or the wells."""
        self.control.progress.begin("finding the first modes")
        stage, generator = self.stage, self.control.generator
        walkers = BATCHES * stage.points
        if previous is None and warm is not None:
            net = warm.to(generator.device)
            net.domain = self.operator.domain
            previous = Cloud(self.operator, net, net.walkers(generator), self.power)
        if previous is not None:
            cloud = start.widened(previous, max(stage.width, previous.net.config["width"]), walkers)
        else:
            batches = int(np.clip(stage.steps // 30, 4, 32))  # a short run should not spend its time on the start
            switches = self.method.own_exponents, self.method.normal_modes
            cloud = ground_states(self.operator, walkers, self.power, batches // 2, *switches)
            cloud = start.network_for_modes(cloud, self.k, self.method.spare, stage.width, 2 * batches)
        cloud.burn_in(8)
        return cloud

    def _train(self, cloud: Cloud, index: int, saved: dict[str, Any]) -> Estimate:
        """Train until the stage ends, or until an estimate meets the target."""
        control, stage, method = self.control, self.stage, self.method
        trainer = Trainer(cloud, self.k, method.learning_rate, method.estimator, method.optimizer)
        if saved:
            self.log = checkpoint.resume(saved, trainer)
        recent: list[Tensor] = []  # what `Trainer.step` has given since the log's last entry
        last_values = torch.zeros(0, self.k)
        next_estimate = 0
        with control.stoppable():
            for step in control.steps(saved.get("step", 0), stage.steps, "training"):
                recent.append(trainer.step(step, stage.steps))
                control.report(lambda: self.operator.zero + self.operator.unit * recent[-1][0])
                if control.checkpoint_due():
                    state = checkpoint.state_of(trainer, index, step + 1, self.log)
                    control.save(self.identity, state | {"hints": self.hints})
                if (step + 1) % LOG_EVERY and step + 1 not in (FIRST_STEPS, stage.steps):
                    continue

                last_values = torch.stack(recent)[:, 0]
                values, squares = torch.stack(recent).median(0).values.cpu()
                self.log.append(torch.stack([torch.full_like(values, len(recent)), values, squares]))
                recent.clear()
                if next_estimate <= step < stage.steps - 1 and self._may_meet_target(values.numpy(), squares.numpy()):
                    estimate = self._estimate(cloud, final=False)
                    if estimate.meets(self.k, self.target):
                        return self._checked(cloud, estimate, last_values)
                    next_estimate = step + stage.steps // 4  # so at most four fail
        return self._checked(cloud, self._estimate(cloud, final=True), last_values)

    def _may_meet_target(self, values: np.ndarray, squares: np.ndarray) -> bool:
        """A cheap guess at the bar, from the squared residuals, since an estimate takes seconds.

        The approximation error is about ‖r‖² over a gap of one quantum, and a standard error about ‖r‖/√points.
        """
        noise = DEVIATIONS * math.sqrt(squares.max() / self.stage.evaluation_points)
        return squares.max() + noise < self.target * spectrum_scale(values + self.operator.shift)

    def _estimate(self, cloud: Cloud, final: bool) -> Estimate:
        points = INTERRUPTED_POINTS if final and self.control.interrupted else self.stage.evaluation_points
        with self.control.progress.aside("estimating the errors"):
            return estimate_error(cloud, self.k, points, self.target, final, self.stage.stop_at_tol and not final)

    def _checked(self, cloud: Cloud, estimate: Estimate, last_values: Tensor) -> Estimate:
        """The estimate, with a doubt for each independent value that contradicts it."""
        self.control.progress.begin("checking the estimate")
        estimate.doubts += contradictions(cloud, estimate, self.k, last_values)
        return estimate

    def _history(self) -> dict[str, np.ndarray]:
        """The log, as `Result.history` has it."""
        if not self.log:
            return {}
        steps, values, squares = torch.stack(self.log).transpose(0, 1).numpy()
        values = values + self.operator.shift
        return {"step": steps[:, 0].cumsum().astype(int), "eigenvalues": values, "residuals": np.sqrt(squares)}
