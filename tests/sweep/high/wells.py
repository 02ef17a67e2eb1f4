"""Sums of wells along oblique axes on all of space: single, double, triple, or with a second one far off."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ritzlib.compendium.pruned_basis import on_line
from tests.sweep import separable, unbounded
from tests.sweep.chance import log_uniform, pick, signed, some_rotation
from tests.sweep.galerkin import Line
from tests.sweep.levels import Levels
from tests.sweep.model import Model
from tests.sweep.unbounded import INF

QUARTIC_REACH = 5.5  # the low states of t⁴ are negligible beyond this
WIDER = 1.15  # a grid this much wider and coarser changes both errors, and so gives the uncertainty
ROUNDING = 1e-12


def anharmonic(rng: Generator, dim: int) -> Model:
    """One well, which is skewed and quartic along each axis."""
    return _turned(rng, [anharmonic_line(rng) for _ in range(dim)])


def tilted(rng: Generator, dim: int) -> Model:
    """A double or triple well along one axis, or along two. It may be tilted."""
    split = [pick(rng, (_double, _triple))(rng) for _ in range(pick(rng, (1, 1, 2)))]
    return _turned(rng, split + [anharmonic_line(rng) for _ in range(dim - len(split))])


def far(rng: Generator, dim: int) -> Model:
    """A second, narrower well, 6 to 20 widths away, whose lowest level is near the first well's."""
    steepness = log_uniform(rng, 1.5, 6)
    line = unbounded.two_parabolas(signed(rng, 6, 20), steepness, depth=steepness - 1 + rng.uniform(-1.5, 1.5))
    return _turned(rng, [line] + [anharmonic_line(rng) for _ in range(dim - 1)])


def anharmonic_line(rng: Generator) -> Line:
    """w = t² + bt³ + ct⁴, with b² < 3c so that it has one minimum."""
    c = log_uniform(rng, 0.02, 2)
    b = pick(rng, (0, rng.uniform(-1, 1))) * (3 * c) ** 0.5
    reach = QUARTIC_REACH / c ** (1 / 6)

    def w(t: np.ndarray) -> np.ndarray:
        return t**2 * (1 + t * (b + c * t))

    def levels(count: int) -> Levels:  # spectral elements would take seconds for twenty axes
        narrow, wide = (on_line(w, factor * reach, count).hamiltonian.diagonal() for factor in (1, WIDER))
        return Levels(wide, abs(wide - narrow) + ROUNDING * wide)

    return Line(-INF, INF, w, formula=levels)


def _double(rng: Generator) -> Line:
    b, tilt = rng.uniform(2, 8), _tilt(rng)
    return Line(-INF, INF, lambda t: t**2 * (t**2 - b) + tilt * t, breaks=(-3, -1.5, 0, 1.5, 3))


def _triple(rng: Generator) -> Line:
    """Minima near 0 and ±a. The outer two are twice as stiff, and are lowered to make up for that."""
    a, tilt = rng.uniform(2, 3), _tilt(rng)
    frequency = rng.uniform(2, 4)
    drop = frequency * rng.uniform(0.5, 1.5) / a**2

    def w(t: np.ndarray) -> np.ndarray:
        return t**2 * ((frequency * (t**2 / a**2 - 1)) ** 2 - drop) + tilt * t

    return Line(-INF, INF, w, breaks=(-a, 0, a))


def _tilt(rng: Generator) -> float:
    return pick(rng, (0, signed(rng, 0.01, 1), signed(rng, 0.01, 1)))


def _turned(rng: Generator, lines: Sequence[Line]) -> Model:
    """The lines along the columns of T. In t = xT the diffusion TᵀAT is diagonal; a quarter have a full matrix A."""
    dim = len(lines)
    widths = 10 ** rng.uniform(-0.2, 0.2, dim)
    T = some_rotation(rng, dim) / widths
    if rng.random() < 0.75:
        return separable.summed(lines, widths**-2, T, separable.place_space)
    return replace(separable.summed(lines, np.ones(dim), T, separable.place_space), A=np.linalg.inv(T @ T.T))
