"""A space of smooth functions, which is not in the paper. Rayleigh–Ritz in it sizes the penalties before training, and
afterwards shows what the networks have missed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.sums import lowest_sums
from ritzlib.numerics.tensors import like
from ritzlib.own.network import fixed_points
from ritzlib.penalized.network import trace
from ritzlib.penalized.points import bubble_sampler, draw_forms, uniform_share
from ritzlib.problem import Domain, Problem

LOWEST_WAVES = 48  # over twice the largest k
AXIS_ORDERS = 2  # the waves up to this order along each single axis count too: one is odd, and one even
MARGIN = 1.25  # the waves' box is this much larger than the domain's, or they would all be flat at the walls
MODE_WIDTH = 3.5  # the half-width of the box around a mode, in standard deviations
POINTS_AT_ONCE = 1024
DEPENDENT = 1e-8  # Rayleigh–Ritz leaves out combinations whose squared norm is below this, relatively


class Functions(NamedTuple):
    """r functions on the points of some `Forms`: values (n, r), gradients (n, d, r) and wall values (m, r)."""

    u: Tensor
    grad: Tensor
    on_wall: Tensor

    @classmethod
    def of_networks(cls, networks: Sequence[nn.Module], domain: Domain, forms: Forms) -> "Functions":
        traces = [trace(net, domain, forms.x, forms.wall_x) for net in networks]
        return cls(*(torch.stack(parts, -1) for parts in zip(*traces)))

    def times(self, one: "Functions") -> "Functions":
        """Each of these functions times a single one."""
        grad = torch.addcmul(one.u[:, None] * self.grad, one.grad, self.u[:, None])
        return Functions(one.u * self.u, grad, one.on_wall * self.on_wall)

    def combined(self, coefficients: Tensor) -> "Functions":
        """The linear combinations that the columns of `coefficients` (r, s) give."""
        return Functions(*(part @ coefficients for part in self))


class Waves:
    """The lowest standing waves Π cos(π n_i t_i) of a box, in which t runs over the unit cube.

    `diffusion` (d,) is the diagonal of A. The waves are ordered as the box's Dirichlet modes are, so that a long axis
    gets more of them.
    """

    def __init__(self, center: np.ndarray, half_widths: np.ndarray, diffusion: np.ndarray) -> None:
        self.corner, self.lengths = center - half_widths, 2 * half_widths
        along_axes = [n * np.eye(len(center), dtype=int) for n in range(1, AXIS_ORDERS + 1)]
        levels = np.outer(diffusion / self.lengths**2, np.arange(1, LOWEST_WAVES + 1) ** 2)
        _, lowest = lowest_sums(levels, LOWEST_WAVES)
        self.orders = np.unique(np.vstack([lowest, *along_axes]), axis=0).T  # (d, r)

    def __call__(self, forms: Forms) -> Functions:
        u, log_derivatives = self._at(forms.x)
        return Functions(u, u[:, None] * log_derivatives, self._at(forms.wall_x)[0])

    def _at(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values u (n, r) and ∇u/u (n, d, r), from a table of each order on each axis."""
        frequencies = like(math.pi * np.arange(self.orders.max() + 1) / self.lengths[:, None], x)
        angles = (x - like(self.corner, x))[..., None] * frequencies
        orders = like(self.orders, x).long().expand(len(x), -1, -1)
        return angles.cos().gather(2, orders).prod(1), (-frequencies * angles.tan()).gather(2, orders)


class TrialSpace:
    """The trained `networks`, if any; the first of them times waves; and the domain's bubble times waves.

    The second group can mend the networks' errors, and the third holds modes that they have missed. With ε₁ = ∞ all
    stand for g in u = c·g, and c takes the bubble's place. The `sampler` gives the points for its integrals.
    """

    def __init__(self, problem: Problem, eps1: float, sampler: Sampler, networks: Sequence[nn.Module] = ()) -> None:
        self.problem, self.domain, self.eps1 = problem, problem.domain, eps1
        self.sampler, self.networks = sampler, networks
        diffusion = problem.matrix.diagonal() * float(problem.diffusion(fixed_points(self.domain, 64)).mean())
        self.wall_offsets = diffusion / eps1  # a penalised wall acts like a hard one that stands this much farther out
        self.waves = Waves(self.domain.center, MARGIN * self.domain.half_widths, diffusion)
        if networks:
            center, half_widths = self._box_around_networks()
            self.local_waves = Waves(center, half_widths, diffusion)

    def __call__(self, forms: Forms) -> Functions:
        groups, waves = [], self.waves(forms)
        if self.networks:
            trained = Functions.of_networks(self.networks, self.domain, forms)
            first = Functions(*(part[..., :1] for part in trained))
            groups += [trained, self.local_waves(forms).times(first)]
        if self.eps1 < math.inf:
            groups.append(waves.times(self._bubble(forms)))
        if self.eps1 == math.inf or self.domain.dim <= 3:  # otherwise waves alone are far from any low mode
            groups.append(waves)
        return Functions(*(torch.cat(parts, -1) for parts in zip(*groups)))

    def matrices(self, points: int, coefficients: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """K and M on this many new points: of all the functions, or of their combinations by `coefficients` (r, s)."""
        blocks = []
        for _ in range(points // POINTS_AT_ONCE):
            forms = draw_forms(self.problem, self.sampler, POINTS_AT_ONCE, self.eps1)
            functions = self(forms) if coefficients is None else self(forms).combined(coefficients)
            blocks.append(torch.stack(forms.matrices(*functions)))
        K, M = torch.stack(blocks).mean(0)
        return K, M

    @torch.no_grad()
    def _box_around_networks(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and half-widths (d,) of the part of the domain in which the first network lives."""
        forms = draw_forms(self.problem, self.sampler, 4 * POINTS_AT_ONCE, self.eps1)
        shares = forms.mass * Functions.of_networks(self.networks[:1], self.domain, forms).u[:, 0] ** 2
        shares = shares / shares.sum()
        mean = shares @ forms.x
        deviation = (shares @ (forms.x - mean) ** 2).sqrt()
        return mean.cpu().numpy(), MODE_WIDTH * deviation.cpu().numpy()

    def _bubble(self, forms: Forms) -> Functions:
        """The domain's bubble, stretched by the `wall_offsets`."""
        domain, dirichlet = self.domain, self.problem.dirichlet
        stretch = 1 + np.minimum(self.wall_offsets / domain.half_widths, 10)
        center, stretch = like(domain.center, forms.x), like(stretch, forms.x)
        with torch.enable_grad():
            x = forms.x.clone().requires_grad_()
            u = domain.bubble(center + (x - center) / stretch, dirichlet)
            (grad,) = torch.autograd.grad(u.sum(), x)
        on_wall = domain.bubble(center + (forms.wall_x - center) / stretch, dirichlet)
        return Functions(u.detach()[:, None], grad[..., None], on_wall[:, None])


@torch.no_grad()
def sampler_following(
    problem: Problem, eps1: float, networks: Sequence[nn.Module], generator: torch.Generator
) -> Sampler:
    """A sampler whose points go where the networks' norms and gradient terms lie."""
    sampler = bubble_sampler(problem, generator)
    for _ in range(3):
        forms = draw_forms(problem, sampler, 2**13, eps1)
        u, grad, _ = Functions.of_networks(networks, problem.domain, forms)
        masses = forms.mass[:, None] * u**2
        gradients = forms.diffusion[:, None] * forms.with_drift(u, grad).square().sum(1)
        sampler.observe((masses / masses.sum(0) + gradients / gradients.sum(0)).sum(1))
        sampler.refit(uniform_share(problem.domain))
    return sampler
