"""A Sphinx extension that makes links which were written for Jupyter and GitHub work in the book.

It also links each image to its own file, since a phone shrinks a figure with several panels until it is illegible.
"""

import os
import shutil
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

READMES = {"readme": "README.md", "code": "ritzlib/README.md", "data": "data/README.md"}
PATTERNS = ("[0-9][0-9]_*.ipynb", "*.md", "*.rst")

logger = logging.getLogger(__name__)


def pages(root: Path) -> dict[str, Path]:
    """The project's file behind each page of the book, by the page's name."""
    own = {path.stem: path for pattern in PATTERNS for path in (root / "notebooks").glob(pattern)}
    return own | {name: root / path for name, path in READMES.items()}


def setup(app: Sphinx) -> None:
    app.add_config_value("project_root", "", "env")
    app.connect("doctree-read", _find_images, priority=400)  # before Sphinx looks for them
    app.connect("doctree-resolved", _redirect_links)
    app.connect("doctree-resolved", _link_images)


def _root(app: Sphinx) -> Path:
    return Path(app.config.project_root).resolve()


def _is_relative(address: str) -> bool:
    return not (urlsplit(address).scheme or address.startswith("/"))


def _find_images(app: Sphinx, doctree: nodes.document) -> None:
    folder = pages(_root(app))[app.env.docname].parent
    for image in doctree.findall(nodes.image):
        if _is_relative(image["uri"]):
            image["uri"] = os.path.relpath(folder / image["uri"], app.srcdir)


def _link_images(app: Sphinx, doctree: nodes.document, page: str) -> None:
    for image in list(doctree.findall(nodes.image)):
        if image["uri"] in app.env.images and not isinstance(image.parent, nodes.reference):
            _, name = app.env.images[image["uri"]]
            link = nodes.reference(refuri=f"{app.builder.imagedir}/{quote(name)}", internal=True)
            image.parent.replace(image, link)
            link.append(image)


def _redirect_links(app: Sphinx, doctree: nodes.document, page: str) -> None:
    for link in doctree.findall(nodes.reference):
        if "refuri" not in link or link.get("internal") or not _is_relative(link["refuri"]):
            continue
        try:
            link["refuri"] = _address(app, page, link["refuri"])
        except LookupError as error:
            logger.warning("the link %s %s", unquote(link["refuri"]), error, location=page)
        link["internal"] = True


def _address(app: Sphinx, page: str, link: str) -> str:
    """Where a `link` on this `page` leads in the book."""
    files = pages(_root(app))
    path, _, heading = link.partition("#")
    target = (files[page].parent / unquote(path)).resolve() if path else files[page]
    if target.is_dir():
        target /= "README.md"
    for name, file in files.items():
        if file == target:
            return f"{name}.html{_anchor(app, name, unquote(heading))}"
    return _copy_into_book(app, target)


def _anchor(app: Sphinx, page: str, heading: str) -> str:
    if not heading:
        return ""
    for entry in app.env.tocs[page].findall(nodes.reference):
        if _letters(entry.astext()) == _letters(heading):
            return entry["anchorname"]
    raise LookupError(f"names no heading of {page}")


def _letters(heading: str) -> str:
    """What remains of a heading in the anchors of Jupyter and of GitHub alike."""
    return "".join(filter(str.isalnum, heading.casefold()))


def _copy_into_book(app: Sphinx, file: Path) -> str:
    if not (file.is_file() and file.is_relative_to(_root(app))):
        raise LookupError("names no file of the project")
    address = "files" / file.relative_to(_root(app))
    copy = app.outdir / address
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, copy)
    return quote(address.as_posix())
