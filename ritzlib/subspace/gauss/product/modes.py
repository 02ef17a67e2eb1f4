"""Eigenfunctions that are products of piecewise polynomials."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like
from ritzlib.problem import Domain
from ritzlib.result.cells import Cells, affine, grid_cells
from ritzlib.subspace.gauss.product.axis import lobatto
from ritzlib.subspace.modes import TruncatedModes

NUMBERS_AT_ONCE = 2**20
MOST_DEGREE = 32  # that a file may claim; a point costs (degree + 1)^d numbers


class ProductModes(TruncatedModes):
    """`count` functions of one `degree`. `breaks` lists each axis's cell ends in y.

    `values` (n₁, …, n_d, count) holds them at the Lobatto points of all the cells.
    """

    format_version = 2
    values: Tensor

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__(domain, **config)
        if not 1 <= config["degree"] <= MOST_DEGREE:
            raise ValueError(f"its degree is {config['degree']}")
        shape = [config["degree"] * (len(breaks) - 1) + 1 for breaks in config["breaks"]]
        self.register_buffer("values", torch.zeros(*shape, config["count"], dtype=torch.float64))

    def at_scaled(self, y: Tensor) -> Tensor:
        numbers = (self.config["degree"] + 1) ** y.shape[1] * self.config["count"]
        return torch.cat([self._block(rows) for rows in y.split(max(1, NUMBERS_AT_ONCE // numbers))])

    def cells(self) -> Cells:
        """Those of the mesh, on each of which the modes are polynomials."""
        chart = partial(affine, np.array(self.config["origin"]), np.array(self.config["axes"]))
        return replace(grid_cells(chart, self.config["breaks"]), on_grids=self._on_grids)

    def _block(self, y: Tensor) -> Tensor:
        """The functions at a few points: each one's cell values, times the Lagrange basis of one axis at a time."""
        values, bases = self._cell_values(y[..., None])
        for basis in bases:
            values = torch.einsum("nj,nj...->n...", basis[:, 0], values)
        return values

    def _on_grids(self, lines: np.ndarray, k: int) -> np.ndarray:
        """The first k modes on a product grid in each cell, by sum factorisation. `Cells` has the shapes."""
        values, bases = self._cell_values(torch.from_numpy(lines))
        values = self.amplitude * values[..., :k]
        for basis in bases:
            values = torch.einsum("npj,nj...k->n...pk", basis, values)
        return values.numpy()

    def _cell_values(self, y: Tensor) -> tuple[Tensor, list[Tensor]]:
        """For n grids y (n, d, p), each within one cell: the cells' values, and the axes' bases (n, p, degree + 1)."""
        degree = self.config["degree"]
        index = torch.zeros(len(y), dtype=torch.long, device=y.device)  # into the flattened `values`
        bases = []
        for i, ends in enumerate(self.config["breaks"]):
            breaks = like(ends, y)
            cell = (torch.searchsorted(breaks, y[:, i].detach().mean(1)) - 1).clamp(0, len(breaks) - 2)
            s = 2 * (y[:, i] - breaks[cell, None]) / breaks.diff()[cell, None] - 1
            bases.append(_lagrange(s.flatten(), degree).unflatten(0, s.shape))
            unknowns = degree * cell[:, None] + torch.arange(degree + 1, device=y.device)
            index = index[..., None] * self.values.shape[i] + unknowns.view(len(y), *[1] * i, degree + 1)
        return self.values.flatten(0, -2).index_select(0, index.flatten()).unflatten(0, index.shape), bases


def _lagrange(s: Tensor, degree: int) -> Tensor:
    """(n, degree + 1): the polynomials that are 1 at one Lobatto point and 0 at the others."""
    points = like(lobatto(degree), s)
    diagonal = torch.eye(degree + 1, dtype=torch.bool, device=s.device)
    factors = (s[:, None, None] - points) / (points[:, None] - points).masked_fill(diagonal, 1)
    return factors.masked_fill(diagonal, 1).prod(2)
