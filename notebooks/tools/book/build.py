"""Build the book with Sphinx. Its contents, configuration and own pages are in notebooks/."""

import shutil
import sys
import tempfile
from pathlib import Path

import jupyter_server_mathjax
import nbformat
from sphinx.cmd.build import build_main

from notebooks.tools.book import cells, links
from notebooks.tools.book.check import broken_links
from notebooks.tools.execution import ROOT, faults, sources

SITE = ROOT / "build/html"
MATHJAX = Path(jupyter_server_mathjax.__file__).parent / "static"


class BookError(RuntimeError):
    """The book is not fit to publish."""


def write_book(site: Path, root: Path = ROOT) -> None:
    """Replace the folder `site` with the book of the project at `root`. A book with a fault replaces nothing."""
    _refuse("these notebooks need `make figures`", _notebook_faults(root))
    with tempfile.TemporaryDirectory() as scratch:
        source, draft = Path(scratch, "source"), Path(scratch, "html")
        _gather(root, source)
        _run_sphinx(root, source, draft)
        _refuse("these links lead nowhere", broken_links(draft))
        shutil.rmtree(site, ignore_errors=True)
        shutil.copytree(draft, site)


def _refuse(reason: str, culprits: list[str]) -> None:
    if culprits:
        raise BookError("\n  ".join([f"{reason}:", *culprits]))


def _notebook_faults(root: Path) -> list[str]:
    return [f"{source.stem}.ipynb: {fault}" for source in sources(root) for fault in faults(source)]


def _gather(root: Path, folder: Path) -> None:
    """Put all that Sphinx reads into one `folder`, so that it writes nothing into the project."""
    shutil.copytree(MATHJAX, folder / "static/mathjax")
    shutil.copy(root / "notebooks/book.css", folder / "static")
    shutil.copy(root / "notebooks/conf.py", folder)
    for name, path in links.pages(root).items():
        page = folder / (name + path.suffix)
        if path.suffix == ".ipynb":
            nbformat.write(cells.for_the_book(nbformat.read(path, 4), folder), page)
        else:
            shutil.copy(path, page)


def _run_sphinx(root: Path, source: Path, site: Path) -> None:
    options = ["--quiet", "--fail-on-warning", "--doctree-dir", str(source.with_name("doctrees"))]
    if build_main([*options, "--define", f"project_root={root}", str(source), str(site)]) != 0:
        raise BookError("Sphinx gave the warnings above. The contents are in notebooks/index.md.")


def main() -> None:
    try:
        write_book(SITE)
    except BookError as error:
        sys.exit(f"The book was not written: {error}")
    print("Open build/html/index.html")


if __name__ == "__main__":
    main()
