"""A comparison's summary over seeds, as tables for a paper and as a figure."""

import math
import re
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ritzlib.compendium.plots import COLORS, MARKERS, STYLE

LATEX = {character: "\\" + character for character in "&%$#_{}"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
PANELS_IN_A_ROW = 3


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each problem and method. A failed run has no time, and counts as an infinite, uncovered error.

    ``functions`` is the most trial functions of any seed. It is missing where the runs do not give their number.

    Parameters
    ----------
    runs : DataFrame
        From `compare`.

    Examples
    --------
    >>> runs = pd.DataFrame(dict(method="a", problem="b", status=["ok", "raised"], error=[0.1, None], bar=[0.2, None]))
    >>> runs = runs.assign(coverage=[1, None], converged=[True, False], seconds=[3, None])
    >>> summary(runs).iloc[0][["runs", "failed", "converged", "worst error"]].tolist() == [2, 1, 1, math.inf]
    True
    """
    runs = runs.assign(failed=runs.status != "ok").fillna({"error": math.inf, "bar": math.inf, "coverage": 0})
    runs["functions"] = pd.to_numeric(runs.get("functions", math.nan))
    columns = {"runs": ("status", "size"), "failed": ("failed", "sum"), "converged": ("converged", "sum")}
    columns |= {"median error": ("error", "median"), "worst error": ("error", "max"), "median bar": ("bar", "median")}
    columns |= {"coverage": ("coverage", "mean"), "median seconds": ("seconds", "median")}
    table = runs.groupby(["problem", "method"], sort=False).agg(**columns, functions=("functions", "max"))
    return table.astype({"functions": "Int64"}).reset_index()


def to_markdown(table: pd.DataFrame) -> str:
    r"""A table, such as a `summary`, in Markdown.

    >>> print(to_markdown(pd.DataFrame({"method": ["a|b"], "error": [0.00123]})))
    | method | error |
    | :-- | :-- |
    | a\|b | 1.2e-03 |
    """
    header, *rows = _cells(table, lambda text: re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", text))
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, [":--"] * len(header), *rows])


def to_latex(table: pd.DataFrame) -> str:
    r"""A table as a ``tabular``, which needs no package.

    >>> to_latex(pd.DataFrame({"method": ["a_b"], "error": [0.00123]})).splitlines()[4]
    'a\\_b & 1.2e-03 \\\\'
    """
    header, *rows = (
        " & ".join(row) + r" \\" for row in _cells(table, lambda text: text.translate(str.maketrans(LATEX)))
    )
    alignment = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes)
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    )


def to_csv(table: pd.DataFrame) -> str:
    """A table as CSV, with all digits. An apostrophe goes before a name that a spreadsheet would run as a formula.

    >>> to_csv(pd.DataFrame({"method": ["=1+1"], "error": [0.00123]})).splitlines()
    ['method,error', "'=1+1,0.00123"]
    """
    return table.replace(r"^(\s*[=+\-@])", r"'\1", regex=True).to_csv(index=False, lineterminator="\n")


def _cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    def cell(value: Any) -> str:
        if value is pd.NA or (isinstance(value, float) and math.isnan(value)):
            return "n/a"
        if isinstance(value, float):
            return format(value, ".1e" if 0 < abs(value) < 0.1 else ".3g")
        return escape(" ".join(str(value).split()))

    return [list(map(cell, row)) for row in [table.columns, *table.itertuples(index=False)]]


def plot(runs: pd.DataFrame) -> Figure:
    """Each run's error against its time, in one panel for each problem. A hollow marker is a flagged run.

    >>> runs = pd.DataFrame(dict(method="a", problem=["b", "c"], error=0.1, seconds=3.0, converged=True))
    >>> len(plot(runs).axes)
    2
    """
    problems, methods = runs.problem.unique(), list(runs.method.unique())
    columns = min(len(problems), PANELS_IN_A_ROW)
    rows = math.ceil(len(problems) / columns)
    with plt.rc_context(STYLE):
        figure = plt.figure(figsize=(2.2 + 3.6 * columns, 3.6 * rows))
        for i, problem in enumerate(problems, 1):
            ax = figure.add_subplot(rows, columns, i, xlabel="time on one core (s)", ylabel="worst error / scale")
            handles = [
                _scatter(ax, runs[(runs.problem == problem) & (runs.method == m)], j) for j, m in enumerate(methods)
            ]
            ax.set_title(problem, parse_math=False)
            ax.set_xlim(*np.multiply(ax.get_xlim(), [0.3, 3]))  # so that two powers of ten are in view
            ax.tick_params(which="minor", labelbottom=False)
        for label in figure.legend(handles, methods, loc="outside right upper").get_texts():
            label.set_parse_math(False)
    return figure


def _scatter(ax: plt.Axes, runs: pd.DataFrame, j: int) -> Any:
    """Draw the j-th method's runs that have a result. Returns the handle for the legend."""
    style = dict(color=COLORS[j % len(COLORS)], marker=MARKERS[j % len(MARKERS)], linestyle="")
    runs = runs[np.isfinite(runs.error)]
    errors = runs.error.clip(lower=1e-16)  # an axis of logarithms has no zero
    ax.loglog(runs.seconds[~runs.converged], errors[~runs.converged], markerfacecolor="white", **style)
    return ax.loglog(runs.seconds[runs.converged], errors[runs.converged], **style)[0]
