"""The fingerprint of a method: its attributes, and all of the user's code behind them.

Code is known by its syntax tree, so comments, layout and the version of Python do not count. Code without a source is
known by its bytecode, and that of ritzlib or of an installed package by its name.
"""

import ast
import dis
import hashlib
import inspect
import linecache
import math
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import BuiltinMethodType, CodeType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch

INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")] + [str(Path(__file__).parents[1])]
BITS = 36  # of a float's mantissa; the later ones of a computed constant differ between machines


def method_fingerprint(method: object) -> dict[str, Any]:
    """The method's name and attributes as JSON can hold them: plain ones as they are, and others as their `digest`."""
    fingerprint = {name: _plain(value) for name, value in vars(method).items()}
    if not type(method).__module__.startswith("ritzlib."):
        fingerprint["code or attribute"] = digest(method)
    return fingerprint | {"method": type(method).__name__}


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The names of the entries that differ by more than rounding. A missing entry counts as None.

    >>> differences({"k": 3, "width": 32}, {"k": 3, "width": 64})
    ['width']
    """
    return [name for name in {**stored, **wanted} if not close(stored.get(name), wanted.get(name))]


def close(a: Any, b: Any, tolerance: float = 1e-9) -> bool:
    """Whether two values that JSON can hold are equal, their floats to a relative `tolerance`."""
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance) or (math.isnan(a) and math.isnan(b))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(close(x, y, tolerance) for x, y in zip(a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(close(a[name], b[name], tolerance) for name in a)
    return a == b


def digest(thing: Any) -> str:
    """A hash that follows attributes, and the user's own classes and functions with all that they use."""
    outlines = [outline for _, outline in walk(thing)]
    return hashlib.sha256(ascii(outlines).encode()).hexdigest()[:20]


def walk(root: Any) -> Iterator[tuple[Any, Any]]:
    """Each object that `root` leads to, with its parts as nested lists, in which other objects appear as numbers."""
    objects: list[Any] = [[root]]
    numbers: dict[int, int] = {}

    def outline(thing: Any) -> Any:
        if isinstance(thing, float | np.ndarray | np.generic | torch.Tensor):
            return _array_digest(thing)
        if thing is None or thing is ... or isinstance(thing, int | complex | str | bytes | range | Path):
            return ascii(thing)
        if type(thing) is tuple:
            return [outline(part) for part in thing]
        if id(thing) not in numbers:
            numbers[id(thing)] = len(objects)
            objects.append(thing)
        return numbers[id(thing)]

    for thing in objects:  # which grow meanwhile
        yield thing, outline(_parts(thing))


def inputs(function: Any) -> dict[str, Any]:
    """What a function reads besides the arguments that it is given: globals, defaults and enclosing variables."""
    names = _operands(function.__code__, "LOAD_GLOBAL", "LOAD_NAME") & function.__globals__.keys()
    found = {name: function.__globals__[name] for name in names}
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    found |= {f"{function.__name__}.{p.name}": p.default for p in parameters if p.default is not p.empty}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


def module_name(thing: Any) -> str:
    """That of a module, or of the one that defines a class or function."""
    return thing.__name__ if isinstance(thing, ModuleType) else thing.__module__


def is_users(thing: Any) -> bool:
    """Whether a module, class or function is neither ritzlib's nor an installed package's."""
    name = module_name(thing)
    if name == "__main__" or name not in sys.modules:  # a pickle can bring code without its module
        return True
    return _is_users_file(getattr(sys.modules[name], "__file__", None))


def _is_users_file(file: str | None) -> bool:
    return file is not None and not any(Path(file).is_relative_to(folder) for folder in INSTALLED)


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple) and all(type(part) in (int, float, str) for part in value):
        return list(value)
    return value if value is None or isinstance(value, int | float | str) else digest(value)


def _array_digest(values: Any) -> str:
    if isinstance(values, torch.Tensor):
        if torch.nn.parameter.is_lazy(values):
            return "lazy"
        values = values.detach().cpu().to_dense()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    array = np.asarray(values)
    content = digest(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    if array.dtype == np.float64:
        mantissas, exponents = np.frexp(array)
        content = np.ldexp(np.round(mantissas * 2.0**BITS), exponents - BITS).tobytes()
    return f"{array.dtype} {array.shape} {hashlib.sha256(content).hexdigest()}"


def _parts(thing: Any) -> Any:
    """What defines a thing, one level down, in tuples."""
    if type(thing) is list:
        return tuple(thing)
    if type(thing) in (dict, MappingProxyType):
        return tuple(thing.items())
    if isinstance(thing, set | frozenset):
        return tuple(sorted(thing, key=repr))
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_consts, thing.co_names
    if isinstance(thing, type | ModuleType):
        return _namespace(thing)
    if inspect.isfunction(thing) and (is_users(thing) or "<" in thing.__qualname__):  # or made by a library's function
        return _remembered_syntax(thing), tuple(sorted(inputs(thing).items())), _imported_files(thing.__code__)
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if inspect.ismethod(thing):
        return thing.__func__, thing.__self__
    if isinstance(thing, BuiltinMethodType) and not isinstance(thing.__self__, ModuleType):
        return thing.__name__, thing.__self__
    if isinstance(thing, staticmethod | classmethod | property):
        return thing.fget if isinstance(thing, property) else thing.__func__
    if isinstance(thing, np.ufunc):
        return thing.__name__
    if inspect.isfunction(thing) or isinstance(thing, BuiltinMethodType):
        return thing.__module__, thing.__qualname__
    if "__wrapped__" in getattr(thing, "__dict__", {}):  # as by functools.cache
        return thing.__wrapped__
    return type(thing), _state(thing)


def _namespace(thing: Any) -> Any:
    """The attributes of the user's class or module, and the name of any other."""
    if not is_users(thing):
        return module_name(thing), thing.__name__
    attributes = sorted(item for item in vars(thing).items() if _is_written(*item))
    return getattr(thing, "__bases__", ()), tuple(attributes)


def _is_written(name: str, value: Any) -> bool:
    """Whether an attribute is the user's. What Python and dataclasses add differs between their versions."""
    if not name.startswith("__"):
        return True
    if name.startswith("__annotate") or not inspect.isfunction(value):
        return False
    return is_users(value) and not inspect.unwrap(value).__code__.co_qualname.startswith("__create_fn__")


def _state(thing: Any) -> Any:
    """What a pickle would hold of an object, unless its class has a `_definition` that leaves its caches out."""
    if hasattr(type(thing), "_definition"):
        return thing._definition()
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:  # an open file, a lock or the like
        return getattr(thing, "__dict__", None)
    if isinstance(reduced, str):
        return reduced
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced[1:])


def _operands(code: CodeType, *operations: str) -> set[str]:
    """The names that these operations take, in the code and in that of its inner functions."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    return names.union(*(_operands(inner, *operations) for inner in code.co_consts if isinstance(inner, CodeType)))


def _imported_files(code: CodeType) -> tuple[bytes, ...]:
    """The user's files that a function imports as it runs."""
    names = {name.partition(".")[0] for name in _operands(code, "IMPORT_NAME")} - {"", "__main__"}
    specs = [find_spec(name) for name in sorted(names)]
    files = [Path(str(spec.origin)) for spec in specs if spec and spec.has_location and _is_users_file(spec.origin)]
    packages = [sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file] for file in files]
    return tuple(file.read_bytes() for package in packages for file in package)


def _remembered_syntax(function: Any) -> Any:
    """Kept on the function, so that it travels to a worker, which cannot read a notebook's source."""
    code, syntax = getattr(function, "_ritzlib_syntax", (None, None))
    if code is not function.__code__:
        syntax = _syntax(function.__code__)
        function._ritzlib_syntax = function.__code__, syntax
    return syntax


def _syntax(code: CodeType) -> Any:
    """The syntax tree of a function as text, or its bytecode if no source defines it."""
    linecache.checkcache(code.co_filename)
    definitions = _definitions("".join(linecache.getlines(code.co_filename)))
    nodes = [node for node in definitions if _defines(node, code)]
    return ascii(_tree(nodes[-1])) if nodes else code  # of nested lambdas, the innermost


@lru_cache(16)
def _definitions(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    except SyntaxError:
        return []


def _defines(node: Any, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    # Lambdas may share a line, so look where the code's last expression starts.
    start, body = max((line or 0, column or 0) for line, _, column, _ in code.co_positions()), node.body
    if start[1] == 0 and isinstance(body, ast.Constant):  # Python 3.12 gives a lone constant no position
        return repr(body.value) == repr(code.co_consts[-1])
    return (body.lineno, body.col_offset) <= start < (body.end_lineno, body.end_col_offset)


def _tree(node: Any) -> Any:
    """Nested lists without the empty fields, which new versions of Python add."""
    if isinstance(node, ast.AST):
        fields = [(name, _tree(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return [type(node).__name__, *fields]
    return [_tree(part) for part in node] if isinstance(node, list) else node
