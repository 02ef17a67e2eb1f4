"""Systems of identical particles with known levels, for `make seeds` and the tests."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from torch import Tensor

from ritzlib import Particles, Problem
from ritzlib.compendium import inseparable
from ritzlib.compendium.cases import Case

NUCLEUS = [(0, 0, 0)]
BERYLLIUM = -14.667356  # nonrelativistic, for a fixed nucleus: Chakravorty et al., Phys. Rev. A 47, 3649 (1993)


def helium(statistics: str, states: list[int]) -> Case:
    """The `states`, counted among all of helium's, that have these statistics."""
    electrons = Particles(2, centers=NUCLEUS, statistics=statistics)
    return Case(inseparable.atom(2, electrons), inseparable.helium().spectrum[states])


def beryllium() -> Case:
    electrons = Particles(4, centers=NUCLEUS, statistics="fermions", spins=(2, 2))
    return Case(inseparable.atom(4, electrons), np.array([BERYLLIUM]))


def calogero(n: int = 4, strength: float = 2.0) -> Case:
    """w = ‖x‖²/2 + Σ strength/(x_i − x_j)² on a line. The ground state is Π |x_i − x_j|^λ exp(−‖x‖²/2), with signs."""
    first, second = np.triu_indices(n, 1)
    power = 0.5 + math.sqrt(0.25 + strength)

    def potential(x: Tensor) -> Tensor:
        return x.square().sum(1) / 2 + (strength / (x[:, first] - x[:, second]).square()).sum(1)

    problem = Problem(Particles(n, 1, statistics="fermions"), potential, diffusion=0.5)
    return Case(problem, np.array([n / 2 + power * len(first)]))


SYSTEMS: dict[str, Callable[[], Case]] = {
    "helium's singlets": partial(helium, "bosons", [0, 2, 6]),
    "helium's triplets": partial(helium, "fermions", [1, 3, 4]),
    "lithium": inseparable.lithium,
    "lithium with 2p": partial(inseparable.lithium, 4),
    "beryllium": beryllium,
    "Calogero's fermions": calogero,
}
for n, (dim, place), statistics in product((3, 4), {1: "on a line", 2: "in a plane"}.items(), ("fermions", "bosons")):
    SYSTEMS[f"{n} {statistics} {place}"] = partial(inseparable.springs, n, dim, statistics)
