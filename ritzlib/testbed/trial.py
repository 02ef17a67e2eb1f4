"""One solve in a process of its own, so that a method which hangs or crashes costs only its own row."""

import inspect
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from ritzlib import ConvergenceWarning, solve
from ritzlib.compendium.executor import ONE_THREAD
from ritzlib.numerics.digest import is_users, module_name, walk

Outcome = dict[str, Any]


def pickled(thing: Any) -> bytes:
    """With the user's modules as they are in memory, which is what the fingerprint saw, and not as they are on disk."""
    code = [part for part, _ in walk(thing) if isinstance(part, type | ModuleType) or inspect.isfunction(part)]
    names = {module_name(part) for part in code if is_users(part)} - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if name in sys.modules]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(thing)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def run(
    arguments: bytes, timeout: float | None, search_path: list[str], stop: threading.Event | None = None
) -> Outcome:
    """The outcome of `solve` with these pickled `arguments`, on one thread. Its `status` says if there is a result."""
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join([*search_path, *sys.path])}
    with tempfile.TemporaryDirectory() as folder:
        given, path = Path(folder, "arguments"), Path(folder, "outcome.json")
        given.write_bytes(arguments)
        command = [sys.executable, "-c", f"from {__name__} import main; main()", str(given), str(path)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment) as process:
            try:
                code = _wait(process, timeout, stop or threading.Event())
            finally:
                process.kill()
        if code is None:
            return {"status": "overran", "message": f"stopped at the timeout of {timeout or 0:g} s"}
        if not path.exists():
            return {"status": "crashed", "message": f"the process ended with the code {code}"}
        return json.loads(path.read_bytes())


def _wait(process: subprocess.Popen, timeout: float | None, stop: threading.Event) -> int | None:
    """The exit code, or None if the `timeout` or the `stop` comes first."""
    started = time.monotonic()
    while not stop.is_set() and (timeout is None or time.monotonic() - started < timeout):
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.1)
    return None


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)  # the doubts go into the row
    try:
        result = solve(**cloudpickle.loads(Path(sys.argv[1]).read_bytes()), progress=False)
    except Exception as error:
        outcome: Outcome = {"status": "raised", "message": f"{type(error).__name__}: {error}"}
    else:
        outcome = {"status": "ok", "message": "; ".join(result.doubts), "converged": result.converged}
        outcome |= {"eigenvalues": result.eigenvalues.tolist(), "errors": result.errors.tolist()}
        outcome["seconds"] = result.record.get("training_seconds", result.record["seconds"])
        outcome["fingerprint"] = result.record["fingerprint"]
    Path(sys.argv[2]).write_text(json.dumps(outcome), "utf-8")
