"""Random energy landscapes, whose slowest rate may be as small as 1e-12."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.random import Generator
from scipy import optimize

import ritzlib as rl
from ritzlib.compendium.cases import Case
from tests.sweep.chance import log_uniform, pick, signed, some_rotation
from tests.sweep.levels import sums
from tests.sweep.model import Frame, as_case
from tests.sweep.rates import rates

HIGHEST_BARRIER = 25  # in units of kT; it keeps the rates above 1e-12
NEGLIGIBLE = 80  # a wall where the energy is this many kT changes no rate


class Landscape(NamedTuple):
    """An energy V(t) in units of kT, between two walls."""

    V: Callable[[np.ndarray], np.ndarray]
    lower: float
    upper: float


def langevin(rng: Generator, dim: int) -> Case:
    """A sum of random landscapes, one on each axis."""
    in_space = rng.random() < 0.4
    return in_landscapes(rng, [_landscape(rng, in_space) for _ in range(dim)], in_space)


def uneven_wells(rng: Generator, dim: int) -> Case:
    """Wells that are many kT apart along one axis, with a barrier of 2 to 20 kT out of the upper one."""
    in_space = rng.random() < 0.6
    axes = [some_uneven_landscape(rng, highest_barrier=20)]
    axes += [_landscape(rng, in_space) for _ in range(dim - 1)]
    return in_landscapes(rng, axes, in_space)


def some_uneven_landscape(rng: Generator, highest_barrier: float) -> Landscape:
    """Two wells that differ by 30 to 250 kT. The barrier out of the upper one is at least 2 kT."""
    return uneven_landscape(log_uniform(rng, 30, 250), log_uniform(rng, 2, highest_barrier))


def uneven_landscape(difference: float, barrier: float) -> Landscape:
    """The quartic with minima V(−1) = 0 and V(1) = `difference`, and between them a maximum `barrier` above that.

    With V′ = a(t² − 1)(t − m), the difference is 4am/3 and the barrier a(1 − m)³(3 + m)/12.
    """
    m = optimize.brentq(lambda m: difference * (1 - m) ** 3 * (3 + m) - 16 * m * barrier, 0, 1)
    V = 3 * difference / (4 * m) * Polynomial.fromroots([-1, m, 1]).integ(lbnd=-1)
    crossings = (V - difference - barrier - NEGLIGIBLE).roots()
    lower, upper = np.sort(crossings[crossings.imag == 0].real)
    return Landscape(V, lower, upper)


def in_landscapes(rng: Generator, axes: list[Landscape], in_space: bool) -> Case:
    """The sum of these landscapes in random units, between their walls or on all of space, where they are turned."""
    dim = len(axes)
    rotation = some_rotation(rng, dim) if in_space else np.eye(dim)
    k = int(rng.integers(2, 7))
    frame = Frame.random(rng, dim, farthest=10)
    kT = pick(rng, (1.0, log_uniform(rng, 0.02, 10))) * frame.length**2  # the rates then keep their size
    zero = pick(rng, (0, signed(rng, 1, 1e3)))  # exp(−V/kT) alone may overflow

    def energy(x: np.ndarray) -> np.ndarray:
        return zero + np.sum([axis.V(t) for axis, t in zip(axes, (x @ rotation).T)], axis=0)

    lower, upper = frame.origin + frame.length * np.array([(axis.lower, axis.upper) for axis in axes]).T
    domain = rl.Space(dim) if in_space else rl.Box(lower, upper)
    problem = rl.Langevin(domain, frame.function(energy, kT), kT)
    levels = sums([rates(axis.V, 1, axis.lower, axis.upper, k) for axis in axes], k)
    return as_case(problem, levels.times(kT / frame.length**2), k)


def _landscape(rng: Generator, confining: bool) -> Landscape:
    """A double well that may be tilted, a single well, or, between walls, a tilted washboard.

    The walls of a `confining` landscape are so far out that they can be taken away.
    """
    barrier = log_uniform(rng, 1, HIGHEST_BARRIER)
    tilt = pick(rng, (0, rng.uniform(-0.2, 0.2) * barrier))
    periods = rng.uniform(1, 4)
    reach = math.sqrt(1 + math.sqrt(NEGLIGIBLE / barrier))

    def double(t: np.ndarray) -> np.ndarray:
        return barrier * (t**2 - 1) ** 2 + tilt * t

    def single(t: np.ndarray) -> np.ndarray:
        return barrier * t**2 + t**4

    def washboard(t: np.ndarray) -> np.ndarray:
        return barrier * np.sin(math.pi * periods * t) ** 2 + tilt * t

    wells = Landscape(double, -reach, reach)
    if confining:
        single_reach = min(math.sqrt(NEGLIGIBLE / barrier), NEGLIGIBLE**0.25)
        return pick(rng, (wells, wells, Landscape(single, -single_reach, single_reach)))
    return pick(rng, (wells, Landscape(double, -rng.uniform(1, 1.6), rng.uniform(1, 1.6)), Landscape(washboard, 0, 1)))
