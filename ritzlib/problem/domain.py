"""What every domain can answer. Each kind has a file of its own beside this one."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.sampling import Walls
from ritzlib.numerics.symmetry import Symmetry
from ritzlib.numerics.tensors import like

MAX_DIM = 100
SLACK = 1e-6  # points this close to a wall, relative to the domain's size, count as inside
INSET = 1e-13  # how far within a slanted wall, relatively, a point is safe from rounding
MAX_GAUSS_DIM = 3  # above, a product of Gauss rules has too many points
TINY = 1e-60  # stands for zero in a denominator; its fourth power is still a float64


class WallProjection(NamedTuple):
    """Inner points projected onto a side, each along its axis or radius, to estimate a boundary integral."""

    points: Tensor  # (n, d), on the side
    normals: Tensor  # (n, d), outward
    depths: Tensor  # (n,), the distance from the inner point
    lengths: Tensor  # (n,), of the whole axis or radius within the domain; may be infinite
    log_jacobians: Tensor  # (n,), log of (dS · d depth) / dx


class Domain:
    """A region of R^dim within its `bounds`, whose boundary is made of `sides`.

    Its *charts* map the unit cube onto it and onto its walls. They give weights relative to the volume: for uniform
    t, the mean of weight · f(x) is ∫f / vol(Ω), inside and on the walls alike. Volumes themselves underflow in high
    dimension.

    Where there is no Gauss rule, a trial function is a network times the *cutoff* c, the product of the Dirichlet
    sides' `wall_functions`. There `dirichlet` holds one bool for each side, A is a symmetric matrix (d, d), and Δ
    means div(A∇).
    """

    dim: int
    chart_dim: int
    center: np.ndarray
    half_widths: np.ndarray
    log_volume: float
    sides: list[Hashable]
    outlines: Sequence[np.ndarray] = ()  # closed curves (n, 2) that a plot should draw
    inner_points: Any = ()  # (n, d), some in every piece, if the domain may have several
    is_product = False  # whether it is a product of intervals, each finite or not
    has_core = False  # whether `Sampler.uniform` can fill the inner half of a radius
    has_centers = False  # whether some `invariants` are distances from fixed points, where a mode has a cusp
    has_cutoff = True  # whether it has `wall_functions`
    has_wall_chart = True  # whether its walls can be integrated over, as any condition but Dirichlet's needs

    @property
    def format_version(self) -> int:
        """The oldest format of a result's file that is not misread because of this domain."""
        return 1

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.half_widths).all())

    @property
    def has_gauss_rule(self) -> bool:
        return self.dim <= MAX_GAUSS_DIM

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper corner of the least box around the domain. They may be infinite."""
        return self.center - self.half_widths, self.center + self.half_widths

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to build this domain again."""
        raise NotImplementedError

    def stored(self) -> tuple[str, dict[str, Any]]:
        """What a result's file holds of this domain: the name of its kind, and its numbers."""
        return type(self).__name__, self.arguments()

    def matches(self, other: "Domain") -> bool:
        """Whether the two are the same domain."""
        return self.stored() == other.stored()

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Which of the points (n, d) lie inside or on a wall."""
        raise NotImplementedError

    def nearest(self, x: Tensor) -> Tensor:
        """The points (n, d), with those outside moved to the nearest wall."""
        raise NotImplementedError

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """Interior points (n, d) and weights (n,) for t (n, chart_dim) in the unit cube."""
        raise NotImplementedError

    def wall_chart(self, t: Tensor, inverse_densities: Tensor, pick: Tensor) -> Walls:
        """Wall points for t, which has these `inverse_densities` on each axis. `pick` (n,) in [0, 1) picks the side."""
        raise NotImplementedError

    def to_uniform(self, t: Tensor) -> Tensor:
        """Warp uniform t so that the chart's points are uniform in the domain."""
        return t

    def bubble(self, x: Tensor, dirichlet: np.ndarray) -> Tensor:
        """A rough, smooth guess (n,) at the ground state. It is a product of one function of each chart coordinate."""
        return 1 + 0 * x[:, 0]  # a function of x, so that autograd can take its gradient

    def standard(self, diffusion: np.ndarray) -> tuple["Domain", np.ndarray, np.ndarray]:
        """A copy that spans [−1, 1], and the point c and matrix F that map it here: x = c + yF."""
        raise NotImplementedError

    def areas_over_volume(self) -> np.ndarray:
        """Each side's area over the volume."""
        raise NotImplementedError

    def wall_functions(self, x: Tensor) -> Tensor:
        """For each side a smooth function (n, sides), positive inside and zero on that side, at any points (n, d)."""
        raise NotImplementedError

    def log_cutoff(self, x: Tensor, dirichlet: np.ndarray) -> Tensor:
        """log c (n,), which is −∞ on and beyond the Dirichlet walls."""
        factors = torch.where(like(dirichlet, x) > 0, self.wall_functions(x), 1)
        return torch.where(factors > 0, factors, 0).log().sum(1)  # beyond its wall a function may also be NaN

    def cutoff_derivatives(self, x: Tensor, dirichlet: np.ndarray, A: np.ndarray) -> tuple[Tensor, Tensor]:
        """∇c/c (n, d) and Δc/c (n,). They are finite on a wall too, where its function counts as `TINY`."""
        raise NotImplementedError

    @property
    def particle_masks(self) -> np.ndarray:
        """For each particle, if there are any, a mask of its coordinates: (particles, d)."""
        return np.zeros((0, self.dim), dtype=bool)

    @cached_property
    def symmetry(self) -> Symmetry:
        """The exchanges of identical particles, if there are any, that every mode must respect."""
        return Symmetry(self.dim)

    def invariants(self, x: Tensor) -> Tensor:
        """Functions (n, R) that respect the domain's symmetry, as further inputs for a network."""
        return x[:, :0]

    def invariant_derivatives(self, x: Tensor, A: np.ndarray) -> tuple[Tensor, Tensor]:
        """The gradients (n, R, d) and Δ (n, R) of the `invariants`."""
        return x.new_zeros(len(x), 0, self.dim), x.new_zeros(len(x), 0)

    def project_onto_walls(self, x: Tensor, sides: Tensor) -> WallProjection:
        """Project each inner point (n, d) onto a finite side. These are given as indices (n,) into `self.sides`."""
        raise NotImplementedError

    def wall_points(self, x: Tensor, chosen: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Random points (m, d) just inside the `chosen` sides (a bool for each), near the inner points x (n, d)."""
        if not chosen.any():
            return x[:0]
        sides = torch.from_numpy(rng.choice(np.flatnonzero(chosen), len(x)))
        return self.project_onto_walls(x, sides).points.lerp(x, INSET)

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Random points (n, d) inside, to start descents from. An axis without two ends has the centre's coordinate."""
        raise NotImplementedError

    def to_unit(self, x: Tensor) -> Tensor:
        """The points, scaled so that the domain spans [−1, 1] on each axis."""
        return (x - like(self.center, x)) / like(self.half_widths, x)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({arguments})"
