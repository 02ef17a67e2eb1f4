"""What a rule misses of the coefficients, from a much denser scan of its cells.

The scan's points are at most `GAP` half-lengths apart along each axis of a cell. So it is sure to see a feature that
holds a disk of 1/200 of a polygon's or disk's length across, or a ball of 1/30 of a 3-D ball's diameter. A polygon's
length is that of its smallest enclosing rectangle, in coordinates where the diffusion is isotropic.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.subspace.gauss.sines.rules import Cell, Line, Rule, product
from ritzlib.subspace.locate.scaling import ScaledProblem

GAP = {2: 1 / 200, 3: 1 / 30}  # by dimension: about a million points
POINTS_AT_ONCE = 2**16  # a user's function may need much memory for each
SIZE_STEP = 16  # the scan's lines come in few sizes, since a long Gauss rule is slow to compute


class Scan(NamedTuple):
    """What the scan has found."""

    missed: Tensor  # (3, n): by how much w, A and ρ would have to change at each node for the rule to match the scan
    depth: float  # the largest λρ − w
    deepest: np.ndarray  # (d,) where that is


def scan(problem: ScaledProblem, rule: Rule, value: float) -> Scan:
    """Compare the coefficients at the nodes with their best polynomial fits in each cell. `value` is λ.

    The modes are resolved by the nodes, so only the coefficients need evaluating on the scan.
    """
    varies = torch.tensor([c.function is not None for c in problem.coefficients])
    if not varies.any():
        return Scan(torch.zeros(3, len(rule.x), dtype=torch.float64), -math.inf, rule.x[0].numpy())
    fitted, peaks = [], []
    for cell, lines in zip(rule.cells, rule.lines):
        dense = _dense_lines(cell, lines)
        y, _ = cell.chart(product(dense)[0])
        scanned = _coefficients(problem, y)
        fitted.append(_projected(scanned, dense, lines))
        depths = value * scanned[2] - scanned[0]
        peaks.append((depths.max(), y[depths.argmax()].copy()))
    missed = torch.from_numpy(np.hstack(fitted) - _coefficients(problem, rule.x.numpy()))
    return Scan(missed * varies[:, None], *max(peaks, key=lambda peak: peak[0]))


def _coefficients(problem: ScaledProblem, y: np.ndarray) -> np.ndarray:
    """w, A and ρ as (3, n)."""
    blocks = torch.from_numpy(y).split(POINTS_AT_ONCE)
    return np.hstack([[coefficient(block).numpy() for coefficient in problem.coefficients] for block in blocks])


def _dense_lines(cell: Cell, lines: list[Line]) -> list[Line]:
    """The largest gap between n Gauss nodes is π/2n of their line."""
    needed = math.pi / 2 * cell.spans(np.ones(len(lines))) / GAP[len(lines)]
    sizes = np.maximum(needed, [2 * line.size for line in lines])
    return [line._replace(size=SIZE_STEP * math.ceil(size / SIZE_STEP)) for line, size in zip(lines, sizes)]


def _projected(scanned: np.ndarray, dense: list[Line], lines: list[Line]) -> np.ndarray:
    """The polynomials that fit the scanned functions (c, N) best in least squares, at the nodes of `lines`: (c, n)."""
    table = scanned.reshape(-1, *(line.size for line in dense))
    for fine, coarse in zip(dense, lines):
        t, weights = fine.nodes()
        table = np.tensordot(table, coarse.projection(t) * weights, (1, 1))
    return table.reshape(len(scanned), -1)
