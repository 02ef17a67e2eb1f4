"""Copy the notebooks to build/lab for a reader, since JupyterLab saves whatever it opens."""

import os
import shutil
from pathlib import Path

import nbformat

from notebooks.tools.execution import ROOT, digest

# What the notebooks link to. With all of data/ here, `Study` would take this folder for the project.
LINKED = ("README.md", "CITATION.cff", "LICENSE", "data/README.md", "ritzlib", "tests")


def prepare(root: Path = ROOT) -> Path:
    """Fill the reader's folder and return it. Copies that the reader has edited stay as they are."""
    lab = root / "build/lab"
    for path in [*(root / name for name in LINKED), *root.glob("notebooks/*.md")]:
        _link(path, lab / path.relative_to(root))
    shutil.copytree(root / "figures", lab / "figures", dirs_exist_ok=True)  # Jupyter shows no image through a link
    (lab / "notebooks").mkdir(exist_ok=True)
    for original in sorted(root.glob("notebooks/*.ipynb")):
        copy = lab / "notebooks" / original.name
        if copy.exists() and _is_edited(copy):
            print(f"Keeping your edits in {copy.relative_to(root)}; delete it to get the original.")
        elif not copy.exists() or _is_outdated(copy, original):
            shutil.copy(original, copy)
    return lab


def _link(target: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(link):
        link.symlink_to(os.path.relpath(target, link.parent))


def _is_edited(copy: Path) -> bool:
    notebook = nbformat.read(copy, 4)
    return digest(notebook) != notebook.metadata.get("built_from")


def _is_outdated(copy: Path, original: Path) -> bool:
    rewritten = digest(nbformat.read(copy, 4)) != digest(nbformat.read(original, 4))
    return rewritten or copy.stat().st_mtime < original.stat().st_mtime


if __name__ == "__main__":
    prepare()
