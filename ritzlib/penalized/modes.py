"""The modes that k networks make, one for each eigenvalue, and the networks' start."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib.numerics import checks
from ritzlib.numerics.sampling import Sampler
from ritzlib.own.adapter import UsersModes
from ritzlib.own.network import NetworkFactory, build_network, fixed_points
from ritzlib.penalized.factor import factor
from ritzlib.penalized.network import ResidualNet, value
from ritzlib.penalized.penalties import Penalties
from ritzlib.penalized.settings import Settings
from ritzlib.problem import Domain, Problem
from ritzlib.result.modes import Modes

MAX_K = 20
INPUT_SPREAD = 0.3  # of the units that start as squares; well below 1, since each block squares them again


class NetworkPerMode(Modes):
    """k `networks`, in the order of training. Each holds ξ/amplitude as a function of y in [−1, 1]^d.

    With `dirichlet`, a bool for each side, ξ is also multiplied by the factor that vanishes on those sides.
    `mixing` (k, k) orthonormalises and sorts the ξ.
    """

    amplitude: Tensor
    mixing: Tensor

    def __init__(self, domain: Domain, k: int, dirichlet: list[bool] | None = None, **config: Any) -> None:
        super().__init__(domain, k=checks.integer("k", k, 1, MAX_K), **config)
        self.dirichlet = dirichlet
        if dirichlet is not None:
            self.config["dirichlet"], self.format_version = dirichlet, 3
        self.networks = nn.ModuleList()
        self.register_buffer("amplitude", torch.ones((), dtype=torch.float64))
        self.register_buffer("mixing", torch.zeros(k, k, dtype=torch.float64))
        self.mixing.diagonal().fill_(1)

    def minimisers(self, x: Tensor) -> Tensor:
        """The functions ξ (n, k) as trained: neither normalised nor sorted."""
        values = torch.stack([value(net, self.domain, x) for net in self.networks], 1).double()
        if self.dirichlet is not None:
            values = values * factor(self.domain, np.array(self.dirichlet), x)[:, None]
        return values * self.amplitude

    def forward(self, x: Tensor) -> Tensor:
        return self.minimisers(x) @ self.mixing


class ResidualModes(NetworkPerMode):
    """The modes of k `ResidualNet`, each of this `width` and `depth`.

    >>> import ritzlib as rl
    >>> len(ResidualModes(rl.Ball(2), k=3, width=8, depth=4).networks)
    3
    """

    def __init__(self, domain: Domain, k: int, width: int, depth: int, dirichlet: list[bool] | None = None) -> None:
        super().__init__(domain, k, dirichlet, width=width, depth=depth)
        self.networks.extend(ResidualNet(domain.dim, width, depth) for _ in range(k))


class OwnModes(NetworkPerMode, UsersModes):
    """The modes of k of the user's networks. They are built from `seed`, so that what they draw at random and do not
    store, such as fixed Fourier features, comes out the same when a file is loaded."""

    def __init__(self, domain: Domain, k: int, seed: int, dirichlet: list[bool] | None = None) -> None:
        super().__init__(domain, k, dirichlet, seed=seed)

    def build(self, network: NetworkFactory) -> Self:
        """Add the k networks, with their starting weights."""
        seed, k = self.config["seed"], self.config["k"]
        self.networks.extend(build_network(network, self.domain, seed, j) for j in range(k))
        return self

    def minimisers(self, x: Tensor) -> Tensor:
        self.require_code()
        return super().minimisers(x)

    def weights(self) -> dict[str, Tensor]:
        return self.stored_weights or {**self.state_dict(), "signature": self._signature()}

    def restore(self, network: Callable, weights: dict[str, Tensor]) -> Tensor:
        self.build(network)
        self.load_state_dict({name: tensor for name, tensor in weights.items() if name != "signature"})
        return self._signature()

    @torch.no_grad()
    def _signature(self) -> Tensor:
        """The networks' values at a few fixed points."""
        return self.minimisers(fixed_points(self.domain, 16))


def new_modes(problem: Problem, settings: Settings, penalties: Penalties, sampler: Sampler) -> NetworkPerMode:
    """k networks with their starting weights, drawn with the generator of the `sampler`."""
    domain, generator = problem.domain, sampler.generator
    dirichlet = problem.dirichlet.tolist() if penalties.eps1 == math.inf else None
    modes: NetworkPerMode
    if settings.network is not None:
        modes = OwnModes(domain, settings.k, generator.initial_seed(), dirichlet).build(settings.network)
    else:
        modes = ResidualModes(domain, settings.k, settings.width, settings.depth, dirichlet)
        gain = INPUT_SPREAD / _input_spreads(problem, sampler)
        for j in range(settings.k):
            modes.networks[j] = net = ResidualNet(domain.dim, settings.width, settings.depth, generator)
            if settings.start == "squares":
                net.start_on_squares(gain, constant=1.0 if j == 0 else 0.0)  # only the ground state has one sign
    modes.amplitude.fill_(math.exp(-domain.log_volume / 2) / math.sqrt(penalties.mean_mass))
    return modes.to(generator.device)


def _input_spreads(problem: Problem, sampler: Sampler) -> Tensor:
    """The root mean square (d,) of each of the network's inputs, weighted by the square of the domain's bubble."""
    x, weights = sampler.interior(4096)
    mass = weights * problem.domain.bubble(x, problem.dirichlet) ** 2
    return (mass @ problem.domain.to_unit(x).square() / mass.sum()).sqrt().float()
