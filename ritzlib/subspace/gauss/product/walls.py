"""The conditions at the ends of the axes, and how far an end may move."""

import numpy as np

from ritzlib.subspace.gauss.product.coefficients import sample
from ritzlib.subspace.gauss.quadrature import gauss
from ritzlib.subspace.locate.scaling import ScaledProblem

FARTHEST = 1e4  # in y: where an end stops if it meets no wall
NEAR = 1e3  # A is compared at this many coordinate roundings from a wall, and this many times farther
LINEAR = 0.995  # A ~ tᵖ at the distance t counts as vanishing if p exceeds this: 1, less a margin for rounding
WALL_POINTS = 6  # along each other axis; A must vanish at all of them


class Walls:
    """The arrays are (d, 2), for the lower and upper end of each axis. Only `periodic` is (d,).

    An end may move as far as its `limit`. If the problem has a wall there and the end has reached it, the wall's
    condition holds. Any other end is artificial and has Neumann's condition. That lowers the eigenvalues, so a state
    that is not bound in the truncated domain is not bound at all.
    """

    def __init__(self, problem: ScaledProblem) -> None:
        domain, truncated = problem.original.domain, problem.truncated
        ends = np.tile([-1.0, 1.0], (domain.dim, 1))
        self.limit = ends if domain.bounded else FARTHEST * ends  # a box within a ball or a polygon cannot grow
        self.has_wall, self.dirichlet, self.without_effect = np.zeros((3, *ends.shape), bool)
        self.periodic = np.zeros(domain.dim, bool)
        self.alpha = np.zeros(ends.shape)
        if not (domain.is_product and domain.sides):
            return
        walls = (np.stack(domain.bounds(), 1) - truncated.origin[:, None]) / truncated.axes.diagonal()[:, None]
        self.has_wall = np.isfinite(walls)
        farthest = np.where(self.has_wall, walls, FARTHEST * ends)
        self.limit = np.where(truncated.artificial.reshape(-1, 2), farthest, ends)
        self.periodic = problem.periodic[::2]

        dirichlet, alpha = problem.dirichlet.reshape(-1, 2), problem.alpha.reshape(-1, 2)
        self.without_effect = _diffusion_vanishes(problem, self.reached(ends)) & (dirichlet | (alpha > 0))
        self.dirichlet = dirichlet & ~self.without_effect
        self.alpha = alpha * ~self.without_effect

    def reached(self, ends: np.ndarray) -> np.ndarray:
        """Which of these ends lie on a wall of the problem."""
        return self.has_wall & (ends == self.limit)


def _diffusion_vanishes(problem: ScaledProblem, walls: np.ndarray) -> np.ndarray:
    """The `walls` toward which A falls as fast as the distance t, or faster, as at r = 0 in polar coordinates.

    There ∫dt/A diverges, so a function can drop to zero at no cost in energy, and the wall's condition has no effect.
    """
    vanishes = np.zeros(walls.shape, bool)
    for i, end in np.argwhere(walls):
        lines = [gauss(WALL_POINTS)[0]] * len(walls)
        lines[i] = (2 * end - 1) * (1 - problem.coordinate_rounding * NEAR * np.array([1, NEAR]))
        _, a, log_density = sample(problem, lines, checked=False)
        log_diffusion = np.log(a) + log_density
        vanishes[i, end] = log_diffusion.ndim and (np.diff(log_diffusion, axis=i) > LINEAR * np.log(NEAR)).all()
    return vanishes
