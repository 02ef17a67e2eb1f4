"""A second well in a random direction, far from the first, with levels from Dirichlet–Neumann bracketing.

The potential is radial in a ball around each well. Cutting both balls out with Dirichlet walls raises every level,
and with Neumann walls lowers it (Reed and Simon, vol. IV, §XIII.15), so radial equations bound each from both sides.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import optimize

from ritzlib.compendium.cases import Case
from tests.sweep.chance import log_uniform, pick, some_rotation
from tests.sweep.galerkin import DIRICHLET, NEUMANN, Line, at
from tests.sweep.levels import Levels, union
from tests.sweep.model import Model, in_random_units
from tests.sweep.separable import place_space

RadialSolver = Callable[[Line, int, int], Levels]  # the lowest levels, given the line in r, the dimension and a count

DECAY_LENGTHS = 7  # from the edge of the second well to that of its ball
GAP = 1.0  # between the two balls


def far_well(rng: Generator, dim: int, radial_levels: RadialSolver) -> Case:
    """`two_wells` in random units. Both ground states are asked for, and nothing above the first well's next level."""
    model = two_wells(rng, some_rotation(rng, dim)[0], radial_levels)
    return in_random_units(rng, model, int(rng.integers(2, dim + 3)))


def two_wells(rng: Generator, direction: np.ndarray, radial_levels: RadialSolver) -> Model:
    """A trap or a Gaussian well at the origin, and a second well that holds the lowest level or the next.

    That lies along the unit vector `direction` (d,). Around it the first well's potential is levelled to a constant.
    """
    dim = len(direction)
    first = _first_well(rng, dim)
    ground, excited = radial_levels(first, dim, 2).values
    level = ground + rng.uniform(-2, 0.9) * (excited - ground)
    decay_rate = math.sqrt(at(first.w, np.array(first.upper)) - excited)
    profile = _second_well(rng, DECAY_LENGTHS / decay_rate)
    distance = first.upper + GAP + profile.upper
    background = float(at(first.w, np.array(distance)))

    def with_depth(depth: float) -> Line:
        return replace(profile, w=lambda r: background + depth * at(profile.w, r))

    def excess(log_depth: float) -> float:
        return radial_levels(with_depth(math.exp(log_depth)), dim, 1).values[0] - level

    second = with_depth(math.exp(optimize.brentq(excess, 0, 8, xtol=1e-3)))
    centre = distance * direction

    def w(x: np.ndarray) -> np.ndarray:
        r, s = np.linalg.norm(x, axis=1), np.linalg.norm(x - centre, axis=1)
        return _smooth_step((s - second.upper) / GAP) * (at(first.w, r) - background) + at(second.w, s)

    tail = background - float(at(second.w, np.array(second.upper + GAP)))
    return Model(dim, place_space, lambda count: _bracketed([first, second], tail, dim, count, radial_levels), w)


def _bracketed(wells: list[Line], tail: float, dim: int, count: int, radial_levels: RadialSolver) -> Levels:
    """The levels midway between their bounds. The second well lowers w in the first one's ball by at most `tail`."""

    def bounds(alpha: float) -> Levels:
        balls = [radial_levels(replace(well, walls=(DIRICHLET, alpha)), dim, count) for well in wells]
        return union([(ball, 1) for ball in sorted(balls, key=lambda ball: ball.values[0])], count)

    lower, upper = bounds(NEUMANN), bounds(DIRICHLET)
    trust = abs(upper.values - lower.values) / 2 + lower.trust + upper.trust + tail
    return Levels((lower.values + upper.values) / 2, trust)


def _first_well(rng: Generator, dim: int) -> Line:
    """r² or a Gaussian, in a ball outside of which its two lowest levels are classically forbidden."""
    depth = dim * rng.uniform(8, 15)
    trap = Line(0, rng.uniform(5, 8), np.square, breaks=(2, 4))
    gaussian = Line(0, rng.uniform(4.5, 7), lambda r: -depth * np.exp(-(r**2) / 2), breaks=(2, 4))
    return pick(rng, (trap, gaussian))


def _second_well(rng: Generator, margin: float) -> Line:
    """A Gaussian or a compact well of depth one, in a ball that reaches `margin` beyond its edge."""
    edge, power = log_uniform(rng, 0.8, 2.4), pick(rng, (1, 3))
    ball = Line(0, edge + margin, breaks=(edge / 2, edge))
    gaussian = replace(ball, w=lambda r: -np.exp(-((3 * r / edge) ** 2) / 2))
    compact = replace(ball, w=lambda r: -(np.maximum(1 - (r / edge) ** 2, 0) ** power))
    return pick(rng, (gaussian, compact))


def _smooth_step(t: np.ndarray) -> np.ndarray:
    """Rises from 0 at t ≤ 0 to 1 at t ≥ 1, with two continuous derivatives."""
    t = t.clip(0, 1)
    return t**3 * (10 - 15 * t + 6 * t**2)
