"""What a product space hands back: its modes, where its trouble lies, and what would help."""

import numpy as np
import torch

from ritzlib.result.modes import signs
from ritzlib.subspace.gauss.product.assessment import Assessment
from ritzlib.subspace.gauss.product.coefficients import at_nodes
from ritzlib.subspace.gauss.product.discrete import Discrete
from ritzlib.subspace.gauss.product.forms import evaluate, kinds
from ritzlib.subspace.gauss.product.modes import ProductModes
from ritzlib.subspace.gauss.product.scan import Misses

SIGNIFICANT = 1e-6  # of a mode's largest √ρ·u. Where √ρ is far smaller, the solve does not fix u itself
GRADED = 1 / 50  # of an axis; only a singularity draws so small a cell and still leaves the largest error in it
ELEMENTS = "finite elements on a mesh that follows it are the right tool"


def modes(discrete: Discrete, functions: np.ndarray) -> ProductModes:
    """The functions in a window of their own, with fixed signs, and normalised as a `ScaledProblem` problem's are."""
    axes, window = discrete.axes, discrete.standard.window
    ends = np.array([axis.breaks[[0, -1]] for axis in axes])
    middle, half = ends.mean(1), np.ptp(ends, axis=1) / 2
    config = dict(origin=(window.origin + middle @ window.axes).tolist(), axes=(half[:, None] * window.axes).tolist())
    config["breaks"] = [((axis.breaks - m) / h).tolist() for axis, m, h in zip(axes, middle, half)]
    domain, count = discrete.standard.original.domain, len(functions)
    result = ProductModes(domain, **config, hole=None, dirichlet=[], degree=axes[0].degree, count=count)

    y = torch.from_numpy((discrete.nodes() - middle) / half)
    u = torch.from_numpy(evaluate(axes, kinds(discrete.dim), functions).reshape(count, -1).T)
    sign = signs(y, torch.from_numpy((discrete.weights * np.sqrt(discrete.density)).ravel()), u).numpy()
    with_zeros = np.pad(np.moveaxis(_tamed(discrete, functions), 0, -1), [(0, 1)] * discrete.dim + [(0, 0)])
    values = with_zeros[np.ix_(*(axis.unknown for axis in axes))]
    result.values.copy_(torch.from_numpy(values * sign * np.sqrt(2**discrete.dim / np.exp(discrete.limits.log_offset))))
    return result


def _tamed(discrete: Discrete, functions: np.ndarray) -> np.ndarray:
    """Where the weight is negligible, keep each function within twice its range elsewhere."""
    rows = functions.reshape(len(functions), -1)
    weighted = abs(rows) * np.sqrt(discrete.mass_diagonal.ravel())
    significant = weighted > SIGNIFICANT * weighted.max(1, keepdims=True)
    bound = 2 * (abs(rows) * significant).max(1, keepdims=True)
    return rows.clip(-bound, bound).reshape(functions.shape)


def lines_through_trouble(
    misses: Misses, found: Assessment, allowed: np.ndarray, unseen: list[np.ndarray]
) -> list[np.ndarray]:
    """For each axis and each of its cells, two neighbouring points (cells, 2, d) on lines that the rule misses most."""
    discrete, through = misses.discrete, []
    for i, axis in enumerate(discrete.axes):
        trouble = (abs(found.missed_cells[i]) / allowed).max(-1) + unseen[i] / (unseen[i].max() + 1e-300)
        change = sum(abs(f) / (abs(f).max() + 1e-300) for f in misses.plain_changes[i])
        slabs = np.moveaxis(at_nodes(trouble, discrete.axes) * change, i, 0).reshape(axis.cells, -1)
        shape = [axis.order, *(len(other.nodes) for other in discrete.axes if other is not axis)]
        _, *indices = np.unravel_index(slabs.argmax(1), shape)
        points = np.zeros((axis.cells, 2, discrete.dim))
        for j, index in zip((j for j in range(discrete.dim) if j != i), indices):
            points[:, :, j] = discrete.axes[j].nodes[np.stack([index, index ^ 1], 1)]  # both lie in one cell
        through.append(points)
    return through


def place(discrete: Discrete, y: np.ndarray) -> list[float]:
    """A point in the user's coordinates, to a thousandth of the window."""
    x, size = discrete.standard.to_x(torch.from_numpy(y)).numpy(), abs(discrete.standard.window.axes).max()
    return [float(f"{coordinate:.12g}") + 0 for coordinate in x.round(3 - int(np.log10(size)))]


def advice(part: str, discrete: Discrete, found: Assessment, k: int, obstacle: str) -> str:
    """The cause of an error whose largest part is this one, and what would help. An `obstacle` stops refinement."""
    if part == "integration":
        cells = abs(np.sum(found.missed_cells, 0))[..., :k].max(-1)
        worst = np.unravel_index(cells.argmax(), cells.shape)
        x = place(discrete, np.array([axis.breaks[cell : cell + 2].mean() for axis, cell in zip(discrete.axes, worst)]))
        remedy = ELEMENTS if discrete.dim > 1 else obstacle or "smooth it, or change the variable so that it is milder"
        return f"a coefficient jumps or is singular near x = {x}, and cells along the axes follow that slowly: {remedy}"
    if part == "iteration":
        return "the iteration is slow, since a coefficient varies strongly across the axes; raise width, for more time"
    if part == "arithmetic":
        return "rounding limits it: the values are tiny beside the terms of their energy, or a feature is too sharp"
    if part == "window":
        return "the modes reach farther than the solver looks; state the problem in a box that holds them"
    if not obstacle:
        return "the modes are singular at a point, beyond what floats resolve; change the variable to make them milder"
    cause = f"the modes vary faster than {discrete.size} functions can follow, and {obstacle}"
    if _share_of_worst_cell(discrete, found, k) < GRADED:
        return f"{cause}. The error lies in very small cells: at a corner, an interface or a singularity, {ELEMENTS}"
    return f"{cause}. They have too many waves or lie too far apart: ask for fewer modes, or give a looser tol"


def _share_of_worst_cell(discrete: Discrete, found: Assessment, k: int) -> float:
    """The width of the cell with the largest approximation error, over the length of its axis."""
    errors = np.concatenate(found.gains)[:, :k].max(1)
    return np.concatenate([axis.widths / axis.widths.sum() for axis in discrete.axes])[errors.argmax()]


def quotients(discrete: Discrete, given: torch.nn.Module, k: int) -> np.ndarray:
    """The Rayleigh quotients of any modes, as this space interpolates them."""
    y = torch.cartesian_prod(*(torch.from_numpy(axis.points) for axis in discrete.axes)).view(-1, discrete.dim)
    functions = given.evaluate(discrete.standard.to_x(y).numpy(), k).T.reshape(k, *discrete.shape)  # type: ignore[operator]
    return discrete.K.between(functions).diagonal() / discrete.M.between(functions).diagonal()
