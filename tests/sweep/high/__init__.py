"""Random problems on which the solver samples its points, and the calibration of its error bars.

Separable problems: `boxes`, `wells`, `radial`, `landscapes`. Inseparable ones: `lattices`, `blocks`, `manufactured`,
`particles`, `regions`. All are above three dimensions, except some regions in pieces. `families` interleaves them,
and `calibration` scores the results.
"""

from tests.sweep.high.calibration import counts, describe, faults, solve_drawn
from tests.sweep.high.families import FAMILIES, GROUPS, draw, family_of

__all__ = ["FAMILIES", "GROUPS", "counts", "describe", "draw", "family_of", "faults", "solve_drawn"]
