"""A user's own torch optimiser: how to step with it, and its check."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ritzlib.numerics.tensors import seeded

OptimizerFactory = Callable[[list[nn.Parameter]], Optimizer]


def build_optimizer(optimizer: OptimizerFactory, parameters: list[nn.Parameter]) -> Optimizer:
    """A new optimiser, with the user's own learning rate."""
    built = optimizer(parameters)
    if not isinstance(built, Optimizer):
        raise TypeError(f"optimizer must return a torch.optim.Optimizer, got {built!r:.80}")
    return built


def take_step(optimizer: Optimizer, set_gradients: Callable[[], Any]) -> None:
    """Take one step, given a function that sets the gradients and returns the loss.

    L-BFGS requires such a closure, and calls it several times. The other optimisers only read the gradients.
    """
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    if closure is not None and closure.default is closure.empty:
        optimizer.step(set_gradients)
    else:
        set_gradients()
        optimizer.step()


def check_optimizer(optimizer: OptimizerFactory, parameters: list[nn.Parameter]) -> None:
    """Refuse an optimiser that fails or stands still in three steps on small stand-ins for the `parameters`."""
    with seeded(0), torch.enable_grad():
        stand_ins = [nn.Parameter(torch.randn((3,) * p.ndim, dtype=torch.float64)) for p in parameters]
        starts = torch.cat([p.detach().flatten() for p in stand_ins])
        try:
            built = build_optimizer(optimizer, stand_ins)
            for _ in range(3):
                take_step(built, lambda: _quartic_bowl(built, stand_ins))
        except Exception as error:
            raise ValueError(f"optimizer failed on a trial step: {error!r}") from error
    moves = torch.cat([p.detach().flatten() for p in stand_ins]) - starts
    if not moves.any():
        raise ValueError("optimizer does not move the parameters that it is given")


def _quartic_bowl(optimizer: Optimizer, parameters: list[nn.Parameter]) -> Tensor:
    optimizer.zero_grad()
    height = torch.stack([p.pow(4).sum() for p in parameters]).mean() / 100
    height.backward()
    return height.detach()
