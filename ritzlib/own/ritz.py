"""Rayleigh–Ritz with a user's functions, on weighted points.

For functions with two derivatives, K_ij = ∫ u_i Hu_j + ∮ u_i (n·A∇u_j + αu_j). This is the residual estimator of
`Subspace`, whose noise vanishes at a solution. For functions with kinks, K_ij = ∫ ∇u_i·A∇u_j + w u_i u_j + ∮ α u_i u_j.
By Green's formula the two are the same integral. On a sample the first is not symmetric; `schur_pairs` allows for that.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.numerics.sampling import Sampler
from ritzlib.own.derivatives import along
from ritzlib.own.modes import GivenModes
from ritzlib.problem import Box, Problem
from ritzlib.result.density import Rule
from ritzlib.subspace.sampled.ritz import schur_pairs

AT_ONCE = 2048  # points
LARGEST_LOG = 300  # of a factor that, squared, is still a float
STEP = 1e-6  # of a central difference of A, relative to the extent


def ritz_pairs(problem: Problem, modes: GivenModes, rule: Rule, smooth: bool) -> tuple[np.ndarray, Tensor, np.ndarray]:
    """The Ritz values (r,) of the r independent functions, their vectors (m, r), and their residuals ‖Hu − θu‖ (r,)."""
    x = torch.from_numpy(rule.x)
    log_weights = problem.log_density(x) + torch.from_numpy(rule.log_weights)
    log_unit = float(log_weights.max())  # a weight exp(−V/kT) may be too small for a float
    blocks = zip(x.split(AT_ONCE), (log_weights - log_unit).split(AT_ONCE))
    integrals = torch.stack([_interior_integrals(problem, modes, *block) for block in blocks]).sum(0)
    if not integrals.isfinite().all():
        raise FloatingPointError("the functions, their derivatives or the coefficients are not finite in the domain")
    M, strong, weak, squares = integrals
    robin, flux = _wall_integrals(problem, modes, len(x) // 4, log_unit)

    values, C = schur_pairs(strong + robin + flux, M) if smooth else rayleigh_ritz(weak + robin, M)
    # Noise mixes the Ritz functions a little, so only the part of Hu outside their span counts as a residual.
    outside_the_span = (C * (squares @ C)).sum(0) - (C.T @ strong @ C).square().sum(0)
    residuals = outside_the_span.clamp(min=0).sqrt() if smooth else values * math.nan
    return values.numpy(), C * math.exp(np.clip(-log_unit / 2, -LARGEST_LOG, LARGEST_LOG)), residuals.numpy()


def _interior_integrals(problem: Problem, modes: GivenModes, x: Tensor, log_weights: Tensor) -> Tensor:
    """(u, u), (u, Hu), ∫ ∇u·A∇u + wu² and (Hu, Hu) as (4, m, m), where Hu = (wu − div A∇u)/ρ."""
    potential, diffusion = (torch.tensor(part).reshape(-1, 1) for part in problem.per_density(x)[:2])
    root_weights = (log_weights[:, None] / 2).exp()
    size = np.ptp(modes.extent(), axis=0).min()
    divergence = kinetic = torch.zeros(())
    for direction in torch.from_numpy(np.linalg.cholesky(problem.matrix).T):  # A's matrix is Σ direction ⊗ direction
        u, first, second = root_weights * along(modes.functions, x, direction)
        h = STEP * size / direction.norm()
        drift = _relative_change(problem, x, h * direction) / h
        divergence = divergence + second + drift[:, None] * first
        kinetic = kinetic + first.T @ (diffusion * first)
    Hu = potential * u - diffusion * divergence
    return torch.stack([u.T @ u, u.T @ Hu, kinetic + u.T @ (potential * u), Hu.T @ Hu])


def _relative_change(problem: Problem, x: Tensor, step: Tensor) -> Tensor:
    """step·∇A/A (n,), by a central difference of A. That of log A would be infinite next to a wall where A is zero."""
    here = problem.log_diffusion(x)
    ahead, behind = ((problem.log_diffusion(x + offset) - here).expm1() for offset in (step, -step))
    return (ahead - behind) / 2


def _wall_integrals(problem: Problem, modes: GivenModes, count: int, log_unit: float) -> Tensor:
    """∮ α u_i u_j and ∮ u_i n·A∇u_j as (2, m, m), from about `count` points, divided by exp(log_unit)."""
    domain, m = problem.domain, len(modes.mixing)
    total = torch.zeros(2, m, m, dtype=torch.float64)
    is_wall = ~problem.periodic  # for each side
    if not (domain.sides and domain.has_wall_chart):
        return total
    if not domain.bounded:  # a box, which is cut off where the modes end
        ends = np.stack(domain.bounds())
        domain = Box(*np.where(np.isfinite(ends), ends, modes.extent()))
        is_wall &= np.isfinite(ends).T.ravel()
    walls = Sampler(domain, torch.Generator().manual_seed(0)).walls(math.ceil(count / AT_ONCE) * AT_ONCE)
    for x, weights, normals, sides in zip(*(part.split(AT_ONCE) for part in walls)):
        found = along(modes.functions, x, normals.to(x) @ torch.from_numpy(problem.matrix))
        u, first, _ = torch.where(found.isfinite(), found, 0)  # as x log x, which vanishes on its wall only as a limit
        log_areas = (weights * torch.from_numpy(is_wall)[sides]).log() + domain.log_volume - log_unit
        alpha = torch.from_numpy(problem.alpha)[sides]
        total[0] += u.T * torch.where(alpha == 0, 0, alpha * log_areas.exp()) @ u
        total[1] += u.T * (log_areas + problem.log_diffusion(x)).exp() @ first
    return total
