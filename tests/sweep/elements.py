"""The Laplacian on polygons, by scikit-fem's P4 elements on two meshes that are graded toward the corners."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from tests.sweep.levels import Levels, union

DIGITS = (6, 8)  # that the coarse and the fine mesh aim for at a corner
LEAST_EXPONENT = 0.5  # a worse corner gets no more layers than this one, since its cells would vanish in rounding
GAIN = 10  # at least; halving the cells divides P4's error by 256, and the added layers a corner's by 25 or more
ROUNDING = 1e-9  # relative to the highest level; thin cells cost digits
SPARE = 3  # Lanczos finds the copies of a multiple level only once it has gone past it


def star_shaped(vertices: np.ndarray, dirichlet: np.ndarray, count: int) -> Levels:
    """The lowest levels of a polygon (n, 2) that winds anticlockwise around the origin and is all seen from there.

    Side i, from vertex i on, is a Dirichlet wall where `dirichlet` (n,) says so, and otherwise a Neumann wall.
    """
    n = len(vertices)
    following = np.roll(vertices, -1, axis=0)
    fan = np.array([(n, i, (i + 1) % n) for i in range(n)])
    exponents = _corner_exponents(vertices, dirichlet)
    found = []
    for basis, K, M in _coarse_and_fine(np.vstack([vertices, [0, 0]]), fan, exponents, uniform=2):
        fixed = np.zeros(basis.N, dtype=bool)
        for start, end in zip(vertices[dirichlet], following[dirichlet]):
            fixed |= _on_segment(basis, start, end)
        found.append(_lowest(K[~fixed][:, ~fixed], M[~fixed][:, ~fixed], count))
    return _compared(*found)


def regular(sides: int, dirichlet: bool, count: int) -> Levels:
    """The lowest levels of the regular polygon of circumradius 1, from one triangle: centre, mid-side, vertex."""
    angle = math.pi / sides
    corners = np.array([(math.cos(angle), math.sin(angle)), (math.cos(angle), 0), (0, 0)])
    exponents = np.array([sides / (sides - 2)])
    meshes = list(_coarse_and_fine(corners, np.array([(2, 1, 0)]), exponents, uniform=3))

    def sectors() -> Iterator[tuple[Levels, int]]:
        for m in range(sides // 2 + 1):
            found = [_sector(assembled, corners, m * angle, dirichlet, count) for assembled in meshes]
            yield _compared(*found), 1 if 2 * m in (0, sides) else 2

    return union(sectors(), count)


def _sector(assembled: tuple, corners: np.ndarray, phase: float, dirichlet: bool, count: int) -> np.ndarray:
    """The levels of modes a + ib that gain the factor exp(2i · phase) from one side to the next.

    By reflection they are real on the ray to the middle of a side, and have the given phase on the ray to a vertex.
    """
    basis, K, M = assembled
    vertex, middle, centre = corners
    to_middle, to_vertex = _on_segment(basis, centre, middle), _on_segment(basis, centre, vertex)
    fixed = _on_segment(basis, middle, vertex) & dirichlet
    fixed |= to_middle & to_vertex & (phase > 0)
    unit = sparse.identity(basis.N, format="csc")
    real = unit[:, ~fixed & ~to_vertex]
    imaginary = unit[:, ~fixed & ~to_vertex & ~to_middle]
    turned = unit[:, ~fixed & to_vertex]
    P = sparse.bmat([[real, None, math.cos(phase) * turned], [None, imaginary, math.sin(phase) * turned]])
    return _lowest(P.T @ sparse.block_diag([K, K]) @ P, P.T @ sparse.block_diag([M, M]) @ P, count)


def _corner_exponents(vertices: np.ndarray, dirichlet: np.ndarray) -> np.ndarray:
    """ν (n,) in the modes' r^ν at each vertex: π/angle, or half of that where the wall condition changes."""
    dx, dy = (np.roll(vertices, -1, axis=0) - vertices).T
    headings = np.arctan2(dy, dx)
    angles = (np.roll(headings, 1) + math.pi - headings) % (2 * math.pi)
    return math.pi / angles / np.where(dirichlet == np.roll(dirichlet, 1), 1, 2)


def _coarse_and_fine(points: np.ndarray, triangles: np.ndarray, exponents: np.ndarray, uniform: int) -> Iterator[tuple]:
    """The basis, stiffness and mass of each mesh. The first points are corners, where cells of size h err by h^(2ν)."""
    import skfem
    from skfem.models import laplace, mass

    for halvings, digits in enumerate(DIGITS):
        mesh = skfem.MeshTri(points.T.copy(), triangles.T.copy()).refined(uniform)
        layers = digits * math.log2(10) / (2 * np.maximum(exponents, LEAST_EXPONENT)) - uniform
        for layer in range(math.ceil(layers.max())):
            touching = np.isin(mesh.t, np.flatnonzero(layer < layers)).any(0)
            mesh = mesh.refined(np.flatnonzero(touching))
        basis = skfem.Basis(mesh.refined(halvings), skfem.ElementTriP4())
        yield basis, laplace.assemble(basis).tocsr(), mass.assemble(basis).tocsr()


def _on_segment(basis: Any, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Which unknowns (N,) lie on a straight part of the mesh's boundary."""
    facets = basis.mesh.boundary_facets()
    ends = basis.mesh.p[:, basis.mesh.facets[:, facets]]  # (2, 2, facets)
    z = (ends[0] + 1j * ends[1] - complex(*start)) / complex(*(end - start))
    inside = (abs(z.imag) < 1e-13) & (abs(z.real - 0.5) < 0.5 + 1e-13)
    return np.isin(np.arange(basis.N), basis.get_dofs(facets[inside.all(0)]).all())


def _lowest(K: Any, M: Any, count: int) -> np.ndarray:
    """By Lanczos on (K + M)⁻¹M, from a fixed start."""
    factor = splu((K + M).tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(K.shape, factor.solve, dtype=float)
    start = np.random.default_rng(0).random(K.shape[0])
    values = eigsh(K, count + SPARE, M, sigma=-1, OPinv=inverse, v0=start, tol=ROUNDING, return_eigenvectors=False)
    return np.sort(values)[:count]


def _compared(coarse: np.ndarray, fine: np.ndarray) -> Levels:
    return Levels(fine, abs(fine - coarse) / GAIN + ROUNDING * fine[-1])
