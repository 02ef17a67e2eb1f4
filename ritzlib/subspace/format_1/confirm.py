"""Recompute the eigenvalues of a stored `DeepModes`, which has no exact second derivatives."""

from dataclasses import replace

import numpy as np
import torch

from ritzlib.problem import Problem
from ritzlib.result import Result

POINTS = 2048  # for each mode


def quotients_by_differences(result: Result, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The mean (k,) of Hu/u over points from ρu², by finite differences and without walls, and its standard error."""
    result = replace(result, problem=problem)
    lower, upper = result.modes.extent()
    root = np.linalg.cholesky(problem.matrix).T
    h = 1e-5 * ((upper - lower) / np.linalg.norm(root, axis=0)).min()
    steps = h * np.vstack([root, -root])
    means, standard_errors = [], []
    for j in range(len(result.eigenvalues)):
        x = result.sample(POINTS, j)
        u = result.eigenfunctions(x)[:, j]
        divergence = np.zeros(POINTS)
        for step in steps:
            A = problem.diffusion(torch.from_numpy(x + step / 2)).numpy()
            divergence += A * (result.eigenfunctions(x + step)[:, j] - u) / h**2
        w, density = (coefficient(torch.from_numpy(x)).numpy() for coefficient in (problem.potential, problem.density))
        inside = np.all([problem.domain.contains(x + 2 * step) for step in steps], 0)
        local_energies = ((w - divergence / u) / density)[inside]
        means.append(local_energies.mean())
        standard_errors.append(local_energies.std() / len(local_energies) ** 0.5)
    return np.array(means), np.array(standard_errors)
