"""Second opinions on an estimate: the gradient form, the last values of training, and a stored result's quotients."""

import copy
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ritzlib.problem import Problem
from ritzlib.result import Result
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.locate.wells import Wells
from ritzlib.subspace.sampled.bars import running_means
from ritzlib.subspace.sampled.cloud import BATCHES, Cloud, tempering
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Operator

DEVIATIONS = 6  # standard errors, by which two estimates may differ beyond their bars
GRADIENT_ROUNDS = 8  # of all the walkers, for the gradient form
ROUNDS = 4  # of all the walkers
POINTS = 2048  # for each mode of an old file


@torch.no_grad()
def contradictions(cloud: Cloud, estimate: Estimate, k: int, last_steps: Tensor) -> list[str]:
    """Where the final `estimate` disagrees with the gradient form, or with the values (steps, k) of the `last_steps`.

    The estimate rests on ∫ u Hu, which is no upper bound if the walkers miss a part of u's mass. The gradient form
    has no term that could cancel in this way, and training has seen other points.
    """
    shift = cloud.operator.zero / cloud.operator.unit
    others = {"the gradient form on other points": _gradient_form(cloud, k)}
    if len(last_steps) > 1:  # the weights moved, so the scatter does not average out
        others["the end of training"] = last_steps.median(0).values, last_steps.std(0)
    doubts = []
    for name, (quotient, deviation) in others.items():
        values, noise = quotient.cpu().numpy() + shift, deviation.cpu().numpy()
        agrees = abs(values - estimate.values[:k]) <= estimate.errors[:k] + DEVIATIONS * noise
        if not agrees.all():
            j = int(agrees.argmin())
            doubts.append(f"eigenvalue {j + 1} is not confirmed: {name} gives {cloud.operator.unit * values[j]:.6g}")
    return doubts


def _gradient_form(cloud: Cloud, k: int) -> tuple[Tensor, Tensor]:
    """The first k modes' quotients (∫ ∇u·A∇u + wu² + ∮ αu²) / ∫ρu², and bounds on their standard errors.

    Only the `BATCHES` of one round are independent: a walker may stay where it is from round to round.
    """
    C, drawn = cloud.net.mixing[:, :k], islice(cloud.batches(), GRADIENT_ROUNDS * BATCHES)
    matrices = [torch.stack(cloud.operator.usual_matrices(cloud.net, batch)) for batch in drawn]
    energies, masses = (C * (torch.stack(matrices) @ C)).sum(2).unbind(1)
    values = energies.sum(0) / masses.sum(0)
    return values, (energies - values * masses).std(0) / masses.mean(0) / BATCHES**0.5


@torch.no_grad()
def quotients(net: MixtureModes, problem: Problem, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The first k quotients, as the diagonal of M⁻¹K, in the user's units, and their standard errors."""
    generator, net = torch.Generator().manual_seed(seed), copy.copy(net)
    net.domain = problem.domain
    operator = Operator(problem, Wells.from_lists(net.config["searched"]), generator)
    cloud = Cloud(operator, net, net.walkers(generator), tempering(problem.domain.dim))
    cloud.followed = C = net.mixing[:, :k]
    cloud.settle(5)
    *_, (_, sums) = running_means(cloud, ROUNDS)
    K, M = C.T @ sums.K @ C, C.T @ sums.M @ C
    H = torch.linalg.solve(M.mean(0), K.mean(0))
    noise = (K - M @ H).diagonal(dim1=1, dim2=2).std(0) / M.mean(0).diagonal() / len(M) ** 0.5
    return operator.zero + operator.unit * H.diagonal().numpy(), operator.unit * noise.numpy()


def quotients_by_differences(result: Result, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The same for release 0.1.0's network, as the mean of Hu/u over points from ρu². Walls are left out."""
    result, (lower, upper) = replace(result, problem=problem), result.modes.extent()
    root = np.linalg.cholesky(problem.matrix).T
    h = 1e-5 * ((upper - lower) / np.linalg.norm(root, axis=0)).min()
    local = []
    for j in range(len(result.eigenvalues)):
        x = result.sample(POINTS, j)
        u, divergence = result.eigenfunctions(x)[:, j], np.zeros(POINTS)
        steps = h * np.vstack([root, -root])
        for step in steps:
            A = problem.diffusion(torch.from_numpy(x + step / 2)).numpy()
            divergence += A * (result.eigenfunctions(x + step)[:, j] - u) / h**2
        w, density = (coefficient(torch.from_numpy(x)).numpy() for coefficient in (problem.potential, problem.density))
        inside = np.all([problem.domain.contains(x + 2 * step) for step in steps], 0)
        local.append(((w - divergence / u) / density)[inside])
    return np.array([some.mean() for some in local]), np.array([some.std() / len(some) ** 0.5 for some in local])
