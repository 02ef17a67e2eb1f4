"""First and second derivatives of a user's functions, by autograd."""

from collections.abc import Callable

import torch
from torch import Tensor

from ritzlib.problem import Domain

Function = Callable[[Tensor], Tensor]

CHORDS, STEPS = 64, 512  # the line segments on which kinks are sought, and the intervals on each
KINK = 3e-3  # of the variation of u′; the trapezoidal rule misses less, even where u″ jumps


@torch.enable_grad()
def along(function: Function, x: Tensor, direction: Tensor) -> Tensor:
    """The values, first and second derivatives (3, n, m) at the points x (n, d), along a direction (d,) or (n, d)."""
    t = x.new_zeros(len(x), 1, requires_grad=True)
    values = function(x + t * direction) + 0 * t.sin()  # so that a constant has derivatives too
    firsts = _derivative(values, t)
    found = torch.stack([values, firsts, _derivative(firsts, t)]).detach()
    return torch.where(found.isnan() & (values == 0), 0, found)  # autograd gives 0 · ∞ outside a compact support


def _derivative(u: Tensor, t: Tensor) -> Tensor:
    """du/dt (n, m), where row i depends on t_i alone. It is ∂/∂v of d(v·u)/dt: two passes, whatever m is."""
    v = torch.zeros_like(u, requires_grad=True)
    (product,) = torch.autograd.grad(u, t, v, create_graph=True)
    return torch.autograd.grad(product.sum(), v, create_graph=True)[0]


def has_kinks(function: Function, domain: Domain, x: Tensor) -> bool:
    """Whether u′(b) − u′(a) differs from ∫u″ on chords between the points x. Autograd does not see a kink's δ.

    What the integral misses is the sum of the jumps in u′, which we compare with all that u′ changes on the chords.
    """
    starts, ends = x.chunk(2)
    steps = (ends - starts) / (2 * STEPS)  # half way, so that some stay inside any domain
    points = starts + torch.arange(STEPS + 1)[:, None, None] * steps
    inside = torch.from_numpy(domain.contains(points.flatten(0, 1).numpy())).view(STEPS + 1, -1).all(0)
    chords = [along(function, points[:, i], steps[i]) for i in inside.nonzero()[:, 0]]
    if not chords:  # the gradient form is right either way
        return True
    _, firsts, seconds = torch.stack(chords, 2)
    missed = (firsts[-1] - firsts[0] - torch.trapezoid(seconds, dim=0)).abs().sum(0)
    variation = firsts.diff(dim=0).abs().sum((0, 1)) + 0.01 * firsts[0].abs().sum(0)  # the last is for rounding
    return bool((missed > KINK * variation).any())
