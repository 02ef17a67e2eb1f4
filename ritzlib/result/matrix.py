"""Matrix elements F_ij = ∫ρ u_i f u_j, with bars for the integration and for the modes' own errors.

Mode j is rotated from the true one by an angle α_j toward the modes beyond k, and by θ_jl toward the computed mode l:

    α_j  = √((ε_j − b_j) / G_j) + 2 b_j / G_j
    θ_jl = (ε_j + ε_l) / |λ_j − λ_l| + √(min(τ_j, τ_l) / |λ_j − λ_l|),  or zero within a cluster

G_j is the gap to the first eigenvalue beyond k and beyond the mode's cluster, and ε_j is the eigenvalue's error. An
angle raises a Rayleigh quotient by its square times the gap, which gives the roots. Rayleigh–Ritz leaves only second
order couplings between its own modes, and the training error τ is that of modes that it did not make. A boundary
penalty's bias b perturbs the operator, so it moves the eigenvalue and the mode in the same order. To first order,

    |δF_ij| ≤ α_i R_j + α_j R_i + Σ_{l≠j} θ_il |F_lj| + Σ_{l≠i} θ_jl |F_li| + θ_ij |F_ii − F_jj|,

where R_j = ‖(1 − P) f u_j‖ and P projects onto the k modes. No term changes if a constant is added to f.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ritzlib.problem.coefficient import Coefficient
from ritzlib.result import integration
from ritzlib.result.density import Density
from ritzlib.result.doubts import Doubt

TIGHTEST_TOL, LOOSEST_TOL = 1e-8, 1e-4  # of the integration, which aims at a tenth of the modes' own error
ARITHMETIC = 1e-14  # the relative rounding of the sums


class _Pair(NamedTuple):
    values: np.ndarray
    errors: np.ndarray


class Matrix(_Pair):
    """The named tuple ``(values, errors)`` that `Result.matrix` returns. It prints with its `notes`.

    Parameters
    ----------
    values, errors : ndarray (k, k)
        The elements, and estimates of their absolute errors.

    Attributes
    ----------
    notes : tuple of str
        What must be known to read the numbers. Each was also given as a warning.

    Examples
    --------
    >>> values, errors = Matrix(np.eye(2), np.zeros((2, 2)))
    >>> float(values.trace())
    2.0
    """

    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        errors = np.array2string(self.errors, formatter={"float_kind": "{:.1e}".format})
        return "\n".join(["values", str(self.values), "errors", errors, *self.notes])


@dataclass(frozen=True)
class Spectrum:
    """What the angles need of a result."""

    eigenvalues: np.ndarray  # (k,)
    errors: np.ndarray  # (k,), ε
    bias: np.ndarray  # (k,), b
    training: np.ndarray  # (k,), τ
    beyond: np.ndarray  # the eigenvalues that follow the k
    next_bar: float  # the bar of the first of those, or zero if it is unknown

    @property
    def clusters(self) -> list[list[int]]:
        """The indices of all the values, grouped where their bars overlap. Those beyond k get the last bar."""
        errors_beyond = np.full(len(self.beyond), self.errors[-1])
        errors_beyond[:1] = max(self.errors[-1], self.next_bar)
        return overlapping(np.r_[self.eigenvalues, self.beyond], np.r_[self.errors, errors_beyond])

    @property
    def labels(self) -> np.ndarray:
        """The cluster of each value."""
        return np.repeat(np.arange(len(self.clusters)), [len(cluster) for cluster in self.clusters])

    @property
    def has_gap(self) -> bool:
        """Whether any value lies beyond the last mode's cluster."""
        return self.clusters[-1][0] >= len(self.eigenvalues)

    def outward_angles(self) -> np.ndarray:
        """α (k,), at most 1. Where no value beyond k gives the gap, the last eigenvalue bounds it from below."""
        k, labels = len(self.eigenvalues), self.labels
        above = np.where(labels[k:] > labels[:k, None], self.beyond, np.inf).min(1, initial=np.inf)
        gaps = np.where(above < np.inf, above, self.eigenvalues[-1]) - self.eigenvalues
        with np.errstate(all="ignore"):
            return np.fmin(np.sqrt((self.errors - self.bias) / gaps) + 2 * self.bias / gaps, 1)

    def mixing_angles(self) -> np.ndarray:
        """θ (k, k), at most 1."""
        labels = self.labels[: len(self.eigenvalues)]
        gaps = abs(self.eigenvalues - self.eigenvalues[:, None])
        with np.errstate(all="ignore"):
            angles = np.add.outer(self.errors, self.errors) / gaps
            angles += np.sqrt(np.minimum.outer(self.training, self.training) / gaps)
        return np.where(labels == labels[:, None], 0, np.fmin(angles, 1))

    def notes(self) -> list[str]:
        """What the clusters mean for a matrix."""
        k, notes = len(self.eigenvalues), []
        spans = [f"[{c[0]}:{c[-1] + 1}]" for c in self.clusters if len(c) > 1 and c[-1] < k]
        if spans:
            notes.append(
                f"the modes {', '.join(spans)} form clusters, whose basis is arbitrary: only sums over a whole cluster "
                "have meaning, such as its trace or Σ|value|², and the errors hold for a suitable basis"
            )
        last = self.clusters[self.labels[k - 1]]
        if last[-1] >= k:
            notes.append(
                f"k = {k} cuts the cluster of the modes [{last[0]}:], whose basis is arbitrary: only sums over the "
                "whole cluster have meaning, so raise k"
            )
        if not self.has_gap:
            notes.append(f"no gap is known above the modes [{last[0]}:], so their errors are wide; raise k")
        return notes


def overlapping(values: np.ndarray, errors: np.ndarray) -> list[list[int]]:
    """The indices of ascending values, grouped where neighbouring error bars overlap."""
    apart = np.diff(values) > errors[1:] + errors[:-1]
    return [group.tolist() for group in np.split(np.arange(len(values)), np.flatnonzero(apart) + 1)]


def elements(density: Density, f: Coefficient, spectrum: Spectrum, seed: int) -> tuple[Matrix, list[Doubt]]:
    """The matrix of f, and the reasons not to trust its integration."""
    alpha, theta = spectrum.outward_angles(), spectrum.mixing_angles()
    tol = float(np.clip(alpha.min() / 10, TIGHTEST_TOL, LOOSEST_TOL))
    moments, integration_error, doubts = integration.integrate(density, f, tol, seed)
    if f.function is not None and not moments.squares.any():
        message = f"{f.name} was zero at every point that was tried; a feature between them would be missed"
        doubts.append(Doubt("zero everywhere", message))

    values, remainders = moments.elements(), moments.remainders()
    rounding = (ARITHMETIC + f.rounding) * np.sqrt((values**2).sum(0) + remainders**2).max()
    return Matrix(values, integration_error + mode_errors(values, remainders, alpha, theta) + rounding), doubts


def mode_errors(F: np.ndarray, remainders: np.ndarray, alpha: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The bound (k, k) of this file's docstring, plus a second order that remains where symmetry removes the first."""
    couplings = abs(F - np.diag(F.diagonal()))
    differences = abs(F.diagonal() - F.diagonal()[:, None])
    one_sided = np.outer(alpha, remainders) + theta @ couplings + theta * differences / 2
    widths = np.sqrt(remainders**2 + (couplings**2).sum(0))  # ‖(f − F_jj) u_j‖
    one_sided += (np.outer(alpha, alpha * widths) + theta @ (theta * differences)) / 2
    return one_sided + one_sided.T
