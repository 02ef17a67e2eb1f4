"""Restate a notebook's tags and captions in the terms of MyST-NB."""

import base64
import hashlib
import json
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_output

FOLDED = {"parameters": "the parameters", "setup": "the set-up", "nbval-check-output": "the check"}


def for_the_book(notebook: NotebookNode, folder: Path) -> NotebookNode:
    """The `notebook`, with its routine code folded and its captioned images as figures. These go into `folder`."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            _fold(cell)
            cell.outputs = _with_figures(cell.outputs, folder)
    return notebook


def _fold(cell: NotebookNode) -> None:
    subjects = [FOLDED[tag] for tag in cell.metadata.get("tags", []) if tag in FOLDED]
    if subjects:
        cell.metadata.tags.append("hide-input")
        cell.metadata.mystnb = {"code_prompt_show": f"Show {subjects[0]}", "code_prompt_hide": f"Hide {subjects[0]}"}


def _with_figures(outputs: list[NotebookNode], folder: Path) -> list[NotebookNode]:
    """Join each caption to the image before it. MyST-NB knows only one caption to a cell."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if output.get("metadata", {}).get("caption"):
            output = _figure(joined.pop(), output.data["text/markdown"], folder)
        joined.append(output)
    return joined


def _figure(image: NotebookNode, caption: str, folder: Path) -> NotebookNode:
    png = base64.b64decode(image.data["image/png"])
    name = f"{hashlib.sha256(png).hexdigest()[:16]}.png"
    (folder / name).write_bytes(png)
    alt = json.dumps(image.metadata["image/png"]["alt"], ensure_ascii=False)
    return new_output("display_data", {"text/markdown": f"```{{figure}} /{name}\n:alt: {alt}\n\n{caption}\n```"})
