"""A user's own torch module in place of the paper's network: its gradients, its checks and its file."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import seeded
from ritzlib.penalized.network import NetworkPerMode, trace
from ritzlib.problem import Domain
from ritzlib.result.modes import Modes, WrongNetworkError

Factory = Callable[[int], nn.Module]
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
            (slope,) = torch.autograd.grad(u.sum(), y, create_graph=training, materialize_grads=True)
        return u if training else u.detach(), slope[:gradients]


class OwnModes(NetworkPerMode):
    """The modes of k of the user's networks. They are built from `seed`, so that what they draw at random and do not
    store, such as fixed Fourier features, comes out the same when a file is loaded."""

    format_version = 2

    def __init__(
        self, domain: Domain, k: int, seed: int, network: Factory | None = None, dirichlet: list[bool] | None = None
    ) -> None:
        super().__init__(domain, k, dirichlet, seed=seed)
        self.unused_weights: dict[str, Tensor] = {}  # a file's, while there is no network to put them in
        if network is not None:
            self.networks.extend(build(network, domain, seed, j) for j in range(k))

    def minimisers(self, x: Tensor) -> Tensor:
        if not self.networks:
            raise ValueError("this result's network is the user's own: pass it, as in rl.load(path, network=...)")
        return super().minimisers(x)

    def weights(self) -> dict[str, Tensor]:
        return self.unused_weights or {**self.state_dict(), "signature": self._signature()}

    @classmethod
    def rebuild(
        cls, domain: Domain, config: dict[str, Any], weights: dict[str, Tensor], network: Callable | None
    ) -> Modes:
        try:
            modes = cls(domain, config["k"], config["seed"], network, config.get("dirichlet"))
        except _BadNetworkError as error:
            raise WrongNetworkError(str(error)) from error
        if network is None:
            modes.unused_weights = weights
            return modes
        signature = weights.pop("signature")
        try:
            modes.load_state_dict(weights)
        except RuntimeError as error:
            raise WrongNetworkError(f"network has other layers than the one that was trained: {error}") from error
        # Weights fit any network with layers of the same sizes, whatever its activations are.
        if (modes._signature() - signature).norm() > 1e-3 * signature.norm():
            raise WrongNetworkError("network takes the file's weights, but gives other values than the trained one")
        return modes

    def check(self, k: int) -> None:
        if k != self.config["k"]:
            raise ValueError(f"it has {k} eigenvalues but {self.config['k']} modes")

    @torch.no_grad()
    def _signature(self) -> Tensor:
        """The networks' values at a few fixed points."""
        return self.minimisers(_fixed_points(self.domain, 16))


class _BadNetworkError(ValueError):
    """The user's `network` cannot serve as a trial function."""


def build(network: Factory, domain: Domain, *key: int) -> OwnNetwork:
    """A new, checked network, whose random starting weights depend on `key` alone."""
    with seeded(*key):
        try:
            module = network(domain.dim)
        except Exception as error:
            raise _BadNetworkError(f"network({domain.dim}) failed: {error!r}") from error
        _check_module(module)
        net = OwnNetwork(module).cpu()
        _check_values(net, domain)
    return net


def check(network: Factory, domain: Domain) -> None:
    """Refuse a network that cannot be a trial function, or whose copies share their weights."""
    net, twin = build(network, domain, 0), build(network, domain, 0)
    if set(trainable(net)) & set(trainable(twin)):
        raise ValueError("network must build a new module at each call; for an existing one, return copy.deepcopy(it)")


def trainable(net: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in net.parameters() if parameter.requires_grad]


@torch.no_grad()
def has_true_gradients(net: nn.Module, domain: Domain) -> bool:
    """Whether u(b) − u(a) = ∫ ∇u·dx along some short chords. If not, the loss misses energy, and λ comes out low."""
    a, far = _fixed_points(domain, 64).to(next(net.parameters()).device).chunk(2)
    step = (far - a) / 1024
    x = (a + torch.arange(257).to(a)[:, None, None] * step).flatten(0, 1)
    u, grad, _ = trace(net, domain, x, x[:0])
    u, slopes = u.view(257, -1), (grad.view(257, -1, domain.dim) * step).sum(2)
    miss = (u[-1] - u[0] - torch.trapezoid(slopes, dim=0)).abs().sum()
    return not miss > 0.02 * u.diff(dim=0).abs().sum() + 1e-5 * u[0].abs().sum()


def _fixed_points(domain: Domain, n: int) -> Tensor:
    return Sampler(domain, torch.Generator().manual_seed(0), sobol=False).uniform(n)[0]


def _check_module(module: Any) -> None:
    if not isinstance(module, nn.Module):
        raise _BadNetworkError(f"network must return a torch.nn.Module, got {module!r:.80}")
    if not trainable(module):
        raise _BadNetworkError("network has no parameters to train")
    for name, weights in module.state_dict().items():
        if not isinstance(weights, Tensor) or weights.dtype == torch.bfloat16:
            raise _BadNetworkError(f"network holds {name!r}, which is no tensor that a NumPy file can store")


@torch.no_grad()
def _check_values(net: OwnNetwork, domain: Domain) -> None:
    sampler = Sampler(domain, torch.Generator().manual_seed(0))
    x = torch.cat([sampler.uniform(200)[0], sampler.walls(56).x])
    y = domain.to_unit(x).to(next(net.parameters()).dtype)
    try:
        u = net.module(y.clone())
    except Exception as error:
        raise _BadNetworkError(f"network failed on points of shape {tuple(y.shape)}: {error!r}") from error
    if not isinstance(u, Tensor) or u.shape not in ((len(y),), (len(y), 1)) or not u.is_floating_point():
        got = f"shape {tuple(u.shape)} and type {u.dtype}" if isinstance(u, Tensor) else f"a {type(u).__name__}"
        raise _BadNetworkError(f"network must map points (n, d) to real values of shape (n,) or (n, 1), but gave {got}")
    if not u.isfinite().all():
        raise _BadNetworkError("network gives NaN or infinity at points in [−1, 1]^d")
    if (net.module(y[:100].clone()) - u[:100]).norm() > 1e-3 * u.norm():
        raise _BadNetworkError("network must give a value that depends on the point alone, not on the batch or chance")
    try:
        slopes = net(y[:200], gradients=200)[1]
    except RuntimeError as error:
        raise _BadNetworkError(f"network cannot be differentiated by autograd: {error}") from error
    if not slopes.isfinite().all():
        raise _BadNetworkError("network has a gradient that is NaN or infinite at points in [−1, 1]^d")
    if not has_true_gradients(net, domain):
        raise _BadNetworkError(f"network cannot be a trial function: {NOT_SMOOTH}")
