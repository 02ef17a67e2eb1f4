"""The eigenvalue problem: a domain, coefficients and walls. Start at `problem.py`."""

from ritzlib.problem.ball import Ball
from ritzlib.problem.box import Box
from ritzlib.problem.domain import Domain, WallProjection
from ritzlib.problem.langevin import Langevin
from ritzlib.problem.particles import Particles
from ritzlib.problem.polygon import Polygon
from ritzlib.problem.problem import Problem
from ritzlib.problem.region import Region
from ritzlib.problem.space import Space
from ritzlib.problem.walls import Robin

__all__ = [
    "Ball",
    "Box",
    "Domain",
    "WallProjection",
    "Langevin",
    "Particles",
    "Polygon",
    "Problem",
    "Region",
    "Robin",
    "Space",
]
