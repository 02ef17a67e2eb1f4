"""The points: walkers that follow a tempered density of the modes, q = (ρ Σ importance_j u_j²)^τ."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ritzlib.numerics.walkers import Walkers, tempering
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Applied, Batch, Operator

__all__ = ["BATCHES", "Cloud", "log_weights_of", "tempering"]

BATCHES = 4  # that the walkers make up; they move all at once, which spreads the cost of the calls
FIT_EVERY = 4  # moves, in training
MOVES = 2  # of each walker, from one point of an estimate to the next
LEAST_SHARE = 0.1  # of a wanted mode's mean weight in the density; a spare gets this
MEMORY = 20  # steps
AT_ONCE = 2048  # points through the network


def log_weights_of(log_q: Tensor) -> Tensor:
    """log 1/(nq) for n walkers. One that began where q is zero, and has not left yet, counts for nothing."""
    return (-log_q - math.log(len(log_q))).where(log_q.isfinite(), -math.inf)


class Cloud:
    """Walkers for a network. The columns of `followed` (count, m) combine its functions into √importance_j u_j."""

    def __init__(self, operator: Operator, net: MixtureModes, walkers: Walkers, power: float) -> None:
        self.operator, self.net, self.walkers, self.power = operator, net, walkers, power
        self.followed = net.mixing.clone()
        self.log_squares = torch.zeros(0)  # running means, of the wanted modes' squared residuals
        self.moves, self.log_q = 0, torch.zeros(0)
        self.waiting: list[tuple[Tensor, Tensor]] = []

    @torch.no_grad()
    def log_density(self, x: Tensor) -> Tensor:
        """log q (n,) at any points. No walker may move outside the domain, or so far out that float32 overflows."""
        log_measure = self.operator.log_measure(x)
        parts = zip(x.split(AT_ONCE), log_measure.split(AT_ONCE))
        u = torch.cat([self.net.functions(*part) for part in parts]) @ self.followed
        log_q = self.power * u.square().sum(1).log()
        return log_q.where(log_q.isfinite(), -math.inf)

    def settle(self, rounds: int) -> None:
        self.walkers.settle(self.log_density, rounds)
        self.moves, self.waiting = 0, []

    def remember(self, squares: Tensor) -> None:
        """Take in the squared residuals (k,) on one batch."""
        logs = squares.log()
        self.log_squares = self.log_squares.lerp(logs, 1 / MEMORY) if len(self.log_squares) else logs

    @torch.no_grad()
    def follow(self, C: Tensor, k: int, applied: Applied, batch: Batch) -> None:
        """Turn to the modes with the vectors C (count, m), of which the first k are wanted.

        Tempering favours a diffuse mode. Dividing each by its own ∫(ρu²)^τ gives a compact one its share back. A mode
        with a larger residual has noisier integrals, and gets a larger share.
        """
        squares, log_weights = (applied.U[: batch.inside] @ C).square(), batch.log_weights[: batch.inside]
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
        """The next part of the walkers. Between two fits of their mixture, they keep the densities that they know."""
        if not self.waiting:
            fresh = self.moves % FIT_EVERY == 0
            self.log_q = self.walkers.move(self.log_density, 1, None if fresh else self.log_q)
            self.waiting, self.moves = self._parts(self.log_q), self.moves + 1
            if fresh:
                self.walkers.adapt()
        return self.operator.batch(*self.waiting.pop())

    def batches(self) -> Iterator[Batch]:
        """Endless batches for exact averages, during which the network must stay as it is."""
        log_q = None
        while True:
            log_q = self.walkers.move(self.log_density, MOVES, log_q)
            yield from (self.operator.batch(*part) for part in self._parts(log_q))

    def _parts(self, log_q: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The points and the logarithms of their weights. With these, the sums are integrals over ∫q."""
        log_weights = log_weights_of(log_q) + math.log(BATCHES)
        return list(zip(self.walkers.x.chunk(BATCHES), log_weights.chunk(BATCHES)))
