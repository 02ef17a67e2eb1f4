"""The products ρ u_i u_j that every observable integrates, and the types that both ways of integrating return."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ritzlib.problem import Problem
from ritzlib.problem.coefficient import Coefficient
from ritzlib.result.doubts import Doubt
from ritzlib.result.modes import Modes

TINY = 1e-300  # keeps a denominator from being zero
EPSILON = 1e-15  # the relative rounding of a sum in float64


class NoMassError(ValueError):
    """No point was found at which the modes are finite and not zero."""

    def __init__(self, message: str = "the modes are zero or NaN wherever they were tried; read the doubts") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Density:
    """p = ρ Σu_j² over the modes with the indices `columns`. The `problem` gives ρ."""

    modes: Modes
    columns: list[int]
    problem: Problem

    @property
    def dim(self) -> int:
        return self.modes.domain.dim

    @property
    def count(self) -> int:
        """How many of the first modes must be evaluated to have all the `columns`."""
        return max(self.columns) + 1

    def at(self, x: np.ndarray, u: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """log p (n,) and unit vectors v (n, columns) with ρ u_i u_j = p v_i v_j, at points x (n, d).

        The logarithm is kept because ρ may underflow. Outside the domain p and v are zero. `u` (n, count) holds the
        modes at x, if they are known.
        """
        u = self.modes.evaluate(x, self.count) if u is None else u * self.modes.domain.contains(x)[:, None]
        u = u[:, self.columns]
        norms = np.sqrt(np.einsum("nj,nj->n", u, u))
        nonzero = np.isfinite(norms) & (norms > 0)
        log_p = np.full(len(x), -np.inf)
        if nonzero.any():
            log_rho = self.problem.log_density(torch.from_numpy(x[nonzero])).numpy()
            log_p[nonzero] = 2 * np.log(norms[nonzero]) + log_rho
        log_p[~np.isfinite(log_p)] = -np.inf
        return log_p, np.divide(u, norms[:, None], out=np.zeros_like(u), where=nonzero[:, None])


class Rule(NamedTuple):
    """A quadrature rule: points (n, d), and the logarithms (n,) of weights with Σ weight · g(x) ≈ ∫g.

    It holds for functions g that are small where the modes are.
    """

    x: np.ndarray
    log_weights: np.ndarray
    doubts: list[Doubt]


class Moments(NamedTuple):
    """∫ρ u_i u_j and ∫ρ u_i f u_j (..., k, k), and ∫ρ f² u_j² (..., k), all up to one factor."""

    mass: np.ndarray
    f: np.ndarray
    squares: np.ndarray

    def elements(self) -> np.ndarray:
        """The matrix of f between the modes, once Löwdin's method has made them orthonormal in this `mass`."""
        norms = np.sqrt(self.mass.diagonal(axis1=-2, axis2=-1) + TINY)
        scales = norms[..., None] * norms[..., None, :]
        masses, axes = np.linalg.eigh(self.mass / scales)
        inverse_root = axes / np.sqrt(masses.clip(EPSILON))[..., None, :] @ axes.swapaxes(-1, -2)
        elements = inverse_root @ (self.f / scales) @ inverse_root
        return (elements + elements.swapaxes(-1, -2)) / 2

    def remainders(self) -> np.ndarray:
        """‖(1 − P) f u_j‖ (k,), where P projects onto the modes. The rounding of the difference is added."""
        masses = self.mass.diagonal() + TINY
        squares = self.squares / masses
        projected = (self.f * np.linalg.lstsq(self.mass, self.f)[0]).sum(0) / masses
        return np.sqrt((squares - projected).clip(0) + EPSILON * squares)


class Integrals(NamedTuple):
    """`Moments`, the integration's error in their `elements`, and the reasons not to trust it."""

    moments: Moments
    error: np.ndarray | float
    doubts: list[Doubt]


def values_at(f: Coefficient, x: np.ndarray, needed: np.ndarray, checked: np.ndarray | bool = True) -> np.ndarray:
    """f (n,) at the `needed` points, and zero at the others. Raises unless f is finite at the `checked` ones."""
    values = np.zeros(len(x))
    if needed.any():
        values[needed] = f.unchecked(torch.from_numpy(x[needed])).numpy()
    f.check(torch.from_numpy(x), torch.from_numpy(np.where(checked, values, 0)))
    return np.where(np.isfinite(values), values, 0)  # an unchecked point may lie on a pole of f
