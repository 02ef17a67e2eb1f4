"""Independent checks of an estimate: against the gradient form and the end of training, and of a stored result."""

import copy
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.walkers import tempering
from ritzlib.problem import Problem
from ritzlib.result import Doubt
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.locate.wells import Wells
from ritzlib.subspace.sampled.bars import running_means
from ritzlib.subspace.sampled.cloud import BATCHES, Cloud
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Operator

DEVIATIONS = 6  # standard errors, by which two estimates may differ beyond their bars; chance hardly ever gives more
GRADIENT_ROUNDS = 8  # points from each walker, for the gradient form
STORED_ROUNDS = 4  # points from each walker, for a stored result


@torch.no_grad()
def contradictions(cloud: Cloud, estimate: Estimate, k: int, last_values: Tensor) -> list[Doubt]:
    """A doubt if the `estimate` disagrees with the gradient form, or with training's `last_values` (steps, k).

    The estimate rests on ∫ u Hu, which is no upper bound if the walkers miss a part of u's mass. The gradient form
    has no term that could cancel in this way, and training has seen other points.
    """
    others = {"the gradient form on other points": _gradient_quotients(cloud, k)}
    if len(last_values) > 1:  # the weights moved, so the scatter does not average out
        others["the end of training"] = last_values.median(0).values, last_values.std(0)
    doubts = []
    for name, (other_values, noise) in others.items():
        values = other_values.cpu().numpy() + cloud.operator.shift
        agrees = abs(values - estimate.values[:k]) <= estimate.errors[:k] + DEVIATIONS * noise.cpu().numpy()
        if not agrees.all():
            j = int(agrees.argmin())
            message = f"eigenvalue {j + 1} is not confirmed: {name} gives {cloud.operator.unit * values[j]:.6g}"
            doubts.append(Doubt("not confirmed", message))
    return doubts


def _gradient_quotients(cloud: Cloud, k: int) -> tuple[Tensor, Tensor]:
    """The first k modes' Rayleigh quotients (∫ ∇u·A∇u + wu² + ∮ αu²) / ∫ρu², and bounds on their standard errors.

    Only the `BATCHES` of one round are independent: a walker may stay where it is from round to round.
    """
    C = cloud.net.mixing[:, :k]
    batches = islice(cloud.batches(), GRADIENT_ROUNDS * BATCHES)
    matrices = [torch.stack(cloud.operator.gradient_form(cloud.net, batch)) for batch in batches]
    energies, masses = (C * (torch.stack(matrices) @ C)).sum(2).unbind(1)  # each (batches, k)
    values = energies.sum(0) / masses.sum(0)
    return values, (energies - values * masses).std(0) / masses.mean(0) / BATCHES**0.5


@torch.no_grad()
def quotients(net: MixtureModes, problem: Problem, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A stored network's first k eigenvalues anew, as the diagonal of M⁻¹K in the user's units, and their noise."""
    generator = torch.Generator().manual_seed(seed)
    net = copy.copy(net)
    net.domain = problem.domain
    operator = Operator(problem, Wells.from_lists(net.config["searched"]), generator)
    cloud = Cloud(operator, net, net.walkers(generator), tempering(problem.domain.dim))
    cloud.followed = C = net.mixing[:, :k]
    cloud.burn_in(5)
    *_, (_, groups) = running_means(cloud, STORED_ROUNDS)
    K, M = C.T @ groups.K @ C, C.T @ groups.M @ C
    H = torch.linalg.solve(M.mean(0), K.mean(0))
    standard_errors = (K - M @ H).diagonal(dim1=1, dim2=2).std(0) / M.mean(0).diagonal() / len(M) ** 0.5
    return operator.zero + operator.unit * H.diagonal().numpy(), operator.unit * standard_errors.numpy()
