"""The two penalties: their defaults, which follow the problem's units, and their course during training."""

import math
from typing import NamedTuple

import torch

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.numerics.sampling import Sampler
from ritzlib.penalized.points import draw_forms
from ritzlib.penalized.settings import Settings
from ritzlib.penalized.trial_space import DEPENDENT, TrialSpace
from ritzlib.problem import Problem

LONGEST_WALL_RAMP = 500  # steps in which ε₁ rises, clipped to between a sixth and a half of the run


class Penalties(NamedTuple):
    """ε₁ and ε₂, and the problem's scales that go with them."""

    eps1: float
    eps2: float
    shift: float  # the level from which the loss measures the potential
    soft_wall: float  # A · area/(d · volume), which is A/radius on a ball: an ε₁ that a new network can train with
    energy_unit: float  # about λ_k − λ₁, and at least a kinetic energy; the optimiser's unit for the loss
    mean_mass: float  # the mean of ρ over the domain, or with the factor that of ρc²

    def scheduled(self, step: int, steps: int) -> tuple[float, float]:
        """The multiplier of ε₁, and ε₂ itself, at this step. Both reach their set values by half way.

        A new network's energy can pass ε₂. It then shrinks to zero and never comes back, so ε₁ starts soft and ε₂ high.
        """
        ramp_steps = max(steps / 6, min(LONGEST_WALL_RAMP, steps / 2))
        wall_factor = min(1, self.soft_wall / self.eps1) ** max(0, 1 - step / ramp_steps)
        return wall_factor, self.eps2 * 4 ** max(0, 1 - 2 * step / steps)


def choose_penalties(problem: Problem, settings: Settings, sampler: Sampler) -> Penalties:
    """Fill in the penalties that are None, from the domain's measures and a rough Rayleigh–Ritz solve."""
    dim, (x, weights) = problem.domain.dim, sampler.interior(4096)
    mean_density = float(weights @ problem.density(x) / weights.sum())
    diffusion = float(problem.diffusion(x).mean() * problem.matrix.diagonal().max())
    area_over_volume = float(problem.domain.areas_over_volume().sum())
    soft_wall = diffusion * area_over_volume / dim

    # On a cube or ball, ε₁ = c · soft_wall leaves a relative bias of about 2/c. In high dimension, or without the
    # schedule, a stiffer wall than c = 100 costs more in training than it saves in bias.
    eps1 = settings.boundary_penalty or (400 if dim <= 3 and settings.schedule else 100) * soft_wall
    mean_mass = mean_density if eps1 < math.inf else float(draw_forms(problem, sampler, 4096, eps1).mass.sum())

    upper_bounds, mean_potential, low_potential = _rough_spectrum(problem, settings.k, eps1, sampler)
    spread = upper_bounds[-1] - min(upper_bounds[0], mean_potential)
    energy_unit = max(spread, soft_wall**2 / diffusion / mean_density)
    if settings.constraint_penalty is not None:
        return Penalties(eps1, settings.constraint_penalty, 0.0, soft_wall, energy_unit, mean_mass)

    # ε₂ must exceed λ_k and λ_k − λ₁. The upper bounds are above the λ's, and the low potential is below them.
    # It must also exceed the energy of a new network, which is as wide as the bubble, however narrow the modes are.
    # The factors 6 and 1.5 are margins, found by trial: a smaller ε₂ lets networks collapse, and a larger adds noise.
    bubble = weights * problem.domain.bubble(x, problem.dirichlet) ** 2
    potential_in_bubble = float(bubble @ problem.potential(x) / (bubble @ problem.density(x)))
    eps2 = max(6 * energy_unit, 1.5 * (upper_bounds[-1] - low_potential), potential_in_bubble - mean_potential)
    return Penalties(eps1, eps2, mean_potential, soft_wall, energy_unit, mean_mass)


@torch.no_grad()
def _rough_spectrum(problem: Problem, k: int, eps1: float, sampler: Sampler) -> tuple[list[float], float, float]:
    """Rough upper bounds on λ₁ to λ_k, the mean of w/ρ in the trial ground state, and a low value of w/ρ."""
    space = TrialSpace(problem, eps1, sampler)
    values, vectors = rayleigh_ritz(*space.matrices(2**13), DEPENDENT)
    forms = draw_forms(problem, sampler, 4096, eps1)
    shares = forms.mass * (space(forms).u @ vectors[:, 0]) ** 2
    potential = problem.potential(forms.x) / problem.density(forms.x)
    return values[:k].tolist(), float(shares @ potential / shares.sum()), float(potential.quantile(0.001))
