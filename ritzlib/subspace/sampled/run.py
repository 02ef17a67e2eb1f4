"""A solve on sampled points, from the wells to the estimate. Start reading here.

`locate/wells.py` lists the wells, `ground.py` fits an envelope in each, and `start.py` makes the network for all modes.
`training.py` takes the steps, on the points of `cloud.py`. `bars.py` gives the values and their errors on new points.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.control import Control
from ritzlib.numerics.forms import spectrum_scale
from ritzlib.problem import Problem
from ritzlib.result import Modes
from ritzlib.result.origin import RunIdentity
from ritzlib.subspace.estimate import Estimate, Units
from ritzlib.subspace.locate.wells import Wells, find_wells, leads_to_new_well
from ritzlib.subspace.sampled import checkpoint, start
from ritzlib.subspace.sampled.bars import GROUPS, assess
from ritzlib.subspace.sampled.cloud import BATCHES, Cloud, tempering
from ritzlib.subspace.sampled.confirm import contradictions
from ritzlib.subspace.sampled.ground import ground_states
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Operator
from ritzlib.subspace.sampled.report import finish
from ritzlib.subspace.sampled.training import FIRST_STEPS, Trainer

WIDTH, MOST_WIDTH = 64, 256
POINTS_FOR_A_MODE = 12  # at least, in a batch
MOST_SEARCHES = 3
LOOK_EVERY = 100  # steps; and once at the start, which may be good enough


@dataclass(frozen=True)
class Stage:
    """One course of training, whose learning rate falls to zero, and the estimate after it."""

    steps: int
    width: int
    points: int
    evaluation_points: int
    brief: bool = False  # whether an estimate may end once it meets the target; a scan over a parameter wants speed

    def larger(self) -> "Stage":
        """About four times the work."""
        width = min(self.width * 3 // 2, MOST_WIDTH)
        return Stage(self.steps * 3 // 2, width, 2 * self.points, 6 * self.evaluation_points)


class Run:
    """One solve for k modes with the settings `method`, a `Subspace`, that aims at the error `target`."""

    def __init__(self, problem: Problem, k: int, method: Any, target: float, control: Control) -> None:
        self.k, self.method, self.target, self.control = k, method, target, control
        self.identity = RunIdentity(problem, k, method, control)
        self.problem, self.power = problem, tempering(problem.domain.dim) if method.adaptive else 1.0

    def solve(self, earlier: Modes | None, goes_on: bool) -> tuple[Estimate, Units]:
        """Search, train and estimate. If the walkers have met a well that the search missed, begin again with it.

        `earlier` are the modes to start from. It `goes_on` with them if they were trained on this same problem.
        """
        # glibc keeps freed blocks up to the largest size that it has seen. This saves a page fault for each 4 kB used.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        saved = self.control.restore(self.identity) if self.control.checkpoint else {}
        self.hints: list[list[float]] = saved.get("hints", [])
        for _ in range(MOST_SEARCHES):
            self.wells = find_wells(self.problem, self.k + 2, self.method.normal_modes, self.hints)
            self.operator = Operator(self.problem, self.wells, self.control.generator)
            estimate, units = self._solve_in_wells(earlier, goes_on, saved)
            met, saved = self.operator.lowest_met.cpu().numpy(), {}
            if self.control.interrupted or not leads_to_new_well(self.problem, self.wells, self.k + 2, met):
                return estimate, units
            self.hints += met.tolist()
        estimate.doubts.append("a mode may be missing: training keeps meeting wells that the search has not found")
        return estimate, units

    def _solve_in_wells(self, earlier: Modes | None, goes_on: bool, saved: dict[str, Any]) -> tuple[Estimate, Units]:
        warm = earlier if isinstance(earlier, MixtureModes) and self._suits(earlier) else None
        stages, cloud = self._stages(warm, goes_on), None
        self.log: list[Tensor] = []  # the step, and typical Ritz values and squared residuals before it
        for index in range(saved.get("stage", 0), len(stages)):
            self.stage = stages[index]
            cloud = checkpoint.cloud_of(saved, self.operator, self.power) if saved else self._cloud(cloud, warm)
            try:
                estimate, saved = self._train(cloud, index, saved), {}
            except FloatingPointError as cause:
                unknown = np.full(len(cloud.net.mixing), np.nan)
                estimate = Estimate(cloud.net, unknown, {"window": unknown}, unknown)
                estimate.doubts.append(f"training broke down: {cause}")
            if self.control.interrupted or estimate.doubts or estimate.meets(self.k, self.target):
                break
        assert cloud is not None
        cloud.net.config["k"] = self.k
        cloud.net.config.setdefault("searched", self.wells.as_lists())  # a warm start keeps those it was built for
        estimate.history = self._history()
        if earlier is not None and warm is None:
            estimate.notes.append("start has other wells, fewer modes or release 0.1.0's network; training began anew")
        return finish(cloud, estimate, self.k, self.stage.evaluation_points, self.method.tol is not None)

    def _suits(self, earlier: MixtureModes) -> bool:
        """Whether an earlier network has all the modes that may now be wanted. Training would not find another well."""
        whole = all(weights.isfinite().all() for weights in earlier.state_dict().values())
        built_for = Wells.from_lists(earlier.config["searched"])
        return whole and self.k <= earlier.config["k"] and built_for.cover(self.wells)

    def _stages(self, warm: MixtureModes | None, goes_on: bool) -> list[Stage]:
        """One stage. A `tol` adds a larger one, and a run that `goes_on` has that alone, unless `steps` is given."""
        method, dim = self.method, self.operator.domain.dim
        for_one_well = np.clip(2.4e6 / (dim * (50 + max(self.k, dim))), 1000, 5000)  # steps, in a minute or two
        steps = int(round(for_one_well / max(1, len(self.wells.envelopes) / 2), -2))
        points = max(method.points, POINTS_FOR_A_MODE * self.k)
        points = 2 * GROUPS * math.ceil(points / (2 * GROUPS))
        first = Stage(steps, warm.config["width"] if warm else WIDTH, points, method.evaluation_points)
        first = replace(first, brief=warm is not None and not goes_on)
        if method.steps is not None:
            stages = [replace(first, steps=method.steps)]
        elif warm and goes_on:
            stages = [first.larger()]
        else:
            stages = [first] if method.tol is None else [first, first.larger()]
        return [replace(stage, width=method.width or stage.width) for stage in stages]

    def _cloud(self, before: Cloud | None, warm: MixtureModes | None) -> Cloud:
        """The network and its walkers for this stage: from the stage `before`, a `warm` start, or the wells."""
        stage, generator = self.stage, self.control.generator
        if before is None and warm is not None:
            net = warm.to(generator.device)
            net.domain = self.operator.domain
            before = Cloud(self.operator, net, net.walkers(generator), self.power)
        if before is not None:
            cloud = start.grown(before, max(stage.width, before.net.config["width"]), BATCHES * stage.points)
        else:
            batches = int(np.clip(stage.steps // 30, 4, 32))
            cloud = ground_states(
                self.operator, BATCHES * stage.points, self.power, batches // 2, self.method.own_exponents
            )
            cloud = start.network_for_modes(cloud, self.k, self.method.spare, stage.width, 2 * batches)
        cloud.settle(8)
        return cloud

    def _train(self, cloud: Cloud, index: int, saved: dict[str, Any]) -> Estimate:
        """Train until the stage ends, or until an estimate meets the target."""
        control, stage, trainer = self.control, self.stage, Trainer(cloud, self.k, self.method)
        recent, last_steps, next_look = [], torch.zeros(0, 2, self.k), 0
        points = stage.evaluation_points
        if saved:
            self.log = checkpoint.resume(saved, trainer)
        with control.stoppable():
            for step in control.steps(saved.get("step", 0), stage.steps, "training"):
                recent.append(trainer.step(step, stage.steps))
                control.report(lambda: self.operator.zero + self.operator.unit * recent[-1][0])
                if control.checkpoint_due():
                    state = checkpoint.state_of(trainer, index, step + 1, self.log)
                    control.save(self.identity, state | {"hints": self.hints})
                if (step + 1) % LOOK_EVERY and step + 1 not in (FIRST_STEPS, stage.steps):
                    continue
                last_steps = torch.stack(recent)
                typical = last_steps.median(0).values.cpu()
                self.log.append(torch.cat([torch.full_like(typical[:1], len(recent)), typical]))
                recent.clear()
                if next_look <= step < stage.steps - 1 and self._is_promising(*typical.numpy()):
                    estimate = assess(cloud, self.k, points, self.target, final=False, brief=stage.brief)
                    if estimate.meets(self.k, self.target):
                        return self._checked(cloud, estimate, last_steps)
                    next_look = step + stage.steps // 4
        points = 2**14 if control.interrupted else points
        return self._checked(cloud, assess(cloud, self.k, points, self.target, final=True), last_steps)

    def _checked(self, cloud: Cloud, estimate: Estimate, last_steps: Tensor) -> Estimate:
        """With a doubt for each independent value that contradicts it. `last_steps` holds what `Trainer.step` gave."""
        estimate.doubts += contradictions(cloud, estimate, self.k, last_steps[:, 0])
        return estimate

    def _is_promising(self, values: np.ndarray, squares: np.ndarray) -> bool:
        """Whether residuals of this size could meet the target, which it takes seconds to find out."""
        noise = 6 * math.sqrt(squares.max() / self.stage.evaluation_points)
        return squares.max() + noise < self.target * spectrum_scale(values + self.operator.zero / self.operator.unit)

    def _history(self) -> dict[str, np.ndarray]:
        if not self.log:
            return {}
        steps, values, squares = torch.stack(self.log).transpose(0, 1).numpy()
        values = values + self.operator.zero / self.operator.unit
        return {"step": steps[:, 0].cumsum().astype(int), "eigenvalues": values, "residuals": np.sqrt(squares)}
