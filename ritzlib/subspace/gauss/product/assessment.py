"""From the Ritz pairs of a product space to their error bars."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from ritzlib.subspace.gauss.product import indicators
from ritzlib.subspace.gauss.product.coefficients import LOG_FLOOR
from ritzlib.subspace.gauss.product.discrete import EPSILON, Discrete
from ritzlib.subspace.gauss.product.eigensolver import Pairs
from ritzlib.subspace.gauss.product.indicators import Mode, integrals
from ritzlib.subspace.gauss.product.scan import Misses

MARGIN = 3  # on the two indicators, which are estimates and not bounds
CAPPED = 6  # lifting the cap on V adds 2 times the energy under it at a hard wall, and 1/ν times where u ~ t^ν
NUMBERS_AT_ONCE = 2**17


@dataclass
class Assessment:
    """Arrays that end in one entry for each mode.

    `values` are the Ritz values with what the scan adds. `gains` and `missed` hold, for each axis, a table (cells, m)
    of the approximation and the integration error; `missed_cells` has the latter for each single cell. `tails` is
    (d, 2, m), and `sizes` is ∫ A|∇u|² + |w|u². `filling` is what was added to a potential that falls away, and `buried`
    is the share of ∫ρu² from where ρ is too small for a float.
    """

    values: np.ndarray
    parts: dict[str, np.ndarray]
    residuals: np.ndarray
    sizes: np.ndarray
    gains: list[np.ndarray]
    missed: list[np.ndarray]
    missed_cells: list[np.ndarray]
    tails: np.ndarray
    filling: np.ndarray
    buried: np.ndarray

    def reordered(self, order: np.ndarray) -> "Assessment":
        """With the modes in this order."""

        def take(entry: Any) -> Any:
            if isinstance(entry, dict):
                return {name: take(array) for name, array in entry.items()}
            return [take(array) for array in entry] if isinstance(entry, list) else entry[..., order]

        return Assessment(*map(take, vars(self).values()))


class _Measured(NamedTuple):
    """What is taken from the modes' values at the nodes. Each array ends in one entry for each mode."""

    gains: list[np.ndarray]
    missed_cells: list[np.ndarray]
    residuals: np.ndarray
    tails: np.ndarray
    sizes: np.ndarray
    forces: np.ndarray  # 2∫|w − λρ||u||∇u|, which bounds how fast λ changes as the potential's features move
    filling: np.ndarray
    capping: np.ndarray  # ∫wu² where V has been capped
    buried: np.ndarray


def assess(misses: Misses, pairs: Pairs, artificial: np.ndarray) -> Assessment:
    """`artificial` (d, 2) marks the ends that are the window's and not the problem's."""
    found, spread = _measure_in_blocks(misses, pairs), np.ptp(pairs.values)
    gains = [MARGIN * table for table in found.gains]
    missed = [MARGIN * _by_slabs(cells, i) for i, cells in enumerate(found.missed_cells)]
    every_cell = np.concatenate([cells.reshape(-1, len(pairs.values)) for cells in found.missed_cells])
    tails = found.tails * artificial[..., None]
    values = pairs.values + every_cell.sum(0).clip(-spread / 10, spread / 10)  # a larger correction is not linear
    parts = {
        "approximation": sum(table.sum(0) for table in gains),
        "integration": MARGIN * _total(every_cell, 0),
        "window": tails.sum((0, 1)) + MARGIN * found.filling,
        "iteration": pairs.unfinished,
        "arithmetic": _arithmetic(misses.discrete, pairs, found),
    }
    parts["approximation"] += _overtaking(values, parts["approximation"] + parts["integration"])
    cells, residuals = found.missed_cells, found.residuals
    return Assessment(values, parts, residuals, found.sizes, gains, missed, cells, tails, found.filling, found.buried)


def _measure_in_blocks(misses: Misses, pairs: Pairs) -> _Measured:
    """A few modes at a time, to keep memory small."""

    def joined(pieces: tuple) -> Any:
        return list(map(joined, zip(*pieces))) if isinstance(pieces[0], list) else np.concatenate(pieces, -1)

    discrete = misses.discrete
    at_once, filled = max(1, NUMBERS_AT_ONCE // discrete.weights.size), _filled(discrete)
    blocks = [slice(start, start + at_once) for start in range(0, len(pairs.values), at_once)]
    modes = (Mode.of(discrete, pairs.values[block], pairs.functions[block]) for block in blocks)
    measured = [_measure(misses, mode, filled, np.ptp(pairs.values)) for mode in modes]
    return _Measured(*map(joined, zip(*measured)))


def _measure(misses: Misses, mode: Mode, filled: np.ndarray, spread: float) -> _Measured:
    discrete, squares = misses.discrete, mode.u**2
    w, A, density, (V, _, log_density) = discrete.potential, discrete.diffusion, discrete.density, discrete.coefficients
    gains, residuals = indicators.approximation(discrete, mode)
    return _Measured(
        list(map(np.add, gains, indicators.flattening(discrete, mode, misses.true_density))),
        misses.energies(mode),
        residuals,
        indicators.tails(discrete, mode, spread, misses.true_density),
        sizes=integrals(discrete, A * mode.steepness + abs(w) * squares),
        forces=2 * integrals(discrete, abs(w - mode.eigenvalues * density) * abs(mode.u) * abs(mode.steepness) ** 0.5),
        filling=integrals(discrete, filled * squares),
        capping=integrals(discrete, w * (discrete.limits.highest <= V) * squares),
        buried=integrals(discrete, density * (log_density < LOG_FLOOR) * squares),
    )


def _total(errors: np.ndarray, axis: int) -> np.ndarray:
    """Along a curved jump the cells' errors have random signs. So they add in squares, unless their sum is larger."""
    return np.maximum(abs(errors.sum(axis)), np.linalg.norm(errors, axis=axis))


def _by_slabs(cells: np.ndarray, axis: int) -> np.ndarray:
    """From the errors (cells₁, …, cells_d, m) to those (cells, m) of the slabs across one axis."""
    return _total(np.moveaxis(cells, axis, 0).reshape(cells.shape[axis], -1, cells.shape[-1]), 1)


def _overtaking(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """By how much more each value may fall, since a higher and less exact one may belong below it."""
    lowest = values - errors
    return lowest - np.minimum.accumulate(lowest[::-1])[::-1]


def _filled(discrete: Discrete) -> np.ndarray:
    """What was added to w, at the nodes, to keep it from falling away far from its well."""
    standard = discrete.standard
    if standard.potential is standard.unfilled:
        return np.zeros(())
    y = torch.from_numpy(discrete.nodes())
    added = (standard.potential(y) - standard.unfilled(y)).numpy().reshape(discrete.weights.shape)
    return added * np.exp(-discrete.limits.log_offset)


def _arithmetic(discrete: Discrete, pairs: Pairs, found: _Measured) -> np.ndarray:
    """What floats cannot carry. The factors are measured, on problems in awkward units."""
    spread, blur = np.ptp(pairs.values) or abs(pairs.values).max(), discrete.standard.coordinate_rounding
    in_sums = 50 * EPSILON * (found.sizes + abs(pairs.values))
    in_places = 4 * blur * (found.sizes + abs(pairs.values) + found.forces)
    in_matrices = 100 * discrete.rounding(pairs.functions) ** 2 / spread + (1e4 * EPSILON) ** 2 * spread  # second order
    return in_sums + in_places + in_matrices + CAPPED * found.capping
