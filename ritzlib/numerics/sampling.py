"""Monte Carlo rules: random or Sobol' points, drawn where the modes live and weighted by their density."""

from functools import lru_cache
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

BITS = 30  # of each coordinate of a uniform point
BINS = 64  # of each histogram


class Walls(NamedTuple):
    """Points (m, d) on the boundary, weights (m,), outward normals (m, d) and indices (m,) into `domain.sides`."""

    x: Tensor
    weights: Tensor
    normals: Tensor
    sides: Tensor


class Charted(Protocol):
    """What a sampler needs of a domain. `ritzlib.problem.domain.Domain` explains each."""

    dim: int
    chart_dim: int

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]: ...

    def wall_chart(self, t: Tensor, inverse_densities: Tensor, pick: Tensor) -> Walls: ...

    def to_uniform(self, t: Tensor) -> Tensor: ...


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # a cached tensor outlives the caller's mode
def _sobol(n: int, dim: int, device: torch.device) -> Tensor:
    """The first n Sobol' points, as integers of BITS bits."""
    points = torch.quasirandom.SobolEngine(dim, scramble=True, seed=0).draw(n, dtype=torch.float64)
    return (points * 2**BITS).long().to(device)


class Sampler:
    """Draws from a product of histograms on the unit cube, mapped onto the domain by its chart.

    The histograms are flat until `refit` is called. Whatever they are, Σ weight · f(x) is an unbiased estimate of
    ∫f / vol(Ω). This is Lepage's VEGAS (J. Comput. Phys. 27, 1978), with bins of equal width.

    Parameters
    ----------
    domain : Box, Ball or Polygon
    generator : torch.Generator
        The source of all randomness. The points are made on its device.
    sobol : bool, default True
        Sobol' points in place of independent ones. Each draw has a new random digital shift, so draws are independent.

    Examples
    --------
    >>> import ritzlib as rl
    >>> x, weights = Sampler(rl.Box([0], [2]), torch.Generator().manual_seed(0)).interior(1024)
    >>> round(float(weights @ x[:, 0]), 2)  # the mean of x
    1.0
    """

    def __init__(self, domain: Charted, generator: torch.Generator, sobol: bool = True) -> None:
        self.domain, self.generator, self.sobol, self.device = domain, generator, sobol, generator.device
        self.probabilities = torch.full((domain.chart_dim, BINS), 1 / BINS, dtype=torch.float64, device=self.device)
        self.observed = torch.zeros_like(self.probabilities)

    def use(self, probabilities: Tensor) -> None:
        """Draw from these histograms, (chart_dim, BINS), from now on."""
        self.probabilities = probabilities.to(self.observed, copy=True)
        self.observed = torch.zeros_like(self.probabilities)

    def interior(self, n: int) -> tuple[Tensor, Tensor]:
        """Points (n, d) that follow the histograms, and their weights (n,)."""
        t, inverse_densities, self.bins = self._transform(self._uniform(n, self.domain.chart_dim))
        x, weights = self.domain.chart(t)
        return x, weights * inverse_densities.prod(1) / n

    def uniform(self, n: int, core: int = 0) -> tuple[Tensor, Tensor]:
        """n uniform points, whatever the histograms are. In a ball, `core` more may fill the inner half radius."""
        t = self._uniform(n + core, self.domain.chart_dim)
        core_share = 0.5**self.domain.dim if core else 0.0
        weights = torch.full_like(t[:, 0], (1 - core_share) / n)
        if core:  # the first coordinate is the share of the volume that lies farther out
            t[:n, 0] *= 1 - core_share
            t[n:, 0] = 1 - core_share * t[n:, 0]
            weights[n:].fill_(core_share / core)
        x, _ = self.domain.chart(self.domain.to_uniform(t))
        return x, weights

    def walls(self, n: int) -> Walls:
        """n points on the boundary. Σ weight · f(x) estimates the boundary integral of f over vol(Ω)."""
        uniform = self._uniform(n, self.domain.chart_dim + 1)
        t, inverse_densities, _ = self._transform(uniform[:, 1:])
        walls = self.domain.wall_chart(t, inverse_densities, uniform[:, 0])
        return walls._replace(weights=walls.weights / n)

    def observe(self, importance: Tensor) -> None:
        """Note how much each of the last interior points mattered (n,), its weight included."""
        total = importance.sum()
        informative = total.isfinite() & (total > 0)  # a network that has diverged is reported by its own weights
        shares = torch.where(informative, importance / total, 0).double()
        self.observed.scatter_add_(1, self.bins, shares.expand_as(self.bins))

    def refit(self, floor: float) -> None:
        """Move the histograms half way toward what was observed, smoothed over neighbouring bins.

        A share `floor` of each stays uniform, which bounds the weights.
        """
        padded = torch.nn.functional.pad(self.observed[None] + 1e-300, (1, 1), mode="replicate")[0]
        smooth = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
        target = (1 - floor) * smooth / smooth.sum(1, keepdim=True) + floor / BINS
        self.probabilities = (self.probabilities + target) / 2
        self.observed.zero_()

    def _uniform(self, n: int, dim: int) -> Tensor:
        """Points (n, dim) in the open unit cube."""
        bits = torch.randint(2**BITS, (1 if self.sobol else n, dim), generator=self.generator, device=self.device)
        if self.sobol:
            bits = _sobol(n, dim, self.device) ^ bits
        return (bits.double() + 0.5) / 2**BITS

    def _transform(self, uniform: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Invert each axis's distribution function. Returns t (n, dim), 1/density (n, dim) and the bins (dim, n)."""
        uniform = uniform.T.contiguous()
        cumulative = self.probabilities.cumsum(1)
        bins = torch.searchsorted(cumulative, uniform).clamp_(max=BINS - 1)
        probability = self.probabilities.gather(1, bins)
        rest_of_bin = (cumulative.gather(1, bins) - uniform) / probability
        t = (bins + 1 - rest_of_bin) / BINS
        return t.T.contiguous(), 1 / (BINS * probability.T), bins
