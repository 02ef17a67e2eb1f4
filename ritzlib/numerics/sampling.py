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

    def wall_chart(self, t: Tensor, stretch: Tensor, pick: Tensor) -> Walls: ...

    def even_out(self, t: Tensor) -> Tensor: ...


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # a cached tensor outlives the caller's mode
def _sobol(n: int, dim: int, device: torch.device) -> Tensor:
    """The first n Sobol' points, as integers of BITS bits."""
    points = torch.quasirandom.SobolEngine(dim, scramble=True, seed=0).draw(n, dtype=torch.float64)
    return (points * 2**BITS).long().to(device)


class Sampler:
    """Draws from a product of histograms on the unit cube, mapped onto the domain by its chart.

    The histograms are flat until `refit` is called. Whatever they are, Σ weight · f(x) is an unbiased estimate of
    ∫f / vol(Ω). This is Lepage's VEGAS (J. Comput. Phys. 27, 1978), with bins of equal width. Where there are several
    wells, it draws from a mixture of such products, whose histograms stand side by side in `probabilities`.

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

    @property
    def parts(self) -> int:
        """The number of products in the mixture."""
        return self.probabilities.shape[1] // BINS

    def use(self, probabilities: Tensor) -> None:
        """Draw from these histograms, (chart_dim, parts · BINS), from now on."""
        self.probabilities = probabilities.to(self.observed, copy=True)
        self.observed = torch.zeros_like(self.probabilities)

    def interior(self, n: int) -> tuple[Tensor, Tensor]:
        """Points (n, d) that follow the histograms, and their weights (n,)."""
        if self.parts == 1:
            t, stretches, self.bins = self._warp(self._uniform(n, self.domain.chart_dim))
            stretch = stretches.prod(1)
        else:
            t, stretch, self.bins = self._from_mixture(n)
        x, weights = self.domain.chart(t)
        return x, weights * stretch / n

    def uniform(self, n: int, core: int = 0) -> tuple[Tensor, Tensor]:
        """n uniform points, whatever the histograms are. In a ball, `core` more may fill the inner half radius."""
        t = self._uniform(n + core, self.domain.chart_dim)
        core_share = 0.5**self.domain.dim if core else 0.0
        weights = torch.full_like(t[:, 0], (1 - core_share) / n)
        if core:  # the first coordinate is the share of the volume that lies farther out
            t[:n, 0] *= 1 - core_share
            t[n:, 0] = 1 - core_share * t[n:, 0]
            weights[n:].fill_(core_share / core)
        x, _ = self.domain.chart(self.domain.even_out(t))
        return x, weights

    def walls(self, n: int) -> Walls:
        """n points on the boundary. Σ weight · f(x) estimates the boundary integral of f over vol(Ω)."""
        uniform = self._uniform(n, self.domain.chart_dim + 1)
        t, stretches, _ = self._warp(uniform[:, 1:])
        walls = self.domain.wall_chart(t, stretches, uniform[:, 0])
        return walls._replace(weights=walls.weights / n)

    def observe(self, importance: Tensor, bins: Tensor | None = None) -> None:
        """Note how much each point mattered, its weight included: by default, each of the last interior points."""
        bins = self.bins if bins is None else bins
        total = importance.sum()
        informative = total.isfinite() & (total > 0)  # a network that has diverged is reported by its own weights
        shares = torch.where(informative, importance / total, 0).double()
        self.observed.scatter_add_(1, bins, shares.expand_as(bins))

    def refit(self, floor: float, memory: float = 0.5) -> None:
        """Move the histograms toward what was observed, keeping a share `memory` of the old ones.

        A share `floor` of each stays uniform, which bounds the weights.
        """
        histograms = self.observed.view(1, -1, BINS) + 1e-300
        padded = torch.nn.functional.pad(histograms, (1, 1), mode="replicate")[0]
        smooth = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
        target = (1 - floor) * smooth / smooth.sum(1, keepdim=True) + floor / BINS
        self.probabilities = memory * self.probabilities + (1 - memory) / self.parts * target.view_as(self.observed)
        self.observed.zero_()

    def _uniform(self, n: int, dim: int) -> Tensor:
        """Points (n, dim) in the open unit cube."""
        bits = torch.randint(2**BITS, (1 if self.sobol else n, dim), generator=self.generator, device=self.device)
        if self.sobol:
            bits = _sobol(n, dim, self.device) ^ bits
        return (bits.double() + 0.5) / 2**BITS

    def _warp(self, uniform: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Invert each axis's distribution function. Returns t (n, dim), 1/density (n, dim) and the bins (dim, n)."""
        uniform = uniform.T.contiguous()
        cumulative = self.probabilities.cumsum(1)
        bins = torch.searchsorted(cumulative, uniform).clamp_(max=cumulative.shape[1] - 1)
        probability = self.probabilities.gather(1, bins)
        rest_of_bin = (cumulative.gather(1, bins) - uniform) / probability
        positions = bins
        if self.parts > 1:
            positions = bins % BINS
            probability = self.probabilities.view(-1, self.parts, BINS).sum(1).gather(1, positions)
        t = (positions + 1 - rest_of_bin) / BINS
        return t.T.contiguous(), 1 / (BINS * probability.T), bins

    def _from_mixture(self, n: int) -> tuple[Tensor, Tensor, Tensor]:
        """Draw each point from one product. Returns t (n, dim), 1/density of the whole mixture (n,) and the bins."""
        dim, parts = self.domain.chart_dim, self.parts
        uniform = self._uniform(n, dim + 1)
        part = (uniform[:, :1] * parts).floor()
        t, _, bins = self._warp((part + uniform[:, 1:]) / parts)
        positions = (bins % BINS)[:, None].expand(-1, parts, -1)
        densities = self.probabilities.view(dim, parts, BINS).gather(2, positions) * parts * BINS
        return t, 1 / densities.prod(0).mean(0), bins
