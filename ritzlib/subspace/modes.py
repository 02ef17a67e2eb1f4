"""Modes that are zero outside the domain, or outside the box to which the solver truncated it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like
from ritzlib.problem import Ball, Box, Domain
from ritzlib.problem.domain import SLACK
from ritzlib.result import Modes


class TruncatedModes(Modes):
    """Functions of y, where x = origin + y @ axes. They are zero beyond |y_i| = 1.

    That set's `shape` in y is [−1, 1]^d. If `hole` is a number, it is the unit ball with a hole of that radius.
    `dirichlet` has a bool for each of its sides.
    """

    amplitude: Tensor  # normalises the modes

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__(domain, **config)
        dim = domain.dim
        self.dirichlet = np.array(config["dirichlet"], dtype=bool)
        self.shape = Box([-1] * dim, [1] * dim) if config["hole"] is None else Ball(dim, inner_radius=config["hole"])
        self.register_buffer("amplitude", torch.ones((), dtype=torch.float64))

    def at_scaled(self, y: Tensor) -> Tensor:
        """The functions (n, m) at points y (n, d) of that set, without the amplitude."""
        raise NotImplementedError

    def cutoff(self, y: Tensor) -> Tensor:
        """(n, 1): the product of 1 ± y_i, 1 − r² or r² − hole² over the Dirichlet sides."""
        return self.shape.wall_functions(y)[:, torch.from_numpy(self.dirichlet)].clamp_min(0).prod(1, keepdim=True)

    def forward(self, x: Tensor) -> Tensor:
        y = (x - like(self.config["origin"], x)) @ like(np.linalg.inv(self.config["axes"]), x)
        inside = (y.abs() <= 1 + 2 * SLACK).all(1, keepdim=True)
        clamped = y.detach().clamp(-1, 1) + (y - y.detach())  # keeps the gradient where rounding crosses a wall
        return self.amplitude * inside * self.at_scaled(clamped)

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = super().extent()
        origin = np.array(self.config["origin"])
        radii = np.linalg.norm(self.config["axes"], axis=0)  # of the inscribed ellipsoid, which holds the modes
        return np.maximum(lower, origin - radii), np.minimum(upper, origin + radii)
