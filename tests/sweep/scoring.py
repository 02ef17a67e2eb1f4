"""Solve problems with default settings, score each result against its reference, and count the outcomes."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ritzlib import Subspace
from ritzlib.compendium.cases import Case, Score
from ritzlib.compendium.runs import Solve
from tests.sweep.families import FAMILIES, GROUPS, Family, draw, family_of
from tests.sweep.named import NAMED

Row = dict[str, Any]

EIGHT_DIGITS = 1e-8
ROUNDING = 1e-13  # of the spectrum's scale; a smaller error says nothing of how tight a bar is
LEAST_CONVERGED = 0.9  # of a sweep's runs; a solver that flagged every one would never be silently wrong


def solve_case(make: Callable[[], Case], steps: int | None = None) -> tuple[Row, Score]:
    """Make a case and solve it. Returns its row and its score, which is empty after a crash.

    ``error``, ``bar`` and ``trust`` (the reference's uncertainty) are the largest over the k eigenvalues, relative to
    the spectrum's scale. ``covered`` says that every error is within its own bar plus that uncertainty. ``seconds`` is
    the solve's time on the processor. An exception is not raised, but kept as the text ``crashed``.
    """
    row: Row = dict.fromkeys(["dim", "k", "error", "bar", "trust"])
    row |= {"converged": False, "crashed": "", "covered": False, "doubts": [], "seconds": 0.0}
    try:
        case = make()  # the library may refuse the problem as it is stated
        row |= {"dim": case.problem.domain.dim, "k": case.k}
        started = time.process_time()
        result = Solve(case.problem, case.k, Subspace(steps=steps)).compute(0, "cpu", checkpoint=None)
    except Exception as error:
        return row | {"crashed": f"{type(error).__name__}: {error}"}, Score(*np.zeros((3, 0)))
    row["seconds"] = round(time.process_time() - started, 3)
    score = case.score(result.eigenvalues, result.errors)
    row |= {name: rounded(values.max(), digits=3) for name, values in zip(("error", "bar", "trust"), score)}
    row |= {"converged": result.converged, "covered": bool(score.covered.all()), "doubts": list(result.doubts)}
    return row, score


def solve_drawn(index: int) -> Row:
    """The row of ``draw(index)``."""
    row, _ = solve_case(partial(draw, index))
    return {"index": index, "family": family_of(index), **row}


def solve_named(name: str) -> Row:
    """The row of ``NAMED[name]``."""
    row, _ = solve_case(NAMED[name])
    return {"index": name, "family": "named", **row}


def silently_wrong(row: Row) -> bool:
    """Whether the solver claimed convergence for an eigenvalue that lies outside its bar."""
    return row["converged"] and not row["covered"]


def faults(rows: Sequence[Row]) -> list[str]:
    """What fails the sweep: a crash, a run that is silently wrong, or too few runs that converge."""
    found = []
    for row in rows:
        if row["crashed"] or silently_wrong(row):
            fault = row["crashed"] or f"silently wrong, with the error {row['error']} and the bar {row['bar']}"
            found.append(f"{row['index']} ({row['family']}, k = {row['k']}): {fault}")
    return found + too_few_converged(rows, LEAST_CONVERGED)


def too_few_converged(rows: Sequence[Row], least: float) -> list[str]:
    """One fault if less than the `least` share of the runs converged, and otherwise none."""
    share = np.mean([row["converged"] for row in rows])
    return [f"only {share:.0%} of the runs converged"] if share < least else []


def counts(rows: Sequence[Row]) -> dict[str, Row]:
    """A summary for each group of domains that has rows, and one named ``"all"``."""
    return {name: _summary(members) for name, members in by_group(rows, FAMILIES, GROUPS).items()}


def by_group(rows: Sequence[Row], families: Mapping[str, Family], groups: Sequence[str]) -> dict[str, list[Row]]:
    """The rows of each group that has any, and then ``"all"``."""
    members = {name: [row for row in rows if families[row["family"]].group == name] for name in groups}
    return {name: some for name, some in members.items() if some} | {"all": list(rows)}


def outcomes(rows: Sequence[Row]) -> Row:
    """How many runs converged, were flagged and crashed."""
    converged = sum(row["converged"] for row in rows)
    crashed = sum(bool(row["crashed"]) for row in rows)
    flagged = len(rows) - converged - crashed
    return {"problems": len(rows), "converged": converged, "flagged": flagged, "crashed": crashed}


def times(rows: Sequence[Row]) -> Row:
    seconds = [row["seconds"] for row in rows]
    return {"median seconds": float(np.median(seconds)), "longest seconds": max(seconds)}


def _summary(rows: list[Row]) -> Row:
    """To reach 1e-8, a run must converge with an error that small. bar/error is taken where the error is measurable."""
    finite = [row for row in rows if row["converged"] and row["error"] is not None and row["bar"] is not None]
    ratios = [row["bar"] / row["error"] for row in finite if row["error"] > max(ROUNDING, row["trust"])]
    return {
        **outcomes(rows),
        "silently wrong": sum(map(silently_wrong, rows)),
        "share reaching 1e-8": sum(row["error"] <= EIGHT_DIGITS for row in finite) / len(rows),
        **times(rows),
        "median bar/error": float(np.median(ratios)) if ratios else None,
    }


def rounded(value: float, digits: int = 5) -> float | None:
    """None stands for infinity and NaN, which JSON cannot hold."""
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
