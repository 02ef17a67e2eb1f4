"""What `Result.plot`, `plot_marginals`, `plot_spectrum` and `plot_training` draw."""

import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ritzlib.numerics import checks
from ritzlib.result.integration import WeightedPoints
from ritzlib.result.modes import Modes

COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]  # Okabe and Ito's palette
DEFAULT_PANELS, MAX_PANELS, MAX_COLUMNS = 12, 64, 4
VISIBLE = 3e-3  # of a mode's peak
DEFAULT_CURVES, LINE_STYLES = 4, ["-", "--", "-.", ":"]  # curves often lie on top of each other
MARGINAL_POINTS = 2**17
HIDDEN_TAIL = 1e-4  # of a marginal's mass, at either end


class ShownOnce(Figure):
    """Jupyter shows a cell's last value, and then every open figure. So this one closes when it is shown."""

    def _repr_html_(self) -> str | None:
        if "inline" in plt.get_backend():
            plt.close(self)
        return super()._repr_html_()  # type: ignore[misc]


def modes(
    functions: Modes,
    eigenvalues: np.ndarray,
    which: ArrayLike | None,
    axes: tuple[int, int] | None,
    through: ArrayLike | None,
) -> Figure:
    """One panel for each of the modes `which`."""
    k, dim = len(eigenvalues), functions.domain.dim
    indices = checked_indices("modes", which, k)
    _check_slice(axes, through, dim)
    lower, upper = _visible_extent(functions, k)
    grid = np.linspace(lower, upper, 800 if dim == 1 else 120)

    rows = math.ceil(len(indices) / MAX_COLUMNS)
    columns = math.ceil(len(indices) / rows)
    figure = plt.figure(figsize=(3.1 * columns, 2.6 * rows), layout="constrained", FigureClass=ShownOnce)
    planes: dict[tuple, np.ndarray] = {}  # all k modes on each slice, since panels often share one
    for panel, j in enumerate(indices, 1):
        ax = figure.add_subplot(rows, columns, panel, title=f"$\\lambda_{{{j + 1}}}$ = {eigenvalues[j]:.6g}")
        if dim == 1:
            ax.plot(grid, functions.evaluate(grid, k)[:, j], color=COLORS[0])
            ax.set(xlabel="$x$", ylabel=f"$u_{{{j + 1}}}$")
            continue
        best_point, best_axes = _best_slice(functions, j, lower, upper) if dim > 2 else (lower, (0, 1))
        point = best_point if through is None else np.array(through, float)
        a, b = best_axes if axes is None else axes
        if (a, b, *point) not in planes:
            planes[a, b, *point] = _on_slice(functions, k, grid, point, a, b)
        heat_map(ax, grid[:, a], grid[:, b], planes[a, b, *point][..., j])
        ax.set(xlabel=f"$x_{{{a + 1}}}$", ylabel=f"$x_{{{b + 1}}}$")
        for outline in functions.domain.outlines:
            ax.fill(outline[:, a], outline[:, b], fill=False, linewidth=0.8, clip_on=False)
    return figure


def marginals(points: WeightedPoints, eigenvalues: dict[int, float], axes: list[int]) -> Figure:
    """One panel for each of the `axes`, with a curve for each mode. `eigenvalues` has the modes of the `points`."""
    rows = math.ceil(len(axes) / MAX_COLUMNS)
    columns = math.ceil(len(axes) / rows)
    size = (max(3.1 * columns, 5) + 1.8, max(2.4 * rows, 3))
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=ShownOnce)
    bins = max(40, 256 // points.x.shape[1] ** 2)  # the noise of a bin grows with the dimension
    for panel, axis in enumerate(axes, 1):
        ax = figure.add_subplot(rows, columns, panel, xlabel=f"$x_{{{axis + 1}}}$", ylabel="density of $\\rho u^2$")
        middles, densities = _marginal(points.x[:, axis], points.weights, bins)
        for i, (j, eigenvalue) in enumerate(eigenvalues.items()):
            color, style = COLORS[i % len(COLORS)], LINE_STYLES[i % len(LINE_STYLES)]
            ax.plot(middles, densities[i], style, color=color, label=f"$\\lambda_{{{j + 1}}}$ = {eigenvalue:.6g}")
        ax.set_ylim(0, 1.08 * densities.max())
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def spectrum(eigenvalues: np.ndarray, errors: np.ndarray, converged: bool) -> Figure:
    """The eigenvalues with their bars, and the bars alone."""
    figure, left, right = _two_panels()
    numbers = np.arange(1, len(errors) + 1)
    left.errorbar(numbers, eigenvalues, errors, fmt="o", capsize=3, color=COLORS[0])
    left.set(xlabel="mode", ylabel="eigenvalue", title="" if converged else "not converged")
    right.semilogy(numbers, errors, "o", color=COLORS[0])
    right.set(xlabel="mode", ylabel="estimated error")
    return figure


def training(history: dict[str, np.ndarray], eigenvalues: np.ndarray) -> Figure:
    """The estimates against the step, and their residuals or else their distances to the final values."""
    if "eigenvalues" not in history:
        raise ValueError("this result has no history: it took no training step, or the training loop was your own")
    figure, left, right = _two_panels()
    step_name = "solve" if "units" in history else "step"
    left.plot(history["step"], history["eigenvalues"], ".-")
    left.set(xlabel=step_name, ylabel="eigenvalue estimate")
    if "residuals" in history:
        misses, label = history["residuals"], "residual"
    else:
        misses, label = abs(np.sort(history["eigenvalues"], axis=1) - eigenvalues), "distance to the final value"
    right.semilogy(history["step"], np.where(misses > 0, misses, np.nan), ".-")
    right.set(xlabel=step_name, ylabel=label)
    return figure


def heat_map(ax: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray) -> None:
    """Draw values on a grid, with a colour bar. White is zero, and NaN is left blank.

    Parameters
    ----------
    ax : matplotlib Axes
        Its axes keep one scale, unless the picture would be a sliver.
    x, y : ndarray
        Evenly spaced coordinates.
    values : ndarray (len(y), len(x))

    Examples
    --------
    >>> t, ax = np.linspace(0, 1, 5), Figure().add_subplot()
    >>> heat_map(ax, t, t, np.outer(t, t))
    >>> len(ax.images)
    1
    """
    top = abs(values[np.isfinite(values)]).max(initial=0) or 1
    image = ax.imshow(values, "RdBu_r", vmin=-top, vmax=top, origin="lower", extent=(x[0], x[-1], y[0], y[-1]))
    ax.set_aspect("equal" if 0.2 < np.ptp(x) / np.ptp(y) < 5 else "auto")
    ax.figure.colorbar(image, ax=ax, shrink=0.8)


def _two_panels() -> tuple[Figure, Axes, Axes]:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained", FigureClass=ShownOnce)
    for ax in (left, right):
        ax.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    return figure, left, right


def checked_indices(name: str, which: ArrayLike | None, count: int, default: int = DEFAULT_PANELS) -> list[int]:
    """The argument `which` as different indices below `count`. None stands for the first `default` of them."""
    chosen = range(min(count, default)) if which is None else np.atleast_1d(which).tolist()
    checks.integer(f"the number of {name}", len(chosen), 1, MAX_PANELS)
    return list(dict.fromkeys(checks.integer(name, j, 0, count - 1) for j in chosen))


def _marginal(t: np.ndarray, weights: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The bins' middles, and each mode's density (modes, bins) there, from weighted coordinates t (n,)."""
    order = t.argsort()
    first, last = np.searchsorted(weights[order].mean(1).cumsum(), [HIDDEN_TAIL, 1 - HIDDEN_TAIL])
    edges = np.linspace(t[order[first]], t[order[min(last, len(t) - 1)]], bins + 1)
    masses = np.array([np.histogram(t, edges, weights=column)[0] for column in weights.T])
    return (edges[1:] + edges[:-1]) / 2, masses / np.diff(edges)


def _check_slice(axes: tuple[int, int] | None, through: ArrayLike | None, dim: int) -> None:
    if axes is not None:
        different = {checks.integer("axes", axis, 0, dim - 1) for axis in np.ravel(axes).tolist()}
        if len(different) != 2:
            raise ValueError(f"axes must be two different axes, got {axes!r}")
    if through is not None and checks.array("through", through).shape != (dim,):
        raise ValueError(f"through must be a point of shape ({dim},)")


def _visible_extent(functions: Modes, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The box to draw. Where the solver chose one inside the domain, it reaches far beyond what the eye can see."""
    domain = functions.domain
    if domain.outlines:
        return domain.bounds()
    lower, upper = functions.extent()
    fills_the_domain = (upper - lower > 0.99 * 2 * domain.half_widths).all()
    if domain.dim > 2 or fills_the_domain:
        return lower, upper
    lines = np.linspace(lower, upper, 4000 if domain.dim == 1 else 100).T
    x = np.stack(np.meshgrid(*lines), -1).reshape(-1, domain.dim)
    sizes = abs(functions.evaluate(x, k))
    visible = x[(sizes >= VISIBLE * sizes.max(0)).any(1)]
    spacing = lines[:, 1] - lines[:, 0]
    return np.maximum(lower, visible.min(0) - spacing), np.minimum(upper, visible.max(0) + spacing)


def _on_slice(functions: Modes, k: int, grid: np.ndarray, point: np.ndarray, a: int, b: int) -> np.ndarray:
    """The modes (n, n, k) on the plane through `point` along the axes a and b. They are NaN outside the domain."""
    x = np.tile(point, (len(grid) ** 2, 1))
    x[:, a], x[:, b] = (coordinate.ravel() for coordinate in np.meshgrid(grid[:, a], grid[:, b]))
    values = np.where(functions.domain.contains(x)[:, None], functions.evaluate(x, k), np.nan)
    return values.reshape(len(grid), len(grid), k)


def _best_slice(functions: Modes, j: int, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """A point, and the two axes through it that best show the mode's two signs. A central slice is often a node.

    The point is the mode's peak, or lies on the way to its trough if a line through there shows more of both signs.
    """
    peak, trough = _peak_and_trough(functions, j, lower, upper)
    points = np.linspace(peak, trough, 9)
    lines = np.array([_lines_through(point, lower, upper) for point in points])
    u = _mode(functions, j, lines) / (_mode(functions, j, peak) or 1)  # (points, d, steps)
    both_signs = np.minimum(u.max(2), -u.min(2)).clip(min=0).round(1)  # rounded, so that the peak wins a near tie
    best = both_signs.max(1).argmax()
    a, b = sorted(np.lexsort([u[best].min(1).round(2), -both_signs[best]])[:2].tolist())
    return points[best], (a, b)


def _peak_and_trough(functions: Modes, j: int, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the mode is largest in size, and the sampled point at which it is farthest toward the other sign."""
    walkers = functions.walkers(torch.Generator().manual_seed(0))
    x = walkers.mixture.in_first_period(walkers.x, functions.domain.center).numpy()
    u = _mode(functions, j, x)
    peak = x[abs(u).argmax()]
    for axis in 2 * list(range(len(peak))):  # climb along each axis in turn, twice
        line = _lines_through(peak, lower, upper)[axis]
        peak = line[abs(_mode(functions, j, line)).argmax()]
    return peak, x[(u * np.sign(_mode(functions, j, peak))).argmin()]


def _lines_through(point: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Points (d, steps, d) on the line along each axis."""
    return np.where(np.eye(len(point), dtype=bool)[:, None], np.linspace(lower, upper, 61), point)


def _mode(functions: Modes, j: int, x: np.ndarray) -> np.ndarray:
    """Mode j at the points x (..., d)."""
    return functions.evaluate(x.reshape(-1, x.shape[-1]), j + 1)[:, j].reshape(x.shape[:-1])
