"""A notebook's link to the compendium's files: its runs, its figures and its claims."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from tqdm import tqdm

from ritzlib import Result
from ritzlib.compendium import plots
from ritzlib.compendium.executor import compute
from ritzlib.compendium.runs import Job, Solve, stored_record, write_json
from ritzlib.numerics import checks
from ritzlib.numerics.digest import digest
from ritzlib.numerics.files import replacing
from ritzlib.solver import find_device

PROFILES = ("smoke", "standard", "paper")
PARAMETERS = ("profile", "seed", "train", "output", "device", "scheduler")
STRICT = "RITZLIB_STRICT"  # the make targets and the tests set this environment variable to 1

Settings = dict[str, Any]
Record = dict[str, Any]


class StaleRunError(RuntimeError):
    """In a strict run, a stored run is missing or was made with other settings.

    >>> issubclass(StaleRunError, RuntimeError)
    True
    """


class Study:
    """Finds or trains a notebook's runs, shows its figures, and checks what it says about them.

    For a reader, a run that is not stored is trained at once and kept under ``build/``, and a check that fails says
    so in words. Where the environment variable ``RITZLIB_STRICT`` is 1, both are errors.

    Parameters
    ----------
    name : str
        The notebook's.
    namespace : dict
        The notebook's ``globals()``, which hold its parameters. ``profile`` and ``seed`` set the sizes and the seed of
        every run. ``train = True`` ignores the runs in ``data/``. ``output`` is a folder that takes new runs, figures
        and claims; runs already there are kept, which is how a build resumes. ``device`` and ``scheduler`` say where
        runs are computed.

    Examples
    --------
    >>> parameters = dict(profile="standard", seed=0, train=False, output="", device="cpu", scheduler="")
    >>> Study("example", parameters).check("two is even", 2 % 2 == 0)
    checked: two is even
    """

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        _check_parameters(namespace)
        self.name, self.strict, self.root = name, os.environ.get(STRICT) == "1", _find_root()
        self.profile, self.seed, self.train = namespace["profile"], namespace["seed"], namespace["train"]
        self.device, self.scheduler = namespace["device"], namespace["scheduler"]
        self.output = Path(namespace["output"]).resolve() if namespace["output"] else None
        if self.output is None and self.train:
            self.output = self.root / "build" / f"lab-{self.profile}-{self.seed}"
        if self.output is not None:
            for folder in ("data/runs", "data/claims", "figures"):
                (self.output / folder).mkdir(parents=True, exist_ok=True)
        self.files: dict[str, str] = {}
        self.figures: list[str] = []
        self.claims: list[dict[str, str]] = []
        self.sections: list[str] = []
        self._used: list[Path] = []
        plots.use_style()

    @property
    def smoke(self) -> bool:
        """Whether the runs are tiny, only to try the pipeline."""
        return self.profile == "smoke"

    def size(self, full: Any, smoke: Any) -> Any:
        """`smoke` in the smoke profile, and otherwise `full`."""
        return smoke if self.smoke else full

    def read(self, name: str) -> Any:
        """The JSON file `name` of ``data/``, or its newer version in the output folder."""
        newer = self.output is not None and (self.output / "data" / name).exists()
        folder = self.output if self.output is not None and newer else self.root
        return json.loads((folder / "data" / name).read_bytes())

    def runs(
        self, jobs: Mapping[str, Job], borrowed: bool = False, timed: bool = False, train: bool | None = None
    ) -> dict[str, Any]:
        """Each job's outcome, from a run with the same settings. Jobs with equal settings share one run.

        Parameters
        ----------
        jobs : dict
            A `Solve` or a `Measure` for each name. A new run's file takes that name.
        borrowed : bool, default False
            The runs are another notebook's to retrain.
        timed : bool, default False
            Run one job at a time, each in a new process on one local core.
        train : bool, default None
            Given for runs that take hours: it replaces the notebook's parameter, and training keeps checkpoints.
        """
        slow = train is not None
        train = self.train if train is None else train
        folders = [self._new_runs] if train or not self.strict else []
        if borrowed or not train:
            folders.insert(len(folders) if train else 0, self.root / "data/runs")
        settings = {name: job.settings(self.seed) for name, job in jobs.items()}
        paths: dict[str, Path] = {}
        while len(paths) < len(jobs):
            stored = _Stored(folders, self._used + list(paths.values()), any_name=not self.strict)
            missing, planned = {}, list[Record]()
            for name, job in ((name, job) for name, job in jobs.items() if name not in paths):
                stem, wanted = quote(name, safe=""), settings[name]
                if found := stored.find(stem, job, wanted):
                    paths[name] = found
                elif self.strict and not train:
                    target = "published" if slow else f"reproduce NOTEBOOK={self.name}"
                    fault = stored.fault(stem, job, wanted)
                    raise StaleRunError(f"the stored run {name!r} {fault}. Run: make {target}")
                # A job that looks like a planned one waits: only the finished run knows its problem's scale.
                elif all(any(job.differences(wanted, record)) for record in planned):
                    planned.append(job.record(self.seed))
                    paths[name] = self._plan(stem, job, planned[-1])
                    missing[paths[name]] = job
            self._compute(missing, timed, slow)
        self._used += paths.values()
        if not borrowed:
            self.files |= {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths.values()}
        return {name: job.read(paths[name])[0] for name, job in jobs.items()}

    def verify(self, jobs: Mapping[str, Solve], results: Mapping[str, Result]) -> None:
        """Recompute the eigenvalues of the `jobs` from the weights of their `results`, on new points, and compare.

        The jobs' methods must be `Subspace` or `Penalized`.
        """
        wrong = []
        for name, job in jobs.items():
            if not job.method.confirms(job.problem, results[name]):  # type: ignore[union-attr]
                wrong.append(name)
        if wrong and not self.smoke:
            self._fail(f"the weights of {', '.join(map(repr, wrong))} do not give its stored eigenvalues")
        else:
            print(f"{len(jobs)} runs: the weights give the stored eigenvalues")

    def figure(self, figure: Figure, name: str, caption: str = "") -> None:
        """Save a `figure` under `name` as PNG and PDF, if there is an output folder. Show it above its `caption`."""
        self.figures.append(name)
        if self.output is not None:
            for suffix, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
                with replacing(self.output / "figures" / f"{name}.{suffix}") as file:
                    figure.savefig(file, format=suffix, dpi=130, metadata=metadata)
        if caption and "inline" in plt.get_backend():
            from IPython.display import Markdown, display

            display(figure, metadata={"image/png": {"alt": caption}})
            display(Markdown(f"*{caption}*"), metadata={"caption": True})
            plt.close(figure)

    def check(self, statement: str, holds: Any, at_any_size: bool = False) -> None:
        """Assert that a `statement` `holds`. Smoke runs are too small to bear out any that is not `at_any_size`."""
        if self.smoke and not at_any_size:
            print(f"not checked at this size: {statement}")
        elif holds:
            print(f"checked: {statement}")
        else:
            self._fail(statement)

    def claim(self, claim: str, published: str, ours: str, verdict: str, supported: Any, section: str = "") -> None:
        """Check that the runs support a verdict, and keep it as a row of the overview.

        Parameters
        ----------
        claim, published, ours, verdict : str
            The row's cells.
        supported : bool
            Whether the runs support the verdict.
        section : str, default ""
            The heading, in this notebook, under which the evidence is.
        """
        self.check(f"{claim} [{verdict}]", supported)
        if not supported and not self.smoke:
            verdict = "not borne out with these settings"
        self.claims.append({"claim": claim, "published": published, "ours": ours, "verdict": verdict})
        self.sections.append(section)

    def finish(self) -> None:
        """Write the claims, the names of the figures, and the checksums of the runs behind them."""
        if self.output is not None:
            manifest = {"claims": self.claims, "sections": self.sections, "figures": self.figures, "runs": self.files}
            write_json(manifest, self.output / "data/claims" / f"{self.name}.json", indent=1)

    @property
    def _new_runs(self) -> Path:
        return self.root / "build/runs" if self.output is None else self.output / "data/runs"

    def _fail(self, statement: str) -> None:
        if self.strict:
            raise AssertionError(f"not borne out: {statement}")
        print(f"NOT BORNE OUT with your settings: {statement}")

    def _plan(self, name: str, job: Job, record: Record) -> Path:
        """The file for a run that must be computed."""
        if not self.strict:  # a reader may come back to earlier settings, so no run replaces another
            name += "-" + digest(record)[:8]
        self._new_runs.mkdir(parents=True, exist_ok=True)
        return self._new_runs / (name + job.suffix)

    def _compute(self, jobs: dict[Path, Job], timed: bool, slow: bool) -> None:
        if not jobs:
            return
        here = self.smoke or (len(jobs) == 1 and not self.strict)  # where a solve can show its own progress
        computed = compute(
            jobs,
            self.seed,
            self.device,
            self.scheduler,
            parallel=not here or bool(self.scheduler and not timed),
            checkpoints=slow or self.profile == "paper",
            alone=timed and not self.smoke,
            progress=not self.strict,
        )
        if self.strict:
            for count, path in enumerate(computed, 1):
                print(f"  {count} of {len(jobs)}: {path.stem}", file=sys.stderr, flush=True)
            return
        names = ", ".join(unquote(path.stem.rpartition("-")[0]) for path in jobs)
        print(f"No stored run has the settings of: {names}. Training now, and keeping it in {self._new_runs}.")
        for _ in tqdm(computed, "runs", total=len(jobs)):
            pass


class _Stored:
    """Looks for a run among those `used` already, and in some `folders`: under its own name, or under `any_name`."""

    def __init__(self, folders: list[Path], used: list[Path], any_name: bool) -> None:
        self.folders, self.used, self.any_name = folders, list(used), any_name
        self.records: dict[Path, Record] = {}

    def find(self, stem: str, job: Job, wanted: Settings) -> Path | None:
        candidates = [path for path in self.used if path.suffix == job.suffix] + self._named(stem + job.suffix)
        if self.any_name:
            candidates += [path for folder in self.folders for path in sorted(folder.glob(f"*{job.suffix}"))]
        found = next((path for path in candidates if not any(self._differences(path, job, wanted))), None)
        if found is not None:
            self.used.append(found)
        return found

    def fault(self, stem: str, job: Job, wanted: Settings) -> str:
        """Why the run of this name does not serve."""
        for path in self._named(stem + job.suffix):
            return f"was made with another {', '.join(self._differences(path, job, wanted))}"
        return "is missing"

    def _named(self, file_name: str) -> list[Path]:
        return [folder / file_name for folder in self.folders if (folder / file_name).exists()]

    def _differences(self, path: Path, job: Job, wanted: Settings) -> Iterator[str]:
        if path not in self.records:
            self.records[path] = stored_record(path)
        return job.differences(wanted, self.records[path])


def _check_parameters(namespace: Mapping[str, Any]) -> None:
    # papermill only warns of a misspelt parameter, so look at the cell that it injected.
    cells = namespace.get("In", [])
    for index, cell in enumerate(cells):
        if cell.startswith("# Parameters"):
            declared = re.findall(r"^(\w+) =", "\n".join(cells[:index]), re.MULTILINE)
            for parameter in re.findall(r"^(\w+) =", cell, re.MULTILINE):
                checks.choice("a parameter's name", parameter, dict.fromkeys([*PARAMETERS, *declared]))
    checks.choice("profile", namespace["profile"], PROFILES)
    checks.choice("train", namespace["train"], (True, False))
    checks.integer("seed", namespace["seed"], least=0)
    if not namespace["scheduler"]:
        find_device(namespace["device"])


def _find_root() -> Path:
    """The compendium's folder: the one that holds this notebook, or else this library."""
    places = (Path.cwd(), *Path.cwd().parents, Path(__file__).parents[2])
    return next((place for place in places if (place / "data/published.json").exists()), Path.cwd())
