"""The optimiser: SOAP, Adam, or the user's own."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ritzlib.numerics.soap import Soap
from ritzlib.numerics.tensors import seeded

Factory = Callable[[list[nn.Parameter]], Optimizer]
BY_NAME: dict[str, Any] = {"soap": Soap, "adam": torch.optim.Adam}


def build(optimizer: str | Factory, parameters: list[nn.Parameter], learning_rate: float | None) -> Optimizer:
    """A new optimiser. The user's own has its own learning rate."""
    if isinstance(optimizer, str):
        return BY_NAME[optimizer](parameters, learning_rate)
    built = optimizer(parameters)
    if not isinstance(built, Optimizer):
        raise TypeError(f"optimizer must return a torch.optim.Optimizer, got {built!r:.80}")
    return built


def step(optimizer: Optimizer, set_gradients: Callable[[], Any]) -> None:
    """Take one step, given a function that sets the gradients and returns the loss.

    L-BFGS requires such a closure, and calls it several times. The other optimisers only read the gradients.
    """
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    if closure is not None and closure.default is closure.empty:
        optimizer.step(set_gradients)
    else:
        set_gradients()
        optimizer.step()


def check(optimizer: Factory, parameters: list[nn.Parameter]) -> None:
    """Refuse an optimiser that fails or stands still in three steps on small stand-ins for the `parameters`."""
    with seeded(0), torch.enable_grad():
        stand_ins = [nn.Parameter(torch.randn((3,) * p.ndim, dtype=torch.float64)) for p in parameters]
        starts = torch.cat([p.detach().flatten() for p in stand_ins])
        try:
            built = build(optimizer, stand_ins, None)
            for _ in range(3):
                step(built, lambda: _quartic_bowl(built, stand_ins))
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
