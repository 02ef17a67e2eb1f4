"""The loss's gradient on one batch. A large batch goes through the network in blocks, with the same result."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ritzlib.numerics.forms import Forms
from ritzlib.penalized.network import trace, value
from ritzlib.penalized.penalties import Penalties
from ritzlib.penalized.terms import Loss, gradient_term, integrals
from ritzlib.problem import Domain

# The most numbers in one layer's output: what stays in a CPU's cache, or keeps a GPU busy in bounded memory.
BLOCK_SIZE = {"cpu": 2**18, "cuda": 2**24}
FEWEST_BLOCKS = 4  # fewer would not repay the extra forward pass


class Evaluation(NamedTuple):
    """L in the energy unit, a(u,u) and ‖u‖², and each interior point's share (n,) of the energy and the norm."""

    loss: Tensor
    energy: Tensor
    norm: Tensor
    importance: Tensor


@dataclass
class Objective:
    """The `loss` of the network `net`, given the `earlier` networks and their `lengths` ‖ξ_i‖."""

    net: nn.Module
    earlier: list[nn.Module]
    lengths: list[Tensor]
    loss: Loss
    domain: Domain
    penalties: Penalties
    width: int

    def backward(self, forms: Forms, eps2: float) -> Evaluation:
        """Evaluate L on a batch, and add its gradient to the network's parameters.

        L is a function of sums over points, and not a sum itself. So each block is given the other blocks' parts of
        those sums as constants; the blocks' gradients then add up to that of the whole batch.
        """
        blocks = forms.split(self._count_blocks(forms))
        earlier = [self._earlier_functions(block.x) for block in blocks]
        gradients, masses = [], []
        for block, xi, elsewhere in zip(blocks, earlier, self._sums_elsewhere(blocks, earlier)):
            sums, u, grad = self._sums(block, xi)
            sums = sums + elsewhere
            energy, norm, overlaps = sums[0], sums[1], sums[2:]
            L = self.loss(energy - self.penalties.shift * norm, norm, overlaps, eps2) / self.penalties.energy_unit
            L.backward()
            gradients.append(gradient_term(block, grad))
            masses.append(block.mass * u**2)
        gradient, energy, norm = torch.cat(gradients), energy.detach(), norm.detach()
        return Evaluation(L.detach(), energy, norm, gradient / gradient.sum() + torch.cat(masses) / norm)

    def _sums(self, block: Forms, earlier: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """A block's parts of a(u,u), ‖u‖² and the overlaps, as one vector (k + 1,). Also u and ∇u, as constants."""
        u, grad, on_wall = trace(self.net, self.domain, block.x, block.wall_x)
        grad = block.with_drift(u, grad)
        return torch.hstack(integrals(block, u, grad, on_wall, earlier)), u.detach(), grad.detach()

    @torch.no_grad()
    def _sums_elsewhere(self, blocks: list[Forms], earlier: list[list[Tensor]]) -> Tensor:
        """For each block, what all the others add to those sums."""
        if len(blocks) == 1:
            return blocks[0].x.new_zeros(1)
        sums = torch.stack([self._sums(block, xi)[0] for block, xi in zip(blocks, earlier)])
        return sums.sum(0) - sums

    @torch.no_grad()
    def _earlier_functions(self, x: Tensor) -> list[Tensor]:
        """The values of the ξ_i/‖ξ_i‖."""
        return [value(xi, self.domain, x).double() / length for xi, length in zip(self.earlier, self.lengths)]

    def _count_blocks(self, forms: Forms) -> int:
        numbers = (len(forms.x) + len(forms.wall_x)) * self.width
        count = math.ceil(numbers / BLOCK_SIZE[forms.x.device.type])
        return min(count, len(forms.x)) if count >= FEWEST_BLOCKS else 1
