"""Imports point one way, and no solver can see an exact answer."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "ritzlib"
LAYERS = ["numerics", "problem", "result", "subspace", "own", "penalized", "solver"]
LAYERS += ["", "compendium", "testbed"]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def layer(module):
    """The empty name stands for `ritzlib/__init__.py`."""
    return [*module.split("."), ""][1]


@cache
def nodes(module):
    """Every node of the module's syntax tree."""
    return list(ast.walk(ast.parse(MODULES[module].read_text("utf-8"))))


def imports(module):
    """The project's modules that this one imports, anywhere in its file."""
    package = module if MODULES[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            found |= {f"{base}.{a.name}" if f"{base}.{a.name}" in MODULES else base for a in node.names}
    return {name for name in found if name.partition(".")[0] in ("ritzlib", "notebooks", "tests")}


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_up_the_list(module):
    for imported in imports(module):
        assert imported in MODULES  # the wheel holds neither notebooks/ nor tests/
        assert LAYERS.index(layer(imported)) <= LAYERS.index(layer(module)), imported


def test_no_import_goes_in_a_circle():
    assert set(TopologicalSorter({module: imports(module) for module in MODULES}).static_order()) == set(MODULES)


def reached_from(start):
    reached, waiting = set(), {start}
    while waiting:
        reached.add(module := waiting.pop())
        waiting |= imports(module) - reached
    return reached


def test_the_papers_method_needs_nothing_of_ours():
    reached = reached_from("ritzlib.penalized")
    assert "ritzlib.penalized.terms" in reached and "subspace" not in map(layer, reached)


def test_no_solver_imports_an_exact_answer():
    reached = reached_from("ritzlib")
    assert {"ritzlib.penalized.training", "ritzlib.subspace.gauss.product.space"} <= reached
    assert not {layer(module) for module in reached} & {"compendium", "testbed"}  # where all the answers are


def takes_any_method(node):
    """Whether this parameter, field or variable is `method: Any`. Ruff and mypy can only ban `Any` for every name."""
    if not isinstance(node, ast.arg | ast.AnnAssign) or node.annotation is None:
        return False
    name = node.arg if isinstance(node, ast.arg) else ast.unparse(node.target).removeprefix("self.")
    return name == "method" and re.search(r"\bAny\b", ast.unparse(node.annotation)) is not None


def test_no_method_is_annotated_as_any():
    found = []
    for module in MODULES:
        found += [f"{module}:{node.lineno}" for node in nodes(module) if takes_any_method(node)]
    assert found == []


def test_the_notebooks_folder_holds_no_library_code():
    assert all(path.name[:2].isdigit() for path in (PACKAGE.parent / "notebooks").glob("*.py") if path.stem != "conf")


def test_the_map_gives_the_lines_of_every_part():
    rows = re.findall(r"^\| `(\S+)` \| ([\d,]+) \|", (PACKAGE / "README.md").read_text("utf-8"), re.MULTILINE)
    assert {name.removesuffix(".py").split("/")[0] for name, _ in rows} == set(LAYERS) - {""}
    for name, stated in rows:
        files = [path for path in MODULES.values() if path.is_relative_to(PACKAGE / name)]
        lines = sum(len(path.read_text("utf-8").splitlines()) for path in files)
        assert int(stated.replace(",", "")) == pytest.approx(lines, rel=0.1), name
