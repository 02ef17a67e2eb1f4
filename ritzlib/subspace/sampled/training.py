"""Minimise the sum of the Ritz values over the network's weights.

Without any one of the heuristics below, some short run ends with an error bar about twice as large, or more.
"""

import math
from functools import reduce

import torch
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.numerics.soap import Soap
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.network import Inputs
from ritzlib.subspace.sampled.operator import Applied, Batch
from ritzlib.subspace.sampled.ritz import schur_pairs

# A spare's own factor trains at any weight in the loss, but it must not pull at the layers that all modes share.
SPARE_WEIGHT = 0.003
# One point near a singularity, or in a narrow well, would otherwise steer a step. The final estimate clips nothing.
CLIP = 10  # times the root mean square of a residual
# The most that a step may change a normalised Ritz function, so that the walkers can follow. Atoms need this.
LONGEST_MOVE = 0.03
# Good modes need small steps, so the learning rate goes with the root of the residual.
REFERENCE_RESIDUAL = 1e-3  # in quanta; there the rate is the method's `learning_rate`
MOST_SPEED_UP = 5  # times that rate; an atom's first residuals would ask for far more
# Where a problem separates, the start is nearly the answer, and the steps' noise would spoil it. See `WarmUp`.
FIRST_STEPS = 10  # that measure the start's residual
FIRST_FACTOR = 0.01  # on the learning rate during those steps, so that they leave the start as it is
RAMP_STEPS = 10  # in which that factor may grow e-fold
POOR_START = 1e-3  # above this first mean ‖r‖², always rise to the full rate; holding back stalls a triple well


class WarmUp:
    """A factor on the learning rate, at most one, which keeps the steps' noise from spoiling a good start.

    It grows while the squared residuals are below twice those of the start, and shrinks while they are above. It always
    grows while it is below a floor, the start's squared residuals over `POOR_START`.
    """

    def __init__(self) -> None:
        self.factor = FIRST_FACTOR
        self.log_start = 0.0  # the mean of `log_square` over the first steps

    def update(self, step: int, log_square: float) -> None:
        """Take in the logarithm of this step's mean squared residual."""
        if step < FIRST_STEPS:
            self.log_start += log_square / FIRST_STEPS
        else:
            floor = math.exp(self.log_start) / POOR_START
            margin = 1 if self.factor < floor else min(1, self.log_start + math.log(2) - log_square)
            self.factor = min(1, self.factor * math.exp(margin / RAMP_STEPS))


def ritz_residuals(applied: Applied, at_least: int = 0) -> tuple[Tensor, Tensor, Tensor]:
    """On one batch: the Ritz values (m,), their vectors C (count, m), and their residuals (n, m) at the points.

    Inside, a residual is Hu less its part in the span of U. On a wall it is the flux n·A∇u + αu.
    """
    K, M = applied.matrices()
    _, C = schur_pairs(K, M, at_least=at_least)
    projected = C.T @ K @ C
    residuals = applied.HU @ C
    residuals[: applied.inside] -= applied.U[: applied.inside] @ (C @ projected)
    return projected.diagonal(), C, residuals


class Trainer:
    """Descends on θ_1 + … + θ_k, and a little of the spare values, for the network of a `cloud`.

    `learning_rate`, `estimator` and `optimizer` are the settings of `Subspace`.
    """

    def __init__(self, cloud: Cloud, k: int, learning_rate: float, estimator: str, optimizer: str) -> None:
        self.cloud, self.net, self.operator = cloud, cloud.net, cloud.operator
        self.k, self.learning_rate, self.estimator = k, learning_rate, estimator
        self.loss_weights = torch.where(torch.arange(len(self.net.mixing)) < k, 1, SPARE_WEIGHT).to(self.net.mixing)
        self.optimizer = (Soap if optimizer == "soap" else torch.optim.Adam)(self.net.parameters(), 0.0)
        self.warm_up = WarmUp()

    def step(self, step: int, steps: int) -> Tensor:
        """Take this one of so many steps. Returns its k lowest Ritz values and their squared residuals, as (2, k)."""
        batch = self.cloud.training_batch()
        inputs = [self.operator.input_jets(self.net, x) for x in self.net.symmetry.images(batch.x)]
        with torch.no_grad():
            applied = self.operator.apply(self.net, batch, inputs)
            values, C, residuals = ritz_residuals(applied, at_least=self.k)
        squares = residuals.square().sum(0)[: self.k]

        if self.estimator == "residual":
            loss = self._residual_loss(batch, inputs, C, residuals)
        else:
            loss = self._gradient_form_loss(batch)
        self.net.zero_grad()
        loss.backward()

        bounded_squares = squares.clamp(1e-20, 1e4)  # their logarithms are averaged, and must be finite
        self.cloud.remember(bounded_squares)
        self.warm_up.update(step, float(bounded_squares.mean().log()))
        self.optimizer.param_groups[0]["lr"] = self._full_rate() * self.warm_up.factor * (1 - step / steps)
        self._bounded_step(batch, inputs, applied, C)

        self.cloud.follow(C, self.k, applied, batch)
        # The loss ignores a common factor, which would therefore drift until float32 overflows.
        self.cloud.rescale(applied.U[: batch.inside].square().sum(0).mean().rsqrt())
        return torch.stack([values[: self.k], squares])

    def _residual_loss(self, batch: Batch, inputs: list[list[Inputs]], C: Tensor, residuals: Tensor) -> Tensor:
        """A linear function of U that has the loss's gradient.

        A Ritz value changes by δθ_j = 2 ∫ρ r_j δu_j, for its residual r_j. So the derivatives of u are needed only to
        find r_j, and the backward pass goes through the values alone.
        """
        limits = CLIP * residuals.square().mean(0).sqrt()
        gradient = 2 * residuals.clamp(-limits, limits) @ (C * self.loss_weights[: C.shape[1]]).T
        U = self._values(batch, inputs)
        return (gradient.T.to(U) * U).sum()

    def _gradient_form_loss(self, batch: Batch) -> Tensor:
        """The same for the usual estimator of K, from δθ = cᵀ(δK − θ δM)c. It must differentiate ∇u as well."""
        K, M = self.operator.gradient_form(self.net, batch)
        values, C = rayleigh_ritz(K.detach(), M.detach())
        return self.loss_weights[: len(values)] @ (C * (K @ C - M @ C * values)).sum(0)

    def _full_rate(self) -> float:
        """The learning rate for the recent residuals, before the warm-up and the decay to zero."""
        residual = math.sqrt(self.cloud.log_squares.exp().mean())
        return self.learning_rate * min(MOST_SPEED_UP, math.sqrt(residual / REFERENCE_RESIDUAL))

    @torch.no_grad()
    def _bounded_step(self, batch: Batch, inputs: list[list[Inputs]], applied: Applied, C: Tensor) -> None:
        """The optimiser's step, shortened if it changes some Ritz function by more than `LONGEST_MOVE`."""
        before = [weights.clone() for weights in self.net.parameters()]
        self.optimizer.step()
        changes = (self._values(batch, inputs).T - applied.U)[: batch.inside] @ C
        longest = float(changes.norm(dim=0).max())
        if not math.isfinite(longest):
            raise FloatingPointError("a step made the network overflow; lower learning_rate")
        if longest > LONGEST_MOVE:
            for weights, old in zip(self.net.parameters(), before):
                weights.lerp_(old, 1 - LONGEST_MOVE / longest)

    def _values(self, batch: Batch, inputs: list[list[Inputs]]) -> Tensor:
        """Uᵀ (count, n), from a forward pass without derivatives. The `inputs` go by permutation, and then by well."""
        return self.net.symmetry.project(self._unprojected(batch, at_image) for at_image in inputs)

    def _unprojected(self, batch: Batch, inputs: list[Inputs]) -> Tensor:
        by_well = (well(jets.values(), batch.terms.log_scale) for well, jets in zip(self.net.wells, inputs))
        return reduce(torch.add, by_well)
