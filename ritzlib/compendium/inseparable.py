"""Lattices, atoms, curved regions and a slow rate: cases that a product of one-dimensional modes does not solve.

Each has ``dim`` = d dimensions and its ``k`` lowest eigenvalues, which are computed without our solvers.
No solver imports this module.
"""

import itertools
import math
from functools import cache

import numpy as np
from torch import Tensor

from ritzlib import Box, Langevin, Particles, Problem, Region, Space
from ritzlib.compendium import cases, pruned_basis, spectra
from ritzlib.compendium.cases import Case
from ritzlib.compendium.pruned_basis import Bond
from ritzlib.numerics import checks
from ritzlib.numerics.tensors import like

PRODUCT = [(np.positive, np.positive)]  # the factors of x_i x_j
COSINE = [(np.cos, np.cos), (np.sin, np.sin)]  # and of cos(x_i − x_j)

_QUARTIC_REACH = 5  # the one-site states of t⁴ are below rounding beyond this
_TRAP_REACH = 24  # likewise for the distance of the trapped pair
_NEGLIGIBLE_ENERGY = 100  # in kT; a wall this high up changes no rate

# Nonrelativistic, with an infinitely heavy nucleus, in hartrees: 1¹S, 2³S, 2¹S, 2³P and 2¹P. G. W. F. Drake, "High
# precision calculations for helium", Springer Handbook of Atomic, Molecular, and Optical Physics (2006).
_HELIUM = np.repeat([-2.903724377, -2.175229378, -2.145974046, -2.133164191, -2.123843086], [1, 1, 1, 3, 3])
# Likewise for lithium's 2S and 2P: Z.-C. Yan, M. Tambasco and G. W. F. Drake, Phys. Rev. A 57, 1652 (1998).
_LITHIUM = np.repeat([-7.478060324, -7.410156532], [1, 3])


def phi4_ring(dim: int = 8, k: int = 10) -> Case:
    """w = Σ −x_i² + x_i⁴ + ½(x_i − x_(i+1))² on R^d, around a ring. `phi4_levels` gives the uncertainty.

    Examples
    --------
    >>> phi4_ring(3, 2).spectrum.round(4)
    array([3.0958, 5.0429])
    """

    def potential(x: Tensor) -> Tensor:
        return (x.square().square() - x * x.roll(-1, 1)).sum(1)  # the squares cancel

    values, uncertainty = phi4_levels(dim, k)
    return Case(Problem(Space(dim), potential), values.copy(), uncertainty.copy())


@cache
def phi4_levels(dim: int = 8, k: int = 10, size: int = 9000) -> tuple[np.ndarray, np.ndarray]:
    """The levels (k,) of `phi4_ring` and their uncertainties (k,), from a pruned basis.

    With the defaults the uncertainty is 6e-6 of the scale, and the error under 2e-6.

    Parameters
    ----------
    dim : int, default 8
        From 2 to 16.
    k : int, default 10
    size : int, default 9,000
        The most product states.

    Examples
    --------
    >>> values, uncertainty = phi4_levels(3, 2)
    >>> bool(uncertainty.max() < 1e-6)
    True
    """
    checks.integer("dim", dim, least=2)
    site = pruned_basis.on_line(lambda t: t**4, _QUARTIC_REACH)
    bonds = [Bond(i, (i + 1) % dim, -1, PRODUCT) for i in range(dim)]
    return pruned_basis.levels([site] * dim, bonds, checks.integer("k", k), size)


def rotors(dim: int = 6, k: int = 7) -> Case:
    """w = −½ Σ cos x_i − 1.5 Σ cos(x_i − x_(i+1)) on the torus, in an open chain. `rotor_levels` gives the uncertainty.

    Examples
    --------
    >>> rotors(2, 2).spectrum.round(4)
    array([-0.8817,  0.0015])
    """

    def potential(x: Tensor) -> Tensor:
        return -0.5 * x.cos().sum(1) - 1.5 * x.diff(dim=1).cos().sum(1)

    problem = Problem(Box([-math.pi] * dim, [math.pi] * dim), potential, boundary="periodic")
    values, uncertainty = rotor_levels(dim, k)
    return Case(problem, values.copy(), uncertainty.copy())


@cache
def rotor_levels(dim: int = 6, k: int = 7, size: int = 60_000) -> tuple[np.ndarray, np.ndarray]:
    """The levels (k,) of `rotors` and their uncertainties (k,), from a pruned basis.

    With the defaults the uncertainty is 1e-5 of the scale, and the error 2e-6. Longer chains need far larger bases.

    Parameters
    ----------
    dim : int, default 6
        From 2 to 14.
    k : int, default 7
    size : int, default 60,000
        The most product states.

    Examples
    --------
    >>> values, uncertainty = rotor_levels(2, 2)
    >>> bool(uncertainty.max() < 1e-6)
    True
    """
    checks.integer("dim", dim, least=2)
    site = pruned_basis.on_circle(lambda t: -0.5 * np.cos(t))
    bonds = [Bond(i, i + 1, -1.5, COSINE) for i in range(dim - 1)]
    return pruned_basis.levels([site] * dim, bonds, checks.integer("k", k), size)


def helium(k: int = 9) -> Case:
    """A = ½ and w = −2/r₁ − 2/r₂ + 1/r₁₂, singlets and triplets together. The levels are Drake's, to 1e-9.

    Parameters
    ----------
    k : int, default 9
        At most 9.

    Examples
    --------
    >>> helium(2).spectrum.round(4)
    array([-2.9037, -2.1752])
    """
    spectrum = _HELIUM[: checks.integer("k", k, most=len(_HELIUM))].copy()
    return Case(atom(2, Particles(2, centers=[(0, 0, 0)])), spectrum)


def atom(charge: float, electrons: Particles) -> Problem:
    """A = ½ and w = Σ_(i<j) 1/r_ij − Σ_i charge/r_i, in atomic units.

    Parameters
    ----------
    charge : float
        Of a nucleus at the origin.
    electrons : Particles
        In three dimensions, with the origin as their centre.

    Examples
    --------
    >>> triplets = atom(2, Particles(2, centers=[(0, 0, 0)], statistics="fermions"))
    """
    pairs = math.comb(electrons.n, 2)

    def potential(x: Tensor) -> Tensor:
        inverses = 1 / electrons.invariants(x)
        return inverses[:, :pairs].sum(1) - charge * inverses[:, pairs:].sum(1)

    return Problem(electrons, potential, diffusion=0.5)


def lithium(k: int = 1) -> Case:
    """The `atom` with two electrons of spin up and one of spin down. The levels are Yan, Tambasco and Drake's.

    Parameters
    ----------
    k : int, default 1
        At most 4.

    Examples
    --------
    >>> lithium(2).spectrum.round(4)
    array([-7.4781, -7.4102])
    """
    electrons = Particles(3, centers=[(0, 0, 0)], statistics="fermions", spins=(2, 1))
    return Case(atom(3, electrons), _LITHIUM[: checks.integer("k", k, most=len(_LITHIUM))].copy())


def springs(n: int = 3, dim: int = 2, statistics: str = "fermions", k: int = 4, coupling: float = 1.0) -> Case:
    """Identical particles in a trap: A = ½ and w = ‖x‖²/2 + (coupling/2) Σ_(i<j) ‖x_i − x_j‖².

    Their centre has the frequency one, and all else ω = √(1 + n · coupling). Count the states of n free particles by
    their number of quanta. A first difference of those counts takes out one axis of the centre, and leaves the rest.

    Parameters
    ----------
    n : int, default 3
    dim : int, default 2
    statistics : str, default "fermions"
        Or ``"bosons"``.
    k : int, default 4
    coupling : float, default 1.0

    Examples
    --------
    >>> springs(3, 1, coupling=0).spectrum
    array([4.5, 5.5, 6.5, 6.5])
    """
    particles = Particles(n, dim, statistics=statistics)

    def potential(x: Tensor) -> Tensor:
        positions = x.reshape(len(x), n, dim)
        return ((1 + n * coupling) * x.square().sum(1) - coupling * positions.sum(1).square().sum(1)) / 2

    most = math.comb(n, 2) + 2 * checks.integer("k", k)  # quanta
    orbitals = np.indices([most + 1] * dim).sum(0).ravel()
    counts = np.zeros((n + 1, most + 1), int)  # of the states, by the numbers of particles and of quanta
    counts[0, 0] = 1
    for quanta in orbitals[orbitals <= most]:
        for m in range(n, 0, -1) if statistics == "fermions" else range(1, n + 1):
            counts[m, quanta:] += counts[m - 1, : most + 1 - quanta]
    internal = np.repeat(np.arange(most + 1), np.diff(np.r_[[0] * dim, counts[n]], dim).clip(max=k))
    levels = [math.sqrt(1 + n * coupling) * (internal + (n - 1) * dim / 2)] + [np.arange(k) + 0.5] * dim
    return Case(Problem(particles, potential, diffusion=0.5), cases.level_sums(levels, k))


def hydrogen(k: int = 5) -> Case:
    """A = ½ and w = −1/r on R³. The level −1/(2n²) has n² copies.

    Examples
    --------
    >>> hydrogen(3).spectrum
    array([-0.5  , -0.125, -0.125])
    """
    n = np.arange(1, math.isqrt(checks.integer("k", k)) + 2)
    problem = Problem(Particles(1, centers=[(0, 0, 0)]), lambda x: -1 / _length(x), diffusion=0.5)
    return Case(problem, np.repeat(-0.5 / n**2, n**2)[:k])


def trapped_pair(k: int = 4) -> Case:
    """Two electrons in a trap: A = ½ and w = (r₁² + r₂²)/8 + 1/r₁₂. The lowest level is 2.

    Their centre is an oscillator of frequency ½, and their separation has the operator −Δ + r²/16 + 1/r.

    Examples
    --------
    >>> trapped_pair(2).spectrum.round(4)
    array([2.    , 2.3597])
    """

    def potential(x: Tensor) -> Tensor:
        return x.square().sum(1) / 8 + 1 / _length(x[:, :3] - x[:, 3:])

    centre = (np.arange(checks.integer("k", k)) + 0.5) / 2
    separation = spectra.central(lambda r: r**2 / 16 + 1 / r, _TRAP_REACH, k)
    spectrum = cases.level_sums([centre, centre, centre, separation], k)
    return Case(Problem(Particles(2), potential, diffusion=0.5), spectrum)


def simplex(dim: int = 5, k: int = 6) -> Case:
    """−Δ on 0 < x₁ < … < x_d < 1. Its modes are the cube's antisymmetric ones, with π² Σ n_i² over distinct n_i.

    Examples
    --------
    >>> (simplex(2, 3).spectrum / math.pi**2).round(9)
    array([ 5., 10., 13.])
    """
    gaps = [lambda x, i=i: x[:, i + 1] - x[:, i] for i in range(checks.integer("dim", dim) - 1)]
    region = Region([lambda x: x[:, 0], *gaps, lambda x: 1 - x[:, -1]], [0] * dim, [1] * dim)
    return Case(Problem(region), fermion_sums((math.pi * np.arange(1, dim + checks.integer("k", k))) ** 2, dim, k))


def fermion_sums(levels: np.ndarray, particles: int, k: int) -> np.ndarray:
    """The k lowest sums of distinct levels, one for each particle.

    Parameters
    ----------
    levels : ndarray
        Ascending, and at least particles + k − 1.
    particles : int
    k : int

    Examples
    --------
    >>> fermion_sums(np.array([1.0, 4, 9, 16]), 2, 3)
    array([ 5., 10., 13.])
    """
    lowest = [np.zeros(1)] + [np.zeros(0)] * particles  # for each number of particles, among the levels so far
    for level in levels:
        lowest[1:] = [np.sort(np.r_[without, fewer + level])[:k] for fewer, without in itertools.pairwise(lowest)]
    return lowest[-1]


def ellipse(k: int = 5) -> Case:
    """−Δ on x²/4 + y² < 1, with a Dirichlet wall.

    Parameters
    ----------
    k : int, default 5
        At most 20, which are good to 1e-9.

    Examples
    --------
    >>> ellipse(2).spectrum.round(4)
    array([3.5667, 6.2754])
    """
    region = Region([lambda x: 1 - x[:, 0].square() / 4 - x[:, 1].square()], [-2, -1], [2, 1])
    return Case(Problem(region), spectra.ellipse(2, 1, checks.integer("k", k, most=20)))


def slanted_double_well(dim: int = 10, k: int = 2, barrier: float = 4.0, stiffness: float | None = None) -> Case:
    """Langevin on R^d with kT = 1 and V = barrier · (t² − 1)² + ½c‖y‖². t is along `slant`, and y across it.

    Parameters
    ----------
    dim : int, default 10
    k : int, default 2
    barrier : float, default 4.0
    stiffness : float, default None
        c, which is the slowest rate across. None is 4 · barrier, so that the slow mode is the hopping.

    Examples
    --------
    >>> slanted_double_well(10, 2).spectrum.round(4)
    array([0.    , 0.1191])
    """
    barrier = checks.number("barrier", barrier, positive=True)
    c = 4 * barrier if stiffness is None else checks.number("stiffness", stiffness, positive=True)
    direction = slant(dim)

    def energy(x: Tensor) -> Tensor:
        t_squared = (x @ like(direction, x)).square()
        return barrier * (t_squared - 1).square() + c / 2 * (x.square().sum(1) - t_squared)

    reach = math.sqrt(1 + math.sqrt(_NEGLIGIBLE_ENERGY / barrier))
    along = spectra.rates(lambda t: 4 * barrier * t * (t**2 - 1), reach, checks.integer("k", k))
    return Case(Langevin(Space(dim), energy, kT=1), cases.level_sums([along] + [c * np.arange(k)] * (dim - 1), k))


def slant(dim: int = 10) -> np.ndarray:
    """The unit vector (d,) along which the wells of `slanted_double_well` lie, at ±1. It is random, with the seed d.

    Examples
    --------
    >>> float(np.linalg.norm(slant(10)).round(9))
    1.0
    """
    R, _ = cases.rotation(checks.integer("dim", dim))
    return R[0]


def kramers_rate(barrier: float = 4.0) -> float:
    """The slow rate of `slanted_double_well` for a high barrier: twice √(V″(1) |V″(0)|) exp(−barrier)/(2π).

    Parameters
    ----------
    barrier : float, default 4.0

    Examples
    --------
    >>> round(kramers_rate(4), 4)
    0.1319
    """
    at_minimum, at_saddle = 8 * barrier, 4 * barrier
    return math.sqrt(at_minimum * at_saddle) / math.pi * math.exp(-barrier)


def _length(x: Tensor) -> Tensor:
    return x.square().sum(1).sqrt()
