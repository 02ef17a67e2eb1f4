"""Integrals over the modes' density, and points from it: by cubature up to three dimensions, by Monte Carlo above."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ritzlib.problem.coefficient import Coefficient
from ritzlib.problem.domain import MAX_GAUSS_DIM
from ritzlib.result import cubature, monte_carlo
from ritzlib.result.density import TINY, Density, Integrals, Rule
from ritzlib.result.doubts import Doubt


class WeightedPoints(NamedTuple):
    """Random points (n, d), and weights (n, columns) with Σ weight · f(x) ≈ ∫ρ f u_j² for each mode."""

    x: np.ndarray
    weights: np.ndarray
    doubts: list[Doubt]


def integrate(density: Density, f: Coefficient, tol: float, seed: int) -> Integrals:
    """The integrals of f. A cubature aims at `tol` times f's standard deviation; Monte Carlo has a fixed size."""
    if density.dim > MAX_GAUSS_DIM:
        return monte_carlo.integrate(density, f, seed)
    return cubature.integrate(density, f, tol)


def sample(density: Density, n: int, seed: int) -> tuple[np.ndarray, list[Doubt]]:
    """Points (n, d) from the density, and the reasons not to trust them."""
    if density.dim > MAX_GAUSS_DIM:
        return monte_carlo.sample(density, n, seed)
    return cubature.sample(density, n, seed)


def quadrature_rule(density: Density, n: int, seed: int) -> Rule:
    """At least about n points, for integrands that are small where the density is."""
    if density.dim > MAX_GAUSS_DIM:
        return monte_carlo.rule(density, n, seed, normalised=True)
    return cubature.gauss_rule(density, n)


def weighted_points(density: Density, n: int) -> WeightedPoints:
    """About n points inside the domain, for histograms and rough means."""
    if density.dim > MAX_GAUSS_DIM:
        x, log_weights, doubts = monte_carlo.rule(density, n, seed=0)
    else:
        x, log_weights, doubts = cubature.random_rule(density, n)
    log_p, v = density.at(x)
    inside = log_p > -np.inf
    weights = softmax(log_p[inside] + log_weights[inside])[:, None] * v[inside] ** 2
    return WeightedPoints(x[inside], weights / (weights.sum(0) + TINY), doubts)
