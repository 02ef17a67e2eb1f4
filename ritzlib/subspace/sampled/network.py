"""The network that holds all modes: u_j = c · Σ_m exp(J_m) f_mj, with a few envelopes m for each well.

The cutoff c is zero on Dirichlet walls. The exponents J_m and the factors f_mj are linear in the features of each axis,
in the domain's invariants, and in two layers of gated units a · tanh(b). The factors are also linear in some products.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib.numerics import checks
from ritzlib.numerics.tensors import layer, like
from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.problem import Domain
from ritzlib.result import Modes
from ritzlib.result.cells import Cells, cells_around
from ritzlib.subspace.sampled.features import FEATURES, MOST_QUANTA, AxisFeatures, Products
from ritzlib.subspace.sampled.jets import Jet, Metric, gated

FAR = 10  # widths of a well
KEPT_WALKERS = 512  # in a result
FEWEST_IN_WELL = 4  # of those walkers; fewer do not tell a well's width


class Inputs(NamedTuple):
    """What a well's network reads at some points. These are jets, or their values alone."""

    axes: Any
    invariants: Any
    products: Any

    def values(self) -> "Inputs":
        return Inputs(*(part.value for part in self))


class WellNetwork(nn.Module):
    """One well's terms of the sum, in the coordinates s of x = center + s @ axes.

    Its `place` holds lists: `center`, `axes`, each axis's `curvature` and `fullness`, the `quanta` of the products, and
    the `means` and `deviations` of the invariants. Without a `generator` the weights are zero.
    """

    offsets: Tensor  # the constants in the exponents

    def __init__(
        self, place: dict[str, list], width: int, envelopes: int, count: int, generator: torch.Generator | None
    ) -> None:
        super().__init__()
        self.center, self.axes = np.array(place["center"]), np.array(place["axes"])
        self.curvature, self.fullness = np.array(place["curvature"]), np.array(place["fullness"])
        self.means, self.deviations = np.array(place["means"]), np.array(place["deviations"])
        self.inverse, self.dim, self.width = np.linalg.inv(self.axes), len(self.center), width
        checks.integer("quanta", int(np.max(place["quanta"])), 0, MOST_QUANTA)
        self.features = AxisFeatures(self.curvature, self.fullness)
        self.products = self.products_for(np.array(place["quanta"]))

        self.sizes = [FEATURES * self.dim, len(self.means), width, width, len(place["quanta"])]  # of what heads read
        self.first = layer(2 * width, 1 + 2 * self.dim + len(self.means), scale=0, generator=None)
        self.second = layer(2 * width, 1 + width, scale=0, generator=None)
        if generator is not None:
            self.first, self.second = (_random(weights.shape, generator) for weights in (self.first, self.second))
        self.exponents = layer(envelopes, sum(self.sizes[:-1]), scale=0, generator=None)
        self.factors = layer(envelopes * count, sum(self.sizes), scale=0, generator=None)
        self.register_buffer("offsets", torch.zeros(envelopes, 1, dtype=torch.float64))

        # On an axis that reaches far, no exponent may grow like s². So of the hidden units only the gates read s², and
        # its own weight in J is minus a square.
        far = np.maximum(self.fullness**0.5, self.curvature / np.pi) < 1 / FAR
        self._readable = np.ones(self.first.shape)
        self._readable[:width, 1 + self.dim : 1 + 2 * self.dim] = ~far
        self._squared = np.zeros(self.exponents.shape[1])
        self._squared[self.dim : 2 * self.dim] = far

    def exponent_weights(self) -> Tensor:
        return torch.where(like(self._squared, self.exponents) > 0, -self.exponents.square(), self.exponents)

    def room_in_exponent(self) -> Tensor:
        """How far each weight of the first exponent may rise in one step, apart from those on the hidden units."""
        room = torch.where(like(self._squared, self.exponents) > 0, 0.9 * self.exponents[0].square(), torch.inf)
        return room[: sum(self.sizes[:2])]

    def add_to_exponent(self, m: int, change: Tensor) -> None:
        """Change its first weights. One that must be negative keeps a little, since a square is stuck at zero."""
        weights = self.exponent_weights()[m]
        weights[: len(change)] += change
        roots = weights.neg().clamp(min=1e-6).sqrt()
        self.exponents[m] = torch.where(like(self._squared, weights) > 0, roots, weights)

    def products_for(self, quanta: np.ndarray) -> Products:
        return Products(quanta, self.curvature, self.fullness)

    def coordinates(self, x: Tensor) -> Tensor:
        """s (d, n), in the network's precision."""
        return (like(self.inverse.T, x) @ (x - like(self.center, x)).T).to(self.first.dtype)

    def inputs(self, x: Tensor, invariants: Tensor) -> Inputs:
        """The values at the points x (n, d), where the domain has these `invariants` (n, R)."""
        s = self.coordinates(x)
        scaled = (invariants - like(self.means, x)) / like(self.deviations, x)
        return Inputs(self.features.values(s), scaled.T.to(s), self.products.values(s))

    def input_jets(self, x: Tensor, invariants: Jet, metric: Metric) -> Inputs:
        """The same as jets. The gradients of the `invariants` are along x."""
        s, deviations = self.coordinates(x), like(self.deviations[:, None], x)
        centred = invariants.value - like(self.means[:, None], x), metric.from_x(invariants.gradient)
        scaled = Jet(*((part / deviations).to(s) for part in (*centred, invariants.laplacian)))
        return Inputs(self.features.jets(s, metric), scaled, self.products.jet(s, metric))

    def forward(self, inputs: Inputs, log_scale: Tensor) -> Tensor:
        """exp(log_scale) Σ_m exp(J_m) f_mj, as (count, n)."""
        axes, invariants, products = inputs.axes.flatten(0, 1), inputs.invariants, inputs.products
        first = self._first()
        h1 = gated(torch.addmm(first[:, :1], first[:, 1:], torch.cat([axes[: 2 * self.dim], invariants])))
        h2 = gated(torch.addmm(self.second[:, :1], self.second[:, 1:], h1))
        heads = self._heads() @ torch.cat([axes, invariants, h1, h2, products])
        J, f = heads.tensor_split([len(self.offsets)])
        envelopes = (J + (self.offsets + log_scale).to(J)).exp()
        return (envelopes[:, None] * f.unflatten(0, (len(J), -1))).sum(0)

    def jets(self, inputs: Inputs, metric: Metric) -> tuple[Jet, Jet]:
        """J without its `offsets`, and f: the steps of `forward`, with derivatives."""
        bias, on_axes, on_invariants = self._first().tensor_split([1, 1 + 2 * self.dim], 1)
        z = _plus(inputs.axes.combined(on_axes, metric), on_invariants, inputs.invariants)
        h1 = z._replace(value=z.value + bias).gated()
        h2 = h1.affine(self.second).gated()
        on_axes, *on_the_rest = self._heads().split(self.sizes, 1)
        heads = inputs.axes.combined(on_axes, metric)
        for weights, jet in zip(on_the_rest, (inputs.invariants, h1, h2, inputs.products)):
            heads = _plus(heads, weights, jet)
        J, f = zip(*(part.tensor_split([len(self.offsets)], -2) for part in heads))
        return Jet(*J), Jet(*f)

    def _first(self) -> Tensor:
        return self.first * like(self._readable, self.first)

    def _heads(self) -> Tensor:
        """The weights of the exponents, above those of the factors."""
        return torch.cat([nn.functional.pad(self.exponent_weights(), (0, self.sizes[-1])), self.factors])


def _plus(total: Jet, weights: Tensor, jet: Jet) -> Jet:
    return total.plus(weights, jet) if weights.numel() else total


def _random(shape: torch.Size, generator: torch.Generator) -> nn.Parameter:
    return nn.Parameter(layer(shape[1], shape[0], scale=0.4, generator=generator).data.T.contiguous())


class MixtureModes(Modes):
    """The sum over all wells, times the cutoff, and combined into eigenfunctions by `mixing`.

    The settings: a place for each of the `wells`, the `width`, the `envelopes` of a well, the `count` of functions, the
    `dirichlet` sides and the `periods` of the axes. The modes are zero beyond `bounds`, where no walker has come near.
    """

    format_version = 2
    mixing: Tensor
    amplitude: Tensor
    bounds: Tensor
    points: Tensor  # some walkers
    means: Tensor  # and their mixture
    roots: Tensor

    def __init__(self, domain: Domain, generator: torch.Generator | None = None, **config: Any) -> None:
        super().__init__(domain, **config)
        dim, count, sizes = domain.dim, config["count"], (config["width"], config["envelopes"], config["count"])
        self.dirichlet, self.periods = np.array(config["dirichlet"], dtype=bool), np.array(config["periods"])
        self.wells: Any = nn.ModuleList(WellNetwork(place, *sizes, generator) for place in config["wells"])
        shapes = dict(mixing=(count, count), amplitude=(), bounds=(2, dim), points=(KEPT_WALKERS, dim))
        parts = len(self.wells) * config["envelopes"]
        shapes |= dict(means=(parts, dim), roots=(parts, dim, dim))
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.mixing.diagonal().fill_(1)

    def functions(self, x: Tensor, log_scale: Tensor) -> Tensor:
        """exp(log_scale) times the functions (n, count), without the cutoff and before they are mixed."""
        invariants = self.domain.invariants(x)
        return sum(well(well.inputs(x, invariants), log_scale) for well in self.wells).T.double()  # type: ignore

    def forward(self, x: Tensor) -> Tensor:
        lower, upper = self.bounds
        near = ((lower <= x) & (x <= upper)).all(1, keepdim=True)
        x = torch.where(near, x, self.points[0])
        walls = self.domain.wall_functions(x)[:, torch.from_numpy(self.dirichlet)].clamp_min(0)
        typical = self.domain.wall_functions(self.points[:1])[:, torch.from_numpy(self.dirichlet)]
        cutoff = near * (walls / typical).prod(1, keepdim=True)  # a logarithm would have no gradient on the wall
        inner = self.domain.log_cutoff(self.points[:1], self.dirichlet)
        return cutoff * self.amplitude * self.functions(x, inner) @ self.mixing

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.domain.bounds()
        return np.maximum(lower, self.bounds[0].numpy()), np.minimum(upper, self.bounds[1].numpy())

    def cells(self) -> Cells:
        """Cells that are small where the solve's last walkers were."""
        components = self._mixture().homes(self.points)
        groups = [self.points[components == component].numpy() for component in components.unique()]
        return cells_around([x for x in groups if len(x) >= FEWEST_IN_WELL], *self.extent())

    def walkers(self, generator: torch.Generator) -> Walkers:
        """Four copies of those that the solve ended with."""
        return Walkers(self.points.repeat(4, 1), self._mixture(), generator)

    def _mixture(self) -> Mixture:
        return Mixture(self.means, self.roots, like(self.periods, self.means), like(self.domain.bounds(), self.means))
