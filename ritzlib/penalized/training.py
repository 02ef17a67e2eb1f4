"""One network after another descends the loss, each with the earlier ones frozen."""

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ritzlib.numerics import blocks
from ritzlib.numerics.control import Control, Identity
from ritzlib.numerics.forms import Forms
from ritzlib.numerics.soap import Soap
from ritzlib.numerics.tensors import seeded
from ritzlib.own.network import trainable
from ritzlib.own.optimizer import build_optimizer, take_step
from ritzlib.penalized import terms
from ritzlib.penalized.history import History
from ritzlib.penalized.modes import new_modes
from ritzlib.penalized.network import trace, value
from ritzlib.penalized.penalties import choose_penalties
from ritzlib.penalized.points import Points, bubble_sampler, draw_forms
from ritzlib.penalized.restart import Target, fit, lower_function
from ritzlib.penalized.settings import Settings
from ritzlib.penalized.trial_space import TrialSpace, sampler_following
from ritzlib.problem import Problem

OPTIMIZERS: dict[str, Any] = {"soap": Soap, "adam": torch.optim.Adam}
WARMUP_STEPS = 50  # while the optimiser's running means are still noisy
LARGEST_GRADIENT = 10  # for SOAP, whose bases would remember one wild batch for a hundred steps
LATE = 0.6  # the share of the steps after which training counts as late; the penalties are final by then


class Evaluation(NamedTuple):
    """L in the energy unit, a(u,u) and ‖u‖², and each interior point's share (n,) of the gradient term and the norm."""

    loss: Tensor
    energy: Tensor
    norm: Tensor
    importance: Tensor


class Training:
    """Trains the k networks of `modes`. `identity` names the run in its checkpoints."""

    def __init__(self, problem: Problem, settings: Settings, control: Control, identity: Identity) -> None:
        self.problem, self.settings, self.control, self.identity = problem, settings, control, identity
        self.first_sampler = bubble_sampler(problem, control.generator)
        self.penalties = choose_penalties(problem, settings, self.first_sampler)
        with self._own_randomness():
            self.points = Points(problem, settings, self.penalties.eps1, self.penalties.mean_mass, control.generator)
        self.modes = new_modes(problem, settings, self.penalties, self.first_sampler)
        self.networks = list(self.modes.networks)
        self.norms: list[Tensor] = []  # the ‖ξ_i‖ of the frozen networks
        self.starting_weights = [deepcopy(net.state_dict()) for net in self.networks]
        self.snapshots = deepcopy(self.modes.networks)  # each network as it was when its late training began
        self.history = History(settings.k, control.generator.device)
        self.restarts = [0] * settings.k  # of each network, so far

    def run(self, saved: dict[str, Any]) -> None:
        """Train all the networks, or those that the `saved` state of a checkpoint has left."""
        first = saved.get("mode", 0)
        if saved:
            self._resume(saved)
        with self.control.stoppable():
            for j in range(first, self.settings.k):
                self.train(j, saved if j == first else {})
                while (target := self._lower_function(j)) is not None:
                    self._restart(j, target)

    def train(self, j: int, saved: dict[str, Any]) -> None:
        """Minimise L_(j+1) over network j."""
        optimizer, rates = self._begin(j, saved)
        steps = self.settings.steps[j]
        for step in self.control.steps(saved.get("step", 0), steps, f"mode {j + 1} of {self.settings.k}"):
            with self._own_randomness(j, step):
                forms, eps2 = self.points.batch(), self.penalties.eps2
                if self.settings.schedule:
                    wall_factor, eps2 = self.penalties.scheduled(step, steps)
                    forms.penalty = forms.penalty * wall_factor
                    _set_rates(optimizer, rates, step, steps)
                found = self._descend(j, optimizer, forms, eps2)
            if step == int(LATE * steps):
                self.snapshots[j].load_state_dict(self.networks[j].state_dict())
            if self.points.adaptive:
                self.points.follow(found.importance, step)
            self.history.add(j, step, steps, found.energy, found.norm)
            self.control.report(self.history.latest)
            if self.control.checkpoint_due():
                self._save(j, step + 1, optimizer)

    def evaluate(self, j: int, forms: Forms, eps2: float) -> Evaluation:
        """L_(j+1) on a batch. Its gradient is added to the parameters of network j."""
        domain, loss = self.problem.domain, self.settings.loss or terms.paper_loss

        def integrate(block: Forms) -> tuple[Tensor, Tensor]:
            u, grad, on_wall = trace(self.networks[j], domain, block.x, block.wall_x)
            grad = block.with_drift(u, grad)
            with torch.no_grad():
                earlier = [value(xi, domain, block.x).double() / norm for xi, norm in zip(self.networks, self.norms)]
                shares = torch.stack([terms.gradient_term(block, grad), block.mass * u**2], 1)
            return torch.hstack(terms.integrals(block, u, grad, on_wall, earlier)), shares

        def scaled_loss(integrals: Tensor) -> Tensor:
            energy, norm, overlaps = integrals[0], integrals[1], integrals[2:]
            return loss(energy - self.penalties.shift * norm, norm, overlaps, eps2) / self.penalties.energy_unit

        L, integrals, shares = blocks.backward(scaled_loss, integrate, blocks.split(forms, self.settings.width))
        return Evaluation(L, integrals[0], integrals[1], (shares / shares.sum(0)).sum(1))

    def _descend(self, j: int, optimizer: Optimizer, forms: Forms, eps2: float) -> Evaluation:
        """One step of the optimiser on this batch. Returns its first evaluation, which has not yet fitted the batch."""
        evaluations = []

        def set_gradients() -> Tensor:
            optimizer.zero_grad()
            evaluations.append(self.evaluate(j, forms, eps2))
            if self.settings.optimizer == "soap":
                nn.utils.clip_grad_norm_(self.networks[j].parameters(), LARGEST_GRADIENT)
            return evaluations[-1].loss

        take_step(optimizer, set_gradients)
        return evaluations[0]

    def _begin(self, j: int, saved: dict[str, Any]) -> tuple[Optimizer, list[Any]]:
        """Set the `norms` and the sampler for network j, and give its optimiser with the full learning rates."""
        optimizer, sampler = self._new_optimizer(j), self.points.sampler
        rates = [group.get("lr") for group in optimizer.param_groups]
        if saved:
            optimizer.load_state_dict(saved["optimizer"])
            sampler.probabilities, sampler.observed, self.norms = saved["sampler"]
        else:
            self.norms = [self._norm(xi) for xi in self.networks[:j]]
            if self.points.adaptive:
                sampler.use(self.first_sampler.probabilities)
        return optimizer, rates

    def _new_optimizer(self, j: int) -> Optimizer:
        kind, parameters = self.settings.optimizer, trainable(self.networks[j])
        if isinstance(kind, str):
            return OPTIMIZERS[kind](parameters, self.settings.learning_rate)
        with self._own_randomness(j):
            return build_optimizer(kind, parameters)

    @torch.no_grad()
    def _norm(self, net: nn.Module) -> Tensor:
        """‖ξ‖ of a trained network."""
        forms = draw_forms(self.problem, self.first_sampler, 2**15, self.penalties.eps1)
        square = forms.mass @ value(net, self.problem.domain, forms.x).double() ** 2
        return (square / self.penalties.mean_mass).sqrt().clamp_min(1e-30)

    def _lower_function(self, j: int) -> Target | None:
        """The lower function from which network j should start again, if there is one and it may."""
        # A run on a pool must learn from no other points.
        if self.restarts[j] >= self.settings.restarts or self.settings.pool or self.control.interrupted:
            return None
        self.control.progress.begin(f"checking mode {j + 1}")
        networks, eps1 = self.networks[: j + 1], self.penalties.eps1
        sampler = sampler_following(self.problem, eps1, networks, self.control.generator)
        return lower_function(TrialSpace(self.problem, eps1, sampler, networks), self.penalties)

    def _restart(self, j: int, target: Target) -> None:
        self.networks[j].load_state_dict(self.starting_weights[j])
        fit(self.networks[j], self.problem.domain, target, self.settings.steps[j], self.control.generator)
        self.restarts[j] += 1
        self.history.sums[j] = 0
        self.train(j, {})

    def _resume(self, saved: dict[str, Any]) -> None:
        self.control.generator.set_state(saved["generator"].cpu())
        self.modes.load_state_dict(saved["modes"])
        self.snapshots.load_state_dict(saved.get("snapshots") or self.modes.networks.state_dict())
        self.history.sums = saved["log"]
        self.restarts = saved.get("restarts", self.restarts)
        repeated = sum(count * steps for count, steps in zip(self.restarts, self.settings.steps))
        self.control.steps_taken = sum(self.settings.steps[: saved["mode"]]) + repeated + saved["step"]

    def _save(self, j: int, step: int, optimizer: Optimizer) -> None:
        sampler = self.points.sampler
        state = {
            "mode": j,
            "step": step,
            "log": self.history.sums,
            "modes": self.modes.state_dict(),
            "snapshots": self.snapshots.state_dict(),
            "optimizer": optimizer.state_dict(),
            "sampler": (sampler.probabilities, sampler.observed, self.norms),
            "restarts": self.restarts,
            "eps1": self.penalties.eps1,
        }
        self.control.save(self.identity, state)

    def _own_randomness(self, *where: int) -> AbstractContextManager:
        """A user's parts may draw from torch's global generator. Seed it by the run's seed and the place in the run."""
        if not self.settings.has_own_parts:
            return nullcontext()
        generator = self.control.generator
        return seeded(generator.initial_seed(), len(where), *where, device=generator.device)


def _set_rates(optimizer: Optimizer, rates: list[Any], step: int, steps: int) -> None:
    """Each learning rate rises to its full value, and then falls to zero in a straight line."""
    for group, rate in zip(optimizer.param_groups, rates):
        if rate is not None:
            group["lr"] = rate * min(1, (step + 1) / WARMUP_STEPS) * (1 - step / steps)
