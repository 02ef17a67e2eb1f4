"""Rayleigh–Ritz for the residual estimator K = UᵀHU, which on a sample is not symmetric.

If U spans an eigenspace, then K = MΛ on any sample. So M⁻¹K has the exact eigenvalues, but a symmetrised K has not.
"""

import torch
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz

TURNS = 5  # each divides the share of a poor function in a good one by about the root of the number of points


def schur_pairs(K: Tensor, M: Tensor, turns: int = TURNS, at_least: int = 0) -> tuple[Tensor, Tensor]:
    """Values (m,) and vectors C (n, m) with CᵀMC = 1, for which CᵀKC is nearly upper triangular.

    Each of the `turns` diagonalises the lower triangle, in which two functions couple through the lower one's residual.
    Nearly dependent combinations are left out. Raises `FloatingPointError` unless `at_least` so many remain.
    """
    if not (K + M).isfinite().all():
        raise FloatingPointError("the functions or their derivatives overflow, or are NaN")
    values, C = rayleigh_ritz(K, M)
    if len(values) < at_least:
        raise FloatingPointError(f"the functions span only {len(values)} of k = {at_least} modes")
    for _ in range(turns):
        values, turn = torch.linalg.eigh(C.T @ K @ C, UPLO="L")
        C = C @ turn
    return values, C
