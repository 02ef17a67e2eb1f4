"""The method of Ji et al. (2024).

A solve goes from `method.py` through `training.py` to the loss in `terms.py`, and back through the error bars of
`bars.py`. `network.py`, `points.py` and `penalties.py` supply the loss's ingredients. `factor.py`, `restart.py` and
`trial_space.py` are our additions.

The problem is −div(A∇u) + wu = λρu. ξ_k is the k-th trained network, which is not normalised. A *wall* is one side of
the domain. The domain's *bubble* is a smooth guess at the ground state that vanishes on the Dirichlet walls, and its
*chart* maps the unit cube onto it. The spectrum's *scale* is the largest of |λ₁|, |λ_k| and the first gap.
"""

from ritzlib.penalized.method import Penalized
from ritzlib.penalized.terms import loss

__all__ = ["Penalized", "loss"]
