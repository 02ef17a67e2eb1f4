"""Constants and random weights as tensors, and torch's global settings, borrowed for a while and put back."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

_GLOBAL_GENERATOR = threading.RLock()
# Each inherits from an earlier one while it is "none". `torch.backends` cannot set mkldnn's "all" on its own.
PRECISION_SETTINGS = (("generic", "all"), ("cuda", "all"), ("mkldnn", "all"), ("cuda", "matmul"), ("mkldnn", "matmul"))


@lru_cache(maxsize=512)  # several times what one training step uses
@torch.inference_mode(False)  # a cached tensor outlives the caller's mode
def _placed(numbers: bytes, shape: tuple[int, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(np.frombuffer(numbers).reshape(shape), device=device, dtype=dtype)


def like(constant: ArrayLike, x: Tensor) -> Tensor:
    """A constant with the device and type of x. It is cached, so that a training step copies nothing to a GPU."""
    numbers = np.asarray(constant, dtype=float)
    return _placed(numbers.tobytes(), numbers.shape, x.device, x.dtype)


def layer(*shape: int, scale: float, generator: torch.Generator | None) -> nn.Parameter:
    """Normal weights (..., inputs, outputs) of variance scale²/inputs. Without a generator they are zero."""
    if generator is None:
        return nn.Parameter(torch.zeros(shape, dtype=torch.float32))
    weights = torch.randn(shape, generator=generator, dtype=torch.float32, device=generator.device)
    return nn.Parameter(weights * scale / math.sqrt(shape[-2]))


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let torch use `count` threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Multiply float32 matrices in float32. The error bars do not allow for TF32's or bfloat16's three digits."""
    overall = "highest"
    with suppress(RuntimeError):  # torch has no overall setting once a user has set a single backend
        overall = torch.get_float32_matmul_precision()
    before = {}
    for setting in PRECISION_SETTINGS:  # once its parents are cleared, a setting shows its own value
        before[setting] = torch._C._get_fp32_precision_getter(*setting)
        torch._C._set_fp32_precision_setter(*setting, "none")
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for setting, precision in before.items():
            torch._C._set_fp32_precision_setter(*setting, precision)


@contextmanager
def seeded(*key: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generator from `key`, for users' code that draws from it, as `nn.Linear` does."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(gpus):  # this starts CUDA, which has no generators until then
        generators = [torch.default_generator] + [torch.cuda.default_generators[gpu.index or 0] for gpu in gpus]
        for generator in generators:
            generator.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        yield
