"""A user's own loss in place of the paper's, and its check."""

from collections.abc import Callable

import torch
from torch import Tensor

from ritzlib.numerics.tensors import seeded

Loss = Callable[[Tensor, Tensor, Tensor, float], Tensor]  # of the energy, the squared norm, the overlaps and ε₂


def check_loss(loss: Loss, k: int, device: torch.device) -> None:
    """Refuse a loss that does not give one finite number, with a gradient, for each of the k networks."""
    for earlier in range(k):
        energy, norm, overlaps = (
            torch.tensor(value, dtype=torch.float64, device=device, requires_grad=True)
            for value in (2.0, 0.9, [0.1] * earlier)
        )
        try:
            with seeded(0, device=device):
                L = loss(energy, norm, overlaps, 10.0)
        except Exception as error:
            raise ValueError(f"loss(energy, norm, overlaps, eps2) failed on {earlier} overlaps: {error!r}") from error
        if not isinstance(L, torch.Tensor) or L.numel() != 1 or not L.isfinite():
            raise ValueError(f"loss must return one finite number as a tensor, not {L!r:.80} ({earlier} overlaps)")
        if not L.requires_grad:
            raise ValueError("loss must be computed from its arguments by torch, so that autograd can differentiate it")
