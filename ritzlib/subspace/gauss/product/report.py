"""What a product space hands back: the modes as a result holds them, and advice if their error is too large."""

import numpy as np
import torch

from ritzlib.result.modes import Modes, signs
from ritzlib.subspace.estimate import TRUNCATION
from ritzlib.subspace.gauss.advice import FINITE_ELEMENTS, rough_coefficient
from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.errors import Indicators
from ritzlib.subspace.gauss.product.forms import evaluate, kinds
from ritzlib.subspace.gauss.product.modes import ProductModes
from ritzlib.subspace.gauss.quadrature import grid

SIGNIFICANT = 1e-6  # of a mode's largest √ρ·u. Where √ρ is far smaller, the solve does not fix u itself
SMALL_CELL = 1 / 50  # of an axis; only a singularity causes so small a cell and still leaves the largest error in it
ADVICE = {  # by the largest part of the error
    "iteration": "the iteration is slow, as a coefficient varies strongly across the axes; raise width for more time",
    "arithmetic": "rounding limits it: the values are tiny beside the terms of their energy, or a feature is too sharp",
    TRUNCATION: "the modes reach farther than the solver looks; state the problem in a box that holds them",
}


def to_modes(discrete: DiscreteProblem, functions: np.ndarray) -> ProductModes:
    """The functions on their mesh, mapped back to [−1, 1]ᵈ, with fixed signs and a mean of ρu² of 1."""
    axes, truncated = discrete.axes, discrete.problem.truncated
    ends = np.array([axis.breaks[[0, -1]] for axis in axes])
    middle, half = ends.mean(1), np.ptp(ends, axis=1) / 2
    modes = ProductModes(
        discrete.problem.original.domain,
        origin=(truncated.origin + middle @ truncated.axes).tolist(),
        axes=(half[:, None] * truncated.axes).tolist(),
        breaks=[((axis.breaks - m) / h).tolist() for axis, m, h in zip(axes, middle, half)],
        hole=None,
        dirichlet=[],
        degree=axes[0].degree,
        count=len(functions),
    )
    y = (grid([axis.nodes for axis in axes]) - middle) / half
    weights = (discrete.weights * np.sqrt(discrete.density)).ravel()
    u = evaluate(axes, kinds(discrete.dim), functions).reshape(len(functions), -1).T
    sign = signs(*map(torch.from_numpy, (y, weights, u))).numpy()
    with_zeros = np.pad(np.moveaxis(_bounded(discrete, functions), 0, -1), [(0, 1)] * discrete.dim + [(0, 0)])
    values = with_zeros[np.ix_(*(axis.unknown for axis in axes))]
    norm = np.sqrt(2**discrete.dim / np.exp(discrete.clipping.log_offset))
    modes.values.copy_(torch.from_numpy(values * sign * norm))
    return modes


def _bounded(discrete: DiscreteProblem, functions: np.ndarray) -> np.ndarray:
    """Where ρ is negligible, keep each function within twice its range elsewhere."""
    rows = functions.reshape(len(functions), -1)
    weighted = abs(rows) * np.sqrt(discrete.M.diagonal.ravel())
    significant = weighted > SIGNIFICANT * weighted.max(1, keepdims=True)
    bound = 2 * (abs(rows) * significant).max(1, keepdims=True)
    return rows.clip(-bound, bound).reshape(functions.shape)


def quotients(discrete: DiscreteProblem, modes: Modes, k: int) -> np.ndarray:
    """The Rayleigh quotients of any first k modes, as this space interpolates them."""
    y = torch.from_numpy(grid([axis.points for axis in discrete.axes]))
    functions = modes.evaluate(discrete.problem.to_x(y).numpy(), k).T.reshape(k, *discrete.shape)
    return discrete.K.gram(functions).diagonal() / discrete.M.gram(functions).diagonal()


def advice(part: str, discrete: DiscreteProblem, indicators: Indicators, k: int, obstacle: str) -> str:
    """The cause of an error whose largest part is this one, and what would help. An `obstacle` stops refinement."""
    if part in ADVICE:
        return ADVICE[part]
    if part == "integration":
        cells = abs(indicators.corrections.sum(0))[..., :k].max(-1)
        worst = np.unravel_index(cells.argmax(), cells.shape)
        y = np.array([axis.breaks[cell : cell + 2].mean() for axis, cell in zip(discrete.axes, worst)])
        on_a_line = obstacle or "smooth it, or change the variable so that it is milder"
        return rough_coefficient(discrete.problem, y, FINITE_ELEMENTS if discrete.dim > 1 else on_a_line)
    if not obstacle:
        return (
            "refinement ended early. Unless you stopped it, the modes are singular at a point, beyond what floats "
            "resolve; change the variable to make them milder"
        )
    cause = f"the modes vary faster than {discrete.size} functions can follow, and {obstacle}"
    widths = np.concatenate([axis.widths / axis.length for axis in discrete.axes])
    if widths[indicators.approximation[:, :k].max(1).argmax()] < SMALL_CELL:
        return f"{cause}. The error lies in tiny cells, at a corner, an interface or a singularity; {FINITE_ELEMENTS}"
    return f"{cause}. They have too many waves or lie too far apart: ask for fewer modes, or give a looser tol"
