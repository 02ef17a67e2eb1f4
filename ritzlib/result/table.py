"""How a result prints: a row for each mode, and remarks below."""

import html
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    """The cells of each of the `columns`, by its heading, and the `remarks` that follow."""

    columns: dict[str, list[str]]
    remarks: list[str]

    def as_text(self) -> str:
        aligned = [_right_aligned([heading, *cells]) for heading, cells in self.columns.items()]
        return "\n".join([*map("  ".join, zip(*aligned)), *self.remarks])

    def as_html(self) -> str:
        rows = [_html_row(tuple(self.columns), "th"), *(_html_row(row, "td") for row in zip(*self.columns.values()))]
        remarks = "".join(f"<p>{html.escape(remark)}</p>" for remark in self.remarks)
        return f"<table>{''.join(rows)}</table>{remarks}"


def columns(
    values: np.ndarray, errors: np.ndarray, corrected: np.ndarray, residuals: np.ndarray, clusters: list[list[int]]
) -> dict[str, list[str]]:
    """A result's numbers as text. A column with nothing in it is left out."""
    found = {
        "mode": [str(j + 1) for j in range(len(values))],
        "eigenvalue": list(map(_to_known_digits, values, errors)),
        "error": [f"{error:.1e}" for error in errors],
        "corrected": list(map(_to_known_digits, corrected, errors)) if (corrected > values).any() else [],
        "residual": ["" if np.isnan(residual) else f"{residual:.1e}" for residual in residuals],
        "cluster": [f"{group[0] + 1}–{group[-1] + 1}" if len(group) > 1 else "" for group in clusters for _ in group],
    }
    return {heading: cells for heading, cells in found.items() if any(cells)}


def status(values: np.ndarray, errors: np.ndarray, doubts: Sequence[str]) -> list[str]:
    """Whether the result is converged or why not, and which eigenvalues have no known digit."""
    lines = [f"NOT CONVERGED: {doubt}" for doubt in doubts] or ["converged"]
    unknown = ", ".join(map(str, 1 + np.flatnonzero(abs(values) < errors)))
    if unknown:
        lines.append(f"mode {unknown}: the eigenvalue is within its error of zero, so it has no known digit")
    return lines


def _to_known_digits(value: float, error: float) -> str:
    """The digits that the error bar leaves standing, and two or three more. Without any, a bound on the size."""
    if abs(value) < error:
        return f"within ±{abs(value) + error:.1e}"
    with np.errstate(all="ignore"):
        known = np.log10(np.divide(abs(value), error))
    if np.isnan(known):  # a run that broke down, or zero without an error
        known = 0
    return f"{value:#.{int(np.clip(known + 3, 3, 15))}g}"


def _right_aligned(cells: list[str]) -> list[str]:
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]


def _html_row(cells: tuple[str, ...], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"
