"""One colour-blind-safe style, tables for notebooks, and the plots that several of them share."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from ritzlib import Result
from ritzlib.result.plots import COLORS, heat_map

__all__ = ["COLORS", "MARKERS", "STYLE", "Table", "ablation", "against_references", "heat_map", "levels", "use_style"]

MARKERS = "os^Dv<>"
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": plt.cycler(color=COLORS),  # type: ignore[attr-defined]
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 90,
    "figure.figsize": (6.4, 4),
    "font.size": 11,
    "image.cmap": "RdBu_r",
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


def use_style() -> None:
    """Draw all later figures in `STYLE`.

    >>> use_style()
    >>> plt.rcParams["image.cmap"]
    'RdBu_r'
    """
    plt.close(plt.figure())  # Jupyter's backend sets a style of its own at the first figure
    plt.rcParams.update(STYLE)


class Table:
    """A table that shows as Markdown in a notebook.

    Parameters
    ----------
    header : list of str
    rows : iterable of list
        A list or an array within a row fills one cell, and None is a dash.
    digits : str, default ".4g"
        The format of floats.

    Examples
    --------
    >>> Table(["k", "values"], [[2, [1 / 3, 2 / 3]]], ".2f")
    | k | values |
    | :-- | :-- |
    | 2 | 0.33, 0.67 |
    """

    def __init__(self, header: Sequence[str], rows: Iterable[Sequence[Any]], digits: str = ".4g") -> None:
        lines = [header, [":--"] * len(header), *rows]
        self.text = "\n".join("| " + " | ".join(_cell(value, digits) for value in line) + " |" for line in lines)

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text


def _cell(value: Any, digits: str) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(_cell(part, digits) for part in value)
    if value is None:
        return "–"
    text = format(value, digits) if isinstance(value, float | np.floating) else str(value)
    return text.replace("|", "&#124;").replace("<", "&lt;").replace("\n", " ")


def levels(ax: Axes, values: Iterable[float], label: str, linestyle: str = "--", color: str = "black") -> None:
    """Draw horizontal reference lines, with one entry in the legend.

    Parameters
    ----------
    ax : matplotlib Axes
    values : iterable of float
        The heights. A repeated one is drawn once.
    label : str
    linestyle : str, default "--"
    color : str, default "black"

    Examples
    --------
    >>> ax = plt.Figure().add_subplot()
    >>> levels(ax, [2, 5, 5], "exact")
    >>> len(ax.lines)
    2
    """
    for j, level in enumerate(np.unique(np.round(list(values), 8))):
        ax.axhline(level, color=color, linestyle=linestyle, linewidth=1, label=None if j else label)


def ablation(ax: Axes, errors: dict[str, float], runs: dict[str, Result]) -> None:
    """Draw a bar for each variant's error, and list the runs' times in a labelled column on the right.

    A flagged run's bar is hollow, which a legend explains. A run that broke down has no bar, and says so.

    Parameters
    ----------
    ax : matplotlib Axes
    errors : dict of float
        By the variant's label.
    runs : dict of Result
        Likewise.

    Examples
    --------
    >>> run = Result(np.ones(1), np.ones(1), None, record={"seconds": 3})
    >>> ax = plt.Figure().add_subplot()
    >>> ablation(ax, {"ours": 0.1, "other": np.nan}, {"ours": run, "other": run})
    >>> [text.get_text() for text in ax.texts]
    [' 0.1', ' broke down']
    >>> times = ax.child_axes[0]
    >>> times.get_ylabel(), [label.get_text() for label in times.get_yticklabels()]
    ('time that the run took', ['3 s', '3 s'])
    """
    finite = [error for error in errors.values() if np.isfinite(error)] or [1.0]
    left = min(finite) / 4
    for label, error in errors.items():
        length, mark = (error, f" {error:.2g}") if np.isfinite(error) else (left, " broke down")
        face = COLORS[0] if runs[label].converged else "white"
        bar = ax.barh(label, length, log=True, color=face, edgecolor=COLORS[0])
        ax.bar_label(bar, [mark])
        if not runs[label].converged:
            ax.legend(bar, ["flagged: the library warns of this run"], loc="lower right", bbox_to_anchor=(1, 1))
    times = ax.secondary_yaxis("right")
    times.set_ticks(range(len(errors)), [f"{runs[label].record['seconds']:.0f} s" for label in errors])
    times.set_ylabel("time that the run took")
    times.tick_params(length=0)
    ax.set_xlim(left, left * (max(finite) / left) ** 1.2)  # room for the marks
    ax.invert_yaxis()


def against_references(
    ax: Axes, result: Result, j: int, dirichlet: float, robin: float, published: float | None
) -> None:
    """Draw one network's eigenvalue against the step, with the exact and the published values.

    Parameters
    ----------
    ax : matplotlib Axes
    result : Result
        A run of `Penalized`.
    j : int
        The network's index.
    dirichlet, robin : float
        The exact values.
    published : float or None

    Examples
    --------
    >>> history = {"step": np.array([[1], [2]]), "eigenvalues": np.array([[12.0], [9.7]])}
    >>> ax = plt.Figure().add_subplot()
    >>> against_references(ax, Result(np.ones(1), np.ones(1), None, history=history), 0, 9.87, 9.68, None)
    >>> ax.get_legend_handles_labels()[1]
    ['training estimate', 'exact Dirichlet', 'exact Robin']
    """
    steps, estimates = result.history["step"][:, j], result.history["eigenvalues"][:, j]
    ax.plot(steps, estimates, color=COLORS[j], label="training estimate")
    levels(ax, [dirichlet], "exact Dirichlet")
    levels(ax, [robin], "exact Robin", ":")
    if published is not None:
        ax.plot(steps.max(), published, "kx", markersize=8, clip_on=False, label="published")
    final = estimates[-1] if np.isfinite(estimates[-1]) else robin  # a run that ends far off stays in view
    ax.set(xlabel="step", ylabel=f"$\\lambda_{j + 1}$", ylim=(0.97 * min(robin, final), 1.07 * max(dirichlet, final)))
