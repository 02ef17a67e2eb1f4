"""Rayleigh–Ritz for the estimator K = UᵀHU, which on a sample is not symmetric.

If U spans an eigenspace, then K = MΛ on any sample. So M⁻¹K has the exact eigenvalues, but a symmetrised K has not.
"""

import torch
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz

SWEEPS = 5  # each divides the share of a poor function in a good one by about the root of the number of points


def schur_pairs(K: Tensor, M: Tensor, sweeps: int = SWEEPS, at_least: int = 0) -> tuple[Tensor, Tensor]:
    """Ritz values (r,) and vectors C (m, r) with CᵀMC = 1, for which CᵀKC is nearly upper triangular: a Schur form.

    It starts from the pairs of the symmetrised K. Each sweep then diagonalises the symmetric matrix that has CᵀKC's
    lower triangle. That holds (u_i, Hu_j) for i > j, so a poor function passes no noise down to a good, lower one.
    Nearly dependent combinations are left out. Raises `FloatingPointError` unless `at_least` so many remain.
    """
    if not (K + M).isfinite().all():
        raise FloatingPointError("the functions or their derivatives overflow, or are NaN")
    values, C = rayleigh_ritz(K, M)
    if len(values) < at_least:
        raise FloatingPointError(f"the functions span only {len(values)} of k = {at_least} modes")
    for _ in range(sweeps):
        values, rotation = torch.linalg.eigh(C.T @ K @ C, UPLO="L")
        C = C @ rotation
    return values, C
