"""Imports point one way, and no solver can see an exact answer."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "ritzlib"
LAYERS = ["numerics", "problem", "result", "penalized", "subspace", "own", "solver"]
LAYERS += ["", "compendium", "testbed"]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def layer(module):
    """The empty name stands for `ritzlib/__init__.py`."""
    return [*module.split("."), ""][1]


def imports(module):
    """The library's modules that this one imports, anywhere in its file."""
    package = module if MODULES[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            found |= {f"{base}.{a.name}" if f"{base}.{a.name}" in MODULES else base for a in node.names}
    return {name for name in found if name.partition(".")[0] == "ritzlib"}


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_up_the_list(module):
    for imported in imports(module):
        assert imported in MODULES
        assert LAYERS.index(layer(imported)) <= LAYERS.index(layer(module)), imported


def test_no_import_goes_in_a_circle():
    assert set(TopologicalSorter({module: imports(module) for module in MODULES}).static_order()) == set(MODULES)


def test_no_solver_imports_an_exact_answer():
    reached, waiting = set(), {"ritzlib"}
    while waiting:
        reached.add(module := waiting.pop())
        waiting |= imports(module) - reached
    assert {"ritzlib.penalized.training", "ritzlib.subspace.gauss.product.space"} <= reached
    assert not {layer(module) for module in reached} & {"compendium", "testbed"}  # where all the answers are


def test_the_notebooks_folder_holds_no_library_code():
    assert all(path.name[:2].isdigit() for path in (PACKAGE.parent / "notebooks").glob("*.py") if path.stem != "conf")
