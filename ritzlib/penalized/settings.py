"""The settings of one run, with every size filled in. `Penalized` explains each."""

from dataclasses import dataclass

from ritzlib.own.loss import Loss
from ritzlib.own.network import NetworkFactory
from ritzlib.own.optimizer import OptimizerFactory
from ritzlib.own.points import Sampling


@dataclass(frozen=True)
class Settings:
    """`steps` has one count for each network. A penalty that is None is left to `choose_penalties`."""

    boundary_penalty: float | None
    constraint_penalty: float | None
    width: int
    depth: int
    steps: tuple[int, ...]
    points: int
    boundary_points: int
    core_points: int
    pool: tuple[int, int] | None
    sampling: str | Sampling
    sobol: bool
    optimizer: str | OptimizerFactory
    learning_rate: float
    schedule: bool
    start: str
    evaluation_points: int
    network: NetworkFactory | None
    loss: Loss | None
    restarts: int
    has_own_parts: bool

    @property
    def k(self) -> int:
        return len(self.steps)
