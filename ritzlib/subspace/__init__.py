"""Our own method, beyond the paper: Rayleigh–Ritz for all k modes at once, in one trial space.

`method.py` has the settings, and hands a problem to `gauss/` (up to three dimensions) or to `sampled/` (above). Both
ask `locate/` where the modes live, and both return an `Estimate` (`estimate.py`): Ritz values with error bars.
`convergence.py` turns that into a `Result`, with the reasons not to trust it.
"""

from ritzlib.subspace.method import Subspace

__all__ = ["Subspace"]
