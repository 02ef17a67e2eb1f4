"""The user's functions that bound a `Region`: their values, their derivatives, and the check that they have any."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

Wall = Callable[[Tensor], Tensor]

DIFFERENCE_STEP = 1e-6  # of the box; central differences then have about ten digits
AGREEMENT = 1e-3  # of autograd with those differences, relatively
PIECES, ZOOMS = 16, 8  # a jump is narrowed down to 16⁻⁸ of a segment, on which a smooth function is constant
REMEDY = "Write it with smooth torch operations on the float64 tensor x (n, d): no NumPy, .detach() or comparison"


def values(walls: Sequence[Wall], x: Tensor) -> Tensor:
    """The functions (n, m) at the points (n, d)."""
    return torch.stack([wall(x).reshape(len(x)) for wall in walls], 1).to(x)


def gradients(walls: Sequence[Wall], x: Tensor) -> tuple[Tensor, Tensor]:
    """The functions (n, m) and their gradients (n, m, d)."""
    with _recording():
        copies, found = _traced(walls, x)
        return found.detach(), torch.stack(_grad(found, copies), 1)


def laplacians(walls: Sequence[Wall], x: Tensor, A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The functions f (n, m), their gradients (n, m, d) and div(A∇f) (n, m)."""
    with _recording():
        copies, found = _traced(walls, x)
        first = _grad(found, copies, create_graph=True)
        curved = [j for j, gradient in enumerate(first) if gradient.requires_grad]
        second = torch.zeros_like(found)
        for j in curved:
            flux = first[j] @ A.clone()
            second[:, j] = sum(_grad(flux[:, i], [copies[j]])[0][:, i] for i in range(len(A)))
    return found.detach(), torch.stack(first, 1).detach(), second


def checked(walls: Any, x: Tensor, widths: Tensor) -> list[Wall]:
    """A list of functions that torch can differentiate twice, as tried at points (n, d) of a box of these widths."""
    listed = [walls] if callable(walls) else walls
    if not isinstance(listed, list | tuple) or not listed or not all(map(callable, listed)):
        raise TypeError(f"walls must be a function or a list of functions, got {walls!r:.80}")
    for j, wall in enumerate(listed):
        _check_values(f"walls[{j}]", wall, x)
        _check_derivatives(f"walls[{j}]", wall, x, DIFFERENCE_STEP * widths * torch.arange(1, len(widths) + 1).cos())
    return list(listed)


@torch.no_grad()
def jumps(wall: Wall, starts: Tensor, ends: Tensor) -> Tensor:
    """The points (·, d) at which the function or its slope jumps, at most one on each segment between these (n, d)."""
    rows, directions = torch.arange(len(starts)), ends - starts
    fractions = torch.linspace(0, 1, PIECES + 1, dtype=starts.dtype)[:, None, None]
    sizes = None
    for _ in range(ZOOMS):
        x = torch.lerp(starts, ends, fractions)
        found, gradient = gradients([wall], x.flatten(0, 1))
        profiles = torch.stack([found.view(x.shape[:2]), (gradient.view(x.shape) * directions).sum(2)])
        if sizes is None:  # outside the region the function may be undefined, which is no jump
            sizes = torch.where(profiles.isfinite(), profiles.abs(), 0).amax((0, 1))
        changes = profiles.diff(dim=1) / sizes
        deviations = (changes - changes.nanmedian(1, keepdim=True).values).abs()
        surprises = deviations.nansum(0)
        surprise, piece = surprises.max(0)
        starts, ends = x[piece, rows], x[piece + 1, rows]
    return starts[surprise > AGREEMENT]


def _check_values(name: str, wall: Wall, x: Tensor) -> None:
    try:
        with _recording(), warnings.catch_warnings(action="ignore"):
            found = wall(x.clone().requires_grad_())
    except Exception as failure:
        raise TypeError(f"{name} failed on points of shape {tuple(x.shape)} ({failure!r}). {REMEDY}") from failure
    if not isinstance(found, Tensor) or not found.is_floating_point() or not found.requires_grad:
        raise TypeError(f"{name} must give real values that torch can differentiate. {REMEDY}")
    if found.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(
            f"{name} must map points of shape (n, d) to values of shape (n,), but gave shape {tuple(found.shape)} "
            f"for {tuple(x.shape)}; a coordinate is x[:, 0]"
        )


def _check_derivatives(name: str, wall: Wall, x: Tensor, step: Tensor) -> None:
    """Compare autograd with differences along `step` (d,). That finds a part of the formula which torch cannot see."""
    try:
        with _recording():
            copies, found = _traced([wall], x)
            slope = _grad(found, copies, create_graph=True)[0] @ step.clone()
            curvature = _grad(slope, copies)[0] @ step
    except RuntimeError as failure:
        raise TypeError(f"{name} cannot be differentiated twice by torch ({failure!r}). {REMEDY}") from failure
    ahead, gradient_ahead = gradients([wall], x + step)
    behind, gradient_behind = gradients([wall], x - step)
    if _differs(slope, ahead[:, 0], behind[:, 0]):
        raise ValueError(f"{name} has another gradient than torch finds for it. {REMEDY}")
    if _differs(curvature, gradient_ahead[:, 0] @ step, gradient_behind[:, 0] @ step):
        raise ValueError(f"{name} has other second derivatives than torch finds for it. {REMEDY}")


def _differs(derivative: Tensor, ahead: Tensor, behind: Tensor) -> bool:
    """Whether the central difference contradicts the derivative at a quarter of the points; a few may be unlucky."""
    difference = (ahead - behind) / 2
    allowed = AGREEMENT * (difference.abs() + DIFFERENCE_STEP * ahead.abs())
    return bool(((derivative - difference).abs() > allowed).double().mean() > 0.25)


@contextmanager
def _recording() -> Iterator[None]:
    """Let autograd work, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def _traced(walls: Sequence[Wall], x: Tensor) -> tuple[list[Tensor], Tensor]:
    """A copy of x for each function, so that one backward pass gives all gradients, and the values (n, m) on them."""
    copies = [x.detach().clone().requires_grad_() for _ in walls]
    return copies, torch.cat([values([wall], copy) for wall, copy in zip(walls, copies)], 1)


def _grad(y: Tensor, inputs: list[Tensor], create_graph: bool = False) -> tuple[Tensor, ...]:
    """The gradients of Σy, which are zero where y does not depend on an input."""
    if not y.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(y.sum(), inputs, retain_graph=True, create_graph=create_graph, materialize_grads=True)
