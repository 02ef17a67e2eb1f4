"""Run many measurements, two at a time, so that a killed batch resumes."""

import json
import sys
from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path
from typing import Any

import ritzlib
from ritzlib.compendium.executor import executor
from ritzlib.compendium.runs import Measure, write_json
from ritzlib.numerics.digest import digest

WORKERS = 2
SEED = 0

Record = dict[str, Any]


def measure(jobs: dict[str, Measure], build: Path, describe: Callable[[Any], str]) -> list[Record]:
    """The record of each named job. Those that this version of the library has stored are not run again."""
    folder = build / library_digest()
    folder.mkdir(parents=True, exist_ok=True)
    files = {folder / f"{name}.json": job for name, job in jobs.items()}
    with executor(WORKERS) as pool:
        paths = {pool.submit(job.compute, SEED, "cpu", None): path for path, job in files.items() if not path.exists()}
        for done, future in enumerate(as_completed(paths), 1):
            record = future.result()
            write_json(record, paths[future])
            print(f"[{done}/{len(paths)}] {describe(record['values'])}", file=sys.stderr, flush=True)
    return [json.loads(path.read_bytes()) for path in files]


def library_digest() -> str:
    """It changes with the source of the solver or of the problems, so that a resumed run never mixes two versions."""
    sources = sorted(Path(ritzlib.__file__).parent.rglob("*.py"))
    return digest([path.read_bytes() for path in sources])
