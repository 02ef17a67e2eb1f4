"""Set each eigenvalue's error against its bar. Sampled bars are statistical, so a few may fall a little short."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from ritzlib import ConvergenceWarning, Result, Subspace, solve
from tests.sweep.high.families import FAMILIES, GROUPS, draw
from tests.sweep.levels import EPS
from tests.sweep.model import Drawn
from tests.sweep.verdict import ROUNDING, Row, compare

LEAST_COVERED = 0.99  # of the eigenvalues of converged runs
WORST_RATIO = 3
DIGITS = 5
LISTS = ("errors", "bars", "trusts", "ratios")


def judge(seed: int, index: int, steps: int | None = None) -> Row:
    """Solve ``draw(index)`` with the solver's `seed`, in `steps` steps or its default, which some families always get.

    The row is like `verdict.judge`'s, with four lists that have one entry for each eigenvalue: ``errors``, ``bars``
    and ``trusts`` over the spectrum's scale, and the ``ratios`` error/(bar + trust). After a crash they are empty.
    """
    drawn = draw(index)
    method = Subspace(steps=None if FAMILIES[drawn.family].default_steps else steps)
    row: Row = {"index": index, "family": drawn.family, "dim": drawn.dim, "k": drawn.k}
    row |= {"converged": False, "crashed": "", "error": None, "bar": None, "covered": False, "doubts": []}
    row |= {"trust": _rounded(drawn.trust.max() / drawn.scale), **{name: [] for name in LISTS}}
    started = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = solve(drawn.problem, drawn.k, method, seed=seed, progress=False)
        row |= _compare_each(drawn, result)
    except Exception as error:
        row["crashed"] = f"{type(error).__name__}: {error}"
    if "training was interrupted" in row["doubts"]:  # `solve` answers Ctrl-C with a result, which is no verdict
        raise KeyboardInterrupt
    return row | {"seconds": round(time.perf_counter() - started, 3)}


def _compare_each(drawn: Drawn, result: Result) -> Row:
    errors, bars, trusts = (
        np.array([abs(result.eigenvalues - drawn.spectrum), result.errors, drawn.trust]) / drawn.scale
    )
    allowed = np.maximum(bars + trusts, EPS**2)  # a zero rate is exact, and may come with neither error nor bar
    lists = zip(LISTS, (errors, bars, trusts, errors / allowed))
    return compare(drawn, result) | {name: [_rounded(value) for value in values] for name, values in lists}


def describe(row: Row) -> str:
    """One line on a finished problem."""
    problem = f"{row['index']:3} {row['family']:18} d={row['dim']:<2} k={row['k']:<2}"
    if row["crashed"]:
        return f"{problem} {row['seconds']:.0f} s, crashed: {row['crashed']}"
    error, bar = _numbers([row["error"], row["bar"]])
    figures = f"error {error:.1e} bar {bar:.1e} ratio {_numbers(row['ratios']).max():.2f} {row['seconds']:3.0f} s"
    return f"{problem} {figures} {'; '.join(row['doubts'])}".rstrip()


def counts(rows: Sequence[Row]) -> dict[str, Row]:
    """A summary for each group that has rows, and one named ``"all"``."""
    groups = {name: [row for row in rows if FAMILIES[row["family"]].group == name] for name in GROUPS}
    groups["all"] = list(rows)
    return {name: _summary(members) for name, members in groups.items() if members}


def faults(rows: Sequence[Row]) -> list[str]:
    """What fails the sweep: a crash, a converged run with a ratio above 3, or under 99% of eigenvalues covered."""
    found = [describe(row) for row in rows if row["crashed"]]
    for row in rows:
        if row["converged"] and _numbers(row["ratios"]).max() > WORST_RATIO:
            found.append(f"{describe(row)}: out by more than a factor of {WORST_RATIO}")
    covered = _summary(rows)["share covered"]
    if covered is not None and covered < LEAST_COVERED:
        found.append(f"only {covered:.1%} of the eigenvalues of converged runs are within their bars")
    return found


def _summary(rows: Sequence[Row]) -> Row:
    """Only converged runs give eigenvalues. bar/error is taken where the reference can measure the error."""
    converged = [row for row in rows if row["converged"]]
    crashed = sum(bool(row["crashed"]) for row in rows)
    errors, bars, trusts, ratios = (_numbers(value for row in converged for value in row[name]) for name in LISTS)
    measurable = np.isfinite(errors) & (errors > np.maximum(ROUNDING, trusts))
    seconds = [row["seconds"] for row in rows]
    return {
        "problems": len(rows),
        "converged": len(converged),
        "flagged": len(rows) - len(converged) - crashed,
        "crashed": crashed,
        "eigenvalues": len(ratios),
        "share covered": float(np.mean(ratios <= 1)) if converged else None,
        "worst ratio": _rounded(ratios.max()) if converged else None,
        "median bar/error": _median(bars[measurable] / errors[measurable]),
        "median error": _median(errors),
        "median seconds": float(np.median(seconds)),
        "longest seconds": max(seconds),
    }


def _numbers(values: Iterable[float | None]) -> np.ndarray:
    """A value that was not finite counts as infinite."""
    return np.array([math.inf if value is None else value for value in values], dtype=float)


def _rounded(value: float) -> float | None:
    """None stands for infinity and NaN, which JSON cannot hold."""
    return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None


def _median(values: np.ndarray) -> float | None:
    return _rounded(float(np.median(values))) if len(values) else None
