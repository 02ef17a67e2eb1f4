"""What every set of trained eigenfunctions can do, whatever its network is."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.walkers import Walkers
from ritzlib.problem import Box, Domain
from ritzlib.result.cells import Cells, domain_cells

POINTS_AT_ONCE = 4096
GRADIENTS_AT_ONCE = 512
STARTING_POINTS = 2**14  # for walkers, of which observables keep those where the density is largest
COMPONENTS = 4  # of their mixture. These begin alike, and fitting draws them apart if there are several wells


class Modes(nn.Module):
    """Eigenfunctions on a domain, as a torch module. Each method has its own subclass.

    A file holds the subclass's name, its `config` and its weights, and `rebuild` makes the module from them.

    Parameters
    ----------
    domain : Box, Ball, Polygon, Region, Space or Particles
    **config
        The subclass's other arguments, which JSON must be able to hold.

    Examples
    --------
    >>> import ritzlib as rl
    >>> result = rl.solve(rl.Problem(rl.Box([0], [1])), k=1)
    >>> result.modes(torch.tensor([[0.5]], dtype=torch.float64)).shape  # one mode, and two spare ones
    torch.Size([1, 3])
    """

    kinds: ClassVar[dict[str, type["Modes"]]] = {}  # the subclasses, by name
    format_version = 1  # the oldest file format that knows this kind

    def __init_subclass__(cls) -> None:
        Modes.kinds.setdefault(cls.__name__, cls)

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__()
        self.domain, self.config = domain, config

    def forward(self, x: Tensor) -> Tensor:
        """The eigenfunctions (n, m) at float64 points (n, d) of the domain.

        The first k columns are the result's modes. Any further ones are spare modes, which were trained beside them
        and have no error bars. `Result.eigenfunctions` gives the first k alone.
        """
        raise NotImplementedError

    @torch.no_grad()
    def evaluate(self, x: np.ndarray, k: int) -> np.ndarray:
        """The first k modes (n, k) at any points (n, d): zero outside the domain."""
        values = np.zeros((len(x), k))
        inside = np.flatnonzero(self.domain.contains(x))
        for start in range(0, len(inside), POINTS_AT_ONCE):
            rows = inside[start : start + POINTS_AT_ONCE]
            values[rows] = self(torch.from_numpy(x[rows]))[:, :k].numpy()
        return values

    @torch.inference_mode(False)
    @torch.enable_grad()
    def gradients(self, x: np.ndarray, k: int) -> np.ndarray:
        """The gradients (n, k, d) of the first k modes at any points (n, d): zero outside the domain."""
        gradients = np.zeros((len(x), k, x.shape[1]))
        inside = np.flatnonzero(self.domain.contains(x))
        for start in range(0, len(inside), GRADIENTS_AT_ONCE):
            rows = inside[start : start + GRADIENTS_AT_ONCE]
            points = torch.tensor(x[rows], requires_grad=True)
            for j, total in enumerate(self(points)[:, :k].sum(0)):
                (gradient,) = torch.autograd.grad(total, points, retain_graph=True, materialize_grads=True)
                gradients[rows, j] = gradient.numpy()
        return gradients

    def cells(self) -> Cells:
        """Where integrals over the modes start, up to three dimensions. By default, cells that fill the domain."""
        return domain_cells(self.domain, *self.extent())

    def walkers(self, generator: torch.Generator) -> Walkers:
        """Where they start above: new walkers, which move with this `generator`. By default, the domain's sampler's."""
        region = Box(*self.extent()) if self.domain.is_product else self.domain
        x, _ = Sampler(region, generator).interior(STARTING_POINTS)
        return Walkers.at(list(x.chunk(COMPONENTS)), self.domain.bounds(), generator)

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper corner of a finite box outside which the modes are zero or negligible."""
        return self.domain.bounds()

    def weights(self) -> dict[str, Tensor]:
        """What a file holds of this module."""
        return self.state_dict()

    @classmethod
    def rebuild(
        cls, domain: Domain, config: dict[str, Any], weights: dict[str, Tensor], network: Callable | None
    ) -> "Modes":
        """The module that a file describes. `network` is the user's, for the kinds that need one."""
        with torch.device("meta"):  # allocates nothing, whatever sizes the file claims
            modes = cls(domain, **config)
        types = {name: tensor.dtype for name, tensor in modes.state_dict().items()}
        modes.load_state_dict({name: tensor.to(types[name]) for name, tensor in weights.items()}, assign=True)
        return modes

    def check(self, k: int) -> None:
        """Raise unless the module gives k modes."""
        with torch.no_grad():
            count = self(torch.from_numpy(self.domain.center[None])).shape[1]
        if count < k:
            raise ValueError(f"it has {k} eigenvalues but {count} modes")


class WrongNetworkError(ValueError):
    """The user's network is not the one whose weights a file holds."""


def signs(y: Tensor, weights: Tensor, u: Tensor) -> Tensor:
    """The signs (k,) that make ∫ u(y) exp(−Σ y_i/√i) positive, from modes u (n, k) at points y (n, d) in [−1, 1]^d.

    They fix each mode's sign alike in every run: no symmetry of a domain makes this integral vanish.
    """
    tilt = torch.exp(-y @ torch.arange(1, y.shape[1] + 1).to(y).rsqrt())
    return torch.where((weights * tilt) @ u.to(y) < 0, -1, 1)
