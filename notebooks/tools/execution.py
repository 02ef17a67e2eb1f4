"""A notebook's source, its execution through papermill, and whether the committed .ipynb is still that."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

ROOT = Path(__file__).resolve().parents[2]
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}


class LocalKernel(AsyncKernelManager):
    """Talks to its kernel through sockets in a private folder, and opens no network port."""

    def __init__(self, **settings: Any) -> None:
        self.folder = tempfile.TemporaryDirectory()
        super().__init__(transport="ipc", ip=f"{self.folder.name}/kernel", **settings)


@contextmanager
def shared_kernel() -> Iterator[LocalKernel]:
    """A kernel for one notebook after another, so that torch is imported only once. The first notebook starts it."""
    kernel = LocalKernel()
    try:
        yield kernel
    finally:
        if kernel.has_kernel:
            run_sync(kernel.shutdown_kernel)()


def sources(root: Path = ROOT) -> list[Path]:
    """In the order of execution: the overview collects the others' claims, so it comes last."""
    overview, *others = sorted((root / "notebooks").glob("[0-9][0-9]_*.py"))
    return [*others, overview]


def digest(notebook: NotebookNode) -> str:
    """A checksum of the cells' text and tags."""
    cells = [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells if cell.source]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()


def faults(source: Path) -> list[str]:
    """Why the .ipynb beside a source is not that source, executed. nbval notices none of these."""
    target = source.with_suffix(".ipynb")
    if not target.exists():
        return ["missing"]
    notebook = nbformat.read(target, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    digests = {digest(jupytext.read(source)), digest(notebook), notebook.metadata.get("built_from")}
    found = {
        "stale": len(digests) > 1,
        "unexecuted": [cell.execution_count for cell in code] != list(range(1, len(code) + 1)),
        "failed": any(output.output_type == "error" for cell in code for output in cell.outputs),
    }
    return [fault for fault, present in found.items() if present]


def protect_edits(source: Path) -> None:
    """Raise `FileExistsError` if the .ipynb beside a source holds a reader's edits."""
    target = source.with_suffix(".ipynb")
    if not target.exists():
        return
    notebook = nbformat.read(target, 4)
    built_from, written = notebook.metadata.get("built_from"), digest(jupytext.read(source))
    if digest(notebook) in (built_from, written):
        return
    convert = f".venv/bin/jupytext --to py:percent notebooks/{target.name}"
    if written == built_from:
        advice = f"Keep them with:  {convert}\nor rename or delete the .ipynb."
    else:
        copy = f"notebooks/edited_{source.name}"
        advice = (
            f"{source.name} has changed too. Keep both with:  {convert} --output {copy}\n"
            f"Then merge {copy} into {source.name}, and delete that copy and the .ipynb."
        )
    raise FileExistsError(
        f"notebooks/{target.name} has edits that {source.name} lacks, and a build would overwrite them.\n{advice}"
    )


def execute(source: Path, target: Path, parameters: dict[str, Any], tidy: bool, kernel: LocalKernel | None) -> None:
    """Write the executed notebook to `target`. A `tidy` one holds nothing of this machine or this moment.

    It runs in a new kernel, or in the given `kernel` once that has forgotten its variables.
    """
    notebook = jupytext.read(source)
    notebook.metadata = {"kernelspec": KERNEL, "built_from": digest(notebook)}
    if kernel is not None:
        notebook.cells.insert(0, new_code_cell("%reset -f"))
    nbformat.write(notebook, target)
    log = None if parameters.get("profile") == "smoke" else sys.stderr
    done = papermill.execute_notebook(
        target, target, parameters, progress_bar=False, stderr_file=log, kernel_manager_class=LocalKernel, km=kernel
    )
    if tidy:
        done.metadata = {**notebook.metadata, "language_info": done.metadata.language_info}
        _tidy_cells(done)
        nbformat.write(done, target)


def _tidy_cells(notebook: NotebookNode) -> None:
    """Drop papermill's own cell, its times, the random ids and the progress lines."""
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.tags]
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.tags else {}
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code, 1):
        cell.execution_count = count
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
