"""What a solve returns: its numbers, modes, observables, file and plots. Start at `result.py`.

Observables are computed only when they are asked for. `matrix.py` has their error bars, and `integration.py` chooses
between `cubature.py` and `monte_carlo.py`, which start from the `cells` or the `walkers` that the `Modes` offer.
"""

from ritzlib.numerics.files import replacing
from ritzlib.result.doubts import ConvergenceWarning, Doubt
from ritzlib.result.file import FORMAT_VERSION
from ritzlib.result.matrix import Matrix
from ritzlib.result.modes import Modes
from ritzlib.result.result import Result, load

__all__ = ["FORMAT_VERSION", "ConvergenceWarning", "Doubt", "Matrix", "Modes", "Result", "load", "replacing"]
