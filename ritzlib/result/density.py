"""The products ρ u_i u_j that every observable integrates, kept clear of underflow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ritzlib.problem import Problem
from ritzlib.problem.coefficient import Coefficient
from ritzlib.result.modes import Modes


class NoMassError(ValueError):
    """No point was found at which the modes are finite and not zero."""

    def __init__(self, message: str = "the modes are zero or NaN wherever they were tried; read the doubts") -> None:
        super().__init__(message)


class Moments(NamedTuple):
    """∫ρ u_i u_j and ∫ρ u_i f u_j (..., k, k), and ∫ρ f² u_j² (..., k), all up to one factor."""

    mass: np.ndarray
    f: np.ndarray
    squares: np.ndarray

    def elements(self) -> np.ndarray:
        """The matrix of f between the modes, once Löwdin's method has made them orthonormal in this `mass`."""
        lengths = np.sqrt(self.mass.diagonal(axis1=-2, axis2=-1)) + 1e-150
        scales = lengths[..., None] * lengths[..., None, :]
        masses, axes = np.linalg.eigh(self.mass / scales)
        inverse_root = axes / np.sqrt(masses.clip(1e-16))[..., None, :] @ axes.swapaxes(-1, -2)
        elements = inverse_root @ (self.f / scales) @ inverse_root
        return (elements + elements.swapaxes(-1, -2)) / 2

    def leaks(self) -> np.ndarray:
        """‖(1 − P) f u_j‖ (k,), where P projects onto the modes. Rounding in the difference counts as a leak."""
        squares = self.squares / (self.mass.diagonal() + 1e-300)
        within = (self.f * np.linalg.lstsq(self.mass, self.f)[0]).sum(0) / (self.mass.diagonal() + 1e-300)
        return np.sqrt((squares - within).clip(0) + 1e-15 * squares)


class Integrals(NamedTuple):
    """`Moments`, the integration's error in their `elements`, and the reasons not to trust it."""

    moments: Moments
    error: np.ndarray | float
    doubts: list[str]


@dataclass(frozen=True)
class Density:
    """ρ Σu_j² over some `columns` of the modes. `weight` is ρ, or else a confined problem that has it."""

    modes: Modes
    columns: list[int]
    weight: float | Problem

    @property
    def dim(self) -> int:
        return self.modes.domain.dim

    @property
    def count(self) -> int:
        """How many of the first modes hold all the `columns`."""
        return max(self.columns) + 1

    def at(self, x: np.ndarray, u: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """log p (n,) and unit vectors v (n, columns) with ρ u_i u_j = p v_i v_j. Outside the domain, p and v are zero.

        `u` (n, count) holds the modes at these points (n, d), if they are known.
        """
        u = self.modes.evaluate(x, self.count) if u is None else u * self.modes.domain.contains(x)[:, None]
        u = u[:, self.columns]
        lengths = np.sqrt(np.einsum("nj,nj->n", u, u))
        alive = np.isfinite(lengths) & (lengths > 0)
        log_p = np.full(len(x), -np.inf)
        if alive.any():
            log_p[alive] = 2 * np.log(lengths[alive]) + self._log_weight(x[alive])
        log_p[~np.isfinite(log_p)] = -np.inf
        return log_p, np.divide(u, lengths[:, None], out=np.zeros_like(u), where=alive[:, None])

    def _log_weight(self, x: np.ndarray) -> np.ndarray:
        if isinstance(self.weight, Problem):
            return self.weight.per_density(torch.from_numpy(x), checked=False)[2]
        return np.log(self.weight)


def values_at(f: Coefficient, x: np.ndarray, needed: np.ndarray, checked: np.ndarray | bool = True) -> np.ndarray:
    """f (n,) at the `needed` points, and zero at the others. Where it is not `checked`, what is not finite is zero."""
    values = np.zeros(len(x))
    if needed.any():
        values[needed] = f.unchecked(torch.from_numpy(x[needed])).numpy()
    f.check(torch.from_numpy(x), torch.from_numpy(np.where(checked, values, 0)))
    return np.where(np.isfinite(values), values, 0)  # an unchecked point may lie on a pole of f
