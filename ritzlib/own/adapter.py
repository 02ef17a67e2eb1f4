"""Modes that run a user's code. A file holds no code, so `load` takes it again, and checks that it is the same."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor

from ritzlib.problem import Domain
from ritzlib.result.modes import Modes, WrongNetworkError

AGREEMENT = 1e-3  # of two evaluations of one function, which may compute in float32 and on another machine


class UsersModes(Modes):
    """A file holds their weights and their `signature`: their values at a few fixed points.

    Weights alone would fit any network with layers of the same sizes, whatever its activations are.
    """

    format_version = 2
    stored_weights: dict[str, Tensor] | None = None  # a file's, while there is no code to put them in

    def restore(self, network: Callable, weights: dict[str, Tensor]) -> Tensor:
        """Take the user's `network` with a file's `weights`, and return the signature that they give."""
        raise NotImplementedError

    @classmethod
    def rebuild(
        cls, domain: Domain, config: dict[str, Any], weights: dict[str, Tensor], network: Callable | None
    ) -> Self:
        modes = cls(domain, **config)
        if network is None:
            modes.stored_weights = weights
            return modes
        try:
            is_same = agree(modes.restore(network, weights), weights["signature"])
        except Exception as error:
            raise WrongNetworkError(f"network does not fit the one that was trained: {error}") from error
        if not is_same:
            raise WrongNetworkError("network gives other values than the one that was trained")
        return modes

    def check(self, k: int) -> None:
        if k != self.config["k"]:
            raise ValueError(f"it has {k} eigenvalues but {self.config['k']} modes")

    def require_code(self) -> None:
        if self.stored_weights is not None:
            raise ValueError("this result's network is the user's own: pass it, as in rl.load(path, network=...)")


def agree(values: Tensor, expected: Tensor) -> bool:
    """Whether two evaluations of one function differ only by rounding."""
    return not (values - expected).norm() > AGREEMENT * expected.norm()
