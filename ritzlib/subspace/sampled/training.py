"""Minimise a weighted sum of the Ritz values over the network's weights."""

import math
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ritzlib.numerics.soap import Soap
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.network import Inputs
from ritzlib.subspace.sampled.operator import Applied, Batch
from ritzlib.subspace.sampled.ritz import schur_pairs

SPARE_WEIGHT = 0.003  # a spare's own factors train at any weight; it must not pull at what all modes share
CLIP = 10  # standard deviations of the residual
LONGEST_MOVE = 0.03  # of a normalised Ritz function in one step
FIRST_STEPS = 10  # that measure the start's residual
CLOSED = 0.01  # the throttle at first
POOR = 1e-3  # a start with these squared residuals is not worth protecting
SMALL_RESIDUAL = 1e-3  # in quanta; there the learning rate is the method's own
FASTEST = 5  # times that rate


class Ritz(NamedTuple):
    """On one batch: the Ritz values (m,), their vectors (count, m), and their residuals (n, m) at the points."""

    values: Tensor
    vectors: Tensor
    residuals: Tensor

    @classmethod
    def of(cls, applied: Applied, K: Tensor, M: Tensor, at_least: int = 0) -> "Ritz":
        """Inside, a residual is Hu less its part in the span. On a wall it is n·A∇u + αu."""
        _, C = schur_pairs(K, M, at_least=at_least)
        within, residuals = C.T @ K @ C, applied.HU @ C
        residuals[: applied.inside] -= applied.U[: applied.inside] @ (C @ within)
        return cls(within.diagonal(), C, residuals)


class Trainer:
    """Steps on θ_1 + … + θ_k, and a little of the spare values, for the network of a `cloud`.

    The gradient of a Ritz value θ_j is 2 ∫ρ r_j δu_j, for the residual r_j. So the derivatives of u are needed only to
    find r_j, and the backward pass goes through the values alone. The usual estimator has no such shortcut.
    """

    def __init__(self, cloud: Cloud, k: int, method: Any) -> None:
        self.cloud, self.net, self.operator, self.k = cloud, cloud.net, cloud.operator, k
        self.weights = torch.where(torch.arange(len(self.net.mixing)) < k, 1, SPARE_WEIGHT).to(self.net.mixing)
        self.loss = self._residual_loss if method.estimator == "residual" else self._usual_loss
        self.rate = method.learning_rate
        self.optimizer: Any = (Soap if method.optimizer == "soap" else torch.optim.Adam)(self.net.parameters(), 0.0)
        self.throttle, self.first_level = CLOSED, 0.0  # see `_learning_rate`

    def step(self, step: int, steps: int) -> Tensor:
        """Returns this batch's k lowest Ritz values and the squared norms of their residuals, as (2, k)."""
        batch = self.cloud.training_batch()
        inputs = self.operator.input_jets(self.net, batch.x)
        loss, applied, ritz = self.loss(batch, inputs)
        self.net.zero_grad()
        loss.backward()
        found = torch.stack([ritz.values, ritz.residuals.square().sum(0)])[:, : self.k]
        squares = found[1].clamp(1e-20, 1e4)
        self.cloud.remember(squares)
        self.optimizer.param_groups[0]["lr"] = self._learning_rate(step, steps, squares)
        self._bounded_step(batch, inputs, applied, ritz.vectors)
        self.cloud.follow(ritz.vectors, self.k, applied, batch)
        # The loss ignores a common factor, which would therefore drift until float32 overflows.
        self.cloud.rescale(applied.U[: batch.inside].square().sum(0).mean().rsqrt())
        return found

    @torch.no_grad()
    def _bounded_step(self, batch: Batch, inputs: list[Inputs], applied: Applied, C: Tensor) -> None:
        """The optimiser's step, cut back if it moves some Ritz function further than the walkers can follow."""
        before = [weights.clone() for weights in self.net.parameters()]
        self.optimizer.step()
        moved = (self._values(batch, inputs).T - applied.U)[: batch.inside] @ C
        longest = float(moved.norm(dim=0).max())
        if not math.isfinite(longest):
            raise FloatingPointError("a step made the network overflow; lower learning_rate")
        if longest > LONGEST_MOVE:
            for weights, old in zip(self.net.parameters(), before):
                weights.lerp_(old, 1 - LONGEST_MOVE / longest)

    def _values(self, batch: Batch, inputs: list[Inputs]) -> Tensor:
        """The weighted functions (count, n), without their derivatives."""
        terms = (well(some.values(), batch.action.log_scale) for well, some in zip(self.net.wells, inputs))
        return reduce(torch.add, terms)

    def _learning_rate(self, step: int, steps: int, squares: Tensor) -> float:
        """It falls to zero in a straight line, and goes with the root of the residual: good modes need small steps.

        Steps add noise, which would spoil a good start. So the `throttle` opens only while the squared residuals stay
        below twice those of the start, and closes when they rise above; the better the start, the further.
        """
        level = float(squares.mean().log())
        if step < FIRST_STEPS:
            self.first_level += level / FIRST_STEPS
        else:
            least = math.exp(self.first_level) / POOR
            room = 1 if self.throttle < least else min(1, self.first_level + math.log(2) - level)
            self.throttle = min(1, self.throttle * math.exp(room / 10))
        residual = math.sqrt(self.cloud.log_squares.exp().mean())
        gain = min(FASTEST, math.sqrt(residual / SMALL_RESIDUAL))
        return self.rate * gain * self.throttle * (1 - step / steps)

    def _residual_loss(self, batch: Batch, inputs: list[Inputs]) -> tuple[Tensor, Applied, Ritz]:
        with torch.no_grad():
            applied = Applied(*self.operator.act(self.net, inputs, batch.action), batch.inside)
            ritz = Ritz.of(applied, *applied.matrices(), self.k)
            # One point near a pole would otherwise steer the step. The final estimate clips nothing.
            limits = CLIP * ritz.residuals.square().mean(0).sqrt()
            slopes = 2 * ritz.residuals.clamp(-limits, limits) @ (ritz.vectors * self.weights[: len(limits)]).T
        U = self._values(batch, inputs)
        return (slopes.T.to(U) * U).sum(), applied, ritz

    def _usual_loss(self, batch: Batch, inputs: list[Inputs]) -> tuple[Tensor, Applied, Ritz]:
        K, M = self.operator.usual_matrices(self.net, batch)
        with torch.no_grad():
            applied = self.operator.apply(self.net, batch)
            values, C = schur_pairs(K, M, turns=0)
            ritz = Ritz.of(applied, *applied.matrices(), self.k)
        return self.weights[: len(values)] @ (C * (K @ C - M @ C * values)).sum(0), applied, ritz
