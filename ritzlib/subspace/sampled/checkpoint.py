"""The state of a run on sampled points, as plain tensors: its weights, walkers and optimiser."""

import json
from typing import Any

from torch import Tensor

from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Operator
from ritzlib.subspace.sampled.training import Trainer

OF_THE_CLOUD = ("followed", "log_squares", "moves", "log_q", "waiting")


def state_of(trainer: Trainer, stage: int, step: int, log: list[Tensor]) -> dict[str, Any]:
    cloud, walkers = trainer.cloud, trainer.cloud.walkers
    mixture = walkers.mixture
    state: dict[str, Any] = {name: getattr(cloud, name) for name in OF_THE_CLOUD}
    state |= dict(stage=stage, step=step, log=log, config=json.dumps(cloud.net.config), net=cloud.net.state_dict())
    state |= dict(optimizer=trainer.optimizer.state_dict(), throttle=[trainer.throttle, trainer.first_level])
    state |= dict(mixture=[mixture.means, mixture.roots, mixture.periods, mixture.ends])
    state |= dict(extent=[corner.tolist() for corner in walkers.x.aminmax(dim=0)])
    return state | dict(x=walkers.x, stride=walkers.stride)


def cloud_of(state: dict[str, Any], operator: Operator, power: float) -> Cloud:
    net = MixtureModes(operator.domain, **json.loads(state["config"])).to(operator.generator.device)
    net.load_state_dict(state["net"])
    walkers = Walkers(state["x"], Mixture(*state["mixture"]), operator.generator, state["stride"])
    cloud = Cloud(operator, net, walkers, power)
    vars(cloud).update({name: state[name] for name in OF_THE_CLOUD})
    return cloud


def resume(state: dict[str, Any], trainer: Trainer) -> list[Tensor]:
    """Put the optimiser back where it was. Returns the log so far."""
    trainer.optimizer.load_state_dict(state["optimizer"])
    trainer.throttle, trainer.first_level = state["throttle"]
    return [entry.cpu() for entry in state["log"]]
