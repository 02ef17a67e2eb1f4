"""The error bars of the Ritz values, in the parts that `Estimate` lists."""

from typing import NamedTuple

import numpy as np
import torch

from ritzlib.subspace.estimate import TRUNCATION, lower_bounds
from ritzlib.subspace.gauss.product.coefficients import LOG_FLOOR
from ritzlib.subspace.gauss.product.discrete import EPSILON, DiscreteProblem
from ritzlib.subspace.gauss.product.eigensolver import RitzPairs
from ritzlib.subspace.gauss.product.indicators import (
    NodalModes,
    approximation_errors,
    flattening_errors,
    tail_energies,
)
from ritzlib.subspace.gauss.product.scan import Scan
from ritzlib.subspace.gauss.quadrature import grid

SAFETY = 3  # on the indicators, which are estimates and not bounds
LARGEST_CORRECTION = 0.1  # of the spread; beyond that, first-order perturbation theory fails
NUMBERS_AT_ONCE = 2**17  # modes × nodes, to keep memory small

# Factors on the kinds of rounding error. They cover what was measured on problems in awkward units.
SUM_ROUNDING = 50 * EPSILON  # of a sum over the nodes, relative to its terms
POINT_ROUNDING = 4  # how far a node may be misplaced, in coordinate roundings
MATRIX_ROUNDING = 100  # on the second-order effect of rounding in K's entries
VECTOR_ROUNDING = 1e4 * EPSILON  # of a Ritz vector; its square enters the value
CLIPPED = 6  # unclipping V raises λ by the clipped energy over ν if u ~ distance^ν; this covers ν ≥ 1/6


class Indicators(NamedTuple):
    """What is measured of each mode. The modes are the last axis of every array."""

    approximation: np.ndarray  # (slabs, m) how far refining each slab could lower λ
    corrections: np.ndarray  # (d, cells₁, …, cells_d, m) from `Scan.eigenvalue_corrections`
    tails: np.ndarray  # (d, 2, m) from `tail_energies`
    residuals: np.ndarray  # ‖Hu − λρu‖
    energy: np.ndarray  # ∫ A|∇u|² + |w|u²: the size of the terms of λ
    force: np.ndarray  # 2∫ |w − λρ||u||∇u|, which bounds how fast λ changes as the potential's features move
    added_energy: np.ndarray  # from holding w up beyond a barrier
    clipped_energy: np.ndarray  # ∫ wu² where V is at its highest ceiling
    underflow_mass: np.ndarray  # ∫ ρu² where the true ρ is too small for a float

    def slab_errors(self) -> np.ndarray:
        """The approximation and integration errors (slabs, m) that splitting each slab would lower."""
        integration = []
        for i, cells in enumerate(self.corrections):
            by_slab = np.moveaxis(cells, i, 0).reshape(cells.shape[i], -1, cells.shape[-1])
            integration.append(_combined(by_slab, axis=1))
        return SAFETY * (self.approximation + np.concatenate(integration))


def measure_indicators(scan: Scan, pairs: RitzPairs) -> Indicators:
    """For all the pairs, a few at a time."""
    discrete = scan.discrete
    added_potential = _added_potential(discrete)
    at_once = max(1, NUMBERS_AT_ONCE // discrete.weights.size)
    blocks = []
    for start in range(0, len(pairs.values), at_once):
        chosen = slice(start, start + at_once)
        modes = NodalModes.of(discrete, pairs.values[chosen], pairs.functions[chosen])
        blocks.append(_measure(scan, modes, added_potential, np.ptp(pairs.values)))
    return Indicators(*(np.concatenate(field, -1) for field in zip(*blocks)))


def _measure(scan: Scan, modes: NodalModes, added_potential: np.ndarray, spread: float) -> Indicators:
    discrete, integrals = scan.discrete, scan.discrete.integrals
    w, A, density = discrete.potential, discrete.diffusion, discrete.density
    V, _, log_density = discrete.coefficients
    squares = modes.u**2
    approximation, residuals = approximation_errors(discrete, modes)
    return Indicators(
        approximation=approximation + flattening_errors(discrete, modes, scan.true_density),
        corrections=scan.eigenvalue_corrections(modes),
        tails=tail_energies(discrete, modes, scan.true_density, spread),
        residuals=residuals,
        energy=integrals(A * modes.gradient_squared + abs(w) * squares),
        force=2 * integrals(abs(w - modes.values * density) * abs(modes.u) * abs(modes.gradient_squared) ** 0.5),
        added_energy=integrals(added_potential * squares),
        clipped_energy=integrals(w * (discrete.clipping.highest <= V) * squares),
        underflow_mass=integrals(density * (log_density < LOG_FLOOR) * squares),
    )


def _added_potential(discrete: DiscreteProblem) -> np.ndarray:
    """What was added to w, at the nodes, to keep it from falling away beyond a barrier."""
    problem = discrete.problem
    if problem.truncated.barrier is None:
        return np.zeros(())
    y = torch.from_numpy(grid([axis.nodes for axis in discrete.axes]))
    added = (problem.potential_floor(y) - problem.potential(y)).clamp_min(0)
    return added.numpy().reshape(discrete.weights.shape) * np.exp(-discrete.clipping.log_offset)


def estimate_errors(
    discrete: DiscreteProblem, pairs: RitzPairs, indicators: Indicators
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The Ritz values with the scan's corrections, and the parts of their error bars."""
    corrections = indicators.corrections.reshape(-1, len(pairs.values))
    limit = LARGEST_CORRECTION * np.ptp(pairs.values)
    values = pairs.values + corrections.sum(0).clip(-limit, limit)
    approximation = SAFETY * indicators.approximation.sum(0)
    integration = SAFETY * _combined(corrections, axis=0)
    both = approximation + integration
    from_higher_modes = values - both - lower_bounds(values, both)
    return values, {
        "approximation": approximation + from_higher_modes,
        "integration": integration,
        TRUNCATION: indicators.tails.sum((0, 1)) + SAFETY * indicators.added_energy,
        "iteration": pairs.iteration_errors,
        "arithmetic": _rounding_errors(discrete, pairs, indicators),
    }


def _combined(errors: np.ndarray, axis: int) -> np.ndarray:
    """Along a curved jump the cells' errors have random signs. So they add in squares, unless their sum is larger."""
    return np.maximum(abs(errors.sum(axis)), np.linalg.norm(errors, axis=axis))


def _rounding_errors(discrete: DiscreteProblem, pairs: RitzPairs, indicators: Indicators) -> np.ndarray:
    """What the finite precision and range of floats do to each value."""
    spread = np.ptp(pairs.values) or abs(pairs.values).max()
    terms = indicators.energy + abs(pairs.values)
    in_points = POINT_ROUNDING * discrete.problem.coordinate_rounding * (terms + indicators.force)
    in_vectors = MATRIX_ROUNDING * discrete.rounding(pairs.functions) ** 2 / spread + VECTOR_ROUNDING**2 * spread
    return SUM_ROUNDING * terms + in_points + in_vectors + CLIPPED * indicators.clipped_energy
