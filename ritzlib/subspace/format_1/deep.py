"""The network that release 0.1.0 stored for more than three dimensions: u_j = c · exp(J + J_j) · f_j."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.sampling import BINS, Sampler
from ritzlib.numerics.tensors import layer, like
from ritzlib.numerics.walkers import Walkers
from ritzlib.problem import Domain
from ritzlib.result.modes import STARTING_POINTS
from ritzlib.subspace.modes import TruncatedModes


class DeepModes(TruncatedModes):
    """J, J_j and f_j are linear in six functions of each coordinate and in two tanh layers; f_j also in products."""

    mixing: Tensor
    probabilities: Tensor  # the histograms from which its points were drawn, side by side for the wells

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__(domain, **config)
        dim, width, count = domain.dim, config["width"], config["count"]
        self.periodic, self.peak, self.spread = (np.array(config[name]) for name in ("periodic", "peak", "spread"))
        self.quanta, self.wells = np.array(config["quanta"]), config.get("wells", [])
        checks.integer("quanta", int(self.quanta.max()), 0, 64)
        shared = 6 * dim + 2 * width
        self.first = layer(2 * dim + 1, width, scale=0, generator=None)
        self.second = layer(width + 1, width, scale=0, generator=None)
        self.exponents = layer(shared, 1 + count * config["own_exponents"], scale=0, generator=None)
        self.factors = layer(shared + len(self.quanta), count, scale=0, generator=None)
        self.register_buffer("mixing", torch.zeros(count, count, dtype=torch.float64))
        bins = BINS * max(1, len(self.wells))
        self.register_buffer("probabilities", torch.zeros(self.shape.chart_dim, bins, dtype=torch.float64))

    def at_scaled(self, y: Tensor) -> Tensor:
        features = self._features(y)
        first, second, exponents, factors = (w.to(y) for w in (self.first, self.second, self.exponents, self.factors))
        h1 = torch.tanh(features[:, : len(first) - 1] @ first[:-1] + first[-1])
        h2 = torch.tanh(h1 @ second[:-1] + second[-1])
        shared = torch.cat([features, h1, h2], 1)
        J = shared @ (exponents[:, :1] + exponents[:, 1:] / 2 if self.config["own_exponents"] else exponents)
        J = J + like(self.config["offsets"] if self.wells else 0, y)
        f = torch.cat([shared, self._products(y)], 1) @ factors
        return self.cutoff(y) * J.clamp(max=60).exp() * f @ self.mixing

    def walkers(self, generator: torch.Generator) -> Walkers:
        """Points from each well's histograms."""
        sampler, groups = Sampler(self.shape, generator), []
        wells = self.probabilities.split(BINS, 1)
        for histograms in wells:
            sampler.use(histograms / histograms.sum(1, keepdim=True))
            y, _ = sampler.interior(STARTING_POINTS // len(wells))
            groups.append(like(self.config["origin"], y) + y @ like(self.config["axes"], y))
        return Walkers.at(groups, self.domain.bounds(), generator)

    def _features(self, y: Tensor) -> Tensor:
        """(n, 6d): s, (s² − 1)/2 and two pairs of waves, for s = (y − peak)/spread; or three harmonics."""
        offsets = y - like(self.peak, y)
        s, angle = offsets / like(self.spread, y), math.pi * offsets
        straight = [s, (s * s - 1) / 2] + [wave(rate * s) for rate in (0.6, 1.2) for wave in (torch.sin, torch.cos)]
        periodic = [wave(n * angle) for n in (1, 2, 3) for wave in (torch.sin, torch.cos)]
        return torch.where(like(self.periodic, y) > 0, torch.stack(periodic, 1), torch.stack(straight, 1)).flatten(1)

    def _products(self, y: Tensor) -> Tensor:
        """(n, states): products of the orthonormal polynomials of the weight (1 − y²)^β, or of waves."""
        beta, t = ((1 / self.spread**2 - 3) / 2).clip(0), y - like(self.peak, y)
        table, below, polynomial, b = [1 + 0 * y], 0 * y, 1 + 0 * y, like(0, y)
        for n in range(1, self.quanta.max() + 1):
            below, polynomial = polynomial, t * polynomial - b * below
            b = like(np.sqrt(n * (n + 2 * beta) / ((2 * n + 2 * beta) ** 2 - 1)), y)
            polynomial = polynomial / b
            wave = torch.sin(math.pi * ((n + 1) // 2) * y + math.pi / 2 * (1 - n % 2))
            table.append(torch.where(like(self.periodic, y) > 0, wave, polynomial))
        return torch.stack(table, 1)[:, self.quanta, np.arange(y.shape[1])].prod(2)
