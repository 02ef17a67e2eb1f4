"""Call a function in a process of its own, which can be timed, stopped, and survived if it crashes."""

import inspect
import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from ritzlib.numerics.digest import is_users, module_name, walk

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
POLL_SECONDS = 0.1  # how soon a timeout or a stop is noticed


class ProcessError(RuntimeError):
    """The process gave no value. Its arguments are the status, "raised", "overran" or "crashed", and a message."""


def pickled(function: Any) -> bytes:
    """With the user's modules as they are in memory, which is what the fingerprint saw, and not as they are on disk."""
    code = [part for part, _ in walk(function) if isinstance(part, type | ModuleType) or inspect.isfunction(part)]
    names = {module_name(part) for part in code if is_users(part)} - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if name in sys.modules]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(function)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def call(function: bytes, search_path: list[str], timeout: float | None, stop: threading.Event | None) -> Any:
    """The value of a `pickled` function without arguments. Its process ends after `timeout` seconds, or at `stop`.

    The `search_path` leads to the user's modules. It is a plain subprocess, since a Dask worker may start no other.
    """
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join([*search_path, *sys.path])}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "function").write_bytes(function)
        command = [sys.executable, "-c", f"from {__name__} import main; main()", folder]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment) as process:
            try:
                code = _wait(process, timeout, stop or threading.Event())
            finally:
                process.kill()
        if code is None:
            raise ProcessError("overran", f"stopped at the timeout of {timeout or 0:g} s")
        if not Path(folder, "outcome").exists():
            raise ProcessError("crashed", f"the process ended with the code {code}")
        outcome = cloudpickle.loads(Path(folder, "outcome").read_bytes())
    if isinstance(outcome, ProcessError):
        raise outcome
    return outcome


def _wait(process: subprocess.Popen, timeout: float | None, stop: threading.Event) -> int | None:
    """The exit code, or None if the `timeout` or the `stop` comes first."""
    started = time.monotonic()
    while not stop.is_set() and (timeout is None or time.monotonic() - started < timeout):
        with suppress(subprocess.TimeoutExpired):
            return process.wait(POLL_SECONDS)
    return None


def main() -> None:
    """What the new process runs."""
    folder = Path(sys.argv[1])
    try:
        outcome = cloudpickle.loads((folder / "function").read_bytes())()
    except Exception as error:
        outcome = ProcessError("raised", f"{type(error).__name__}: {error}")
        outcome.add_note(traceback.format_exc())
    (folder / "outcome").write_bytes(cloudpickle.dumps(outcome))
