"""The energy landscape that the search sees: the potential at points, and the energy of Gaussian states.

With V = w/ρ and a = A/ρ, the state v = √ρ·u has the energy ∫ V v² + a ‖∇v − v ∇log ρ / 2‖². For a Gaussian it is finite
at a Coulomb pole, averages over ripples, and includes the zero-point energy by which wells must be compared. Every
minimum of a `Langevin` energy has a state near zero, however high it lies. All norms ‖·‖ include A's constant matrix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ritzlib.numerics.symmetry import Symmetry
from ritzlib.problem import Problem

HUGE = 1e100  # stands for an infinite energy, which could not be averaged
NODES = 256  # random points, in a mean over a Gaussian
DIFFERENCE = 0.1  # the step of a difference of log ρ, in widths; a shorter one would miss a kink
HESSIAN_STEP = 0.03  # the step of a second difference, in widths
UNCOUPLED = 1e-3  # of a Hessian's diagonal: smaller couplings are not worth a rotation
POINTS_AT_ONCE = 2**14  # bounds the memory that a user's formula takes


@dataclass
class Gaussians:
    """m Gaussian densities: those of center + (widths · z) @ frame, for standard normal z.

    `centers` and `widths` are (m, d). The rows of the `frame` (d, d) are the directions of the axes, which all share.
    Indexing selects some of them, and `+` joins two lists.
    """

    centers: np.ndarray
    widths: np.ndarray
    frame: np.ndarray

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self, rows: Any) -> "Gaussians":
        return Gaussians(self.centers[rows], self.widths[rows], self.frame)

    def __add__(self, other: "Gaussians") -> "Gaussians":
        return Gaussians(np.vstack([self.centers, other.centers]), np.vstack([self.widths, other.widths]), self.frame)

    @property
    def axes(self) -> np.ndarray:
        """(m, d, d): each Gaussian's rows of the frame, one width long."""
        return self.widths[:, :, None] * self.frame

    def points(self, z: np.ndarray) -> np.ndarray:
        """(m, n, d), for z (n, d) or (m, n, d)."""
        return self.centers[:, None] + z @ self.axes

    def images(self, symmetry: Symmetry) -> "Gaussians":
        """These Gaussians and their copies with identical particles exchanged, by permutation."""
        return Gaussians(np.vstack(symmetry.images(self.centers)), np.vstack(symmetry.images(self.widths)), self.frame)

    def excitations(self, symmetry: Symmetry, quanta: np.ndarray, k: int) -> np.ndarray:
        """The k lowest levels (m, k) of oscillators with these `quanta` (m, d), less the zero-point energy.

        Only the states with the `symmetry` count, so the first level of fermions in one place is above zero.
        """
        n = np.arange(k + symmetry.dim)  # enough for one fermion on each axis
        in_wells = map(symmetry.within_well, self.centers, self.axes)
        levels = [kind.lowest_sums(list(np.outer(spacings, n)), k)[0] for kind, spacings in zip(in_wells, quanta)]
        return np.reshape(levels, (-1, k))

    def in_frame(self, frame: np.ndarray) -> "Gaussians":
        """The Gaussians whose axes are the rows of another frame, and that have the same variances along those."""
        return Gaussians(self.centers, np.sqrt(self.widths**2 @ (self.frame @ np.linalg.inv(frame)) ** 2), frame)


class Landscape:
    """A problem's energies, from its coefficients' values alone. Unless `weighted`, ∇A and ∇ρ are left out."""

    def __init__(self, problem: Problem, weighted: bool = True) -> None:
        self.problem, self.domain, self.periods = problem, problem.domain, problem.periods
        self.weighted = weighted and any(c.function is not None for c in (problem.diffusion, problem.density))
        self.rng = np.random.default_rng(0)
        # Mirrored and scaled, the nodes give each axis a mean of exactly zero and a variance of exactly one.
        half = self.rng.normal(size=(NODES // 2, self.domain.dim))
        self.nodes = np.stack([half, -half], 1).reshape(NODES, -1) / np.sqrt((half**2).mean(0))

    def coefficients(self, x: np.ndarray) -> np.ndarray:
        """V, a and log ρ as (3, ...), at points (..., d). They are NaN where a formula overflows or underflows."""
        points = self.problem.wrapped(torch.from_numpy(x.reshape(-1, x.shape[-1])))
        found = np.empty((3, len(points)))
        for start in range(0, len(points), POINTS_AT_ONCE):
            rows = slice(start, start + POINTS_AT_ONCE)
            found[0, rows], found[1, rows], found[2, rows] = self.problem.per_density(points[rows], checked=False)
        found[0, found[0] == -np.inf] = np.nan  # on a pole itself, which would swallow every mean
        return found.reshape(3, *x.shape[:-1])

    def effective_potential(self, x: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """V + a ‖∇log √(Aρ)‖²/4 at points (..., d), which may be NaN. It is `HUGE` outside the domain.

        This is Liouville's normal form without its second derivatives, which matter less far from the wells. The
        differences for the gradient take 1e-4 of each point's distance from the `origin`.
        """
        found, inside = np.full(x.shape[:-1], HUGE), self.contains(x)
        x, origin = x[inside], np.broadcast_to(origin, x.shape)[inside]
        V, a, log_density = self.coefficients(x)
        if self.weighted:
            steps = 1e-4 * np.linalg.norm(x - origin, axis=1, keepdims=True) + 1e-12 * abs(x).max(1, keepdims=True)
            ahead = (self.coefficients(x + steps * axis) for axis in np.eye(self.domain.dim))
            gradient = np.stack([log - log_density + np.log(b / a) / 2 for _, b, log in ahead], 1) / (steps + 1e-30)
            gradient = gradient.astype(np.float32)  # on a constant slope, the differences' noise would pass for dips
            V = V + a * (gradient @ self.problem.matrix * gradient).sum(1) / 4
        found[inside] = V.clip(-HUGE, HUGE)
        return found

    def heights(self, x: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """The `effective_potential`, which counts as a wall where it cannot be computed."""
        return np.fmin(self.effective_potential(x, origin), HUGE)

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Which of the points (..., d) lie in the domain. They may have gone round a periodic axis."""
        points = self.problem.wrapped(torch.from_numpy(x.reshape(-1, x.shape[-1])))
        return self.domain.contains(points.numpy()).reshape(x.shape[:-1])

    def offsets(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """end − start, the short way round on periodic axes."""
        offsets = end - start
        return offsets - self.periods * np.round(offsets / np.where(self.periods > 0, self.periods, np.inf))

    def on_gaussians(self, g: Gaussians, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """V (m, n) and the quanta a·A_ii/σ_i² (m, n, d), at the Gaussians' points for z.

        An axis's *quantum* is the spacing of the levels of an oscillator whose ground state has the width σ_i.
        """
        V, a, _ = self.coefficients(g.points(z))
        inverse = np.linalg.inv(g.frame)
        stiffness = (inverse.T @ self.problem.matrix @ inverse).diagonal() / g.widths**2
        return np.fmin(V, HUGE).clip(-HUGE), np.fmin(a, HUGE)[..., None] * stiffness[:, None]

    def log_density_gradient(self, g: Gaussians, z: np.ndarray) -> np.ndarray:
        """∂ log ρ/∂z (m, n, d) at the Gaussians' points for z, by central differences."""
        x = g.points(z)
        gradient = np.empty(x.shape)
        for rows in np.array_split(np.arange(len(g)), 1 + x.size // POINTS_AT_ONCE):
            steps = np.multiply.outer([DIFFERENCE, -DIFFERENCE], g[rows].axes[:, None])
            ahead, behind = self.coefficients(x[rows, :, None] + steps)[2]
            gradient[rows] = (ahead - behind) / (2 * DIFFERENCE)
        return gradient

    def energies(self, g: Gaussians, nodes: int = NODES) -> tuple[np.ndarray, np.ndarray]:
        """Each Gaussian's energy (m,), and the quantum of each of its axes (m, d).

        In the coordinates z, the energy is the mean of V + a ‖z + ∇log ρ‖²/4. Without a weight it is ⟨V⟩ + Σ quanta/4.
        """
        z = self.nodes[:nodes]
        V, quanta = self.on_gaussians(g, z)
        quanta = np.median(quanta, 1)
        squares = ((z + self.log_density_gradient(g, z)) ** 2).mean(1) if self.weighted else 1.0
        return np.fmin(V.mean(1) + (quanta * squares).sum(1) / 4, HUGE), quanta

    def normal_modes(self, well: Gaussians) -> np.ndarray:
        """The frame in which the Hessian of the effective potential, averaged over one Gaussian, is diagonal."""
        dim, axes, widths = self.domain.dim, well.axes[0], well.widths[0]
        nodes = dim**0.5 * np.linalg.qr(self.rng.normal(size=(dim, dim)))[0]  # ± these average a cubic exactly
        steps = HESSIAN_STEP * np.vstack([np.zeros(dim), axes])
        hessian = np.zeros((dim, dim))
        for node in well.points(np.vstack([nodes, -nodes]))[0]:
            both_ways = np.multiply.outer([1, -1], steps[:, None] + steps)
            V, _, log_density = self.coefficients(node + both_ways).mean(1)
            hessian += _second_differences(V, widths)
            if self.weighted:  # where log ρ is quadratic, ‖∇log ρ‖²/4 has this Hessian
                curvature = _second_differences(log_density, widths) / HESSIAN_STEP
                inverse, a = np.linalg.inv(well.frame), self.coefficients(node)[1]
                hessian += a * curvature @ inverse.T @ self.problem.matrix @ inverse @ curvature / 2
        coupling = abs(hessian - np.diag(hessian.diagonal())).max()
        if not np.isfinite(hessian).all() or coupling <= UNCOUPLED * np.median(abs(hessian.diagonal())):
            return well.frame
        return np.linalg.eigh(hessian)[1].T @ well.frame


def _second_differences(f: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The Hessian (d, d) times `HESSIAN_STEP`². f[i, j] is the value after the steps i and j; step 0 is none."""
    return (f[1:, 1:] - f[:1, 1:] - f[1:, :1] + f[0, 0]) / np.outer(widths, widths)
