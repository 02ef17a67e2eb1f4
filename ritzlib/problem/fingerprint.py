"""A few numbers that tell a coefficient from others: weighted means of arsinh(value/unit) over fixed points.

The points lie in the box where the modes live, and around it. The box and the unit are kept with the means, and a
comparison evaluates the other coefficient at the same points, in the same unit.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.problem.coefficient import Coefficient
from ritzlib.problem.domain import Domain

POINTS = 2**14  # in each set
OCTAVES = 8  # on an unbounded domain, the outer points reach 2^8 times as far as the box
AGREEMENT = 1e-7  # a constant that was rounded to float32 is still the same
SATURATION = 1e20  # in units; above it a wall is as good as infinite
UNDEFINED = -100.0  # stands for NaN, and is below the arsinh of every value


def point_sets(domain: Domain, box: Any) -> list[Tensor]:
    """Fixed points (n, d) of the domain: a set in the `box` (2, d), if there is one, and a set that reaches farther."""
    rng = np.random.default_rng(0)
    t = rng.random((POINTS, domain.chart_dim))
    if box is None:
        return [domain.chart(torch.from_numpy(t))[0]]
    lower, upper = np.array(box)
    center, offsets = (lower + upper) / 2, (t[:, : domain.dim] - 0.5) * (upper - lower)
    # In high dimension, uniform points would all lie far from the centre.
    shrinkage = rng.random((3, POINTS, 1)).prod(0)
    shrinkage[::2] = 1
    inner = _inside(domain, center + shrinkage * offsets)
    if domain.bounded:
        outer = domain.chart(torch.from_numpy(t))[0]
    else:
        outer = _inside(domain, center + np.ldexp(offsets, rng.integers(1, OCTAVES + 1, (POINTS, 1), np.int32)))
    return [x for x in (inner, outer) if len(x)]


def typical_size(coefficient: Coefficient, x: Tensor) -> float:
    """The median size of the values that are finite and not zero."""
    sizes = coefficient.unchecked(x).abs()
    sizes = sizes[sizes.isfinite() & (sizes > 0)]
    return float(sizes.median()) if len(sizes) else 1.0


def summary(coefficient: Coefficient, unit: float, sets: list[Tensor]) -> dict[str, Any]:
    """Three `means` for each set of points, with the `unit` and the coefficient's `rounding`."""
    means = [_means(_compressed(coefficient, unit, x)).tolist() for x in sets]
    return {"unit": unit, "means": means, "rounding": coefficient.rounding}


def agrees(coefficient: Coefficient, stored: dict[str, Any], sets: list[Tensor]) -> bool:
    """Whether the coefficient has the `stored` summary, to within the rounding of both."""
    found = summary(coefficient, stored["unit"], sets)
    rounding = max(found["rounding"], stored["rounding"])
    tolerance = max(AGREEMENT, 30 * rounding)
    if found["rounding"] == stored["rounding"]:
        return np.allclose(found["means"], stored["means"], rtol=0, atol=tolerance)
    # The coarser type rounds the coordinates too, and far out it overflows sooner, so only the first set counts.
    tolerance += _sensitivity(coefficient, stored["unit"], sets[0], rounding)
    return np.allclose(found["means"][0], stored["means"][0], rtol=0, atol=tolerance)


def _inside(domain: Domain, x: np.ndarray) -> Tensor:
    return torch.from_numpy(x[domain.contains(x)])


def _compressed(coefficient: Coefficient, unit: float, x: Tensor) -> np.ndarray:
    """arsinh(value/unit), in which no one point outweighs all. Infinity is a hard wall, and NaN an overflow far out."""
    ratios = (coefficient.unchecked(x) / unit).clamp(-SATURATION, SATURATION).numpy()
    return np.where(np.isnan(ratios), UNDEFINED, np.arcsinh(ratios))


def _means(values: np.ndarray) -> np.ndarray:
    """With random weights, so that it matters which point has which value."""
    weights = 2 * np.random.default_rng(1).random((3, len(values)))
    return (weights * values).mean(1)


def _sensitivity(coefficient: Coefficient, unit: float, x: Tensor, error: float) -> float:
    """How far the means can move if the coordinates have this relative error."""
    shifts = error * x * torch.from_numpy(np.random.default_rng(2).choice([-1.0, 1.0], x.shape))
    changes = _compressed(coefficient, unit, x + shifts) - _compressed(coefficient, unit, x - shifts)
    return float(_means(abs(changes)).max())
