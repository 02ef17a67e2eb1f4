"""What the next round should do: which cells to split, and which ends to move outward.

Each mode is allowed a certain error. The cells may take a half of that, the iteration a quarter, and each end of the
window an eighth, shared among the axes.
"""

from typing import NamedTuple

import numpy as np

from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.gauss.loop import Goal
from ritzlib.subspace.gauss.product import dips, report
from ritzlib.subspace.gauss.product.assessment import Assessment
from ritzlib.subspace.gauss.product.mesh import Mesh
from ritzlib.subspace.gauss.product.scan import Misses

FOR_CELLS, FOR_ITERATION, FOR_AN_END = 1 / 2, 1 / 4, 1 / 8
OWN_SIZE = 100  # an eigenvalue far below the scale aims at this many `tol` of its own energy
NEGLIGIBLE = 0.01  # of the worst error: what is smaller waits for a later round
URGENT = 0.3  # a rank; unless all cells above it are split, the error hardly falls
UNSEEN = 1e-6, 1e-4  # what the scan finds is resolved down to `tol` of the window, within these bounds, mode or no mode
GLARING = 1e-2  # a feature of this share that stays unresolved could hide a mode
TOO_COARSE = 2  # and so could a cell that is this many times too wide for its dip
CLEARLY = 1e-6  # of the spread: by this much a potential must lie below a level to count


class Plan(NamedTuple):
    """For a mesh of d axes, and m modes."""

    allowed: np.ndarray  # (m,) the error at which each mode is good enough
    ranks: list[np.ndarray]  # for each axis, (cells,): 0 for no split, and up to 1 for the most urgent
    through: list[np.ndarray]  # for each axis, (cells, 2, d): two points near each cell's trouble
    ends: np.ndarray  # (d, 2) those to move outward
    beyond: np.ndarray | None  # (d,) a well outside, which the window is to take in
    hidden: np.ndarray | None  # (d,) one that is low enough to hold one of the k modes
    is_coarse: bool  # whether the cells could still hide a mode

    def is_empty(self) -> bool:
        return not self.ends.any() and not any(rank.any() for rank in self.ranks)

    def choices(self) -> list[list[np.ndarray]]:
        """Which cells to split: first all that are ranked, and then fewer and fewer, down to the urgent ones."""
        ranks = np.unique(np.concatenate([[0], *self.ranks]))
        return [[rank > least for rank in self.ranks] for least in ranks[ranks <= URGENT]]


def make_plan(mesh: Mesh, goal: Goal, estimate: Estimate, found: Assessment, misses: Misses, falls: np.ndarray) -> Plan:
    """Split where the modes need it, where the scan finds a feature, and where a mode could hide.

    `falls` (m,) is how far each value has fallen since the last round.
    """
    values, k = estimate.values, goal.k
    allowed = _allowed_errors(estimate, found, goal, mesh.threshold)
    unseen = misses.anywhere()
    features = [np.moveaxis(cells, i, 0).reshape(cells.shape[i], -1).max(1) for i, cells in enumerate(unseen)]
    coarseness = list(map(np.multiply, dips.coarseness(misses, np.ptp(values) or misses.scale), mesh.can_split()))
    reasons = _for_the_modes(found, allowed), _ranked(features, np.clip(goal.tol, *UNSEEN)), _ranked(coarseness, 1)
    ranks = [np.max(by_reason, 0) * is_wide for *by_reason, is_wide in zip(*reasons, mesh.can_split())]

    is_bound = values < mesh.threshold
    may_be_wanted = (np.arange(goal.count) < k) | (falls > allowed)  # a spare mode that has settled is in a continuum
    ends = _ends_in_a_tail(found, allowed, is_bound & may_be_wanted)
    hidden = _well_outside(mesh, misses, values, misses.level)
    beyond = _well_outside(mesh, misses, values, min(values[-1], mesh.threshold))
    beyond = hidden if beyond is None else beyond
    if beyond is not None:
        ends |= np.stack([beyond < mesh.ends[:, 0], beyond > mesh.ends[:, 1]], 1)
    if ends.any():
        ends &= mesh.can_grow()
    if ends.any() and _window_comes_first(found, k):
        ranks = [np.zeros_like(rank) for rank in ranks]

    through = report.lines_through_trouble(misses, found, allowed, unseen)
    is_coarse = max(map(np.max, coarseness)) > TOO_COARSE or max(map(np.max, features)) > GLARING
    return Plan(allowed, ranks, through, ends, beyond, hidden, is_coarse)


def _well_outside(mesh: Mesh, misses: Misses, values: np.ndarray, level: float) -> np.ndarray | None:
    """A point (d,) beyond the mesh at which a mode below this `level` could live, if there is one."""
    attraction = misses.discrete.attractions.max()
    return mesh.standard.dip_outside(mesh.ends, level + attraction - CLEARLY * np.ptp(values))


def _allowed_errors(estimate: Estimate, found: Assessment, goal: Goal, threshold: float) -> np.ndarray:
    values, rounding = estimate.values, estimate.parts["arithmetic"]
    allowed = np.full(len(values), goal.tol * estimate.scale(goal.k))
    has_digits = found.sizes > 1e3 * rounding
    allowed[has_digits] = np.minimum(allowed, OWN_SIZE * goal.tol * found.sizes)[has_digits]

    # A spare mode need only be shown to lie above the k-th, and one that is not bound above the threshold.
    allowed = np.maximum(allowed, (values - min(values[goal.k - 1], threshold)) / 10)
    return np.maximum(allowed, 2 * rounding + found.filling)  # no refinement lowers these


def _for_the_modes(found: Assessment, allowed: np.ndarray) -> list[np.ndarray]:
    """Rank the cells that hold more than an even share of an error that is too large."""
    too_large = found.parts["approximation"] + found.parts["integration"] > FOR_CELLS * allowed
    shares = np.concatenate([gains + missed for gains, missed in zip(found.gains, found.missed)]) / allowed * too_large
    largest = np.maximum(shares.max(0), 1e-300)  # each mode ranks the cells by itself, so that none is starved
    counts = shares > np.maximum(FOR_CELLS / len(shares), NEGLIGIBLE * largest)
    ranks = (shares / largest * counts).max(1)
    return np.split(ranks, np.cumsum([len(gains) for gains in found.gains])[:-1])


def _ranked(shares: list[np.ndarray], least: float) -> list[np.ndarray]:
    """The shares over the largest one, and zero for those up to `least`, or negligible."""
    largest = max(least, *(share.max() for share in shares))
    return [share / largest * (share > max(least, NEGLIGIBLE * largest)) for share in shares]


def _ends_in_a_tail(found: Assessment, allowed: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The ends (d, 2) at which one of the `counted` modes (m,) has too much energy."""
    ripples = NEGLIGIBLE * found.parts["approximation"]  # an unresolved mode reaches the rim by itself
    harmless = np.maximum(FOR_AN_END * allowed, ripples) / len(found.tails)
    return (found.tails * counted > harmless).any(-1)


def _window_comes_first(found: Assessment, k: int) -> bool:
    """Whether the cells' error is negligible beside the window's, so that splitting them would be wasted."""
    in_cells = found.parts["approximation"] + found.parts["integration"]
    return bool(in_cells[:k].max() < NEGLIGIBLE * found.parts["window"][:k].max())
