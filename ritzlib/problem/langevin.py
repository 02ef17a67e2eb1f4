"""The relaxation of a particle that diffuses in an energy landscape."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.problem.coefficient import Coefficient
from ritzlib.problem.domain import Domain
from ritzlib.problem.problem import Problem


class Langevin(Problem):
    """The problem −kT Δu + ∇V·∇u = λu, whose eigenvalues are the rates at which the particle forgets its start.

    It is a `Problem` with ρ = exp(−V/kT) and A = kT ρ, and walls that reflect. The first rate is zero. `Subspace` keeps
    the weight as its logarithm, and up to three dimensions gives a small rate an error bar of its own size.

    Parameters
    ----------
    domain : Box, Ball, Polygon, Space or Particles
        Not a `Region`, whose walls cannot reflect.
    energy : float or callable
        V, given as a `Problem`'s coefficients are.
    kT : float
        The temperature, positive, in the units of V.

    Examples
    --------
    >>> import ritzlib as rl
    >>> rates = rl.solve(Langevin(rl.Space(1), lambda x: (x[:, 0] ** 2 - 1) ** 2, kT=0.03), k=2).eigenvalues
    >>> f"{rates[1]:.4e}"
    '5.9416e-15'
    """

    def __init__(self, domain: Domain, energy: Any, kT: float) -> None:
        if isinstance(domain, Domain) and not domain.has_wall_chart:
            raise ValueError(
                "domain cannot be a Region, which has only Dirichlet walls, since Langevin's walls reflect; "
                "use a Box, Ball or Polygon, or Space with an energy that confines"
            )
        super().__init__(domain, boundary="neumann" if getattr(domain, "sides", None) else "dirichlet")
        self.energy, self.kT = Coefficient("energy", energy), checks.number("kT", kT, positive=True)
        self._set_zero(0.0)

    def _set_zero(self, zero: float) -> None:
        """Measure the energy from `zero` in the weight."""
        self.zero = zero
        self.density = _Weight("the weight exp(−energy/kT)", lambda x: self.log_density(x).exp(), positive=True)
        self.diffusion = _Weight("kT exp(−energy/kT)", lambda x: self.kT * self.log_density(x).exp(), positive=True)

    def log_density(self, x: Tensor) -> Tensor:
        return (self.zero - self.energy.unchecked(x)) / self.kT

    def log_diffusion(self, x: Tensor) -> Tensor:
        return self.log_density(x) + math.log(self.kT)

    @property
    def given(self) -> tuple[Coefficient, ...]:
        return (self.energy,)

    def confined(self) -> "Langevin":
        problem = copy.copy(self)
        problem.energy = copy.copy(self.energy)
        problem.energy.confined_to = self.domain
        problem._set_zero(self.zero)
        return problem

    def rescaled_for(self, x: Tensor) -> tuple["Langevin", float]:
        problem = copy.copy(self)
        problem._set_zero(float(self.energy(x).min()))
        return problem, (self.zero - problem.zero) / self.kT

    def per_density(self, x: Tensor, checked: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        energy = self.energy(x) if checked else self.energy.unchecked(x)
        return np.zeros(()), np.array(self.kT), (self.zero - energy.numpy()) / self.kT

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"kT": self.kT}

    def _units(self, x: Tensor, box: Any) -> list[float]:
        return [self.kT]


class _Weight(Coefficient):
    """A coefficient that is made from the energy, and so takes tensors."""

    def unchecked(self, x: Tensor) -> Tensor:
        assert self.function
        with torch.no_grad():
            return self.function(x)
