"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., 2024, arXiv:2409.11321)."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


class Soap(Optimizer):
    """For a weight matrix with gradient G, run Adam on Q_Lᵀ G Q_R and rotate its step back.

    Q_L and Q_R are the eigenvectors of the running means L of GGᵀ and R of GᵀG. A vector counts as a matrix of one
    row, and a tensor of higher order as a stack of matrices. The first step only sets up the bases. A gradient
    that is not finite makes the weights NaN, as in Adam, so that the caller sees that training has diverged.

    Parameters
    ----------
    parameters : iterable of Tensor, or of dict
        As for any torch optimiser.
    lr : float
        The learning rate.
    beta1 : float, default 0.95
        The decay of the gradient's running mean.
    beta2 : float, default 0.99
        The decay of the running means of its square, of L and of R.

    Examples
    --------
    >>> x = torch.zeros(3, requires_grad=True)
    >>> optimizer = Soap([x], lr=0.02)
    >>> for _ in range(300):
    ...     optimizer.zero_grad()
    ...     (x - 1).square().sum().backward()
    ...     optimizer.step()
    >>> bool((x - 1).norm() < 0.1)
    True
    """

    # torch wraps these two for its compiler, whose import takes longer than a small solve.
    add_param_group = inspect.unwrap(Optimizer.add_param_group)
    zero_grad = inspect.unwrap(Optimizer.zero_grad)

    def __init__(self, parameters: Iterable[Any], lr: float, beta1: float = 0.95, beta2: float = 0.99) -> None:
        super().__init__(parameters, {"lr": lr, "beta1": beta1, "beta2": beta2})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        """Take one step. A `closure` computes the gradients first, and its loss is returned."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        _update(parameter, self.state[parameter], group["lr"], group["beta1"], group["beta2"])
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also reads the checkpoints of format 1, which hold one count of steps and a list of states."""
        if "param_groups" not in state_dict:
            states = [state | {"step": state_dict["steps"]} for state in state_dict["state"]]
            state_dict = self.state_dict() | {"state": dict(enumerate(states))}
        super().load_state_dict(state_dict)


def _update(parameter: Tensor, state: dict[str, Any], lr: float, beta1: float, beta2: float) -> None:
    """One step for one parameter. The `state` holds Adam's two moments in the rotated basis, L, R, Q_L and Q_R."""
    assert parameter.grad is not None
    G = parameter.grad
    if G.ndim < 2:
        G, parameter = G.view(1, -1), parameter.view(1, -1)
    if not state:
        state.update(_first_state(G))
        return
    state["step"] += 1
    step, QL, QR = state["step"], state["QL"], state["QR"]

    rotated = QL.mT @ G @ QR
    state["mean"].lerp_(rotated, 1 - beta1)
    state["square"].lerp_(rotated.square_(), 1 - beta2)
    direction = state["mean"] * state["square"].add(1e-24).rsqrt_()
    unbiased_rate = lr * (1 - beta2**step) ** 0.5 / (1 - beta1**step)
    parameter.sub_(QL @ direction @ QR.mT, alpha=unbiased_rate)

    # On small layers the cost is the number of calls. The bases change slowly, so they are updated less often.
    if step % 2:
        state["L"].lerp_(G @ G.mT, 2 * (1 - beta2))
        state["R"].lerp_(G.mT @ G, 2 * (1 - beta2))
    if step % (10 if step < 200 else 40) == 0:
        _update_bases(state)


def _first_state(G: Tensor) -> dict[str, Any]:
    L, R = G @ G.mT, G.mT @ G
    moments = {"mean": torch.zeros_like(G), "square": torch.zeros_like(G)}
    return {"step": 0, "L": L / 100, "R": R / 100, "QL": _eigenvectors(L), "QR": _eigenvectors(R), **moments}


def _eigenvectors(C: Tensor) -> Tensor:
    """As columns, the largest eigenvalue's first. A tiny diagonal splits equal ones reproducibly."""
    finite = C.isfinite().all()  # eigh would raise otherwise, and an `if` would wait for the GPU
    exact = torch.where(finite, C.double(), 0)
    ramp = torch.linspace(0, 1e-9, C.shape[-1], dtype=exact.dtype, device=C.device).diag()
    vectors = torch.linalg.eigh(exact + ramp * exact.amax((-1, -2), keepdim=True)).eigenvectors
    return torch.where(finite, vectors, torch.nan).flip(-1).to(C)


def _update_bases(state: dict[str, Any]) -> None:
    """Bring Q_L and Q_R closer to the eigenvectors of L and R, and carry Adam's moments along."""
    mean = state["QL"] @ state["mean"] @ state["QR"].mT
    state["QL"], rows = _orthogonal_iteration(state["L"], state["QL"])
    state["QR"], columns = _orthogonal_iteration(state["R"], state["QR"])
    state["square"] = state["square"].take_along_dim(rows[..., :, None], -2).take_along_dim(columns[..., None, :], -1)
    state["mean"] = state["QL"].mT @ mean @ state["QR"]


def _orthogonal_iteration(C: Tensor, Q: Tensor) -> tuple[Tensor, Tensor]:
    """One step from Q toward the eigenvectors of C, largest first. Also returns the new order of Q's columns."""
    image = C @ Q
    largest = image.abs().amax((-1, -2), keepdim=True).clamp_min(1e-30)
    image = image / largest + 1e-10 * Q  # keeps full rank where C has not
    order = (Q * image).sum(-2).argsort(descending=True)
    return torch.linalg.qr(image.take_along_dim(order[..., None, :], -1)).Q, order
