"""The conditions at the ends of the axes, and how far an axis may grow."""

import numpy as np

from ritzlib.problem import Box
from ritzlib.subspace.gauss.product.axis import gauss
from ritzlib.subspace.gauss.product.coefficients import sample
from ritzlib.subspace.locate.scaling import ScaledProblem

FARTHEST = 1e4  # in half-widths of the first window
NEAR = 1e3  # A is compared at this many roundings from a wall, and this many times farther


class Walls:
    """All arrays are (d, 2), for the lower and upper end of each axis.

    An end that has not reached its `limit` is artificial. It is left free, which lowers the eigenvalues: so a state
    that is not bound in the window is not bound at all. Only at a limit that is `real` does the problem's wall hold.
    """

    def __init__(self, standard: ScaledProblem) -> None:
        problem, window = standard.original, standard.window
        domain, ends = problem.domain, np.tile([-1.0, 1.0], (problem.domain.dim, 1))
        self.real = np.zeros(ends.shape, bool)
        self.dirichlet: np.ndarray = np.zeros(ends.shape, bool)
        self.periodic, self.without_effect = np.zeros(domain.dim, bool), np.zeros(ends.shape, bool)
        self.alpha = np.zeros(ends.shape)
        self.limit = ends if domain.bounded else FARTHEST * ends  # a window in a ball or polygon cannot grow
        if isinstance(domain, Box):
            half = window.axes.diagonal()[:, None]
            walls = (np.stack([domain.lower, domain.upper], 1) - window.origin[:, None]) / half
            self.real = np.isfinite(walls)
            self.limit = np.where(window.artificial.reshape(-1, 2), np.where(self.real, walls, FARTHEST * ends), ends)
            self.dirichlet, self.periodic = problem.dirichlet.reshape(-1, 2), problem.periodic[::2]
            self.alpha = problem.alpha.reshape(-1, 2) / (half * standard.unit * standard.mean_density)
            holds = ~_diffusion_vanishes(standard, self.reached(ends))
            self.without_effect = ~holds & (self.dirichlet | (self.alpha > 0))
            self.dirichlet, self.alpha = self.dirichlet & holds, np.where(holds, self.alpha, self.alpha.clip(max=0))

    def reached(self, ends: np.ndarray) -> np.ndarray:
        """Which of these ends lie on a wall of the problem."""
        return self.real & (ends == self.limit)


def _diffusion_vanishes(standard: ScaledProblem, walls: np.ndarray) -> np.ndarray:
    """The `walls` toward which A falls as fast as the distance, or faster. ∫dt/A diverges, so they have no effect."""
    found = np.zeros(walls.shape, bool)
    for i, end in np.argwhere(walls):
        lines = [gauss(6)[0]] * len(walls)
        lines[i] = (2 * end - 1) * (1 - standard.coordinate_rounding * NEAR * np.array([1, NEAR]))
        _, a, log_density = sample(standard, lines, checked=False)
        log_diffusion = np.log(a) + log_density
        found[i, end] = log_diffusion.ndim and (np.diff(log_diffusion, axis=i) > 0.995 * np.log(NEAR)).all()
    return found
