"""The forms a(u,v) = ∫ ∇u·A∇v + wuv + ∫_∂Ω αuv and (u,v) = ∫ ρuv on weighted points, and Rayleigh–Ritz."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.sampling import Walls
from ritzlib.numerics.tensors import like


class Operator(Protocol):
    """What the forms need of a `Problem`: w, A and ρ, A's constant matrix, and each side's condition."""

    matrix: np.ndarray
    dirichlet: np.ndarray
    alpha: np.ndarray

    @property
    def coefficients(self) -> Sequence[Callable[[Tensor], Tensor]]: ...


@dataclass
class Forms:
    """Points, and each coefficient times the points' weights, so that an integral is a dot product.

    Parameters
    ----------
    x : Tensor (n, d)
        The interior points.
    mass, potential, diffusion : Tensor (n,)
        The weights times ρ, times w, and times the scalar factor of A.
    root : Tensor (d, d)
        ``root @ root.T`` is the constant matrix of A.
    wall_x : Tensor (m, d)
        The boundary points.
    penalty, robin : Tensor (m,)
        Their weights times ε₁ on Dirichlet walls, and times α on Robin walls.
    drift : Tensor (n, d), default None
        A field F. With it, ∇u + uF takes the place of ∇u.

    Examples
    --------
    >>> import ritzlib as rl
    >>> from ritzlib.numerics.sampling import Sampler
    >>> problem = rl.Problem(rl.Box([0], [1]), potential=3)
    >>> sampler = Sampler(problem.domain, torch.Generator())
    >>> forms = Forms.on(problem, *sampler.uniform(64), sampler.walls(8), boundary_penalty=10)
    >>> float(forms.potential.sum()), float(forms.penalty.sum())  # the terms of a(1, 1)
    (3.0, 20.0)
    """

    x: Tensor
    mass: Tensor
    potential: Tensor
    diffusion: Tensor
    root: Tensor
    wall_x: Tensor
    penalty: Tensor
    robin: Tensor
    drift: Tensor | None = None

    @classmethod
    def on(cls, problem: Operator, x: Tensor, weights: Tensor, walls: Walls, boundary_penalty: float) -> "Forms":
        """A problem's forms on these points. A Dirichlet wall gets α = `boundary_penalty`."""
        potential, diffusion, mass = (weights * coefficient(x) for coefficient in problem.coefficients)
        root = like(np.linalg.cholesky(problem.matrix), x)
        penalty = walls.weights * like(boundary_penalty * problem.dirichlet, x)[walls.sides]
        robin = walls.weights * like(problem.alpha, x)[walls.sides]
        return cls(x, mass, potential, diffusion, root, walls.x, penalty, robin)

    def rows(self, inside: Tensor, on_wall: Tensor) -> "Forms":
        """The same forms from a random subset of the points, given by their indices."""
        gain, wall_gain = len(self.x) / len(inside), len(self.wall_x) / len(on_wall)
        mass, potential, diffusion = (gain * part[inside] for part in (self.mass, self.potential, self.diffusion))
        penalty, robin = (wall_gain * part[on_wall] for part in (self.penalty, self.robin))
        drift = None if self.drift is None else self.drift[inside]
        return Forms(self.x[inside], mass, potential, diffusion, self.root, self.wall_x[on_wall], penalty, robin, drift)

    def split(self, count: int) -> list["Forms"]:
        """`count` blocks of the points, whose forms add up to these."""
        inside = zip(*(part.tensor_split(count) for part in (self.x, self.mass, self.potential, self.diffusion)))
        on_wall = zip(*(part.tensor_split(count) for part in (self.wall_x, self.penalty, self.robin)))
        drifts = [None] * count if self.drift is None else self.drift.tensor_split(count)
        return [
            Forms(x, rho, w, a, self.root, wall_x, penalty, robin, drift)
            for (x, rho, w, a), (wall_x, penalty, robin), drift in zip(inside, on_wall, drifts)
        ]

    def with_drift(self, u: Tensor, grad: Tensor) -> Tensor:
        """∇u + uF, from values (n, ...) and gradients (n, d, ...). Without a `drift` that is ∇u."""
        return grad if self.drift is None else grad + torch.einsum("nd,n...->nd...", self.drift, u)

    def matrices(self, u: Tensor, grad: Tensor, on_wall: Tensor) -> tuple[Tensor, Tensor]:
        """K_ij = a(u_i, u_j) and M_ij = (u_i, u_j), from values (n, k), gradients (n, d, k) and wall values (m, k)."""
        flux = (self.root.T @ self.with_drift(u, grad) * self.diffusion.sqrt()[:, None, None]).flatten(0, 1)
        potential = (u.T * self.potential) @ u
        boundary = (on_wall.T * (self.penalty + self.robin)) @ on_wall
        return flux.T @ flux + potential + boundary, (u.T * self.mass) @ u


def rayleigh_ritz(K: Tensor, M: Tensor, cut: float = 1e-10) -> tuple[Tensor, Tensor]:
    """Solve Kc = λMc with cᵀMc = 1, for functions that may be nearly dependent.

    Parameters
    ----------
    K, M : Tensor (n, n)
        The stiffness and mass matrices.
    cut : float, default 1e-10
        Leave out the directions in which M is below this, relatively.

    Returns
    -------
    The Ritz values (r,), ascending, and the vectors c as columns (n, r).

    Examples
    --------
    >>> rayleigh_ritz(torch.diag(torch.tensor([8.0, 1.0])), torch.diag(torch.tensor([4.0, 1.0])))[0]
    tensor([1., 2.])
    """
    scale = M.diagonal().clamp_min(1e-300).rsqrt()
    masses, directions = torch.linalg.eigh(M * scale * scale[:, None])
    kept = masses > cut * masses[-1]
    orthonormal = scale[:, None] * directions[:, kept] / masses[kept].sqrt()
    values, vectors = torch.linalg.eigh(orthonormal.T @ (K + K.T) @ orthonormal / 2)
    return values, orthonormal @ vectors


def spectrum_scale(eigenvalues: np.ndarray, gap: float = 0.0) -> float:
    """What relative errors refer to: the larger size of λ₁ and λ_k, or the first nonzero `gap` where that is larger.

    >>> spectrum_scale(np.array([-3.0, 1.0]))
    3.0
    """
    return float(max(abs(eigenvalues[0]), abs(eigenvalues[-1]), gap))
