"""The scan: a much denser quadrature of the coefficients, which shows what a Gauss rule misses of them.

The scan's points are at most `GAP` half-lengths apart along each axis of a cell. So it is sure to see a feature that
holds a disk of 1/200 of a polygon's or disk's length across, or a ball of 1/30 of a 3-D ball's diameter. A polygon's
length is that of its smallest enclosing rectangle, in coordinates where the diffusion is isotropic.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.subspace.gauss.quadrature import along_each
from ritzlib.subspace.gauss.sines.rules import Cell, LineRule, Rule, product_rule
from ritzlib.subspace.locate.scaling import ScaledProblem

GAP = {2: 1 / 200, 3: 1 / 30}  # by dimension: about a million points
POINTS_AT_ONCE = 2**16  # a user's function may need much memory for each
SIZE_STEP = 16  # the scan's lines come in few sizes, since a long Gauss rule is slow to compute


class Scan(NamedTuple):
    corrections: Tensor  # (3, n): what must be added to w, A and ρ at each node for the rule to match the scan
    depth: float  # the largest λρ − w
    deepest: np.ndarray  # (d,) where that is


def scan_coefficients(problem: ScaledProblem, rule: Rule, value: float) -> Scan:
    """Compare the coefficients at the nodes with their projections onto each cell's polynomials. `value` is λ.

    The nodes resolve the modes, so only the coefficients need evaluating on the scan.
    """
    varies = torch.tensor([c.function is not None for c in problem.coefficients])
    if not varies.any():
        return Scan(torch.zeros(3, len(rule.x), dtype=torch.float64), -math.inf, rule.x[0].numpy())
    projected, wells = [], []
    for cell, lines in zip(rule.cells, rule.lines):
        dense = _dense_lines(cell, lines)
        y, _ = cell.chart(product_rule(dense)[0])
        scanned = _coefficients(problem, y)
        on_grid = scanned.reshape(3, *(line.size for line in dense))
        projected.append(along_each(list(map(LineRule.projection, lines, dense)), on_grid).reshape(3, -1))
        depths = value * scanned[2] - scanned[0]
        wells.append((depths.max(), y[depths.argmax()].copy()))
    corrections = torch.from_numpy(np.hstack(projected) - _coefficients(problem, rule.x.numpy()))
    return Scan(corrections * varies[:, None], *max(wells, key=lambda well: well[0]))


def _coefficients(problem: ScaledProblem, y: np.ndarray) -> np.ndarray:
    """w, A and ρ as (3, n)."""
    blocks = torch.from_numpy(y).split(POINTS_AT_ONCE)
    return np.hstack([[coefficient(block).numpy() for coefficient in problem.coefficients] for block in blocks])


def _dense_lines(cell: Cell, lines: list[LineRule]) -> list[LineRule]:
    """At least twice the rule's nodes, and no gap above `GAP`. The largest between n nodes is π/2n of their line."""
    needed = math.pi / 2 * cell.phases(np.ones(len(lines))) / GAP[len(lines)]
    sizes = np.maximum(needed, [2 * line.size for line in lines])
    return [line._replace(size=SIZE_STEP * math.ceil(size / SIZE_STEP)) for line, size in zip(lines, sizes)]
