"""The eigenvalue's estimate in the course of training."""

import numpy as np
import torch
from torch import Tensor

ROWS = 100  # the intervals of steps over which it is averaged


class History:
    """`sums` (k, ROWS, 4) holds, for each network and interval: Σ a(u,u) and Σ ‖u‖² over the batches, their number,
    and the last step."""

    def __init__(self, k: int, device: torch.device) -> None:
        self.sums = torch.zeros(k, ROWS, 4, dtype=torch.float64, device=device)

    def add(self, j: int, step: int, steps: int, energy: Tensor, norm: Tensor) -> None:
        row = self.sums[j, step * ROWS // steps]
        row[:3] += torch.stack([energy, norm, torch.ones_like(norm)])
        row[3].fill_(step + 1)  # an assignment would copy the number to a GPU

    def latest(self) -> np.ndarray:
        """Each network's eigenvalue over its latest interval, or NaN if it has not begun."""
        sums = self.sums.cpu()
        rows = sums[range(len(sums)), sums[..., 3].argmax(1)]
        return (rows[:, 0] / rows[:, 1]).numpy()

    def as_arrays(self) -> dict[str, np.ndarray]:
        """`Result.history`: arrays (rows, k) of the step, the eigenvalue and ‖ξ‖²."""
        used = self.sums[..., 2].any(0)
        energy, norm, count, step = self.sums[:, used].permute(2, 1, 0).cpu()
        return {"step": step.numpy(), "eigenvalues": (energy / norm).numpy(), "norms": (norm / count).numpy()}
