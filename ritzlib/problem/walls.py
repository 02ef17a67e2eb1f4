"""The conditions on a domain's sides."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ritzlib.numerics import checks
from ritzlib.problem.domain import Domain


@dataclass(frozen=True)
class Robin:
    """The wall condition n·A∇u + αu = 0, with the outward normal n.

    Parameters
    ----------
    alpha : float
        Zero is a Neumann wall, and a large α nearly a Dirichlet one. It may be negative.

    Examples
    --------
    >>> import ritzlib as rl
    >>> problem = rl.Problem(rl.Box([0], [1]), boundary={(0, "upper"): Robin(1)})
    >>> rl.solve(problem).eigenvalues.round(6)
    array([4.115858])
    """

    alpha: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", checks.number("alpha", self.alpha))


def conditions(boundary: Any, domain: Domain) -> list[str | Robin]:
    """One condition for each of the domain's sides, from one for all of them or a dict by side."""
    for condition in boundary.values() if isinstance(boundary, dict) else [boundary]:
        if not isinstance(condition, Robin) and condition not in ("dirichlet", "neumann", "periodic"):
            raise ValueError(f"boundary must be 'dirichlet', 'neumann', 'periodic' or Robin(alpha), got {condition!r}")
    if not domain.sides and boundary not in ("dirichlet", {}):
        raise ValueError(f"boundary cannot be set on {type(domain).__name__}, which has no walls")
    given = boundary if isinstance(boundary, dict) else dict.fromkeys(domain.sides, boundary)
    for side, condition in given.items():
        if side not in domain.sides:
            raise ValueError(f"boundary names the side {side!r}, but this domain's sides are {domain.sides}")
        if condition != "dirichlet" and not domain.has_wall_chart:
            raise ValueError(f"boundary must be 'dirichlet' on a {type(domain).__name__}, got {condition!r}")
        if condition == "periodic" and not (domain.is_product and given.get(_opposite(side)) == "periodic"):
            raise ValueError("boundary can be 'periodic' only on both sides of an axis of a Box")
        if condition == "periodic" and not np.isfinite(domain.half_widths[side[0]]):
            raise ValueError(f"boundary cannot be 'periodic' on axis {side[0]}, which has an infinite end")
    return [given.get(side, "dirichlet") for side in domain.sides]


def _opposite(side: Any) -> tuple[int, str]:
    """The side of a box that faces this one."""
    axis, end = side
    return axis, "upper" if end == "lower" else "lower"
