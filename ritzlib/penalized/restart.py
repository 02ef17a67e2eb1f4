"""A network can settle on a higher mode than its own, or in a poor local minimum. We then train it again, from the
lower function that the trial space holds. The paper has no such restarts."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.numerics.soap import Soap
from ritzlib.penalized.network import value
from ritzlib.penalized.penalties import Penalties
from ritzlib.penalized.points import draw_forms
from ritzlib.penalized.trial_space import DEPENDENT, TrialSpace
from ritzlib.problem import Domain

SEARCH_POINTS = 2**13
LEAST_GAIN = 0.005  # of the energy unit; a smaller gain is well within the tolerance, and not worth a restart
FIT_STEPS, FIT_POINTS, FIT_RATE = 300, 512, 0.01


class Target(NamedTuple):
    """A function's `values` (n,) at the points `x` (n, d), with weights `mass` (n,) that add up to one."""

    x: Tensor
    values: Tensor
    mass: Tensor


@torch.no_grad()
def lower_function(space: TrialSpace, penalties: Penalties) -> Target | None:
    """A unit function with a clearly lower eigenvalue than the last of the space's networks, if there is one.

    That is the function of the space that minimises the paper's loss. It is found on one sample and
    compared with the network on another, or noise alone would look like a gain.
    """
    last = len(space.networks) - 1
    K, M = space.matrices(SEARCH_POINTS)
    # Above ε₂ the loss has no stationary point but zero (notebook 1), so such a network has not settled at all.
    if not (K.isfinite().all() and K[last, last] / M[last, last] - penalties.shift < penalties.eps2):
        return None
    lowest = _lowest_orthogonal(K, M, last, penalties.eps2)
    network = torch.eye(len(K)).to(K)[:, last]
    K, M = space.matrices(SEARCH_POINTS, torch.stack([network, lowest], 1))
    gain = K[0, 0] / M[0, 0] - K[1, 1] / M[1, 1]
    if not gain > LEAST_GAIN * penalties.energy_unit:
        return None

    forms = draw_forms(space.problem, space.sampler, 4 * FIT_POINTS, space.eps1)
    values = space(forms).u @ lowest * (penalties.mean_mass / M[1, 1]).sqrt()
    return Target(forms.x, values, forms.mass / forms.mass.sum())


def _lowest_orthogonal(K: Tensor, M: Tensor, count: int, penalty: float) -> Tensor:
    """The coefficients (r,) of the lowest Ritz function, with a `penalty` on overlaps with the first `count`."""
    overlaps = M[:, :count] / M.diagonal()[:count].sqrt()
    _, vectors = rayleigh_ritz(K + penalty * overlaps @ overlaps.T, M, DEPENDENT)
    return vectors[:, 0]


def fit(net: nn.Module, domain: Domain, target: Target, most_steps: int, generator: torch.Generator) -> None:
    """Bring a network close to the `target`, by least squares."""
    steps = min(FIT_STEPS, most_steps)
    optimizer = Soap(net.parameters(), FIT_RATE)
    for step in range(steps):
        rows = torch.randint(len(target.x), (FIT_POINTS,), generator=generator, device=generator.device)
        misfit = value(net, domain, target.x[rows]) - target.values[rows]
        optimizer.param_groups[0]["lr"] = FIT_RATE * (1 - step / steps)
        optimizer.zero_grad()
        (target.mass[rows] @ misfit.square() / target.mass[rows].sum()).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimizer.step()
