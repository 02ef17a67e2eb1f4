"""Sums of Hénon–Heiles wells in planes that a rotation hides."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.random import Generator

from ritzlib.compendium import pruned_basis
from tests.sweep.chance import log_uniform, pick, signed, some_rotation
from tests.sweep.galerkin import at
from tests.sweep.high.wells import anharmonic_line
from tests.sweep.levels import Levels, sums
from tests.sweep.model import Model
from tests.sweep.separable import place_space

STATES, MORE_STATES = 18, 24  # on each axis; the change between them is the uncertainty
REACH = 8
ROUNDING = 1e-11  # relative; covers the grid of the states


class Pair(NamedTuple):
    """w = x² + stiffness · y² + cubic · (x²y − y³/3) + quartic · (x² + y²)², which the last term bounds below."""

    stiffness: float
    cubic: float
    quartic: float

    def levels(self, count: int) -> Levels:
        """The lowest levels, from all products of the states along the two axes."""
        coarse, fine = (self._ritz_values(states)[:count] for states in (STATES, MORE_STATES))
        return Levels(fine, abs(coarse - fine) + ROUNDING * fine)

    def _ritz_values(self, states: int) -> np.ndarray:
        x = pruned_basis.on_line(Polynomial([0, 0, 1, 0, self.quartic]), REACH, states)
        y = pruned_basis.on_line(Polynomial([0, 0, self.stiffness, -self.cubic / 3, self.quartic]), REACH, states)
        coupling = np.kron(x.matrix(np.square), y.matrix(Polynomial([0, self.cubic, 2 * self.quartic])))
        one = np.eye(states)
        return np.linalg.eigvalsh(np.kron(x.hamiltonian, one) + np.kron(one, y.hamiltonian) + coupling)


def coupled_pairs(rng: Generator, dim: int) -> Model:
    """One `Pair` for every two of the turned axes, and an anharmonic well along an odd one."""
    pairs = [_pair(rng) for _ in range(dim // 2)]
    odd = [anharmonic_line(rng) for _ in range(dim % 2)]
    rotation = some_rotation(rng, dim)
    stiffness, cubic, quartic = np.array(pairs).T

    def w(points: np.ndarray) -> np.ndarray:
        t = points @ rotation
        x, y = t[:, 0:-1:2], t[:, 1::2]
        xx, yy = x**2, y**2
        planes = xx.sum(1) + yy @ stiffness + (y * (xx - yy / 3)) @ cubic + (xx + yy) ** 2 @ quartic
        return planes + sum(at(line.w, t[:, -1]) for line in odd)

    def levels(count: int) -> Levels:
        return sums([pair.levels(count) for pair in pairs] + [line.levels(count) for line in odd], count)

    return Model(dim, place_space, levels, w)


def _pair(rng: Generator) -> Pair:
    """Half have the threefold symmetry of Hénon and Heiles's own, and so repeated levels."""
    quartic = log_uniform(rng, 0.03, 0.3)
    return Pair(pick(rng, (1.0, log_uniform(rng, 0.6, 3))), signed(rng, 1, 4) * quartic**0.5, quartic)
