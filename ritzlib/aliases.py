"""The module paths of release 0.1.0, such as `ritzlib.exact`, and where their contents are now."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "audit": ["penalized.points", "penalized.bars"],
    "bars": ["subspace.sampled.bars"],
    "cases": ["compendium.cases"],
    "checks": ["numerics.checks"],
    "domains": ["numerics.tensors", "problem.domain", "problem"],
    "estimate": ["subspace.estimate"],
    "exact": ["compendium.exact"],
    "forms": ["numerics.forms"],
    "jets": ["subspace.sampled.jets"],
    "landscape": ["subspace.locate.landscape"],
    "networks": ["result.modes", "subspace.modes", "penalized.network"],
    "paper": ["compendium.paper"],
    "plots": ["compendium.plots"],
    "polygon": ["problem.polygon"],
    "runs": ["numerics.digest", "compendium.executor", "compendium.runs"],
    "sampled": ["subspace.sampled.training"],
    "sampling": ["numerics.sampling"],
    "soap": ["numerics.soap"],
    "study": ["compendium.study"],
    "survey": ["subspace.locate.truncation"],
    "theory": ["compendium.theory"],
    "training": ["numerics.tensors", "numerics.control"],
    "wells": ["subspace.locate.wells"],
    "window": ["subspace.locate.window"],
}


class OldPaths(MetaPathFinder, Loader):
    """Imports an old path on demand, so that `import ritzlib` need not load the compendium or matplotlib."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:  # type: ignore[override]
        package, _dot, module = name.partition(".")
        return ModuleSpec(name, self) if package == "ritzlib" and module in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        """An old module that moved whole is the new one. One that was split gets the names of all its parts."""
        parts = [importlib.import_module(f"ritzlib.{path}") for path in MOVED[module.__name__.partition(".")[2]]]
        if len(parts) == 1:
            sys.modules[module.__name__] = parts[0]
            return
        for part in parts:
            vars(module).update({name: value for name, value in vars(part).items() if not name.startswith("_")})


def old_module(name: str) -> ModuleType:
    """Serves `rl.forms` and the like without an import statement."""
    if name not in MOVED:
        raise AttributeError(f"module 'ritzlib' has no attribute {name!r}")
    return importlib.import_module(f"ritzlib.{name}")


sys.meta_path.append(OldPaths())
