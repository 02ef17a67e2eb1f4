"""Whether the operator commutes with the exchange of two particles, as the projection of `Symmetry` assumes.

The coefficients are black boxes, so they are compared at points in and around the wells, and at the exchanged points.
Exchanges of neighbours in a group generate all of its permutations.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.symmetry import Symmetry
from ritzlib.problem import Problem
from ritzlib.subspace.locate.wells import Wells

POINTS = 1024  # around each well
LEAST_SPREAD, MOST_SPREAD = 0.3, 30  # of those points, in widths of the well; a loosely bound particle reaches far
AGREEMENT = 1e-9  # relatively; a sum in another order differs by far less
ROUNDING_MARGIN = 100  # for a coefficient that is computed in float32


def require_symmetry(problem: Problem, wells: Wells) -> None:
    """Raise if an exchange that the domain's `statistics` ask for changes a coefficient."""
    for group in problem.domain.symmetry.groups:
        for first, second in pairwise(group):
            if name := _changed_coefficient(problem, wells, first, second):
                raise ValueError(
                    f"{name} changes when particles {first[0] // len(first)} and {second[0] // len(first)} are "
                    "exchanged, so they are not identical; change statistics, or put them in different groups of spins"
                )


def notes_on_statistics(problem: Problem, wells: Wells) -> list[str]:
    """A note if three distinguishable particles look identical. Every state of two is one that electrons can have."""
    if len(problem.domain.symmetry) > 1:
        return []
    axes = [np.flatnonzero(mask) for mask in problem.domain.particle_masks]
    are_alike = [not _changed_coefficient(problem, wells, *pair) for pair in pairwise(axes)]
    if not any(first and second for first, second in pairwise(are_alike)):
        return []
    return [
        "these are the levels of distinguishable particles, although no coefficient changes under their exchange; "
        'for identical ones, such as electrons, give Particles statistics="fermions" or "bosons", and spins'
    ]


def _changed_coefficient(problem: Problem, wells: Wells, first: np.ndarray, second: np.ndarray) -> str:
    """The name of a coefficient that changes if the particles with these axes are exchanged, or the empty string."""
    order = Symmetry(problem.domain.dim, [np.stack([first, second])]).orders[1]
    if abs(problem.matrix[order][:, order] - problem.matrix).max() > AGREEMENT * problem.matrix.max():
        return "diffusion"
    x = _points_around(wells)
    for coefficient in problem.given:
        here, there = coefficient.unchecked(x), coefficient.unchecked(x[:, order])
        sizes = here.abs() + here.abs().nanquantile(0.1)  # where terms cancel, their rounding remains
        if ((here - there).abs() > max(AGREEMENT, ROUNDING_MARGIN * coefficient.rounding) * sizes).any():
            return coefficient.name
    return ""


def _points_around(wells: Wells) -> Tensor:
    """Points (n, d) around each well, with a random spread on each axis, and the dips that the search has met."""
    rng, dim = np.random.default_rng(0), wells.minima.centers.shape[1]
    spreads = np.geomspace(LEAST_SPREAD, MOST_SPREAD, POINTS)[:, None] ** rng.uniform(size=(POINTS, dim))
    around = wells.minima.points(spreads * rng.normal(size=(POINTS, dim))).reshape(-1, dim)
    return torch.from_numpy(np.vstack([around, wells.dips.reshape(-1, dim)]))
