"""Random problems in one to three dimensions whose answers owe nothing to the solver, and the scores of its results.

References: `levels`, `galerkin`, `rates`, `elements`. Problems: `intervals`, `unbounded`, `separable`, `shapes`,
`far_wells`, `langevin`, stated in random units by `model` and interleaved by `families`. Fixed problems: `named`.
`scoring` solves them, and `batch` runs many at once. On sampled points: `high`, with indices of its own.
`seeds` and `rivals` write the files of `make seeds` and `make rivals`.
"""

from tests.sweep.families import FAMILIES, GROUPS, draw, family_of
from tests.sweep.named import HARD, NAMED
from tests.sweep.scoring import counts, faults, silently_wrong, solve_drawn

__all__ = [
    "FAMILIES",
    "GROUPS",
    "HARD",
    "NAMED",
    "counts",
    "draw",
    "family_of",
    "faults",
    "silently_wrong",
    "solve_drawn",
]
