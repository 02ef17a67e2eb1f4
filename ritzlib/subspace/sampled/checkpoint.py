"""The state of a run on sampled points, as plain tensors: its weights, walkers and optimiser."""

import json
from typing import Any

from torch import Tensor

from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Operator
from ritzlib.subspace.sampled.training import Trainer

CLOUD_ATTRIBUTES = ("followed", "log_squares", "moves", "log_q", "waiting")


def state_of(trainer: Trainer, stage: int, step: int, log: list[Tensor]) -> dict[str, Any]:
    """What a run needs to go on from this step. The keys are part of the checkpoint's format."""
    cloud, walkers = trainer.cloud, trainer.cloud.walkers
    mixture = walkers.mixture
    return {name: getattr(cloud, name) for name in CLOUD_ATTRIBUTES} | {
        "stage": stage,
        "step": step,
        "log": log,
        "config": json.dumps(cloud.net.config),
        "net": cloud.net.state_dict(),
        "optimizer": trainer.optimizer.state_dict(),
        "throttle": [trainer.warm_up.factor, trainer.warm_up.log_start],  # the keys are those of stored files
        "x": walkers.x,
        "stride": walkers.step_size,
        "mixture": [mixture.means, mixture.roots, mixture.periods, mixture.ends],
        "extent": [corner.tolist() for corner in walkers.x.aminmax(dim=0)],  # where the problem's fingerprint is taken
    }


def cloud_of(state: dict[str, Any], operator: Operator, power: float) -> Cloud:
    """The network and its walkers, as they were saved."""
    net = MixtureModes(operator.domain, **json.loads(state["config"])).to(operator.generator.device)
    net.load_state_dict(state["net"])
    means, roots, periods, ends = state["mixture"]
    mixture = Mixture(means, roots, periods, ends, net.symmetry.orders)
    walkers = Walkers(state["x"], mixture, operator.generator, state["stride"])
    cloud = Cloud(operator, net, walkers, power)
    for name in CLOUD_ATTRIBUTES:
        setattr(cloud, name, state[name])
    return cloud


def resume(state: dict[str, Any], trainer: Trainer) -> list[Tensor]:
    """Put the optimiser and the warm-up back where they were. Returns the log so far."""
    trainer.optimizer.load_state_dict(state["optimizer"])
    trainer.warm_up.factor, trainer.warm_up.log_start = state["throttle"]
    return [entry.cpu() for entry in state["log"]]
