"""Domains that are given by inequalities."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import like
from ritzlib.problem import inequalities
from ritzlib.problem.ascent import ascend
from ritzlib.problem.box import Box
from ritzlib.problem.domain import SLACK, TINY, Domain
from ritzlib.problem.inequalities import Wall

STARTS = 256  # of each search
SEGMENTS = 16  # from inner points to others, and as many across the box, on which to look for kinks
DIGEST_VALUES = 3  # of each wall, beside its mean over DIGEST_POINTS
DIGEST_POINTS = 4096
DIGEST_DIGITS = 8
HALVINGS = 12  # of the way from an inner point, in `chart`
BISECTIONS = 52  # of a ray, down to the rounding of its points
PASS_THE_PROBLEM = (
    "this needs the wall functions of the result's Region, and a file holds no code: "
    "pass the problem that was solved, as in rl.load(path, problem=problem)"
)


class Region(Domain):
    """The points of a box where all the functions `walls` are positive. Side i is where ``walls[i]`` is zero.

    All walls are Dirichlet walls. The region may have holes and separate parts, and may fill very little of its box.
    It is found by ascent from many starts, whose first points inside are kept as `inner_points` (n, d). The deepest
    point that they reach is the `center`.

    Parameters
    ----------
    walls : callable or list of callable
        Smooth torch functions from float64 points (n, d) to values (n,) or (n, 1). Give each smooth piece of the
        boundary a function of its own, which crosses zero with a slope. They are also called outside the region.
    lower, upper : array_like (d,)
        Two opposite corners of a finite box, with d ≤ 100. Its faces are not walls: the region may touch them, but
        not reach beyond.

    Examples
    --------
    >>> half_disc = Region([lambda x: 1 - x.square().sum(1), lambda x: x[:, 1]], [-1, 0], [1, 1])
    >>> half_disc.contains(np.array([[0.5, 0.5], [0.9, 0.9]])).tolist()
    [True, False]
    """

    has_wall_chart = False

    def __init__(self, walls: Wall | Sequence[Wall], lower: ArrayLike, upper: ArrayLike) -> None:
        self._set_box(lower, upper)
        x = self._box_points(STARTS)
        self.walls = inequalities.checked(walls, x, 2 * like(self.half_widths, x))
        self.sides = list(range(len(self.walls)))
        self.inner_points, self.center = self._find_inside(x)
        self._check_smooth(x)
        self._check_within_box(x)
        self.digest = self._digest()

    def _set_box(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.box = Box(checks.array("lower", lower), checks.array("upper", upper))
        self.dim = self.chart_dim = self.box.dim
        self.half_widths = self.box.half_widths

    @property
    def has_gauss_rule(self) -> bool:
        return False

    def arguments(self) -> dict[str, Any]:
        """The box, and in place of each wall's code a few numbers that tell it from others."""
        return {"walls": self.digest, **self.box.arguments()}

    def stored(self) -> tuple[str, dict[str, Any]]:
        return "Region", self.arguments() | {"center": self.center.tolist()}

    def matches(self, other: Domain) -> bool:
        """The digests may differ by rounding, as they do between machines."""
        if not isinstance(other, Region) or not self.box.matches(other.box) or self.sides != other.sides:
            return False
        mine, theirs = np.array(self.digest), np.array(other.digest)
        return bool((abs(mine - theirs) <= 10.0 ** (1 - DIGEST_DIGITS) * abs(mine).max(1, keepdims=True)).all())

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.box.bounds()

    def to_unit(self, x: Tensor) -> Tensor:
        return self.box.to_unit(x)

    def contains(self, x: np.ndarray) -> np.ndarray:
        points = torch.tensor(np.ascontiguousarray(x), dtype=torch.float64)
        values, gradients = inequalities.gradients(self.walls, points)
        return (values >= -SLACK * self._slopes(gradients)).all(1).numpy() & self.box.contains(x)

    def nearest(self, x: Tensor) -> Tensor:
        """The points (n, d), with those outside moved to the nearest of the `inner_points`."""
        outside = ~self._holds(x)
        inner = like(self.inner_points, x)
        moved = x.clone()
        moved[outside] = inner[torch.cdist(self.to_unit(x[outside]), self.to_unit(inner)).argmin(1)]
        return moved

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """Points of the box, drawn toward an inner point until they are inside. The weights are zero."""
        x, _ = self.box.chart(t)
        anchors = self.nearest(x)
        for _ in range(HALVINGS):
            x = torch.where(self._holds(x)[:, None], x, (x + anchors) / 2)
        return self.nearest(x), torch.zeros_like(t[:, 0])

    def wall_functions(self, x: Tensor) -> Tensor:
        return inequalities.values(self.walls, x)

    def log_cutoff(self, x: Tensor, dirichlet: np.ndarray) -> Tensor:
        """It is −∞ outside the box too, where the functions may be positive again."""
        return torch.where(self._in_box(x), super().log_cutoff(x, dirichlet), -torch.inf)

    def cutoff_derivatives(self, x: Tensor, dirichlet: np.ndarray, A: np.ndarray) -> tuple[Tensor, Tensor]:
        """Δc/c = Σ_j Δf_j/f_j + 2 Σ_{i<j} ∇f_i·A∇f_j/(f_i f_j), in which no terms cancel near a wall."""
        values, gradients, laplacians = inequalities.laplacians(self.walls, x, like(A, x))
        inverses = like(dirichlet, x) / values.clamp(min=TINY)
        ratios = gradients * inverses[:, :, None]
        partial_sums = ratios.cumsum(1)
        pairs = (partial_sums[:, :-1] @ like(A, x) * ratios[:, 1:]).sum((1, 2))
        return partial_sums[:, -1], (laplacians * inverses).sum(1) + 2 * pairs

    def wall_points(self, x: Tensor, chosen: np.ndarray, rng: np.random.Generator) -> Tensor:
        """By bisection on a random ray from each point. All sides are Dirichlet walls, so none is left out."""
        directions = torch.nn.functional.normalize(torch.from_numpy(rng.normal(size=x.shape)), dim=1)
        inner, outer = x, x + 3 * self.dim**0.5 * directions * like(self.half_widths, x)  # beyond the box
        for _ in range(BISECTIONS):
            middle = (inner + outer) / 2
            inside = self._holds(middle)[:, None]
            inner, outer = torch.where(inside, middle, inner), torch.where(inside, outer, middle)
        return inner

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """The `inner_points` in a random order, so that none comes twice before all have come."""
        return np.resize(rng.permutation(self.inner_points), (n, self.dim))

    def _in_box(self, x: Tensor) -> Tensor:
        return ((like(self.box.lower, x) <= x) & (x <= like(self.box.upper, x))).all(1)

    def _holds(self, x: Tensor) -> Tensor:
        """As `contains`, without any slack."""
        return (self.wall_functions(x) >= 0).all(1) & self._in_box(x)

    def _box_points(self, n: int) -> Tensor:
        """The same n Sobol' points of the box on every call."""
        x, _ = Sampler(self.box, torch.Generator().manual_seed(0)).uniform(n)
        return x

    def _from_unit(self, y: Tensor) -> Tensor:
        return like(self.box.center, y) + y * like(self.half_widths, y)

    def _slopes(self, gradients: Tensor) -> Tensor:
        """The norms (n, m) of gradients (n, m, d) in the units of `to_unit`."""
        norms = (gradients * like(self.half_widths, gradients)).norm(dim=2)
        return torch.where(norms.isfinite(), norms, 0)  # a root has no slope on its wall, and no value beyond

    def _ascend(self, y: Tensor, lower: Tensor, upper: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """`ascend` in the units of `to_unit`, with each wall function divided by its mean slope in the box."""
        half_widths = like(self.half_widths, y)
        _, gradients = inequalities.gradients(self.walls, self._box_points(STARTS))
        slopes = self._slopes(gradients).mean(0).clamp(min=TINY)

        def scaled(y: Tensor) -> tuple[Tensor, Tensor]:
            values, gradients = inequalities.gradients(self.walls, self._from_unit(y))
            return values / slopes, gradients * (half_widths / slopes[:, None])

        return ascend(scaled, y, lower, upper)

    def _find_inside(self, x: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The first point inside on each ascent from x, and the deepest point of all."""
        limit = torch.full_like(x, 1 - SLACK)
        paths, depths = _until_settled(self._ascend(self.to_unit(x), -limit, limit))
        inside = depths > 0
        if not inside.any():
            raise ValueError(
                "walls leave the region empty: no point between lower and upper was found at which all are positive. "
                "Check their signs, or give a tighter box"
            )
        first = paths[inside & (inside.cumsum(0) == 1)]
        deepest = paths.flatten(0, 1)[depths.argmax()]
        return self._from_unit(first).numpy(), self._from_unit(deepest).numpy()

    def _check_smooth(self, x: Tensor) -> None:
        """Raise if a wall function has a jump or a kink in the region. Δc would miss the δ function there."""
        inner = torch.from_numpy(self.starts(3 * SEGMENTS, np.random.default_rng(0)))
        starts, ends = inner[SEGMENTS:], torch.cat([inner[:SEGMENTS], x[:SEGMENTS]])
        for j, wall in enumerate(self.walls):
            points = inequalities.jumps(wall, starts, ends)
            if len(points) and (inside := self.contains(points.numpy())).any():
                raise ValueError(
                    f"walls[{j}] has a jump or a kink at x = {_written(points[inside][0])}, as a comparison, abs or "
                    "minimum makes. List each smooth piece as a function of its own"
                )

    def _check_within_box(self, x: Tensor) -> None:
        """Raise if an ascent just beyond a face finds the walls positive. It starts from x, and from within."""
        inner = self.to_unit(like(self.inner_points, x))
        outermost = inner[torch.stack([inner.argmin(0), inner.argmax(0)], 1).flatten()]  # toward each face in turn
        y = torch.cat([outermost, self.to_unit(x[: STARTS // 2])])
        faces = torch.arange(len(y)) % len(self.box.sides)
        normals = self.box.project_onto_walls(y, faces).normals
        lower = torch.where(normals == 0, SLACK - 1, (1 + SLACK) * normals)
        upper = torch.where(normals == 0, 1 - SLACK, lower)
        for points, depths in self._ascend(y.clamp(lower, upper), lower, upper):
            if depths.max() > 0:
                axis, end = divmod(int(faces[depths.argmax()]), 2)
                where = _written(self._from_unit(points[depths.argmax()]))
                raise ValueError(
                    f"walls leave the region unbounded, or it reaches beyond {('lower', 'upper')[end]}[{axis}]: all "
                    f"are positive at x = {where}. The box's faces are not walls, so add a wall or widen the box"
                )

    @torch.no_grad()
    def _digest(self) -> list[list[float]]:
        """For each wall its values at a few fixed points, and a mean over many, which notices a local change."""
        values = self.wall_functions(self._box_points(DIGEST_POINTS))
        values = torch.where(values.isfinite(), values, 0)  # outside the region a function need not be defined
        means = torch.linspace(0, 2, DIGEST_POINTS, dtype=values.dtype) @ values.abs() / DIGEST_POINTS
        rows = torch.vstack([values[:DIGEST_VALUES], means]).T.tolist()
        return [[float(f"{number:.{DIGEST_DIGITS}g}") for number in row] for row in rows]


def _until_settled(ascent: Iterator[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """The points (steps, n, d) and depths (steps, n), until all are inside and at least half as deep as the deepest."""
    paths, depths = [], []
    for points, depth in ascent:
        paths.append(points)
        depths.append(depth)
        if depth.min() > depth.max() / 2 > 0:
            break
    return torch.stack(paths), torch.stack(depths)


def _written(point: Tensor) -> str:
    return "[" + ", ".join(f"{number:.6g}" for number in point.tolist()) + "]"


class MissingWallsError(ValueError):
    """A result's file holds no code, and so not the walls of its `Region`."""

    def __init__(self, message: str = PASS_THE_PROBLEM) -> None:
        super().__init__(message)


class StoredRegion(Region):
    """Stands in for a `Region` that was read from a file. Whatever needs the walls raises `MissingWallsError`.

    Its arguments are those of `Region.stored`, so `walls` is the functions' digest.
    """

    def __init__(self, walls: ArrayLike, lower: ArrayLike, upper: ArrayLike, center: ArrayLike) -> None:
        self._set_box(lower, upper)
        self.center = checks.array("center", center).reshape(self.dim)
        self.digest = checks.array("walls", walls).reshape(-1, DIGEST_VALUES + 1).tolist()
        self.sides = list(range(len(self.digest)))

    @property
    def walls(self) -> list[Wall]:  # type: ignore[override]
        raise MissingWallsError

    @property
    def inner_points(self) -> np.ndarray:  # type: ignore[override]
        raise MissingWallsError

    def __repr__(self) -> str:
        return super().__repr__().removeprefix("Stored")
