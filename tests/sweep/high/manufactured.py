"""Problems made to have the ground state u = exp(−S). It is positive, and so the lowest; no other level is known."""

import math

import numpy as np
from numpy.random import Generator

from tests.sweep.chance import pick, some_rotation
from tests.sweep.high.lattices import torus
from tests.sweep.levels import closed_form
from tests.sweep.model import Model
from tests.sweep.separable import place_space


def in_space(rng: Generator, dim: int) -> Model:
    """S = ½ x·Kx + Σ a_m log cosh(b_m·x + c_m), with 2d unit vectors b_m. Then w = ‖∇S‖² − ΔS + λ, for λ = tr K."""
    rotation = some_rotation(rng, dim)
    K = rotation * 2 ** rng.uniform(-0.7, 0.7, dim) @ rotation.T
    b = rng.normal(size=(dim, 2 * dim))
    b /= np.linalg.norm(b, axis=0)
    a = rng.uniform(-0.3, 0.8, 2 * dim)
    c = pick(rng, (0, 1)) * rng.normal(size=2 * dim)

    def w(x: np.ndarray) -> np.ndarray:
        slopes = np.tanh(x @ b + c)
        grad_S = x @ K + (a * slopes) @ b.T
        return (grad_S**2).sum(1) - (1 - slopes**2) @ a

    return Model(dim, place_space, lambda count: closed_form([K.trace()]), w)


def on_torus(rng: Generator, dim: int) -> Model:
    """S = Σ a_m cos(b_m·x + c_m), with a wave for each site and each bond of a ring.

    A and ρ are the exponentials of two of those waves, and w = A(‖∇S‖² − ΔS) − ∇A·∇S + λρ, for λ = d.
    """
    sites = np.eye(dim)
    b = np.hstack([sites, sites - np.roll(sites, 1, axis=0)])
    a, c = rng.uniform(0.15, 0.5, 2 * dim), rng.uniform(0, 2 * math.pi, 2 * dim)
    in_A, in_rho = rng.uniform(0.2, 0.7, 2)

    def A(x: np.ndarray) -> np.ndarray:
        return np.exp(in_A * np.cos(x @ b[:, -1] + c[-1]))

    def rho(x: np.ndarray) -> np.ndarray:
        return np.exp(in_rho * np.cos(x @ b[:, -2] + c[-2]))

    def w(x: np.ndarray) -> np.ndarray:
        phases = x @ b + c
        sines = np.sin(phases)
        grad_S = -(a * sines) @ b.T
        laplacian_S = -np.cos(phases) @ (a * (b**2).sum(0))
        drift = -in_A * sines[:, -1] * (grad_S @ b[:, -1])  # ∇A·∇S/A
        return A(x) * ((grad_S**2).sum(1) - laplacian_S - drift) + dim * rho(x)

    place, walls = torus(dim)
    return Model(dim, place, lambda count: closed_form([dim]), w, A, rho, walls)
