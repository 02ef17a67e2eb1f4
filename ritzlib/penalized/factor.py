"""The limit ε₁ → ∞, which is not in the paper: the trial function is u = c·g, where g is the network and the factor c
vanishes on the Dirichlet walls. Guo and Ming (arXiv:2408.13511) also put such a factor in place of the penalty.

Everything that depends on c goes into the points' weights. The loss, the training and the error bars then work on g.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import Walls
from ritzlib.numerics.tensors import like
from ritzlib.problem import Domain, Problem


def factor(domain: Domain, dirichlet: np.ndarray, x: Tensor) -> Tensor:
    """c (n,) at the points x (n, d): the product of the Dirichlet sides' wall functions, such as Π(1 − y_i²)."""
    return torch.where(like(dirichlet, x) > 0, domain.wall_functions(x), 1).prod(1)


def forms_with_factor(problem: Problem, x: Tensor, weights: Tensor, walls: Walls) -> Forms:
    """The forms a(cg, ch) and (cg, ch) on these points, as forms of g and h.

    With F = ∇c/c, the product rule gives ∇u = c(∇g + gF). Where A is constant, integration by parts gives

        ∫ ∇u·A∇u = ∫ c² (∇g·A∇g − g² div(A∇c)/c) + ∫_∂Ω c² g² n·AF.

    The integral is the same, but its sample mean is far less noisy: the steep slopes of c at the walls are gone.
    """
    domain, dirichlet, A = problem.domain, problem.dirichlet, problem.matrix
    weights = weights * factor(domain, dirichlet, x) ** 2
    on_other_wall = like(~dirichlet, x)[walls.sides]
    wall_weights = walls.weights * on_other_wall * factor(domain, dirichlet, walls.x) ** 2
    forms = Forms.on(problem, x, weights, walls._replace(weights=wall_weights), boundary_penalty=0)

    F, laplacian_over_c = domain.cutoff_derivatives(x, dirichlet, A)
    if problem.diffusion.constant is None:  # integration by parts would need the derivative of a black box
        return replace(forms, drift=F)
    wall_F, _ = domain.cutoff_derivatives(walls.x, dirichlet, A)
    flux = problem.diffusion.constant * wall_weights * (walls.normals @ like(A, x) * wall_F).sum(1)
    return replace(forms, potential=forms.potential - forms.diffusion * laplacian_over_c, robin=forms.robin + flux)
