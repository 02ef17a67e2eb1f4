"""Execute the notebooks, and publish what they make.

Everything is first written under build/. A notebook's runs, figures and .ipynb move into the project only once it has
finished, each by an atomic rename. Finished runs stay under build/ until the whole command is done, so the same command
resumes after a kill. Only the standard profile with seed 0 is published. The benchmarks need an idle machine and the
peers, so they are timed only when named; otherwise they are redrawn from their stored runs.
"""

import argparse
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path

import loky
import psutil

from notebooks.tools.execution import ROOT, LocalKernel, execute, protect_edits, shared_kernel, sources
from ritzlib.compendium.isolation import ONE_THREAD
from ritzlib.compendium.study import PROFILES, STRICT
from ritzlib.numerics.files import replacing
from ritzlib.solver import find_device

COMMANDS = {
    "reproduce": "retrain",
    "figures": "read the stored runs",
    "published": "retrain only notebook 3's runs of the published recipe and size",
}
OVERVIEW, SQUARE, BENCHMARKS = "00_overview", "03_square", "11_benchmarks"
PAPER_FIGURES = (SQUARE, "04_cube", "05_ball")
PAPER_COST = """The paper profile trains at the published sizes: up to 200,000 steps on 750,000 points for each network.
That takes days on a GPU and months on two cores. It saves checkpoints, and the same command resumes."""


class Build:
    """One command. `stage` is its folder under build/, and `publishes` says if its work goes into the project."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.command = options, options.command
        self.publishes = (options.profile, options.seed) == ("standard", 0)
        if self.command != "reproduce" and not self.publishes:
            raise ValueError(f"{self.command} works on the stored runs, which have profile standard and seed 0")
        find_device("cpu" if options.scheduler else options.device)
        self.named = {SQUARE} if self.command == "published" else {Path(name).stem for name in options.notebook.split()}
        self.sources = self._chosen_sources()
        self.resumes = self.command != "figures" and options.profile != "smoke"
        folder = f"{options.profile}-{options.seed}" if self.command == "reproduce" else self.command
        self.stage = ROOT / "build" / folder
        self.cores = loky.cpu_count()

    def run(self) -> None:
        if self.publishes:
            for source in self.sources:
                protect_edits(source)
        self._prepare_stage()
        os.chdir(ROOT / "notebooks")
        os.environ[STRICT] = "1"
        self._build_side_by_side([source for source in self.sources if source.stem != OVERVIEW])
        self._build_side_by_side([source for source in self.sources if source.stem == OVERVIEW])  # it needs the claims
        if self.publishes:
            self._clear_stage()
        else:
            print(f"The notebooks, runs and figures are in {self.stage.relative_to(ROOT)}.")

    def _chosen_sources(self) -> list[Path]:
        """Those named, or all; and the overview, if the claims that it lists may change."""
        everything = sources(ROOT)
        unknown = self.named - {key for source in everything for key in (source.stem, source.stem[:2])}
        if unknown:
            known = ", ".join(sorted(source.stem for source in everything))
            raise ValueError(f"notebook {min(unknown)!r} is not one of {known}")
        chosen = [source for source in everything if not self.named or self.named & {source.stem, source.stem[:2]}]
        if not self.publishes:
            return [source for source in chosen if not self._keeps_timings(source)]
        return chosen if everything[-1] in chosen else [*chosen, everything[-1]]

    def _keeps_timings(self, source: Path) -> bool:
        return source.stem == BENCHMARKS and not self.named and self.options.profile != "smoke"

    def _trains(self, source: Path) -> bool:
        return self.command == "reproduce" and not self._keeps_timings(source)

    def _prepare_stage(self) -> None:
        if not self.resumes:
            shutil.rmtree(self.stage, ignore_errors=True)
        elif self.stage.exists():
            print(f"Resuming from {self.stage.relative_to(ROOT)}; delete that folder to start afresh.", flush=True)
        (self.stage / "notebooks").mkdir(parents=True, exist_ok=True)

    def _build_side_by_side(self, notebooks: list[Path]) -> None:
        """Two at a time, each on half of the cores. One alone leaves cores idle while it draws, or waits for a run.

        The paper's figures come first. The rest go backwards, since the first notebooks are the shortest.
        """
        first = [source for source in notebooks if source.stem in PAPER_FIGURES]
        waiting = iter(first + [source for source in reversed(notebooks) if source not in first])
        is_timed = self.options.profile != "smoke" and any(self._trains(s) for s in notebooks if s.stem == BENCHMARKS)
        at_once = 2 if len(notebooks) > 1 and self.cores > 1 and not is_timed else 1
        os.environ.update(ONE_THREAD, LOKY_MAX_CPU_COUNT=str(self.cores // at_once))
        with ThreadPool(at_once) as pool:  # unlike an executor, it does not wait for its threads after Ctrl-C
            list(pool.imap_unordered(self._build_in_turn, [waiting] * at_once))  # one queue, shared

    def _build_in_turn(self, waiting: Iterator[Path]) -> None:
        """Until none is `waiting`. At the smoke size, starting a kernel for each would take a quarter of the time."""
        with shared_kernel() if self.options.profile == "smoke" else nullcontext() as kernel:
            for source in waiting:
                self._build(source, kernel)

    def _build(self, source: Path, kernel: LocalKernel | None = None) -> None:
        started = time.perf_counter()
        parameters = {name: getattr(self.options, name) for name in ("profile", "seed", "device", "scheduler")}
        parameters["train"] = self._trains(source)
        parameters["output"] = str(self.stage)
        if self.command == "published" and source.stem == SQUARE:
            parameters["train_published"] = True
        execute(source, self.stage / "notebooks" / f"{source.stem}.ipynb", parameters, self.publishes, kernel)
        print(f"{source.stem}: {time.perf_counter() - started:.0f} s", flush=True)
        if self.publishes:
            self._publish(source)

    def _publish(self, source: Path) -> None:
        """Copy what a notebook made into the project, and delete what it no longer makes."""
        protect_edits(source)
        made = _products(self.stage, source)
        dropped = _products(ROOT, source) - made
        for path in [*sorted(made), _manifest(source), Path("notebooks") / f"{source.stem}.ipynb"]:
            if (self.stage / path).exists():
                (ROOT / path).parent.mkdir(exist_ok=True)
                with replacing(ROOT / path) as file:
                    file.write((self.stage / path).read_bytes())
        for path in dropped:
            (ROOT / path).unlink(missing_ok=True)

    def _clear_stage(self) -> None:
        """Runs staged for notebooks that were not named stay, since the command that made them may yet resume."""
        for source in self.sources:
            for path in _products(self.stage, source):
                (self.stage / path).unlink(missing_ok=True)
        if not any((self.stage / "data/runs").iterdir()):
            shutil.rmtree(self.stage)


def _manifest(source: Path) -> Path:
    return Path("data/claims") / f"{source.stem}.json"


def _products(folder: Path, source: Path) -> set[Path]:
    """The figures and runs that a notebook's manifest in this folder lists."""
    if not (folder / _manifest(source)).exists():
        return set()
    made = json.loads((folder / _manifest(source)).read_bytes())
    figures = {Path(f"figures/{name}.{suffix}") for name in made["figures"] for suffix in ("png", "pdf")}
    return figures | {Path("data/runs") / name for name in made["runs"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "command", choices=COMMANDS, help="; ".join(f"{name}: {does}" for name, does in COMMANDS.items())
    )
    parser.add_argument("--notebook", default="", help="names or numbers, such as 03_square or '03 04'")
    parser.add_argument("--profile", choices=PROFILES, default="standard")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scheduler", default="", help="a Dask scheduler's address")
    options = parser.parse_args()
    try:
        build = Build(options)
    except ValueError as error:
        parser.error(str(error))
    if options.profile == "paper":
        print(PAPER_COST, file=sys.stderr)
    try:
        build.run()
    except FileExistsError as error:  # a reader's edits
        sys.exit(str(error))


def _stop_workers() -> None:
    """After Ctrl-C or a failure, a kernel ends by itself, but its workers would first finish their runs."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.terminate()


if __name__ == "__main__":
    try:
        main()
    finally:
        _stop_workers()
