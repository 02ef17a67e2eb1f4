"""The gradient of a function of integrals, when the batch is too large to go through the network at once."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ritzlib.numerics.forms import Forms

# The most numbers in one layer's output: what stays in a CPU's cache, or keeps a GPU busy in bounded memory.
BLOCK_SIZE = {"cpu": 2**18, "cuda": 2**24}
FEWEST_BLOCKS = 4  # fewer would not repay the extra forward pass


def split(forms: Forms, width: int) -> list[Forms]:
    """The batch in blocks that suit a network of this width. A small batch is one block."""
    numbers = (len(forms.x) + len(forms.wall_x)) * width
    count = math.ceil(numbers / BLOCK_SIZE[forms.x.device.type])
    return forms.split(min(count, len(forms.x))) if count >= FEWEST_BLOCKS else [forms]


def backward(
    loss: Callable[[Tensor], Tensor], integrate: Callable[[Forms], tuple[Tensor, Tensor]], blocks: list[Forms]
) -> tuple[Tensor, Tensor, Tensor]:
    """Backpropagate L = loss(I), where the integrals I (r,) are the sums of those of the blocks.

    `integrate` gives a block's integrals, and any values (n, ...) at its points that the caller wants to keep. L is not
    a sum over blocks. So each block takes the others' integrals as constants, and then the gradients do add up.
    Returns L, I and the values at all the points, detached.
    """
    kept = []
    for block, elsewhere in zip(blocks, _integrals_of_the_others(integrate, blocks)):
        integrals, values = integrate(block)
        integrals = integrals + elsewhere
        L = loss(integrals)
        L.backward()
        kept.append(values.detach())
    return L.detach(), integrals.detach(), torch.cat(kept)


@torch.no_grad()
def _integrals_of_the_others(integrate: Callable[[Forms], tuple[Tensor, Tensor]], blocks: list[Forms]) -> Tensor:
    if len(blocks) == 1:
        return blocks[0].x.new_zeros(1)
    integrals = torch.stack([integrate(block)[0] for block in blocks])
    return integrals.sum(0) - integrals
