"""The points for training and for the final estimate: Metropolis walkers on q = (ρ Σ_j a_j u_j²)^τ.

The u_j are the network's current Ritz functions, and a_j sets each one's share of the points. The power τ < 1 widens
the density (*tempering*). A point has the weight 1/q, so that sums over the walkers estimate ∫f divided by ∫q.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ritzlib.numerics.walkers import Walkers
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Applied, Batch, Operator

BATCHES = 4  # into which the walkers are split; they move all at once, which spreads the cost of the calls
FIT_EVERY = 4  # moves in training, from one fit of the walkers' mixture to the next
MOVES = 2  # of each walker, from one point of an estimate to the next
LEAST_SHARE = 0.1  # the least a_j, relative to the mean over the wanted modes; a spare mode gets this
AVERAGED_STEPS = 20  # in the running mean of the residuals
AT_ONCE = 2048  # points through the network


def log_weights_of(log_q: Tensor) -> Tensor:
    """log 1/(nq) for n walkers. One that began where q is zero, and has not left yet, counts for nothing."""
    return (-log_q - math.log(len(log_q))).where(log_q.isfinite(), -math.inf)


class Cloud:
    """A network `net`, the `operator` that is applied to it, and `walkers` on its density q with τ = `power`."""

    def __init__(self, operator: Operator, net: MixtureModes, walkers: Walkers, power: float) -> None:
        self.operator, self.net, self.walkers, self.power = operator, net, walkers, power
        self.followed = net.mixing.clone()  # (count, m): its columns combine the network's functions into √a_j u_j
        self.log_squares = torch.zeros(0)  # (k,): running means of the logarithms of the squared residuals
        self.moves = 0  # in training, since the last burn-in
        self.log_q = torch.zeros(0)  # at the walkers, after the last of those moves
        self.waiting: list[tuple[Tensor, Tensor]] = []  # that move's points and log weights, in batches not yet used

    @torch.no_grad()
    def log_density(self, x: Tensor) -> Tensor:
        """log q (n,) at any points. It is −∞ outside the domain, and so far out that float32 overflows."""
        log_measure = self.operator.log_measure(x)
        parts = zip(x.split(AT_ONCE), log_measure.split(AT_ONCE))
        u = torch.cat([self.net.functions(*part) for part in parts]) @ self.followed
        log_q = self.power * u.square().sum(1).log()
        return log_q.where(log_q.isfinite(), -math.inf)

    def burn_in(self, rounds: int) -> None:
        """Burn in the walkers, after q has changed much."""
        self.walkers.burn_in(self.log_density, rounds)
        self.moves = 0
        self.waiting = []

    def remember(self, squares: Tensor) -> None:
        """Add the squared residuals (k,) on one batch to their running means."""
        logs = squares.log()
        self.log_squares = self.log_squares.lerp(logs, 1 / AVERAGED_STEPS) if len(self.log_squares) else logs

    @torch.no_grad()
    def follow(self, C: Tensor, k: int, applied: Applied, batch: Batch) -> None:
        """Make q the density of the Ritz functions with the vectors C (count, m), of which the first k are wanted.

        Tempering favours a diffuse mode, so a_j = share_j / (∫(ρu_j²)^τ)^(1/τ) gives each the same mass. The shares go
        with the squared residuals, since a mode with a larger residual has noisier integrals.
        """
        squares = (applied.U[: batch.inside] @ C).square()
        log_weights = batch.log_weights[: batch.inside]
        integrals = ((1 - self.power) * log_weights).exp() @ squares**self.power
        shares = torch.where(torch.arange(C.shape[1], device=C.device) < k, 1, LEAST_SHARE)
        if 0 < len(self.log_squares) <= len(shares):
            shares[:k] = (k * self.log_squares.softmax(0)).clamp(min=LEAST_SHARE)
        followed = C * (shares * (integrals[:k].mean() / integrals) ** (1 / self.power)).sqrt()
        if followed.isfinite().all() and followed.numel():
            self.followed = followed

    @torch.no_grad()
    def rescale(self, factor: Tensor) -> None:
        """Multiply the network's functions by this factor. The modes and the walkers' density stay as they are."""
        for well in self.net.wells:
            well.offsets += factor.log()
        self.net.mixing /= factor
        self.followed = self.followed / factor

    def training_batch(self) -> Batch:
        """The next batch of the walkers, which move once all have been used.

        q changes little in a step, so its values at the old points are computed anew only when the mixture is fitted.
        """
        if not self.waiting:
            refit = self.moves % FIT_EVERY == 0
            self.log_q = self.walkers.move(self.log_density, 1, None if refit else self.log_q)
            self.waiting = self._in_batches(self.log_q)
            self.moves += 1
            if refit:
                self.walkers.adapt()
        return self.operator.batch(*self.waiting.pop())

    def batches(self) -> Iterator[Batch]:
        """Endless batches for exact averages, during which the network must stay as it is."""
        log_q = None
        while True:
            log_q = self.walkers.move(self.log_density, MOVES, log_q)
            yield from (self.operator.batch(*part) for part in self._in_batches(log_q))

    def _in_batches(self, log_q: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The walkers' points and the logarithms of their weights, for each of the `BATCHES`."""
        log_weights = log_weights_of(log_q) + math.log(BATCHES)
        return list(zip(self.walkers.x.chunk(BATCHES), log_weights.chunk(BATCHES)))
