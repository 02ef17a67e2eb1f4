"""The families of problems that are solved on sampled points, their dimensions, and how often each is drawn."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from ritzlib.compendium.cases import Case
from ritzlib.numerics import checks
from tests.sweep.chance import pick, some_k
from tests.sweep.families import Family, Maker, schedule
from tests.sweep.far_wells import far_well
from tests.sweep.high import blocks, boxes, lattices, manufactured, particles, radial, regions, wells
from tests.sweep.high.landscapes import landscapes, uneven_wells
from tests.sweep.model import Model, in_random_units

SEPARABLE, INSEPARABLE, PIECES = GROUPS = ("above 3-D, separable", "above 3-D, inseparable", "in pieces, 2-D to 5-D")
MOST_K = 10
DIMS = (4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 12)
WIDE_DIMS = (*DIMS, 16, 20)


def _models(make: Callable[[Generator, int], Model], dims: Sequence[int]) -> Maker:
    """The maker's model in one of these dimensions, in random units."""
    return lambda rng: in_random_units(rng, make(rng, pick(rng, dims)), some_k(rng, MOST_K))


def _many_modes(rng: Generator) -> Case:
    """A box with a potential in 5 to 8 dimensions, and 8 to 10 of its levels."""
    return in_random_units(rng, boxes.sine_box(rng, pick(rng, (5, 6, 7, 8))), pick(rng, (8, 9, 10, 10)))


FAMILIES = {
    "high box": Family(SEPARABLE, 6, _models(boxes.box, WIDE_DIMS)),
    "open box": Family(SEPARABLE, 5, _models(boxes.open_box, DIMS)),
    "weights": Family(SEPARABLE, 4, _models(boxes.weighted, DIMS)),
    "ball or shell": Family(SEPARABLE, 5, _models(radial.ball, DIMS)),
    "high central": Family(SEPARABLE, 5, _models(radial.central, DIMS)),
    "anharmonic": Family(SEPARABLE, 5, _models(wells.anharmonic, WIDE_DIMS)),
    "tilted wells": Family(SEPARABLE, 5, _models(wells.tilted, DIMS)),
    "far well": Family(SEPARABLE, 3, _models(wells.far, (4, 5, 6, 8))),
    "high rates": Family(SEPARABLE, 4, lambda rng: landscapes(rng, pick(rng, DIMS))),
    "phi4": Family(INSEPARABLE, 6, _models(lattices.phi4, (4, 5, 6))),
    "rotors": Family(INSEPARABLE, 6, _models(lattices.rotors, (4, 4, 5, 6))),
    "coupled pairs": Family(INSEPARABLE, 6, _models(blocks.coupled_pairs, WIDE_DIMS)),
    "manufactured": Family(INSEPARABLE, 6, _models(manufactured.in_space, WIDE_DIMS)),
    "manufactured torus": Family(INSEPARABLE, 3, _models(manufactured.on_torus, DIMS)),
    "hooke": Family(INSEPARABLE, 4, _models(particles.hooke, (4, 6))),
    "calogero": Family(INSEPARABLE, 3, _models(particles.calogero, (4, 5))),
    "simplex": Family(INSEPARABLE, 5, _models(regions.simplex, (4, 5, 6, 7))),
    "product of shapes": Family(INSEPARABLE, 5, _models(regions.product, (4, 4, 6, 8))),
    "high second well": Family(INSEPARABLE, 4, lambda rng: far_well(rng, pick(rng, (4, 5, 6)), radial.levels)),
    "pieces": Family(PIECES, 4, _models(regions.pieces, (2, 3, 4, 5))),
    "high uneven rates": Family(SEPARABLE, 3, lambda rng: uneven_wells(rng, pick(rng, DIMS))),
    "many modes": Family(SEPARABLE, 3, _many_modes, default_steps=True),  # a slow drift shows only in a long run
}
SCHEDULE = schedule(FAMILIES)


def family_of(index: int) -> str:
    """The name of the family that `draw` takes for this index."""
    return SCHEDULE[index % len(SCHEDULE)]


def draw(index: int) -> Case:
    """The problem with this index, and its reference spectrum.

    >>> family_of(0), draw(0).problem.domain.dim > 3
    ('high box', True)
    """
    name = family_of(checks.integer("index", index, least=0))
    rng = np.random.default_rng([index, 1])  # another stream than that of the same index up to 3-D
    return FAMILIES[name].make(rng)
