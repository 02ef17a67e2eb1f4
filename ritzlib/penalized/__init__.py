"""The method of Ji et al. (2024).

A solve goes from `method.py` through `training.py` to the loss in `terms.py`, and back through the error bars of
`bars.py`. `network.py`, `points.py` and `penalties.py` supply the loss's ingredients. `factor.py`, `restart.py` and
`trial_space.py` are our additions.
"""

from ritzlib.penalized.method import Penalized
from ritzlib.penalized.terms import loss

__all__ = ["Penalized", "loss"]
