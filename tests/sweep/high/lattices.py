"""φ⁴ and rotor lattices with random couplings, whose levels come from a pruned basis."""

import math

import numpy as np
from numpy.polynomial import Polynomial
from numpy.random import Generator

from ritzlib import Box
from ritzlib.compendium import pruned_basis
from ritzlib.compendium.inseparable import COSINE, PRODUCT
from ritzlib.compendium.pruned_basis import Bond
from tests.sweep.chance import pick
from tests.sweep.levels import Levels
from tests.sweep.model import Model, Place
from tests.sweep.separable import place_space

PHI4_SIZE, ROTOR_SIZE = 3000, 9000  # the largest bases that take about a second
REACH = 5.5  # the states of the softest quartic site are negligible beyond this


def phi4(rng: Generator, dim: int) -> Model:
    """w = Σ h_i x_i + m_i x_i² + g_i x_i⁴ − Σ J x_i x_j. Half have no field h."""
    field = pick(rng, (0, 0.5)) * rng.uniform(-1, 1, dim)
    mass, quartic = rng.uniform(-1, 1, dim), rng.uniform(0.5, 1.5, dim)
    i, j = _neighbours(rng, dim)
    J = rng.uniform(0.3, 1, len(i)) * rng.choice([-1, 1, 1], len(i))

    def w(x: np.ndarray) -> np.ndarray:
        squares = x**2
        return x @ field + squares @ mass + squares**2 @ quartic - (x[:, i] * x[:, j]) @ J

    def levels(count: int) -> Levels:
        sites = [pruned_basis.on_line(Polynomial([0, h, m, 0, g]), REACH) for h, m, g in zip(field, mass, quartic)]
        bonds = [Bond(a, b, -strength, PRODUCT) for a, b, strength in zip(i, j, J)]
        return Levels(*pruned_basis.levels(sites, bonds, count, PHI4_SIZE))

    return Model(dim, place_space, levels, w)


def rotors(rng: Generator, dim: int) -> Model:
    """w = −Σ h_i cos x_i − Σ J cos(x_i − x_j) on the torus. More rotors have weaker bonds, for the basis's sake."""
    field = rng.uniform(0.2, 1, dim)
    i, j = _neighbours(rng, dim)
    J = rng.uniform(0.5, 1.5, len(i)) * rng.choice([-1, 1, 1], len(i)) * (4 / dim) ** 3

    def w(x: np.ndarray) -> np.ndarray:
        return -np.cos(x) @ field - np.cos(x[:, i] - x[:, j]) @ J

    def site(h: float) -> pruned_basis.Site:
        return pruned_basis.on_circle(lambda t: -h * np.cos(t))

    def levels(count: int) -> Levels:
        bonds = [Bond(a, b, -strength, COSINE) for a, b, strength in zip(i, j, J)]
        return Levels(*pruned_basis.levels([site(h) for h in field], bonds, count, ROTOR_SIZE))

    place, walls = torus(dim)
    return Model(dim, place, levels, w, walls=walls)


def torus(dim: int) -> tuple[Place, dict]:
    """The periodic box of side 2π, and its walls."""
    walls = dict.fromkeys(Box([0] * dim, [1] * dim).sides)
    return lambda origin, length: Box(origin - math.pi * length, origin + math.pi * length), walls


def _neighbours(rng: Generator, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of each bond of a chain, a ring, or a random tree."""
    later = np.arange(1, dim)
    chain = later - 1, later
    ring = np.arange(dim), np.roll(np.arange(dim), -1)
    tree = rng.integers(later), later
    return pick(rng, (chain, ring, tree))
