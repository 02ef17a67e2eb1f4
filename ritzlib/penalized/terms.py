"""The paper's loss, term by term. Notebook 1 shows that its minimiser is the k-th eigenfunction.

    L_k(u) = ½ a(u,u) + (ε₂/4) [ (‖u‖² − 1)² + 2 Σ_{i<k} ⟨u, ξ_i/‖ξ_i‖⟩² ]
    a(u,u) = ∫ ∇u·A∇u + ∫ w u² + ε₁ ∫_∂Ω u²

The problem is −div(A∇u) + wu = λρu, and ‖·‖ and ⟨·,·⟩ have the weight ρ.
Training may take w − shift·ρ for w, which moves all eigenvalues alike and no eigenfunction.
A function is given by its values `u` (n,) and gradients `grad` (n, d) at the interior points of `forms`, and by its
values `on_wall` (m,) at the boundary points.
"""

from collections.abc import Sequence

from torch import Tensor

from ritzlib.numerics.forms import Forms


def paper_loss(energy: Tensor, norm: Tensor, overlaps: Tensor, eps2: float) -> Tensor:
    """L_k, from `energy` = a(u,u), `norm` = ‖u‖² and the `overlaps` ⟨u, ξ_i/‖ξ_i‖⟩ (k − 1,)."""
    normalisation = (norm - 1) ** 2
    orthogonality = overlaps.square().sum()
    return energy / 2 + eps2 / 4 * (normalisation + 2 * orthogonality)


def integrals(
    forms: Forms, u: Tensor, grad: Tensor, on_wall: Tensor, earlier: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """a(u,u), ‖u‖² = ∫ρu², and the overlaps (k − 1,) of u with the `earlier` functions."""
    energy = gradient_term(forms, grad).sum() + potential_term(forms, u) + boundary_term(forms, on_wall)
    weighted = forms.mass * u
    overlaps = u.new_zeros(len(earlier))
    for i, xi in enumerate(earlier):
        overlaps[i] = weighted @ xi
    return energy, weighted @ u, overlaps


def gradient_term(forms: Forms, grad: Tensor) -> Tensor:
    """Each point's share (n,) of ∫ ∇u·A∇u."""
    return forms.diffusion * (grad @ forms.root).square().sum(1)


def potential_term(forms: Forms, u: Tensor) -> Tensor:
    """∫ w u²"""
    return forms.potential @ u.square()


def boundary_term(forms: Forms, on_wall: Tensor) -> Tensor:
    """ε₁ ∫ u² over the Dirichlet walls, and α ∫ u² over any Robin walls."""
    return (forms.penalty + forms.robin) @ on_wall.square()


def loss(
    forms: Forms, u: Tensor, grad: Tensor, on_wall: Tensor, earlier: Sequence[Tensor], eps2: float, shift: float = 0
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The penalised energy L_k(u) on a batch of points, for a training loop of your own.

    Parameters
    ----------
    forms : Forms
        The points and their weights, with ε₁.
    u, grad, on_wall : Tensor (n,), (n, d) and (m,)
        The function's values and gradients inside, and its values on the boundary.
    earlier : list of Tensor (n,)
        The values of the ξ_i/‖ξ_i‖.
    eps2 : float
        ε₂, the weight of normalisation and orthogonality.
    shift : float, default 0
        The level from which the potential is measured. It moves all eigenvalues alike.

    Returns
    -------
    L, a(u,u), ‖u‖², and each point's share (n,) of the gradient term.

    Examples
    --------
    For u = 1 on the unit interval only the boundary term is left, ε₁ (1² + 1²) / 2:

    >>> import torch
    >>> import ritzlib as rl
    >>> from ritzlib.numerics.sampling import Sampler
    >>> sampler = Sampler(rl.Box([0], [1]), torch.Generator())
    >>> forms = Forms.on(rl.Problem(sampler.domain), *sampler.uniform(8), sampler.walls(8), boundary_penalty=5)
    >>> one = torch.ones(8, dtype=torch.float64)
    >>> float(loss(forms, one, 0 * forms.x, one, earlier=[], eps2=100)[0])
    5.0
    """
    grad = forms.with_drift(u, grad)
    energy, norm, overlaps = integrals(forms, u, grad, on_wall, earlier)
    return paper_loss(energy - shift * norm, norm, overlaps, eps2), energy, norm, gradient_term(forms, grad)
