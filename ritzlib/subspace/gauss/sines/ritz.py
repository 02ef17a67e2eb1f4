"""Rayleigh–Ritz over a whole sine layer, with Dirichlet walls by Nitsche's method.

The units do not vanish on a wall. The form is the paper's penalized one, with a term that removes the penalty's bias:

    a(u, u) = ∫ ∇u·A∇u + wu²  +  ∫_Robin αu²  +  ∫_Dirichlet γu² − 2u n·A∇u.

True modes satisfy it for every γ, so γ need only be large enough to keep it definite on the layer (Nitsche, 1971).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from ritzlib.numerics.forms import Forms
from ritzlib.subspace.gauss.sines.layer import SineLayer, blocks
from ritzlib.subspace.gauss.sines.rules import Rule
from ritzlib.subspace.locate.scaling import ScaledProblem

RIDGE = 1e-14  # of the diagonal: about what rounding does to the Gram matrix of nearly dependent units
PENALTY_MARGIN = 10  # γ over the least that keeps the form definite
POWER_STEPS = 8  # enough to find that least γ to well within the margin
INSET = 1e-10  # a coefficient is asked only inside the domain
WALL_ROWS = 512  # wall nodes at a time
LOW_SHARE = 0.02  # of the mass lies where the potential is below the `offset`; its least value may be a pole's
MOST_RIDGES = 20  # each four times the last, up to 0.3% of the diagonal


class WeakForm:
    """The problem on the nodes of a rule. The potential is counted from a low `offset`, so that no digits are lost."""

    def __init__(self, problem: ScaledProblem, rule: Rule) -> None:
        self.rule = rule
        self.forms = forms = Forms.on(problem, rule.x, rule.weights, rule.walls, boundary_penalty=1)
        heights = (forms.potential / forms.mass).numpy()
        self.offset = float(np.quantile(heights, LOW_SHARE, weights=forms.mass.numpy(), method="inverted_cdf"))
        self.potential = forms.mass * torch.from_numpy(heights - self.offset)
        self.dirichlet, self.robin = forms.penalty, forms.robin  # weights on the walls, the latter times α
        inside = problem.domain.nearest(rule.walls.x - INSET * rule.walls.normals)
        self.wall_diffusion = problem.diffusion(inside)
        self._conormals = (rule.walls.normals @ forms.root).T[..., None]

    def traces(self, evaluate: Callable, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """The values u and fluxes n·A∇u (m, k) on the walls, of a layer's `units` or its `combined` modes."""
        u, gradient = evaluate(self.forms.wall_x[rows], self.forms.root, order=1)
        return u, self.wall_diffusion[rows, None] * (self._conormals[:, rows] * gradient).sum(0)

    def inner_matrices(self, u: Tensor, gradient: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """The interior's share of K − offset · M, and M, from values (n, k) and gradients (d, n, k)."""
        flux = self.forms.diffusion[rows, None] * gradient
        stiffness = flux.flatten(0, 1).T @ gradient.flatten(0, 1) + (u.T * self.potential[rows]) @ u
        return stiffness, (u.T * self.forms.mass[rows]) @ u

    def wall_matrix(self, u: Tensor, flux: Tensor, penalty: float, rows: slice = slice(None)) -> Tensor:
        """The walls' share of K, from `traces`."""
        robin, dirichlet = self.robin[rows, None], self.dirichlet[rows, None]
        half = u.T @ ((robin + penalty * dirichlet) / 2 * u - dirichlet * flux)
        return half + half.T

    def pieces(self, evaluate: Callable, units: int, penalty: float) -> Iterator[tuple[Tensor, Tensor]]:
        """K − offset · M and M for the modes of a layer with so many `units`, as small pieces that add up to them."""
        on_walls = self.wall_matrix(*self.traces(evaluate), penalty)
        yield on_walls, torch.zeros_like(on_walls)
        for rows in blocks(len(self.rule.x), units):
            u, gradient = evaluate(self.rule.x[rows], self.forms.root, order=1)
            yield self.inner_matrices(u, gradient, rows)


class Solution(NamedTuple):
    values: np.ndarray  # the modes' Rayleigh quotients on the rule that they were solved on
    penalty: float  # γ


@torch.no_grad()
def solve_layer(layer: SineLayer, form: WeakForm, shift: float) -> Solution:
    """Set `layer.mixing` to the lowest Ritz vectors. `shift` is about the size of their values.

    The units are nearly dependent. They are made orthonormal in the definite part of K + shift · M, with a ridge, and
    only then are the other terms added. The pencil is solved inverted, where the lowest modes are best conditioned.
    """
    size, count = layer.mixing.shape
    positive, negative, mass = _grams(layer, form)
    while True:
        R, ridge = _ridged_cholesky(positive + shift * mass)
        walls, penalty = _wall_terms(layer, form, R)
        stiffness = np.eye(size) + walls
        if negative.any():
            stiffness -= _reduced(negative, R)
        S, failed = linalg.lapack.dpotrf(stiffness)
        if not failed:
            break
        shift *= 4  # a narrow well, or a Robin wall with α < 0, holds a mode far below the offset
    lost_mass = ridge * mass.diagonal()  # keeps rounding errors from passing for modes
    inverse = _reduced(_reduced(mass - np.diag(lost_mass), R), S)
    mu, vectors = linalg.eigh(inverse, lower=False, subset_by_index=(size - count, size - 1))
    shifted = 1 / abs(mu[::-1])
    C = linalg.solve_triangular(R, linalg.solve_triangular(S, vectors[:, ::-1] * np.sqrt(shifted)))
    layer.mixing = torch.from_numpy(C).contiguous()
    # The true quotients are without the two ridges.
    added_stiffness = ridge * (positive.diagonal() + shift * mass.diagonal())
    quotients = (shifted - added_stiffness @ C**2) / (1 + lost_mass @ C**2)
    return Solution(quotients - shift + form.offset, penalty)


def _grams(layer: SineLayer, form: WeakForm) -> list[np.ndarray]:
    """∫ ∇φ·A∇φ + w₊φφ, ∫ w₋φφ and ∫ ρφφ for the units φ, where w₊ − w₋ is the potential above the offset."""
    forms, size = form.forms, len(layer.phases)
    positive, negative, mass = grams = [np.zeros((size, size), order="F") for _ in range(3)]
    for rows in blocks(len(forms.x), size):
        value, gradient = layer.units(forms.x[rows], forms.root, order=1)
        _add_squares(mass, value, forms.mass[rows])
        _add_squares(positive, gradient, forms.diffusion[rows])
        _add_squares(positive, value, form.potential[rows].clamp_min(0))
        _add_squares(negative, value, (-form.potential[rows]).clamp_min(0))
    return [gram + np.triu(gram, 1).T for gram in grams]


def _add_squares(gram: np.ndarray, values: Tensor, weights: Tensor) -> None:
    """Add Σ weight · vvᵀ, over the rows v of `values` (..., n, units), to the upper triangle."""
    if weights.any():
        rows = (weights.sqrt()[:, None] * values).flatten(0, -2)
        linalg.blas.dsyrk(1.0, rows.numpy().T, beta=1.0, c=gram, overwrite_c=True)


def _ridged_cholesky(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """R with RᵀR = gram + ridge · diag(gram), and the smallest ridge for which it exists."""
    for ridge in RIDGE * 4.0 ** np.arange(MOST_RIDGES):
        R, failed = linalg.lapack.dpotrf(gram + np.diag(ridge * gram.diagonal() + 1e-300))
        if not failed:
            return R, ridge
    raise ValueError("the coefficients are too large to integrate in float64")


def _reduced(matrix: np.ndarray, R: np.ndarray) -> np.ndarray:
    """R⁻ᵀ matrix R⁻¹. Only the upper triangles count."""
    return linalg.lapack.dsygst(matrix, R)[0]


def _wall_terms(layer: SineLayer, form: WeakForm, R: np.ndarray) -> tuple[np.ndarray, float]:
    """The walls' share of K for the orthonormal units φR⁻¹, and its γ."""
    pieces = [slice(start, start + WALL_ROWS) for start in range(0, len(form.robin), WALL_ROWS)]
    u, flux = torch.empty(2, len(form.robin), len(R), dtype=torch.float64)
    for rows in pieces:
        for table, trace in zip((u, flux), form.traces(layer.units, rows)):
            table[rows] = torch.from_numpy(linalg.solve_triangular(R, trace.numpy().T, trans="T").T)
    penalty = PENALTY_MARGIN * _trace_constant(form, flux)
    matrix = np.zeros_like(R)
    for rows in pieces:
        matrix += form.wall_matrix(u[rows], flux[rows], penalty, rows).numpy()
    return matrix, penalty


def _trace_constant(form: WeakForm, flux: Tensor) -> float:
    """The largest ∫_Dirichlet (n·A∇u)² for unit energy, by the power method on orthonormal units' `flux`.

    In it A counts as at least its mean, 1, so that a wall on which A is tiny still holds.
    """
    scaled = flux * (form.dirichlet.sqrt() / form.wall_diffusion.clamp_max(1))[:, None]
    vector = scaled[scaled.norm(dim=1).argmax()]
    for _ in range(POWER_STEPS):
        vector = scaled.T @ (scaled @ torch.nn.functional.normalize(vector, dim=0))
    return float(vector.norm())
