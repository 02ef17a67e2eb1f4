"""The constructions and bounds of the paper's theory. No solver imports this module.

A layer (A, b) is the map x ↦ Ax + b. As in the paper, a network's depth counts its layers, the linear output included,
and its width is that of its widest hidden layer.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize

from ritzlib.compendium.gradient_network import (
    MAX_WEIGHTS,
    Layer,
    MixedLayer,
    checked_layers,
    gradient_network,
    gradient_widths,
    refuse_if_huge,
)
from ritzlib.numerics import checks

__all__ = [
    "MAX_WEIGHTS",
    "Layer",
    "MixedLayer",
    "evaluate",
    "gradient_network",
    "gradient_widths",
    "plain_network",
    "pseudo_dimension",
    "sizes",
]

_MAX_DEPTH = 500  # the growth function holds 2^depth, which must stay well within a float
_ABOVE_PSEUDO_DIMENSION = 1e30  # brackets the root for any network that could be built
_MAX_ITERATIONS = 500  # so wide a bracket can need more than Brent's usual hundred steps


def evaluate(layers: Sequence[Layer] | Sequence[MixedLayer], x: np.ndarray) -> np.ndarray:
    """The output (n,) of a network whose hidden layers are ``max(Ax + b, 0) ** powers`` and whose last is linear.

    Parameters
    ----------
    layers : sequence of (A, b) or of (A, b, powers)
        The layers. A hidden layer without powers is ReLU².
    x : ndarray
        The points (n, d).

    Examples
    --------
    >>> import numpy as np
    >>> from ritzlib.compendium import theory
    >>> identity = (np.eye(1), np.zeros(1))
    >>> theory.evaluate([identity, identity], np.array([[-1.0], [3.0]]))  # ReLU²(x)
    array([0., 9.])
    """
    for layer in layers[:-1]:
        A, b = layer[:2]
        powers = layer[2] if len(layer) > 2 else 2
        x = np.maximum(x @ A.T + b, 0) ** powers
    A, b = layers[-1][:2]
    return (x @ A.T + b)[:, 0]


def plain_network(layers: Sequence[Layer]) -> list[Layer]:
    """The layers of a ReLU² network without skips that equals a residual one.

    The skip passes through four units for each v, as 4v = (v + 1)² − (v − 1)². The width grows fivefold.

    Parameters
    ----------
    layers : sequence of (A, b)
        A linear layer, then blocks v ↦ v + ReLU²(Av + b) with square A, then a linear layer with one output.

    Examples
    --------
    >>> import numpy as np
    >>> from ritzlib.compendium import theory
    >>> identity = (np.eye(1), np.zeros(1))
    >>> plain = theory.plain_network([identity, identity, identity])  # x + ReLU²(x)
    >>> theory.evaluate(plain, np.array([[-1.0], [3.0]]))
    array([-1., 12.])
    """
    checked = checked_layers(layers)
    blocks = checked[1:-1]
    if len(checked) < 2 or any(A.shape[0] != A.shape[1] for A, _ in blocks):
        raise ValueError("layers must be a linear layer, square blocks and a linear output")
    # The residual network's state v is never stored. It is an affine map of the newest plain layer.
    state = checked[0]
    width, dim = state[0].shape
    hidden_widths = [5 * width] * len(blocks)
    refuse_if_huge([dim, *hidden_widths, 1])

    plain = []
    for block in blocks:
        plain.append(_block_with_skip(block, state))
        state = _state_after_block(width)
    return [*plain, _compose(checked[-1], state)]


def _compose(outer: Layer, inner: Layer) -> Layer:
    A, b = outer
    V, v = inner
    return A @ V, A @ v + b


def _block_with_skip(block: Layer, state: Layer) -> Layer:
    """The plain layer whose five groups of units have the inputs Av + b, ±(v + 1) and ±(v − 1)."""
    A, b = _compose(block, state)
    V, v = state
    return np.vstack([A, V, -V, V, -V]), np.concatenate([b, v + 1, -v - 1, v - 1, 1 - v])


def _state_after_block(width: int) -> Layer:
    """The map from those five groups to ReLU²(Av + b) + ((v + 1)² − (v − 1)²)/4."""
    return np.kron([1, 0.25, 0.25, -0.25, -0.25], np.eye(width)), np.zeros(width)


def sizes(n: int, d: int, m: float) -> tuple[int, float]:
    """The width W = n^(d/(2d+4m−8)), rounded up, and the penalty ε₁ = n^t with t = (m−2)/(4d+8m−16).

    With these and a fixed depth, the paper's theorem bounds the error by a multiple of n^(−t). It leaves a constant
    factor of each open, and here both are 1.

    Parameters
    ----------
    n : int
        The number of points.
    d : int
        The dimension.
    m : float
        The number of derivatives of the wall. The theorem needs m > max(2, d/2 − 2).

    Examples
    --------
    >>> from ritzlib.compendium import theory
    >>> theory.sizes(2**16, d=2, m=3)
    (16, 2.0)
    """
    n, d, m = checks.integer("n", n), checks.integer("d", d), checks.number("m", m)
    if m <= max(2, d / 2 - 2):
        raise ValueError(f"m must exceed max(2, d/2 − 2) = {max(2, d / 2 - 2):g}, got {m:g}")
    width = n ** (d / (2 * d + 4 * m - 8))
    t = (m - 2) / (4 * d + 8 * m - 16)
    return math.ceil(round(width, 9)), n**t  # or rounding in the power could add a unit


def pseudo_dimension(dim: int, depth: int, width: int) -> int:
    """The bound on the pseudo-dimension of a ReLU–ReLU² network that the appendix's growth function gives.

    It is the largest m with ``2^m ≤ Π 2 (2e m k_i (1 + (i−1) 2^(i−1)) / M_i)^M_i``. The product runs over the layers.
    Layer i has k_i units, and M_i counts the parameters up to and including it.

    Parameters
    ----------
    dim : int
        The dimension d of the input.
    depth : int
        The number of layers, the linear output included. At most 500.
    width : int
        The number of units in each hidden layer.

    Examples
    --------
    >>> from ritzlib.compendium import theory
    >>> theory.pseudo_dimension(2, 2, 3)
    178
    """
    width = checks.integer("width", width)
    depth = checks.integer("depth", depth, most=_MAX_DEPTH)
    dim = checks.integer("dim", dim)
    units = np.array([width] * (depth - 1) + [1], dtype=float)
    inputs = np.r_[dim, units[:-1]]
    parameters = np.cumsum(units * (inputs + 1))
    layers_before = np.arange(depth)
    degrees = 1 + layers_before * 2.0**layers_before
    log_factors = np.log2(2 * math.e * units * degrees / parameters)

    def slack(m: float) -> float:
        """The right side over the left, as a logarithm to base 2."""
        return depth + parameters @ (log_factors + math.log2(m)) - m

    # The slack is concave, so its only root beyond its peak is the largest.
    peak = parameters.sum() / math.log(2)
    return int(optimize.brentq(slack, peak, _ABOVE_PSEUDO_DIMENSION, maxiter=_MAX_ITERATIONS))
