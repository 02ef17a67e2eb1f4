"""Modes that are combinations of a user's functions, and what a file keeps of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib.numerics import checks
from ritzlib.numerics.walkers import Walkers
from ritzlib.own.adapter import UsersModes, agree
from ritzlib.problem import Domain
from ritzlib.result.modes import Modes

PROBES = 16  # points at which a function is tested; a file keeps its values there, its `signature`, to recognise it
MOST_FUNCTIONS = 1024


class GivenModes(UsersModes):
    """u = function(x) @ mixing. A file holds the mixing, and the function's weights if it is a torch module."""

    mixing: Tensor
    signature: Tensor

    def __init__(self, domain: Domain, count: int, k: int, extent: list[list[float]]) -> None:
        count, k = checks.integer("count", count, 1, MOST_FUNCTIONS), checks.integer("k", k, 1, MOST_FUNCTIONS)
        super().__init__(domain, count=count, k=k, extent=extent)
        self.register_buffer("mixing", torch.eye(count, k, dtype=torch.float64))
        self.register_buffer("signature", torch.zeros(PROBES, count, dtype=torch.float64))
        self.function: Any = None
        self.placement: dict[str, Any] = {}  # the device and type of the points that the function takes
        self.reference_walkers: Callable[[torch.Generator], Walkers] | None = None  # a file keeps none

    @classmethod
    def of(cls, function: Any, k: int, reference: Modes, device: torch.device) -> "GivenModes":
        """For what `train` returned, which should live about where the `reference` modes do."""
        extent = np.stack(reference.extent())
        if isinstance(function, nn.Module):  # a result is on the CPU, and has one value at each point
            function, device = function.cpu().eval(), torch.device("cpu")
        placement, values = _checked_values(function, _probes(reference.domain, extent), device)
        if not k <= values.shape[1] <= MOST_FUNCTIONS:
            raise ValueError(f"train must return from k = {k} to {MOST_FUNCTIONS} functions, got {values.shape[1]}")
        modes = cls(reference.domain, values.shape[1], k, extent.tolist())
        modes.function = function
        modes.placement = placement
        modes.signature = values
        modes.reference_walkers = reference.walkers
        return modes

    def functions(self, x: Tensor) -> Tensor:
        """The user's functions (n, m) in float64, summed over the exchanges of any identical particles."""
        self.require_code()
        return self.domain.symmetry.project(map(self._unprojected, self.domain.symmetry.images(x)))

    def _unprojected(self, x: Tensor) -> Tensor:
        return self.function(x.to(**self.placement, copy=True)).reshape(len(x), -1).to(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.functions(x) @ self.mixing

    def walkers(self, generator: torch.Generator) -> Walkers:
        """Those of the reference solve, which knows the wells."""
        return (self.reference_walkers or super().walkers)(generator)

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.array(self.config["extent"])
        return lower, upper

    def weights(self) -> dict[str, Tensor]:
        return self.stored_weights or self.state_dict()

    def restore(self, network: Callable, weights: dict[str, Tensor]) -> Tensor:
        """`network` is the trained function. If that was a module, it may be a new one, or make one from d."""
        was_a_module = weights.keys() > {"mixing", "signature"}
        self.function = network(self.domain.dim) if was_a_module and not isinstance(network, nn.Module) else network
        self.load_state_dict(weights)
        x = _probes(self.domain, np.stack(self.extent()))
        self.placement, values = _checked_values(self.eval().function, x, torch.device("cpu"))
        return values


def _probes(domain: Domain, extent: np.ndarray) -> Tensor:
    """Fixed points (PROBES, d) of the domain, from an additive recurrence in the middle half of the extent."""
    t = np.outer(np.arange(1, PROBES + 1), np.log(np.arange(domain.dim) + 2.5)) % 1
    return domain.nearest(torch.from_numpy(extent.mean(0) + (t - 0.5) * np.ptp(extent, axis=0) / 2))


@torch.no_grad()
def _checked_values(function: Any, x: Tensor, device: torch.device) -> tuple[dict[str, Any], Tensor]:
    """The device and type in which the function takes points, and its values (n, m) at these."""
    if not callable(function):
        raise TypeError(f"train must return a torch function of the points, got {function!r:.80}")
    placement: dict[str, Any] = dict(device=device, dtype=torch.float64)
    try:
        values = function(x.to(**placement, copy=True))
    except RuntimeError:  # torch's layers are float32 unless told otherwise
        placement["dtype"] = torch.float32
        values = function(x.to(**placement, copy=True))
    if not isinstance(values, Tensor) or not values.is_floating_point():
        raise TypeError(f"train must return a function whose values are a real torch tensor, got {values!r:.80}")
    if values.ndim not in (1, 2) or len(values) != len(x):
        raise ValueError(f"train must return a function from (n, d) to (n, m); {tuple(x.shape)} gave {values.shape}")
    values = _finite_or_zero(values.reshape(len(x), -1).to(x))
    some = _finite_or_zero(function(x[:4].to(**placement, copy=True)).reshape(4, -1).to(x))
    if not agree(torch.cat([some, values[4:]]), values):
        raise ValueError("train must return a function of each point alone, without batch statistics or dropout")
    return placement, values


def _finite_or_zero(values: Tensor) -> Tensor:
    """Zero for what is not finite: a probe may lie on a wall, and functions that were flagged must load too."""
    return torch.where(values.isfinite(), values, 0)
