"""Tune the rivals and compare them with our methods: ``python -m tests.sweep.rivals`` writes data/rivals.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ritzlib import Penalized, Subspace
from ritzlib.testbed import compare
from ritzlib.testbed.rivals import DeepRitz, InversePower, NeuralSvd, Pinn, tuned
from tests.sweep.batch import write_report

SECONDS = 10
RIVALS = {"Deep Ritz": DeepRitz, "PINN": Pinn, "inverse power": InversePower, "NeuralSVD": NeuralSvd}
EXAMPLES = {"Deep Ritz": "well_5", "PINN": "interval", "inverse power": "well_5", "NeuralSVD": "oscillator_2"}
OURS: dict[str, dict[str, Any]] = {  # with budgets that end within about SECONDS
    "square": {"Penalized": Penalized(steps=600, evaluation_points=2**16), "Subspace": Subspace()},
    "correlated": {"Subspace": Subspace(steps=300, evaluation_points=2**16)},
}


def stages() -> Iterator[pd.DataFrame]:
    """Each rival on a problem of its own paper's kind; then, on each of two problems, the search and the final runs."""
    for name, problem in EXAMPLES.items():
        yield compare({name: RIVALS[name](5 * SECONDS)}, [problem], seeds=2).assign(stage="example")
    for problem, ours in OURS.items():
        best, search = tuned({name: rival(SECONDS) for name, rival in RIVALS.items()}, problem)
        yield search.assign(stage="search")
        runs = compare({**best, **ours}, [problem], seeds=3)
        settings = {name: [getattr(best.get(m), name, None) for m in runs.method] for name in ("rate", "weight")}
        yield runs.assign(stage="final", **settings)


def main() -> None:
    runs = pd.concat([stage.astype(object) for stage in stages()])
    rows = runs.where(runs.notna(), None).to_dict("records")
    write_report({"seconds": SECONDS, "rows": rows}, Path("data/rivals.json"), indent=1)


if __name__ == "__main__":
    main()
