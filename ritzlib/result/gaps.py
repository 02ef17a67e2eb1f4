"""Rough eigenvalues beyond the known ones. A mode's error depends on the gap to them, and not every method has any."""

import heapq

import numpy as np
import torch

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.result.density import Density
from ritzlib.result.integration import weighted_points

POINTS = 2**14
WAVES_PER_VALUE = 3  # Ritz values are poor unless the space is a few times as large as their number
HALF_WAVE = 6  # the longest, in standard deviations of the ground state along an axis
DEPENDENT = 1e-6  # combinations of waves with a smaller squared norm are mostly sampling noise


def eigenvalues_beyond(ground: Density, known: np.ndarray) -> np.ndarray:
    """Estimates of the eigenvalues that follow the `known` ones, from the density ρu₁² of the `ground` state.

    With u = h u₁, λ − λ₁ is the quotient ∫ u₁² ∇h·A∇h / ∫ρ u₁² h², whatever the potential and the walls are. Its Ritz
    values for the long waves h = cos ω·x and sin ω·x give the spacings.
    """
    problem = ground.problem
    x, weights, _ = weighted_points(ground, POINTS)
    weights = weights.mean(1)
    diffusion = problem.per_density(torch.from_numpy(x), checked=False)[1]
    diffusion = np.where(np.isfinite(diffusion), diffusion, 0)  # A/ρ is unknown where ρ underflows
    x = x - weights @ x

    wavelengths = np.where(problem.periods > 0, problem.periods, 2 * HALF_WAVE * np.sqrt(weights @ x**2))
    fundamental = 2 * np.pi / wavelengths
    count = WAVES_PER_VALUE * (len(known) + 2) + ground.dim
    omega = fundamental * _shortest_vectors(problem.matrix.diagonal() * fundamental**2, count)
    angles = x @ omega.T
    h = np.c_[np.cos(angles), np.sin(angles)]
    derivatives = np.c_[-np.sin(angles), np.cos(angles)]

    K = np.tile(omega @ problem.matrix @ omega.T, (2, 2)) * ((derivatives.T * (weights * diffusion)) @ derivatives)
    M = (h.T * weights) @ h
    values = rayleigh_ritz(torch.from_numpy(K), torch.from_numpy(M), DEPENDENT)[0].numpy()
    spacings = np.diff(values[len(known) - 1 :])[: len(known) + 2 * ground.dim]
    return known[-1] + spacings.cumsum()


def _shortest_vectors(costs: np.ndarray, count: int) -> np.ndarray:
    """The integer vectors n (count, d) with the least Σ cost · n², one of each pair ±n."""
    zero = (0,) * len(costs)
    steps = np.r_[np.eye(len(costs), dtype=int), -np.eye(len(costs), dtype=int)]
    waiting, seen, found = [(0.0, zero)], {zero}, list[tuple]()
    while len(found) < count:
        found.append(heapq.heappop(waiting)[1])
        for neighbour in found[-1] + steps:
            vector = max(tuple(neighbour.tolist()), tuple((-neighbour).tolist()))
            if vector not in seen:
                seen.add(vector)
                heapq.heappush(waiting, (float(costs @ neighbour**2), vector))
    return np.array(found)
