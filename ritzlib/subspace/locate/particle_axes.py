"""Axes for a well of `Particles`, each of which belongs to one particle even where the particles are correlated.

The normal modes mix the particles, so an exchange would not merely permute them. The symmetric root of a Gaussian's
covariance describes the same Gaussian, and is as near to the axes of x as can be (Löwdin, J. Chem. Phys. 18, 1950).
"""

import numpy as np
from scipy import optimize

from ritzlib.problem import Problem
from ritzlib.subspace.locate.landscape import Gaussians, Landscape

MOST_CHANGE = 1.5  # of a centre, in widths, and of a width's logarithm; more might lead out of the well


@np.errstate(all="ignore")
def with_particle_axes(problem: Problem, well: Gaussians, rotate: bool) -> Gaussians:
    """The `well`, averaged over the exchanges of particles that share it. With `rotate`, it holds their correlation."""
    symmetry = problem.domain.symmetry.within_well(well.centers[0], well.axes[0])
    if rotate:
        well = _along_normal_modes(Landscape(problem), well)
    center = np.mean(symmetry.images(well.centers), 0)
    precision = np.mean([np.linalg.inv(axes.T @ axes) for axes in symmetry.images(well.axes[0])], 0)
    precisions, directions = np.linalg.eigh(precision)
    return Gaussians(center, np.ones_like(center), directions / np.sqrt(precisions) @ directions.T)


def _along_normal_modes(landscape: Landscape, well: Gaussians) -> Gaussians:
    """The Gaussian of least energy on those axes.

    `descend` is right only to a few percent. An envelope could not mend that, as no feature couples two axes.
    """
    well = well.in_frame(landscape.normal_modes(well))
    level, quanta = landscape.energies(well)

    def changed(changes: np.ndarray) -> Gaussians:
        shifts, growths = np.split(changes, 2)
        return Gaussians(well.centers + shifts @ well.axes[0], well.widths * np.exp(growths), well.frame)

    def energy(changes: np.ndarray) -> float:
        return (landscape.energies(changed(changes))[0] - level).item() / quanta.max()

    count = 2 * landscape.domain.dim
    return changed(optimize.minimize(energy, np.zeros(count), bounds=[(-MOST_CHANGE, MOST_CHANGE)] * count).x)
