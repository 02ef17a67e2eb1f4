"""Set each eigenvalue's error against its bar. Sampled bars are statistical, so a few may fall a little short."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from tests.sweep.high.families import FAMILIES, GROUPS, draw, family_of
from tests.sweep.levels import EPS
from tests.sweep.scoring import ROUNDING, Row, by_group, outcomes, rounded, solve_case, times, too_few_converged

LEAST_CONVERGED = 0.75  # of the runs; `make sweep` cuts training short, so some are rightly flagged
LEAST_COVERED = 0.99  # of the eigenvalues of converged runs
WORST_RATIO = 3
LISTS = ("errors", "bars", "trusts", "ratios")


def solve_drawn(index: int, steps: int | None = None) -> Row:
    """Solve ``draw(index)`` in `steps` steps or the solver's default, which some families always get.

    The row is that of `solve_case`, with four lists that have one entry for each eigenvalue: ``errors``, ``bars``
    and ``trusts`` over the spectrum's scale, and the ``ratios`` error/(bar + trust). After a crash they are empty.
    """
    family = family_of(index)
    row, score = solve_case(partial(draw, index), None if FAMILIES[family].default_steps else steps)
    allowed = np.maximum(score.bars + score.uncertainties, EPS**2)  # a zero rate may have neither error nor bar
    with np.errstate(invalid="ignore"):  # a run that broke down has an infinite error and an infinite bar
        ratios = score.errors / allowed
    lists = {name: [rounded(value) for value in values] for name, values in zip(LISTS, (*score, ratios))}
    return {"index": index, "family": family, **row, **lists}


def describe(row: Row) -> str:
    """One line on a finished problem."""
    problem = f"{row['index']:3} {row['family']:18} d={row['dim']!s:2} k={row['k']!s:2}"
    if row["crashed"]:
        return f"{problem} crashed: {row['crashed']}"
    error, bar = _numbers([row["error"], row["bar"]])
    figures = f"error {error:.1e} bar {bar:.1e} ratio {_numbers(row['ratios']).max():.2f} {row['seconds']:3.0f} s"
    return f"{problem} {figures} {'; '.join(row['doubts'])}".rstrip()


def counts(rows: Sequence[Row]) -> dict[str, Row]:
    """A summary for each group that has rows, and one named ``"all"``."""
    return {name: _summary(members) for name, members in by_group(rows, FAMILIES, GROUPS).items()}


def faults(rows: Sequence[Row]) -> list[str]:
    """What fails the sweep: a crash, a converged run with a ratio above 3, or too few covered or converged."""
    found = [describe(row) for row in rows if row["crashed"]]
    for row in rows:
        if row["converged"] and _numbers(row["ratios"]).max() > WORST_RATIO:
            found.append(f"{describe(row)}: out by more than a factor of {WORST_RATIO}")
    covered = _summary(rows)["share covered"]
    if covered is not None and covered < LEAST_COVERED:
        found.append(f"only {covered:.1%} of the eigenvalues of converged runs are within their bars")
    return found + too_few_converged(rows, LEAST_CONVERGED)


def _summary(rows: Sequence[Row]) -> Row:
    """Only converged runs give eigenvalues. bar/error is taken where the reference can measure the error."""
    converged = [row for row in rows if row["converged"]]
    errors, bars, trusts, ratios = (_numbers(value for row in converged for value in row[name]) for name in LISTS)
    measurable = np.isfinite(errors) & (errors > np.maximum(ROUNDING, trusts))
    return {
        **outcomes(rows),
        "eigenvalues": len(ratios),
        "share covered": float(np.mean(ratios <= 1)) if converged else None,
        "worst ratio": rounded(ratios.max()) if converged else None,
        "median bar/error": _median(bars[measurable] / errors[measurable]),
        "median error": _median(errors),
        **times(rows),
    }


def _numbers(values: Iterable[float | None]) -> np.ndarray:
    """A value that was not finite counts as infinite."""
    return np.array([math.inf if value is None else value for value in values], dtype=float)


def _median(values: np.ndarray) -> float | None:
    return rounded(float(np.median(values))) if len(values) else None
