"""Forward-mode differentiation to second order, so that one pass through the network applies the operator.

A *jet* is a function together with its derivatives: here its gradient and its Laplacian.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like


class Jet(NamedTuple):
    """m functions at n points: values (m, n), gradients (d, m, n) and Laplacians (m, n).

    The Laplacian is div(A∇) for a constant matrix A, and the gradient is taken in a frame in which A is the identity.
    So the usual rules hold. The points come last, which makes every elementwise loop long and contiguous.
    """

    value: Tensor
    gradient: Tensor
    laplacian: Tensor

    def plus(self, weights: Tensor, other: "Jet") -> "Jet":
        """self + weights @ other, for weights (m, other's m)."""
        stacked = weights.expand(len(self.gradient), -1, -1)
        return Jet(
            torch.addmm(self.value, weights, other.value),
            torch.baddbmm(self.gradient, stacked, other.gradient),
            torch.addmm(self.laplacian, weights, other.laplacian),
        )

    def affine(self, weights: Tensor) -> "Jet":
        """bias + matrix @ self, where the bias is the first column of the `weights`."""
        bias, matrix = weights[:, :1], weights[:, 1:]
        gradient = torch.bmm(matrix.expand(len(self.gradient), -1, -1), self.gradient)
        return Jet(torch.addmm(bias, matrix, self.value), gradient, matrix @ self.laplacian)

    def gated(self) -> "Jet":
        """a · tanh(b), where a is the first half of the functions and b the second.

        With t = tanh b and t' = 1 − t², the Laplacian is t Δa + t' (a Δb + 2 (∇a − a t ∇b)·∇b).
        """
        (a, b), (grad_a, grad_b), (lap_a, lap_b) = (part.chunk(2, -2) for part in self)
        t = b.tanh()
        value, dt = a * t, 1 - t * t
        cross = torch.addcmul(grad_a, value, grad_b, value=-1).mul_(grad_b).sum(0)
        gradient = (t * grad_a).addcmul_(a * dt, grad_b)
        return Jet(value, gradient, t * lap_a + dt * torch.addcmul(2 * cross, a, lap_b))


def gated(z: Tensor) -> Tensor:
    """The values of `Jet.gated`."""
    a, b = z.chunk(2)
    return a * b.tanh()


class Metric:
    """Turns derivatives into those of a `Jet`, for a well's coordinates s, where x = center + s @ axes.

    `matrix` is A in these coordinates, and `scales` are the roots of its diagonal. A jet's gradient is R times the
    derivatives along s, for the Cholesky factor with RᵀR = `matrix`. If the axes are `orthogonal`, R is diagonal.
    """

    def __init__(self, A: np.ndarray, axes: np.ndarray) -> None:
        inverse = np.linalg.inv(axes)
        self.matrix = inverse.T @ A @ inverse
        self.scales = np.sqrt(self.matrix.diagonal())
        self._from_axes = np.linalg.cholesky(self.matrix / np.outer(self.scales, self.scales)).T
        self._from_x = self._from_axes * self.scales @ axes
        self.orthogonal = np.allclose(self._from_axes, np.eye(len(A)), atol=1e-9)

    def from_axes(self, derivatives: Tensor) -> Tensor:
        """The gradient (d, ...), from the derivatives (d, ...) along s, each already multiplied by its scale."""
        return derivatives if self.orthogonal else torch.tensordot(like(self._from_axes, derivatives), derivatives, 1)

    def from_x(self, derivatives: Tensor) -> Tensor:
        """The gradient (d, ...), from the derivatives (d, ...) along x."""
        return torch.tensordot(like(self._from_x, derivatives), derivatives, 1)


class Terms(NamedTuple):
    """The coefficients of an operator v ↦ exp(log_scale) · (reaction · v + drift · ∇v − diffusion · Δv) at n points.

    `drift` is (d, n), and the others are (n,). In `apply`, `log_scale` may have a row for each envelope.
    """

    log_scale: Tensor
    reaction: Tensor
    drift: Tensor
    diffusion: Tensor

    def apply(self, J: Jet, f: Jet) -> tuple[Tensor, Tensor]:
        """exp(log_scale) v_j and the image of v_j = Σ_m exp(J_m) f_mj, each (count, n). The rows of f go m by m.

        Since Δ(eᴶf) = eᴶ (Δf + 2∇J·∇f + (ΔJ + ‖∇J‖²) f), each envelope gives a new reaction and drift on f.
        """
        a, drift = self.diffusion, self.drift[:, None]
        reaction = self.reaction + ((drift - a * J.gradient) * J.gradient).sum(0) - a * J.laplacian
        drift = drift - 2 * a * J.gradient
        value, gradient, laplacian = (part.unflatten(-2, (len(J.value), -1)) for part in f)
        image = reaction[:, None] * value + (drift[:, :, None] * gradient).sum(0) - a * laplacian
        envelopes = (J.value + self.log_scale).exp()[:, None]
        return (envelopes * value).sum(0), (envelopes * image).sum(0)
