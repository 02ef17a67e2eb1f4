"""The families of problems, how often each is drawn, and the order in which they come."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ritzlib.compendium.cases import Case
from ritzlib.numerics import checks
from tests.sweep import intervals, separable, shapes, unbounded
from tests.sweep.chance import pick, some_k
from tests.sweep.far_wells import far_well
from tests.sweep.galerkin import Line
from tests.sweep.langevin import langevin, uneven_wells
from tests.sweep.model import Model, in_random_units

LINES, PLANES, SOLIDS, SHAPES = GROUPS = ("1-D", "2-D boxes and space", "3-D boxes and space", "polygons and balls")
Maker = Callable[[Generator], Case]


class Family(NamedTuple):
    """Of every hundred problems, `share` are made by this family's `make`.

    With `default_steps`, they are trained for the solver's default number of steps even in a shortened sweep.
    """

    group: str
    share: int
    make: Maker
    default_steps: bool = False


def _lines(*makers: Callable[[Generator, intervals.Limits], Line]) -> Maker:
    return _models(lambda rng: separable.single(pick(rng, makers)(rng, intervals.ALONE)))


def _separable(dim: int, *makers: Callable[[Generator, int], Model], most: int) -> Maker:
    return _models(lambda rng: pick(rng, makers)(rng, dim), most=most)


def _models(*makers: Callable[[Generator], Model], most: int = 200) -> Maker:
    """One of the makers' models, in random units, with k up to `most`."""
    return lambda rng: in_random_units(rng, pick(rng, makers)(rng), some_k(rng, most))


_SOLVABLE = (unbounded.oscillator, unbounded.morse, unbounded.poschl_teller, unbounded.hermite)
_HALF_LINES = (unbounded.airy, unbounded.coulomb, unbounded.laguerre, unbounded.surface)
_WELLS = (unbounded.double_well, unbounded.far_well, unbounded.finite_wells, unbounded.oscillator_in_a_box)
_SOLIDS = (separable.box, separable.box, separable.layers, separable.rotated, separable.central)

FAMILIES = {
    "plain": Family(LINES, 5, _lines(intervals.constant, intervals.mathieu)),
    "smooth": Family(LINES, 5, _lines(intervals.smooth)),
    "steps": Family(LINES, 6, _lines(intervals.steps)),
    "kinks": Family(LINES, 5, _lines(intervals.kinks, intervals.cusp)),
    "narrow": Family(LINES, 6, _lines(intervals.narrow)),
    "steep": Family(LINES, 5, _lines(intervals.steep, intervals.steep, unbounded.lennard_jones)),
    "singular": Family(LINES, 5, _lines(intervals.bessel, intervals.bessel, intervals.jacobi, intervals.pole)),
    "whole line": Family(LINES, 5, _lines(*_SOLVABLE)),
    "half line": Family(LINES, 4, _lines(*_HALF_LINES)),
    "wells": Family(LINES, 7, _lines(*_WELLS)),
    "rates": Family(LINES, 4, partial(langevin, dim=1)),
    "box": Family(PLANES, 6, _separable(2, separable.box, most=200)),
    "layers": Family(PLANES, 4, _separable(2, separable.layers, most=40)),
    "rotated": Family(PLANES, 4, _separable(2, separable.rotated, most=40)),
    "central": Family(PLANES, 3, _separable(2, separable.central, most=20)),
    "plane rates": Family(PLANES, 3, partial(langevin, dim=2)),
    "solid": Family(SOLIDS, 4, _separable(3, *_SOLIDS, most=30)),
    "exact polygon": Family(SHAPES, 3, _models(shapes.rectangle, shapes.triangle, most=100)),
    "meshed polygon": Family(SHAPES, 4, _models(shapes.regular, shapes.irregular, most=11)),
    "round": Family(SHAPES, 4, _models(shapes.round_shape, most=60)),
    "uneven rates": Family(LINES, 3, partial(uneven_wells, dim=1)),
    "plane uneven rates": Family(PLANES, 1, partial(uneven_wells, dim=2)),
    "plane second well": Family(PLANES, 3, partial(far_well, dim=2, radial_levels=separable.radial_levels)),
    "solid second well": Family(SOLIDS, 1, partial(far_well, dim=3, radial_levels=separable.radial_levels)),
}


def schedule(families: dict[str, Family]) -> list[str]:
    """A hundred names, in which each family recurs at even intervals."""
    turns = []
    for number, (name, family) in enumerate(families.items()):
        phase = number * (5**0.5 - 1) / 2 % 1  # steps of the golden ratio keep the families out of step
        turns += [((turn + phase) / family.share, name) for turn in range(family.share)]
    return [name for _, name in sorted(turns)]


SCHEDULE = schedule(FAMILIES)


def family_of(index: int) -> str:
    """The name of the family that `draw` takes for this index."""
    return SCHEDULE[index % len(SCHEDULE)]


def draw(index: int) -> Case:
    """The problem with this index, and its reference spectrum.

    >>> case = draw(0)
    >>> family_of(0), case.problem.domain.dim, case.spectrum.shape == case.uncertainty.shape == (case.k,)
    ('plain', 1, True)
    """
    name = family_of(checks.integer("index", index, least=0))
    return FAMILIES[name].make(np.random.default_rng(index))
