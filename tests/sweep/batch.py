"""Run a sweep's solves so that a killed sweep resumes, and write its file."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ritzlib.compendium.executor import running, source_digest
from ritzlib.compendium.runs import write_json
from ritzlib.solver import find_device, provenance

WORKERS = 2  # as the notebooks say beside the times


def values_of(calls: Mapping[str, Callable[[], Any]], build: Path, describe: Callable[[Any], str]) -> list[Any]:
    """Each named call's value, which is kept under `build` until the source of the solver or of the sweeps changes."""
    folder = build / source_digest(Path(__file__).parent)
    folder.mkdir(parents=True, exist_ok=True)
    files = {folder / f"{name}.json": call for name, call in calls.items()}
    missing = {path: call for path, call in files.items() if not path.exists()}
    with running(missing, WORKERS) as finished:
        for done, (path, future) in enumerate(finished, 1):
            write_json(future.result(), path)
            print(f"[{done}/{len(missing)}] {describe(future.result())}", file=sys.stderr, flush=True)
    return [json.loads(path.read_bytes()) for path in files]


def write_report(content: dict[str, Any], output: Path, indent: int | None = None) -> None:
    """Write the `content` with this machine's versions and hardware."""
    output.parent.mkdir(parents=True, exist_ok=True)
    write_json(provenance(find_device("cpu")) | content, output, indent)
