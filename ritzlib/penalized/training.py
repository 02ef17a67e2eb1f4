"""One network after another descends the loss, each with the earlier ones frozen."""

import math
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ritzlib.numerics.control import Control, Identity
from ritzlib.numerics.forms import Forms
from ritzlib.numerics.tensors import seeded
from ritzlib.penalized import optimizers
from ritzlib.penalized.gradient import Evaluation, Objective
from ritzlib.penalized.network import NetworkPerMode, ResidualModes, ResidualNet, value
from ritzlib.penalized.own_network import OwnModes, trainable
from ritzlib.penalized.penalties import choose_penalties
from ritzlib.penalized.points import Points, bubble_sampler, draw_forms
from ritzlib.penalized.restart import Target, fit, lower_function
from ritzlib.penalized.terms import paper_loss
from ritzlib.penalized.trial_space import TrialSpace, sampler_following
from ritzlib.problem import Problem

WARMUP_STEPS = 50
LARGEST_GRADIENT = 10  # for SOAP, whose bases would remember one wild batch for a hundred steps
HISTORY_ROWS = 100
LATE = 0.6  # the share of the steps after which training counts as late; the penalties are final by then


class Training:
    """Trains `modes` for a `Penalized` whose sizes are filled in. `identity` names the run in its checkpoints."""

    def __init__(self, problem: Problem, k: int, method: Any, control: Control, identity: Identity) -> None:
        self.problem, self.method, self.control, self.identity = problem, method, control, identity
        self.steps = method.steps[:k] if isinstance(method.steps, tuple) else (method.steps,) * k
        self.guide = bubble_sampler(problem, control.generator)
        eps1, eps2 = method.boundary_penalty, method.constraint_penalty
        self.penalties = choose_penalties(problem, k, eps1, eps2, method.schedule, self.guide)
        with self._own_randomness():
            self.points = Points(problem, method, self.penalties.eps1, self.penalties.mean_mass, control.generator)
        self.modes = self._new_modes(k)
        self.starting_weights = [deepcopy(net.state_dict()) for net in self.modes.networks]
        self.snapshots = deepcopy(self.modes.networks)  # each network as it was when its late training began
        self.history = History(k, control.generator.device)
        self.restarts = [0] * k  # of each network, so far

    def run(self, saved: dict[str, Any]) -> None:
        """Train all the networks, or those that the `saved` state of a checkpoint has left."""
        first = saved.get("mode", 0)
        if saved:
            self._resume(saved)
        with self.control.stoppable():
            for j in range(first, len(self.steps)):
                self.train(j, saved if j == first else {})
                while (target := self._lower_function(j)) is not None:
                    self.modes.networks[j].load_state_dict(self.starting_weights[j])
                    fit(self.modes.networks[j], self.problem.domain, target, self.control.generator)
                    self.restarts[j] += 1
                    self.history.sums[j] = 0
                    self.train(j, {})

    def train(self, j: int, saved: dict[str, Any]) -> None:
        """Minimise L_(j+1) over network j."""
        objective, optimizer, rates = self._begin(j, saved)
        steps, label = self.steps[j], f"mode {j + 1} of {len(self.steps)}"
        for step in self.control.steps(saved.get("step", 0), steps, label):
            with self._own_randomness(j, step):
                forms, eps2 = self.points.batch(), self.penalties.eps2
                if self.method.schedule:
                    wall_factor, eps2 = self.penalties.scheduled(step, steps)
                    forms.penalty = forms.penalty * wall_factor
                    _set_rates(optimizer, rates, step, steps)
                found = self._descend(objective, optimizer, forms, eps2)
            if step == int(LATE * steps):
                self.snapshots[j].load_state_dict(objective.net.state_dict())
            if self.points.adaptive:
                self.points.follow(found.importance, step)
            self.history.add(j, step, steps, found)
            self.control.report(self.history.latest)
            if self.control.checkpoint_due():
                self._save(j, step + 1, objective, optimizer)

    def _descend(self, objective: Objective, optimizer: Optimizer, forms: Forms, eps2: float) -> Evaluation:
        """One step of the optimiser on this batch. Returns its first evaluation, which has not yet fitted the batch."""
        evaluations = []

        def set_gradients() -> Tensor:
            optimizer.zero_grad()
            evaluations.append(objective.backward(forms, eps2))
            if self.method.optimizer == "soap":
                nn.utils.clip_grad_norm_(objective.net.parameters(), LARGEST_GRADIENT)
            return evaluations[-1].loss

        optimizers.step(optimizer, set_gradients)
        return evaluations[0]

    def _begin(self, j: int, saved: dict[str, Any]) -> tuple[Objective, Optimizer, list[Any]]:
        """Network j's loss, optimiser and full learning rates: new, or as a checkpoint left them."""
        net, earlier, sampler = self.modes.networks[j], list(self.modes.networks)[:j], self.points.sampler
        with self._own_randomness(j):
            optimizer = optimizers.build(self.method.optimizer, trainable(net), self.method.learning_rate)
        rates = [group.get("lr") for group in optimizer.param_groups]
        if saved:
            optimizer.load_state_dict(saved["optimizer"])
            sampler.probabilities, sampler.observed, lengths = saved["sampler"]
        else:
            lengths = [self._length(xi) for xi in earlier]
            if self.points.adaptive:
                sampler.use(self.guide.probabilities)
        loss = self.method.loss or paper_loss
        objective = Objective(net, earlier, lengths, loss, self.problem.domain, self.penalties, self.method.width)
        return objective, optimizer, rates

    def _lower_function(self, j: int) -> Target | None:
        """The lower function from which network j should start again, if there is one and it may."""
        # A run on a pool must learn from no other points.
        if self.restarts[j] >= self.method.restarts or self.method.pool or self.control.interrupted:
            return None
        networks, eps1 = list(self.modes.networks)[: j + 1], self.penalties.eps1
        sampler = sampler_following(self.problem, eps1, networks, self.control.generator)
        return lower_function(TrialSpace(self.problem, eps1, sampler, networks), self.penalties)

    def _resume(self, saved: dict[str, Any]) -> None:
        self.control.generator.set_state(saved["generator"].cpu())
        self.modes.load_state_dict(saved["modes"])
        self.snapshots.load_state_dict(saved.get("snapshots") or self.modes.networks.state_dict())
        self.history.sums = saved["log"]
        self.restarts = saved.get("restarts", self.restarts)
        repeated = sum(count * steps for count, steps in zip(self.restarts, self.steps))
        self.control.steps_taken = sum(self.steps[: saved["mode"]]) + repeated + saved["step"]

    def _save(self, j: int, step: int, objective: Objective, optimizer: Optimizer) -> None:
        sampler = self.points.sampler
        state = {"mode": j, "step": step, "log": self.history.sums, "modes": self.modes.state_dict()}
        state |= {"optimizer": optimizer.state_dict(), "restarts": self.restarts, "eps1": self.penalties.eps1}
        state["snapshots"] = self.snapshots.state_dict()
        state["sampler"] = (sampler.probabilities, sampler.observed, objective.lengths)
        self.control.save(self.identity, state)

    def _new_modes(self, k: int) -> NetworkPerMode:
        """k networks with their starting weights."""
        domain, method, generator = self.problem.domain, self.method, self.control.generator
        dirichlet = self.problem.dirichlet.tolist() if self.penalties.eps1 == math.inf else None
        modes: NetworkPerMode
        if method.network is not None:
            modes = OwnModes(domain, k, generator.initial_seed(), method.network, dirichlet)
        else:
            modes = ResidualModes(domain, k, method.width, method.depth, dirichlet)
            gain = 0.3 / self._bubble_widths()
            for j in range(k):
                modes.networks[j] = net = ResidualNet(domain.dim, method.width, method.depth, generator)
                if method.start == "squares":
                    net.start_on_squares(gain, constant=1.0 if j == 0 else 0.0)
        modes.amplitude.fill_(math.exp(-domain.log_volume / 2) / math.sqrt(self.penalties.mean_mass))
        return modes.to(generator.device)

    def _bubble_widths(self) -> Tensor:
        """The root mean square (d,) of each of the network's inputs, in the square of the domain's bubble."""
        domain, (x, weights) = self.problem.domain, self.guide.interior(4096)
        mass = weights * domain.bubble(x, self.problem.dirichlet) ** 2
        return (mass @ domain.to_unit(x).square() / mass.sum()).sqrt().float()

    @torch.no_grad()
    def _length(self, net: nn.Module) -> Tensor:
        """‖ξ‖ of a trained network."""
        forms = draw_forms(self.problem, self.guide, 2**15, self.penalties.eps1)
        norm = forms.mass @ value(net, self.problem.domain, forms.x).double() ** 2
        return (norm / self.penalties.mean_mass).sqrt().clamp_min(1e-30)

    def _own_randomness(self, *where: int) -> AbstractContextManager:
        """A user's parts may draw from torch's global generator. Seed it by the run's seed and the place in the run."""
        if not self.method.has_own_parts:
            return nullcontext()
        generator = self.control.generator
        return seeded(generator.initial_seed(), len(where), *where, device=generator.device)


def _set_rates(optimizer: Optimizer, rates: list[Any], step: int, steps: int) -> None:
    """Each learning rate rises to its full value, and then falls to zero in a straight line."""
    for group, rate in zip(optimizer.param_groups, rates):
        if rate is not None:
            group["lr"] = rate * min(1, (step + 1) / WARMUP_STEPS) * (1 - step / steps)


class History:
    """For each network and each of HISTORY_ROWS stretches of its training: the sums of a(u,u) and of ‖u‖² over the
    batches, their number, and the last step."""

    def __init__(self, k: int, device: torch.device) -> None:
        self.sums = torch.zeros(k, HISTORY_ROWS, 4, dtype=torch.float64, device=device)

    def add(self, j: int, step: int, steps: int, found: Evaluation) -> None:
        row = self.sums[j, step * HISTORY_ROWS // steps]
        row[:3] += torch.stack([found.energy, found.norm, torch.ones_like(found.norm)])
        row[3].fill_(step + 1)  # an assignment would copy the number to a GPU

    def latest(self) -> np.ndarray:
        """Each network's eigenvalue over its latest stretch, or NaN if it has not begun."""
        sums = self.sums.cpu()
        rows = sums[range(len(sums)), sums[..., 3].argmax(1)]
        return (rows[:, 0] / rows[:, 1]).numpy()

    def as_arrays(self) -> dict[str, np.ndarray]:
        """`Result.history`: arrays (rows, k) of the step, the eigenvalue and ‖ξ‖²."""
        used = self.sums[..., 2].any(0)
        energy, norm, count, step = self.sums[:, used].permute(2, 1, 0).cpu()
        return {"step": step.numpy(), "eigenvalues": (energy / norm).numpy(), "norms": (norm / count).numpy()}
