"""The eigenvalues and their error bars, from points that training never used.

    error = 3 standard errors + the boundary penalty's bias + 2 × the error found + the late change

The *error found* is the sum of three distances from the reported value: to the Ritz values of a larger space and of
the networks' own span, and to the median of late training. It counts twice, because the larger space removes
only a part of the error. The *late change* is the energy of what a network has learnt since its snapshot, and allows
for what is too rough for that space. It is typically twice the error, so the training error is taken as the larger of
half of it and the error found. This bar is an estimate, and no bound.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ritzlib.numerics.forms import rayleigh_ritz, spectrum_scale
from ritzlib.numerics.sampling import Sampler
from ritzlib.penalized import doubts
from ritzlib.penalized.modes import NetworkPerMode
from ritzlib.penalized.points import draw_forms
from ritzlib.penalized.training import LATE, Training
from ritzlib.penalized.trial_space import DEPENDENT, Functions, TrialSpace, sampler_following
from ritzlib.problem import Problem
from ritzlib.result import Result
from ritzlib.result.modes import signs

FEWEST_DRAWS = 16  # independent estimates, whose scatter gives the sampling error


class Measured(NamedTuple):
    """For each network, in the order of training: a(ξ,ξ)/‖ξ‖², its standard error, and its penalty and gradient
    terms. K and M (k, k) are the networks' matrices, relative to the domain's volume."""

    quotients: np.ndarray
    noise: np.ndarray
    wall: np.ndarray
    kinetic: np.ndarray
    K: np.ndarray
    M: np.ndarray

    @property
    def order(self) -> np.ndarray:
        """The networks by ascending eigenvalue."""
        return np.argsort(self.quotients, kind="stable")

    @property
    def norms(self) -> np.ndarray:
        """‖ξ_j‖, relative to the root of the volume."""
        return np.sqrt(self.M.diagonal()) + 1e-150

    @property
    def overlaps(self) -> np.ndarray:
        """⟨ξ_i, ξ_j⟩ / ‖ξ_i‖‖ξ_j‖"""
        return self.M / self.norms / self.norms[:, None]


@torch.no_grad()
def estimate_eigenvalues(training: Training) -> Result:
    """The result of a finished `training`, measured on new points. It also sets the modes' `mixing`."""
    problem, modes, penalties = training.problem, training.modes, training.penalties
    networks, points, history = list(modes.networks), training.settings.evaluation_points, training.history.as_arrays()
    record = {"boundary_penalty": penalties.eps1, "constraint_penalty": penalties.eps2}
    record |= {"shift": penalties.shift, "evaluation_points": points}

    sampler = sampler_following(problem, penalties.eps1, networks, training.control.generator)
    found = measure(problem, networks, penalties.eps1, points, sampler)
    if not (np.isfinite(found.K).all() and np.isfinite(found.M).all()):
        unknown = np.full(len(networks), np.nan), np.full(len(networks), np.inf)
        return Result(*unknown, modes, [doubts.DIVERGED], history=history, record=record)

    order, values_known = found.order, time.perf_counter()
    gain, scale = gain_in_a_larger_space(TrialSpace(problem, penalties.eps1, sampler, networks), order, points)
    rise = found.quotients - late_estimates(history, len(networks))
    error_found = gain + mixing_error(found) + abs(rise[order])
    change = late_change(training, sampler)[order]
    errors = 3 * found.noise[order] + bias_bound(found)[order] + 2 * error_found + change
    training_error = np.maximum(error_found, change / 2)

    norms = float(modes.amplitude * np.exp(problem.domain.log_volume / 2)) * found.norms  # the ‖ξ_j‖
    _orthonormalise(modes, found, norms, sampler)
    relative = doubts.RelativeErrors(*(part / scale for part in (errors, training_error, rise, found.noise)))
    reasons = doubts.find(training, found.quotients, norms**2, found.overlaps, relative)

    details = {"penalty_bias": found.wall[order], "sampling_error": found.noise[order]}
    details |= {"training_error": training_error, "norms": norms[order] ** 2, "network": order}
    details |= {"restarts": np.array(training.restarts)[order]}
    record["bar_seconds"] = time.perf_counter() - values_known
    return Result(found.quotients[order], errors, modes, reasons, details=details, history=history, record=record)


@torch.no_grad()
def measure(problem: Problem, networks: Sequence[nn.Module], eps1: float, points: int, sampler: Sampler) -> Measured:
    """The networks' Rayleigh quotients, from independent draws of `points` points in all."""
    size, k = min(points // FEWEST_DRAWS, 4096), len(networks)
    draws = points // size
    K, M, terms = np.zeros((draws, k, k)), np.zeros((draws, k, k)), np.zeros((draws, 3, k))
    for i in range(draws):
        forms = draw_forms(problem, sampler, size, eps1)
        u, grad, on_wall = Functions.of_networks(networks, problem.domain, forms)
        K[i], M[i] = (matrix.cpu().numpy() for matrix in forms.matrices(u, grad, on_wall))
        other_terms = [forms.potential @ u**2, forms.penalty @ on_wall**2, forms.robin @ on_wall**2]
        terms[i] = torch.stack(other_terms).cpu().numpy()
    energies, masses = K.diagonal(axis1=1, axis2=2), M.diagonal(axis1=1, axis2=2) + 1e-300
    quotients = energies.sum(0) / masses.sum(0)
    noise = (energies - quotients * masses).std(0, ddof=1) / masses.mean(0) / np.sqrt(draws)
    potential, wall, robin = terms.sum(0) / masses.sum(0)
    return Measured(quotients, noise, wall, quotients - potential - wall - robin, K.mean(0), M.mean(0))


def bias_bound(found: Measured) -> np.ndarray:
    """λ(∞) − λ(ε₁) ≈ b (1 + 2b/kinetic energy), where b = ε₁∫u²/‖u‖² is the first order (notebook 1)."""
    second_order = 2 * (found.wall / np.maximum(found.kinetic, 1e-300)).max()
    return found.wall * (1 + second_order)


def gain_in_a_larger_space(space: TrialSpace, order: np.ndarray, points: int) -> tuple[np.ndarray, float]:
    """How far Rayleigh–Ritz with waves added lowers each eigenvalue, and the scale of the spectrum that it finds.

    The better functions are found on one sample and scored on another, or noise alone would look like a gain.
    """
    k, fit_points = len(order), 2048 * max(points // 2**14, 2)
    K, M = space.matrices(fit_points)
    fitted, vectors = rayleigh_ritz(K, M, DEPENDENT)
    fitted_gain = float(K[order[0], order[0]] / M[order[0], order[0]] - fitted[0])
    trained_then_better = torch.cat([torch.eye(len(vectors), k).to(vectors), vectors[:, :k]], 1)
    K, M = space.matrices(2 * fit_points, trained_then_better)
    trained, better = (K.diagonal() / M.diagonal()).cpu().numpy().reshape(2, k)
    gains = trained[order] - better
    # A gain is as far too high on the sample that was fitted as it is too low on another, so the truth is half way.
    # All modes fit the same number of functions to the same points, and take the first one's correction.
    gains += (fitted_gain - gains[0]) / 2
    return np.maximum(gains, 0), spectrum_scale(trained[order] - gains, float(fitted[1] - fitted[0]))


def mixing_error(found: Measured) -> np.ndarray:
    """How far the Ritz values of the networks' span lie from the sorted quotients. Infinite for a dependent one."""
    ritz = rayleigh_ritz(torch.from_numpy(found.K), torch.from_numpy(found.M), DEPENDENT)[0].numpy()
    ritz = np.pad(ritz, (0, len(found.K) - len(ritz)), constant_values=np.inf)
    return abs(ritz - found.quotients[found.order])


def late_estimates(history: dict[str, np.ndarray], k: int) -> np.ndarray:
    """Each network's median eigenvalue (k,) late in its training. Infinite for an untrained network."""
    late = history["eigenvalues"][int(LATE * len(history["eigenvalues"])) :]
    if len(late) == 0:
        return np.full(k, np.inf)
    return np.ma.median(np.ma.masked_invalid(late), 0).filled(np.inf)


def late_change(training: Training, sampler: Sampler) -> np.ndarray:
    """|a(e,e) − λ‖e‖²| (k,), where e is the part of each unit snapshot that is orthogonal to the final network.

    If the final network were exact, this would be the snapshot's error. It stands for the error that is left, as the
    difference between two grids does in a classical method.
    """
    changes = []
    for pair in zip(training.modes.networks, training.snapshots):
        found = measure(training.problem, pair, training.penalties.eps1, 2**14, sampler)
        e = np.array([-found.overlaps[0, 1], 1]) / found.norms
        changes.append(e @ (found.K - found.quotients[0] * found.M) @ e)
    return abs(np.array(changes))


def _orthonormalise(modes: NetworkPerMode, found: Measured, norms: np.ndarray, sampler: Sampler) -> None:
    """By Löwdin's method, which moves the functions least. Modes that fell onto each other are only normalised."""
    masses, axes = np.linalg.eigh(found.overlaps)
    inverse_root = axes / np.sqrt(masses) @ axes.T if masses[0] > 0.01 else np.eye(len(masses))
    modes.mixing.copy_(torch.from_numpy((inverse_root / norms[:, None])[:, found.order]))
    x, weights = sampler.interior(2**14)
    modes.mixing *= signs(modes.domain.to_unit(x), weights, modes(x))
