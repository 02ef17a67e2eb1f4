"""What a training loop needs beside the mathematics: progress, a callback, Ctrl-C and checkpoints."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from ritzlib.numerics.files import replacing
from ritzlib.numerics.progress import Progress

CHECKPOINT_SECONDS = 60
CHECKPOINT_VERSION = 2

Callback = Callable[[int, np.ndarray], Any]


class Identity(Protocol):
    """Describes a run in its checkpoints, so that no other resumes from them."""

    def text(self, state: dict[str, Any]) -> str: ...

    def differences(self, state: dict[str, Any]) -> list[str]: ...


@dataclass
class Control:
    """The state of one call of `solve` for `k` eigenvalues. `interruption` says why it stops early, if it does."""

    generator: torch.Generator
    progress: Progress = field(default_factory=Progress)
    checkpoint: str | os.PathLike[str] | None = None
    callback: Callback | None = None
    k: int = 1
    steps_taken: int = 0
    interruption: str = ""
    aborts: bool = False
    saved_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.checkpoint is not None and not Path(self.checkpoint).parent.is_dir():
            raise ValueError(f"checkpoint {str(self.checkpoint)!r} is in a folder that does not exist")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function of (step, eigenvalues), got {self.callback!r}")

    @property
    def interrupted(self) -> bool:
        return bool(self.interruption)

    def steps(self, start: int, stop: int, label: str) -> Iterator[int]:
        """Count with a progress bar, until an interruption."""
        self.progress.begin(label, stop - start)
        for step in range(start, stop):
            if self.interrupted:
                return
            yield step
            self.progress.advance()

    def report(self, estimates: Callable[[], Any]) -> None:
        """End a step. The callback, if there is one, gets k eigenvalues: `estimates()`, padded with NaN."""
        self.steps_taken += 1
        if self.callback is None or self.interrupted:
            return
        known = estimates()[: self.k].tolist()
        eigenvalues = np.array(known + [np.nan] * (self.k - len(known)))
        if self.callback(self.steps_taken, eigenvalues):
            self.interruption = f"training was interrupted by the callback, at step {self.steps_taken}"

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """The first Ctrl-C stops training between two steps. A second one aborts."""

        def on_ctrl_c(*_: Any) -> None:
            if self.interrupted or self.aborts:
                raise KeyboardInterrupt
            self.interruption = "training was interrupted"

        in_main_thread = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGINT, on_ctrl_c) if in_main_thread else None
        try:
            yield
        finally:
            if previous is not None:
                signal.signal(signal.SIGINT, previous)

    @contextmanager
    def abortable(self, wanted: bool) -> Iterator[None]:
        """If `wanted`, the first Ctrl-C raises at once. That is for long work that can be dropped."""
        before, self.aborts = self.aborts, self.aborts or wanted
        try:
            yield
        finally:
            self.aborts = before

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Also stop at a KeyboardInterrupt that does not come through our handler."""
        try:
            yield
        except KeyboardInterrupt:
            self.interruption = "training was interrupted"

    def checkpoint_due(self) -> bool:
        if self.checkpoint is None:
            return False
        return self.interrupted or time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS

    def save(self, identity: Identity, state: dict[str, Any]) -> None:
        """Write `state`, with the generator's and the run's `identity`."""
        assert self.checkpoint is not None
        header = {"version": CHECKPOINT_VERSION, "identity": identity.text(state)}
        with replacing(self.checkpoint) as file:
            torch.save({**header, "generator": self.generator.get_state(), **state}, file)
        self.saved_at = time.monotonic()

    def restore(self, identity: Identity) -> dict[str, Any]:
        """The saved state, or an empty one. The generator is put back where it was."""
        state = self.read(identity)
        if state:
            self.generator.set_state(state["generator"].cpu())
        return state

    def read(self, identity: Identity) -> dict[str, Any]:
        """The saved state, or an empty one. That of another run is refused."""
        if self.checkpoint is None or not Path(self.checkpoint).exists():
            return {}
        name, device = f"checkpoint {str(self.checkpoint)!r}", self.generator.device
        try:
            state = torch.load(self.checkpoint, device, weights_only=True)
            _, generator_state = state["identity"], state["generator"].cpu()
        except Exception as error:
            raise ValueError(f"{name} is not a ritzlib checkpoint") from error
        if state.get("version", 1) > CHECKPOINT_VERSION:
            raise ValueError(f"{name} has the format {state['version']}; upgrade ritzlib to read it")
        differences = ", ".join(identity.differences(state))
        if differences:
            raise ValueError(f"{name} belongs to another problem, seed or settings: they differ in {differences}")
        if generator_state.shape != self.generator.get_state().shape:
            raise ValueError(
                f"{name} was written on another kind of device than {device.type!r}, whose random numbers differ; "
                "resume with the device that it began on"
            )
        return state
