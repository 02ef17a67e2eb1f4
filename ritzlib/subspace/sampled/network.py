"""The network that holds all modes: u_j = c · Σ_m exp(J_m) f_mj, with a few envelopes m for each well.

The cutoff c is zero on Dirichlet walls. An *envelope* exp(J_m) sets the decay, and the *factors* f_mj the nodes. J and
f are linear in the features of each axis, in the domain's invariants (such as the distances between particles), and in
two hidden layers of gated units a · tanh(b). The factors are also linear in products of one polynomial for each axis.
Arrays have the points as their last axis.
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
from ritzlib.subspace.sampled.features import FEATURES, HIGHEST_DEGREE, AxisFeatures, Products
from ritzlib.subspace.sampled.jets import Jet, Metric, gated

FAR = 10  # widths of a well; an axis whose walls or half period lie farther out counts as unbounded
INITIAL_SCALE = 0.4  # of the hidden layers' random weights; the gates then start in their nearly linear range
LARGEST_RISE = 0.9  # one Newton step of ground.py may remove at most this share of a negative weight of s²
LEAST_SQUARE = 1e-6  # of such a weight, since a square has no gradient at zero
KEPT_WALKERS = 512  # in a result
FEWEST_IN_WELL = 4  # of those walkers; fewer do not tell a well's width


class Inputs(NamedTuple):
    """What a well's network reads at some points. These are tensors, or jets: values with gradients and Laplacians."""

    axes: Any  # (FEATURES, d, n), functions of one coordinate each
    invariants: Any  # (R, n), standardised
    products: Any  # (states, n)

    def values(self) -> "Inputs":
        return Inputs(*(part.value for part in self))


class WellNetwork(nn.Module):
    """One well's terms of the sum, in the coordinates s of x = center + s @ axes.

    Without a `generator` the weights are zero. `place` holds these lists, under the keys that files have:

    - center, axes: of the well's Gaussian, which has unit variance in s;
    - curvature: 2π over each axis's period in s, or zero if it has none;
    - fullness: the relative variance κ of features.py, from 0 without walls to 1/3; the walls are at ±1/√κ;
    - quanta: the polynomial degree on each axis, for each product (it is no energy);
    - means, deviations: of the invariants, to standardise them;
    - bounded_units, if present and true: the exponents read only hidden units that are bounded.
    """

    offsets: Tensor  # the constants in the exponents

    def __init__(
        self, place: dict[str, Any], width: int, envelopes: int, count: int, generator: torch.Generator | None
    ) -> None:
        super().__init__()
        self.center, self.axes = np.array(place["center"]), np.array(place["axes"])
        self.curvature, self.relative_variance = np.array(place["curvature"]), np.array(place["fullness"])
        self.means, self.deviations = np.array(place["means"]), np.array(place["deviations"])
        self.inverse = np.linalg.inv(self.axes)
        self.dim = len(self.center)
        self.width = width
        checks.integer("quanta", int(np.max(place["quanta"])), 0, HIGHEST_DEGREE)
        self.features = AxisFeatures(self.curvature, self.relative_variance)
        self.products = self.products_for(np.array(place["quanta"]))

        # What the output layer reads: the axes' features, the invariants, the two hidden layers and the products.
        self.sizes = [FEATURES * self.dim, len(self.means), width, width, len(place["quanta"])]
        self.first = layer(2 * width, 1 + 2 * self.dim + len(self.means), scale=0, generator=None)
        self.second = layer(2 * width, 1 + width, scale=0, generator=None)
        if generator is not None:
            self.first, self.second = (_random(weights.shape, generator) for weights in (self.first, self.second))
        self.exponents = layer(envelopes, sum(self.sizes[:-1]), scale=0, generator=None)
        self.factors = layer(envelopes * count, sum(self.sizes), scale=0, generator=None)
        self.register_buffer("offsets", torch.zeros(envelopes, 1, dtype=torch.float64))

        # On an unbounded axis no exponent may grow like s². So in a unit a · tanh(b) only b reads s², and the weight
        # of s² in J is minus the square of a parameter.
        unbounded = np.maximum(self.relative_variance**0.5, self.curvature / np.pi) < 1 / FAR
        self._first_mask = np.ones(self.first.shape)
        self._first_mask[:width, 1 + self.dim : 1 + 2 * self.dim] = ~unbounded
        self._is_negative = np.zeros(self.exponents.shape[1])
        self._is_negative[self.dim : 2 * self.dim] = unbounded

        # Far out, where no walker is, units that grow like s could undo a decay like exp(−r). So in an atom J reads
        # only every second unit, whose a is one.
        is_bounded = (np.arange(width) % 2 == 0) & place.get("bounded_units", False)
        self._is_one = np.r_[is_bounded, np.zeros(width)][:, None]
        self._exponent_mask = np.r_[np.ones(sum(self.sizes[:2])), np.tile(is_bounded | ~is_bounded.any(), 2)]

    def exponent_weights(self) -> Tensor:
        """The weights (envelopes, inputs) of J."""
        weights = self.exponents * like(self._exponent_mask, self.exponents)
        return torch.where(like(self._is_negative, weights) > 0, -weights.square(), weights)

    def room_in_exponent(self) -> Tensor:
        """How far each weight of the first exponent may rise in one step, apart from those on the hidden units."""
        is_negative = like(self._is_negative, self.exponents) > 0
        room = torch.where(is_negative, LARGEST_RISE * self.exponents[0].square(), torch.inf)
        return room[: sum(self.sizes[:2])]

    def add_to_exponent(self, m: int, change: Tensor) -> None:
        """Add the `change` to the first weights of J_m. Those that must be negative stay so."""
        weights = self.exponent_weights()[m]
        weights[: len(change)] += change
        roots = weights.neg().clamp(min=LEAST_SQUARE).sqrt()
        self.exponents[m] = torch.where(like(self._is_negative, weights) > 0, roots, weights)

    def products_for(self, quanta: np.ndarray) -> Products:
        """The products of polynomials with these degrees (states, d), on this well's axes."""
        return Products(quanta, self.curvature, self.relative_variance)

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
        first = self._first_layer()
        h1 = gated(torch.addmm(first[:, :1], first[:, 1:], torch.cat([axes[: 2 * self.dim], invariants])))
        second = self._with_bounded_units(self.second)
        h2 = gated(torch.addmm(second[:, :1], second[:, 1:], h1))
        outputs = self._output_layer() @ torch.cat([axes, invariants, h1, h2, products])
        J, f = outputs.tensor_split([len(self.offsets)])
        envelopes = (J + (self.offsets + log_scale).to(J)).exp()
        return (envelopes[:, None] * f.unflatten(0, (len(J), -1))).sum(0)

    def jets(self, inputs: Inputs, metric: Metric) -> tuple[Jet, Jet]:
        """J without its `offsets`, and f: the steps of `forward`, with derivatives."""
        bias, on_axes, on_invariants = self._first_layer().tensor_split([1, 1 + 2 * self.dim], 1)
        z = _plus(inputs.axes.combined(on_axes, metric), on_invariants, inputs.invariants)
        h1 = z._replace(value=z.value + bias).gated()
        h2 = h1.affine(self._with_bounded_units(self.second)).gated()
        on_axes, *on_the_rest = self._output_layer().split(self.sizes, 1)
        outputs = inputs.axes.combined(on_axes, metric)
        for weights, jet in zip(on_the_rest, (inputs.invariants, h1, h2, inputs.products)):
            outputs = _plus(outputs, weights, jet)
        J, f = zip(*(part.tensor_split([len(self.offsets)], -2) for part in outputs))
        return Jet(*J), Jet(*f)

    def _first_layer(self) -> Tensor:
        return self._with_bounded_units(self.first * like(self._first_mask, self.first))

    def _with_bounded_units(self, weights: Tensor) -> Tensor:
        """A hidden layer's weights, where the a of each bounded unit has a bias of one and no other weight."""
        return torch.where(like(self._is_one, weights) > 0, like(np.eye(1, weights.shape[1]), weights), weights)

    def _output_layer(self) -> Tensor:
        """The weights of the exponents, above those of the factors."""
        return torch.cat([nn.functional.pad(self.exponent_weights(), (0, self.sizes[-1])), self.factors])


def _plus(total: Jet, weights: Tensor, jet: Jet) -> Jet:
    """total + weights @ jet, where the jet may be empty."""
    return total.plus(weights, jet) if weights.numel() else total


def _random(shape: torch.Size, generator: torch.Generator) -> nn.Parameter:
    return nn.Parameter(layer(shape[1], shape[0], scale=INITIAL_SCALE, generator=generator).data.T.contiguous())


class MixtureModes(Modes):
    """The sum over all wells and exchanges, times the cutoff, and combined into eigenfunctions by `mixing`.

    The settings: a place for each of the `wells`, the `width`, the `envelopes` of a well, the `count` of functions, the
    `dirichlet` sides and the `periods` of the axes. The modes are zero beyond `bounds`, where no walker has come near.
    """

    format_version = 2
    mixing: Tensor
    amplitude: Tensor  # normalises the modes
    bounds: Tensor
    points: Tensor  # some of the solve's last walkers
    means: Tensor  # and their `Mixture`
    roots: Tensor

    def __init__(self, domain: Domain, generator: torch.Generator | None = None, **config: Any) -> None:
        super().__init__(domain, **config)
        dim, count = domain.dim, config["count"]
        self.dirichlet = np.array(config["dirichlet"], dtype=bool)
        self.symmetry = domain.symmetry  # ground.py replaces it in its networks, which hold envelopes and no modes
        if config["wells"][0].get("bounded_units"):
            self.format_version = 3
        self.periods = np.array(config["periods"])
        sizes = config["width"], config["envelopes"], count
        self.wells: Any = nn.ModuleList(WellNetwork(place, *sizes, generator) for place in config["wells"])
        shapes = dict(mixing=(count, count), amplitude=(), bounds=(2, dim), points=(KEPT_WALKERS, dim))
        components = len(self.wells) * config["envelopes"]
        shapes |= dict(means=(components, dim), roots=(components, dim, dim))
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.mixing.diagonal().fill_(1)

    def functions(self, x: Tensor, log_scale: Tensor) -> Tensor:
        """exp(log_scale) times the functions (n, count), without the cutoff and before they are mixed."""
        return self.symmetry.project(self._unprojected(image, log_scale) for image in self.symmetry.images(x))

    def _unprojected(self, x: Tensor, log_scale: Tensor) -> Tensor:
        invariants = self.domain.invariants(x)
        return sum(well(well.inputs(x, invariants), log_scale) for well in self.wells).T.double()  # type: ignore

    def forward(self, x: Tensor) -> Tensor:
        """The modes (n, count). In high dimension c may underflow, so its size at one walker goes into the exponents.

        The rest of c stays a product, since its logarithm would have no gradient on a wall.
        """
        lower, upper = self.bounds
        walker, dirichlet = self.points[:1], torch.from_numpy(self.dirichlet)
        within_bounds = ((lower <= x) & (x <= upper)).all(1, keepdim=True)
        x = torch.where(within_bounds, x, walker)
        ratios = (
            self.domain.wall_functions(x)[:, dirichlet].clamp_min(0) / self.domain.wall_functions(walker)[:, dirichlet]
        )
        relative_cutoff = within_bounds * ratios.prod(1, keepdim=True)
        functions = self.functions(x, self.domain.log_cutoff(walker, self.dirichlet))
        return relative_cutoff * self.amplitude * functions @ self.mixing

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.domain.bounds()
        return np.maximum(lower, self.bounds[0].numpy()), np.minimum(upper, self.bounds[1].numpy())

    def cells(self) -> Cells:
        """Cells that are small where the solve's last walkers were."""
        components, points = self._mixture().assign(self.points)
        groups = [points[components == component].numpy() for component in components.unique()]
        wells = [image for x in groups if len(x) >= FEWEST_IN_WELL for image in self.symmetry.images(x)]
        return cells_around(wells, *self.extent())

    def walkers(self, generator: torch.Generator) -> Walkers:
        """Four copies of those that the solve ended with."""
        return Walkers(self.points.repeat(4, 1), self._mixture(), generator)

    def _mixture(self) -> Mixture:
        periods, ends = like(self.periods, self.means), like(self.domain.bounds(), self.means)
        return Mixture(self.means, self.roots, periods, ends, self.symmetry.orders)
