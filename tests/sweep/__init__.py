"""Random problems in one to three dimensions whose answers owe nothing to the solver, and a judge of its results.

References: `levels`, `galerkin`, `rates`, `elements`. Problems: `intervals`, `unbounded`, `separable`, `shapes`,
`far_wells`, `langevin`, stated in random units by `model` and interleaved by `families`. Fixed problems: `named`.
The judge: `verdict`. Above three dimensions, with indices of its own: `high`.
"""

from tests.sweep.families import FAMILIES, GROUPS, draw, family_of
from tests.sweep.model import Drawn
from tests.sweep.named import NAMED
from tests.sweep.verdict import counts, judge, silently_wrong

__all__ = ["FAMILIES", "GROUPS", "NAMED", "Drawn", "counts", "draw", "family_of", "judge", "silently_wrong"]
