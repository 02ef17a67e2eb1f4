"""All of R^d."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.problem.domain import MAX_DIM, Domain


class Space(Domain):
    """All of R^d, without walls. The solver finds for itself where, and on what scale, the bound states live.

    Parameters
    ----------
    dim : int
        At most 100.

    Examples
    --------
    >>> import ritzlib as rl
    >>> rl.solve(rl.Problem(Space(1), lambda x: x[:, 0] ** 2), k=3).eigenvalues.round(6)
    array([1., 3., 5.])
    """

    is_product = True

    def __init__(self, dim: int) -> None:
        self.dim = self.chart_dim = checks.integer("dim", dim, 1, MAX_DIM)
        self.center = np.zeros(self.dim)
        self.half_widths = np.full(self.dim, np.inf)
        self.sides = []

    def arguments(self) -> dict[str, Any]:
        return {"dim": self.dim}

    def contains(self, x: np.ndarray) -> np.ndarray:
        return np.ones(len(x), dtype=bool)

    def nearest(self, x: Tensor) -> Tensor:
        return x

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """Points on all scales from 1e-12 to 1e3, for telling problems apart. There is no volume to integrate over."""
        scales = 10 ** (15 * t[:, :1] - 12)
        return (2 * t - 1) * scales, torch.zeros_like(t[:, 0])

    def wall_functions(self, x: Tensor) -> Tensor:
        return x[:, :0]

    def cutoff_derivatives(self, x: Tensor, dirichlet: np.ndarray, A: np.ndarray) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(x), x.new_zeros(len(x))

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.tile(self.center, (n, 1))
