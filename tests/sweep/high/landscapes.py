"""Energy landscapes with two or four wells, among many stiff directions."""

import math

from numpy.random import Generator

from ritzlib.compendium.cases import Case
from tests.sweep.chance import log_uniform, pick
from tests.sweep.langevin import NEGLIGIBLE, Landscape, in_landscapes, some_uneven_landscape


def landscapes(rng: Generator, dim: int) -> Case:
    """Barriers of 1 to 6 kT along one or two axes, on all of space or between walls that the particle feels."""
    in_space = rng.random() < 0.7
    axes = [_double(rng) for _ in range(pick(rng, (1, 1, 2)))]
    axes += [_single(rng) for _ in range(dim - len(axes))]
    if not in_space:
        axes = [Landscape(axis.V, -rng.uniform(1.1, 1.5), rng.uniform(1.1, 1.5)) for axis in axes]
    return in_landscapes(rng, axes, in_space)


def uneven_wells(rng: Generator, dim: int) -> Case:
    """Wells that are many kT apart along one axis, with a barrier of 2 to 5 kT out of the upper one."""
    axes = [some_uneven_landscape(rng, highest_barrier=5)]
    axes += [_single(rng) for _ in range(dim - 1)]
    return in_landscapes(rng, axes, in_space=rng.random() < 0.7)


def _double(rng: Generator) -> Landscape:
    barrier = log_uniform(rng, 1, 6)
    tilt = pick(rng, (0, rng.uniform(-0.2, 0.2) * barrier))
    reach = math.sqrt(1 + math.sqrt(NEGLIGIBLE / barrier))
    return Landscape(lambda t: barrier * (t**2 - 1) ** 2 + tilt * t, -reach, reach)


def _single(rng: Generator) -> Landscape:
    stiffness, quartic = log_uniform(rng, 1, 8), rng.uniform(0.1, 1)
    reach = min(math.sqrt(NEGLIGIBLE / stiffness), (NEGLIGIBLE / quartic) ** 0.25)
    return Landscape(lambda t: t**2 * (stiffness + quartic * t**2), -reach, reach)
