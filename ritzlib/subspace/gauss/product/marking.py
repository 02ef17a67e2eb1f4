"""Marking: which slabs the next round should split, and which ends it should move outward.

Each mode is allowed a certain error. The cells may take a half of that, the iteration a quarter, and the tails an
eighth at the lower ends and an eighth at the upper ones.
"""

from typing import NamedTuple

import numpy as np

from ritzlib.subspace.estimate import TRUNCATION, Estimate
from ritzlib.subspace.gauss.loop import Settings
from ritzlib.subspace.gauss.product.coefficients import at_nodes
from ritzlib.subspace.gauss.product.errors import Indicators
from ritzlib.subspace.gauss.product.mesh import Mesh
from ritzlib.subspace.gauss.product.resolution import coarseness
from ritzlib.subspace.gauss.product.scan import Scan

CELLS_SHARE, ITERATION_SHARE, TAILS_SHARE = 1 / 2, 1 / 4, 1 / 8
# Times `tol`, of its own energy: the aim for an eigenvalue far below the scale, such as an escape rate.
SMALL_VALUE_TOL = 100
ABOVE_ROUNDING = 1e3  # an energy must exceed its rounding so many times to have digits worth refining
SPARE_ACCURACY = 0.1  # of a spare mode's height above the level: enough to show that it lies above
NEGLIGIBLE = 0.01  # of the worst error: what is smaller waits for a later round
URGENT = 0.3  # a priority; unless all slabs above it are split, the error hardly falls
FEATURE_SHARES = 1e-6, 1e-4  # a feature is resolved down to `tol` of the volume, but within these bounds
HIDING_SHARE = 1e-2  # of the volume: an unresolved feature this large could hide a mode
HIDING_COARSENESS = 2  # and so could a slab that is this many times too wide for its well
BELOW_LEVEL = 1e-6  # of the spread: a potential must lie this far below a level to count as lower
TINY = 1e-300  # keeps a denominator from zero


class Marking(NamedTuple):
    allowed: np.ndarray  # (m,) the error at which each mode is good enough
    priorities: np.ndarray  # (slabs,) 0 for no split, and up to 1 for the most urgent
    probes: np.ndarray  # (slabs, 2, d) for `Mesh.split`
    ends: np.ndarray  # (d, 2) those to move outward
    well_to_include: np.ndarray | None  # (d,) a well beyond the mesh that may hold any of the m modes
    missed_well: np.ndarray | None  # (d,) one that may hold one of the k wanted modes
    may_hide_a_mode: bool  # whether the cells are too coarse to rule that out

    def is_empty(self) -> bool:
        return not self.ends.any() and not self.priorities.any()

    def choices(self) -> list[np.ndarray]:
        """Sets of slabs to split: first all that are marked, and then fewer and fewer, down to the urgent ones."""
        thresholds = np.unique(np.r_[0, self.priorities])
        return [self.priorities > threshold for threshold in thresholds[thresholds <= URGENT]]


def mark(
    mesh: Mesh, settings: Settings, estimate: Estimate, indicators: Indicators, scan: Scan, decreases: np.ndarray
) -> Marking:
    """Mark the slabs in which a mode errs, the scan finds an unresolved feature, or a well could hide a mode.

    Mark the ends that a mode reaches, or beyond which a well lies. `decreases` (m,) is how far each value has fallen
    since the last round.
    """
    values, k = estimate.values, settings.k
    allowed = _allowed_errors(estimate, indicators, settings, mesh.threshold)
    cell_errors = estimate.parts["approximation"] + estimate.parts["integration"]
    unresolved = scan.unresolved_shares()
    features = np.concatenate([np.moveaxis(f, i, 0).reshape(f.shape[i], -1).max(1) for i, f in enumerate(unresolved)])
    too_wide = coarseness(scan, np.ptp(values) or scan.energy_scale) * mesh.can_split()
    for_modes = _priorities_for_modes(indicators.slab_errors() / allowed * (cell_errors > CELLS_SHARE * allowed))
    for_features = _priorities(features, np.clip(settings.tol, *FEATURE_SHARES))
    priorities = np.max([for_modes, for_features, _priorities(too_wide, 1)], 0) * mesh.can_split()

    missed_well = _well_outside(mesh, scan, values, scan.level)
    well = _well_outside(mesh, scan, values, min(values[-1], mesh.threshold))
    well = missed_well if well is None else well
    may_be_wanted = (np.arange(len(values)) < k) | (decreases > allowed)  # a spare mode may yet fall below the k-th
    ends = _ends_with_tails(estimate, indicators.tails * (may_be_wanted & (values < mesh.threshold)), allowed)
    if well is not None:
        ends |= np.stack([well < mesh.ends[:, 0], well > mesh.ends[:, 1]], 1)
    if ends.any():
        ends &= mesh.can_grow()
    if ends.any() and cell_errors[:k].max() < NEGLIGIBLE * estimate.parts[TRUNCATION][:k].max():
        priorities = np.zeros_like(priorities)  # splitting would be wasted until the ends have moved

    probes = _probes(scan, indicators, allowed, unresolved)
    may_hide_a_mode = too_wide.max() > HIDING_COARSENESS or features.max() > HIDING_SHARE
    return Marking(allowed, priorities, probes, ends, well, missed_well, may_hide_a_mode)


def _allowed_errors(estimate: Estimate, indicators: Indicators, settings: Settings, threshold: float) -> np.ndarray:
    """`tol` of the scale for each mode (m,); less for a tiny eigenvalue, and more for a spare or unbound one."""
    values, rounding = estimate.values, estimate.parts["arithmetic"]
    allowed = np.full(len(values), settings.tol * estimate.scale(settings.k))
    has_digits = indicators.energy > ABOVE_ROUNDING * rounding
    allowed[has_digits] = np.minimum(allowed, SMALL_VALUE_TOL * settings.tol * indicators.energy)[has_digits]
    allowed = np.maximum(allowed, SPARE_ACCURACY * (values - min(values[settings.k - 1], threshold)))
    return np.maximum(allowed, 2 * rounding + indicators.added_energy)  # no refinement lowers these


def _priorities_for_modes(shares: np.ndarray) -> np.ndarray:
    """From each slab's error over the allowed one (slabs, m). A slab counts if it has more than an even share."""
    largest = np.maximum(shares.max(0), TINY)  # each mode ranks the slabs by itself, so that none is passed over
    counts = shares > np.maximum(CELLS_SHARE / len(shares), NEGLIGIBLE * largest)
    return (shares / largest * counts).max(1)


def _priorities(sizes: np.ndarray, least: float) -> np.ndarray:
    """The sizes over the largest one, and zero for those up to `least`, or negligible."""
    largest = max(least, sizes.max())
    return sizes / largest * (sizes > max(least, NEGLIGIBLE * largest))


def _well_outside(mesh: Mesh, scan: Scan, values: np.ndarray, level: float) -> np.ndarray | None:
    """A point (d,) beyond the mesh at which a mode below this `level` could live, if there is one."""
    binding = scan.discrete.transverse_binding.max()
    return mesh.problem.well_outside(mesh.ends, level + binding - BELOW_LEVEL * np.ptp(values))


def _ends_with_tails(estimate: Estimate, tails: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The ends (d, 2) at which any of the `tails` (d, 2, m) has too much energy."""
    false_tails = NEGLIGIBLE * estimate.parts["approximation"]  # a poorly resolved mode has ripples everywhere
    harmless = np.maximum(TAILS_SHARE * allowed, false_tails) / len(tails)
    return (tails > harmless).any(-1)


def _probes(scan: Scan, indicators: Indicators, allowed: np.ndarray, unresolved: np.ndarray) -> np.ndarray:
    """For each slab, two neighbouring points (slabs, 2, d) on the lines across it on which the rule misses most."""
    axes, probes = scan.discrete.axes, []
    for i, axis in enumerate(axes):
        cell_scores = (abs(indicators.corrections[i]) / allowed).max(-1) + unresolved[i] / (unresolved[i].max() + TINY)
        node_scores = sum(abs(f) / (abs(f).max() + TINY) for f in scan.relative_corrections[i])
        scores = np.moveaxis(at_nodes(cell_scores, axes) * node_scores, i, 0).reshape(axis.cells, -1)
        others = [j for j in range(len(axes)) if j != i]
        _, *worst = np.unravel_index(scores.argmax(1), [axis.order, *(len(axes[j].nodes) for j in others)])
        points = np.zeros((axis.cells, 2, len(axes)))
        for j, node in zip(others, worst):
            neighbour = node ^ 1  # in the same cell, since that has an even number of nodes
            points[:, :, j] = axes[j].nodes[np.stack([node, neighbour], 1)]
        probes.append(points)
    return np.concatenate(probes)
