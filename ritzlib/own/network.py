"""A user's own torch module in place of the paper's network: its gradients and its checks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import seeded
from ritzlib.own.adapter import agree
from ritzlib.problem import Domain

NetworkFactory = Callable[[int], nn.Module]
CHORD_STEPS, CHORD_TOLERANCE = 256, 0.02  # the trapezoidal rule on so many steps is that close, even across kinks
NOT_SMOOTH = "its gradients by autograd do not add up to its values, as happens with jumps or with detach()"


class OwnNetwork(nn.Module):
    """The user's `module`, called as a `ResidualNet` is.

    It stays in eval mode: a trial function has one value at each point, which dropout and batch statistics break.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.eval()

    def forward(self, y: Tensor, gradients: int = 0) -> tuple[Tensor, Tensor]:
        """The values (n,) at the points y (n, d), and the gradients at the first `gradients` of them."""
        if not gradients:
            return self.module(y).flatten(), y[:0]
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            y = y.detach().requires_grad_()
            u = self.module(y.clone()).flatten()  # a module may write into its input
            (grad,) = torch.autograd.grad(u.sum(), y, create_graph=training, materialize_grads=True)
        return u if training else u.detach(), grad[:gradients]


def build_network(network: NetworkFactory, domain: Domain, *key: int) -> OwnNetwork:
    """A new, checked network, whose random starting weights depend on `key` alone."""
    with seeded(*key):
        try:
            module = network(domain.dim)
        except Exception as error:
            raise ValueError(f"network({domain.dim}) failed: {error!r}") from error
        _check_module(module)
        net = OwnNetwork(module).cpu()
        _check_values(net, domain)
    return net


def check_network(network: NetworkFactory, domain: Domain) -> None:
    """Refuse a network that cannot be a trial function, or whose copies share their weights."""
    net, twin = build_network(network, domain, 0), build_network(network, domain, 0)
    if set(trainable(net)) & set(trainable(twin)):
        raise ValueError("network must build a new module at each call; for an existing one, return copy.deepcopy(it)")


def trainable(net: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in net.parameters() if parameter.requires_grad]


@torch.no_grad()
def has_true_gradients(net: nn.Module, domain: Domain) -> bool:
    """Whether u(b) − u(a) = ∫ ∇u·dx along some short chords. If not, the loss misses energy, and λ comes out low."""
    parameter = next(net.parameters())
    a, far = domain.to_unit(fixed_points(domain, 64)).to(parameter.device).chunk(2)
    step = (far - a) / (4 * CHORD_STEPS)
    y = (a + torch.arange(CHORD_STEPS + 1).to(a)[:, None, None] * step).flatten(0, 1)
    u, grad = net(y.to(parameter.dtype), len(y))
    u = u.double().view(CHORD_STEPS + 1, -1)
    along_chord = (grad.view(CHORD_STEPS + 1, -1, domain.dim) * step).sum(2)
    discrepancy = (u[-1] - u[0] - torch.trapezoid(along_chord, dim=0)).abs().sum()
    variation, rounding = u.diff(dim=0).abs().sum(), 1e-5 * u[0].abs().sum()
    return not discrepancy > CHORD_TOLERANCE * variation + rounding


def fixed_points(domain: Domain, n: int) -> Tensor:
    """The same n uniform points (n, d) at every call."""
    return Sampler(domain, torch.Generator().manual_seed(0), sobol=False).uniform(n)[0]


def _check_module(module: Any) -> None:
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must return a torch.nn.Module, got {module!r:.80}")
    if not trainable(module):
        raise ValueError("network has no parameters to train")
    for name, weights in module.state_dict().items():
        if not isinstance(weights, Tensor) or weights.dtype == torch.bfloat16:
            raise ValueError(f"network holds {name!r}, which is no tensor that a NumPy file can store")


@torch.no_grad()
def _check_values(net: OwnNetwork, domain: Domain) -> None:
    sampler = Sampler(domain, torch.Generator().manual_seed(0))
    x = torch.cat([sampler.uniform(200)[0], sampler.walls(56).x])
    y = domain.to_unit(x).to(next(net.parameters()).dtype)
    try:
        u = net.module(y.clone())
    except Exception as error:
        raise ValueError(f"network failed on points of shape {tuple(y.shape)}: {error!r}") from error
    if not isinstance(u, Tensor) or u.shape not in ((len(y),), (len(y), 1)) or not u.is_floating_point():
        got = f"shape {tuple(u.shape)} and type {u.dtype}" if isinstance(u, Tensor) else f"a {type(u).__name__}"
        raise ValueError(f"network must map points (n, d) to real values of shape (n,) or (n, 1), but gave {got}")
    if not u.isfinite().all():
        raise ValueError("network gives NaN or infinity at points in [−1, 1]^d")
    if not agree(torch.cat([net.module(y[:100].clone()), u[100:]]), u):
        raise ValueError("network must give a value that depends on the point alone, not on the batch or chance")
    try:
        grad = net(y[:200], gradients=200)[1]
    except RuntimeError as error:
        raise ValueError(f"network cannot be differentiated by autograd: {error}") from error
    if not grad.isfinite().all():
        raise ValueError("network has a gradient that is NaN or infinite at points in [−1, 1]^d")
    if not has_true_gradients(net, domain):
        raise ValueError(f"network cannot be a trial function: {NOT_SMOOTH}")
