"""Solve drawn problems with default settings, set each result against its reference, and count the outcomes."""

import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ritzlib import ConvergenceWarning, Result, solve
from tests.sweep.families import FAMILIES, GROUPS, draw
from tests.sweep.model import Drawn
from tests.sweep.named import NAMED

Row = dict[str, Any]

EIGHT_DIGITS = 1e-8
ROUNDING = 1e-13  # of the spectrum's scale; a smaller error says nothing of how tight a bar is


def judge(seed: int, index: int | str) -> Row:
    """Solve ``draw(index)``, or the problem of this name, with the solver's `seed`.

    ``error``, ``bar`` and ``trust`` are the largest over the k eigenvalues, relative to the spectrum's scale.
    ``covered`` says that every error is within its own bar plus the reference's uncertainty. An exception is not
    raised, but kept as the text ``crashed``.
    """
    drawn = NAMED[index]() if isinstance(index, str) else draw(index)
    row: Row = {"index": index, "family": drawn.family, "dim": drawn.dim, "k": drawn.k}
    row |= {"converged": False, "crashed": "", "error": None, "bar": None, "covered": False, "doubts": []}
    row["trust"] = _largest(drawn.trust, drawn.scale)
    started = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            result = solve(drawn.problem, drawn.k, seed=seed, progress=False)
        row |= compare(drawn, result)
    except Exception as error:
        row["crashed"] = f"{type(error).__name__}: {error}"
    if "training was interrupted" in row["doubts"]:  # `solve` answers Ctrl-C with a result, which is no verdict
        raise KeyboardInterrupt
    return row | {"seconds": round(time.perf_counter() - started, 3)}


def judge_each(seed: int, indices: Sequence[int | str]) -> list[Row]:
    """The rows of `judge`, as one job."""
    return [judge(seed, index) for index in indices]


def compare(drawn: Drawn, result: Result) -> Row:
    """The part of a row that depends on the result."""
    errors = abs(result.eigenvalues - drawn.spectrum)
    return {
        "converged": result.converged,
        "error": _largest(errors, drawn.scale),
        "bar": _largest(result.errors, drawn.scale),
        "covered": bool((errors <= result.errors + drawn.trust).all()),
        "doubts": list(result.doubts),
    }


def silently_wrong(row: Row) -> bool:
    """Whether the solver claimed convergence for an eigenvalue that lies outside its bar."""
    return row["converged"] and not row["covered"]


def counts(rows: Sequence[Row]) -> dict[str, Row]:
    """A summary for each group of domains that has rows, and one named ``"all"``."""
    groups = {name: [row for row in rows if FAMILIES[row["family"]].group == name] for name in GROUPS}
    groups["all"] = list(rows)
    return {name: _summary(members) for name, members in groups.items() if members}


def _summary(rows: list[Row]) -> Row:
    """To reach 1e-8, a run must converge with an error that small. Bars are judged where the error is measurable."""
    converged = [row for row in rows if row["converged"]]
    crashed = sum(bool(row["crashed"]) for row in rows)
    finite = [row for row in converged if row["error"] is not None and row["bar"] is not None]
    ratios = [row["bar"] / row["error"] for row in finite if row["error"] > max(ROUNDING, row["trust"])]
    seconds = [row["seconds"] for row in rows]
    return {
        "problems": len(rows),
        "converged": len(converged),
        "flagged": len(rows) - len(converged) - crashed,
        "crashed": crashed,
        "silently wrong": sum(map(silently_wrong, rows)),
        "share reaching 1e-8": sum(row["error"] <= EIGHT_DIGITS for row in finite) / len(rows),
        "median seconds": float(np.median(seconds)),
        "longest seconds": max(seconds),
        "median bar/error": float(np.median(ratios)) if ratios else None,
    }


def _largest(values: np.ndarray, scale: float) -> float | None:
    """To three digits. None stands for infinity and NaN, which JSON cannot hold."""
    largest = values.max() / scale
    return float(f"{largest:.3g}") if math.isfinite(largest) else None
