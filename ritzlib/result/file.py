"""The file of a result: a NumPy .npz archive without pickle. `data/README.md` lists its entries."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from ritzlib.numerics.files import replacing
from ritzlib.problem import Ball, Box, Domain, Particles, Polygon, Space
from ritzlib.problem.region import MissingWallsError, StoredRegion
from ritzlib.result import legacy
from ritzlib.result.doubts import Doubt
from ritzlib.result.modes import Modes, WrongNetworkError

FORMAT_VERSION = 3
DOMAINS: dict[str, Any] = {kind.__name__: kind for kind in (Box, Ball, Polygon, Space, Particles)}
DOMAINS["Region"] = StoredRegion
ALWAYS_UNPACKED = 2**26  # bytes
MOST_COMPRESSION = 20  # beyond that size; trained weights hardly compress at all
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, TypeError, ValueError, RuntimeError)

Path = str | os.PathLike[str]


class WrongDomainError(ValueError):
    """The user's problem is not on the domain that a file holds."""


def write(path: Path, fields: dict[str, Any]) -> None:
    """Store the fields of a `Result`, in the oldest format that can hold them."""
    modes = fields["modes"]
    header = {
        "format": "ritzlib",
        "version": max(modes.format_version, modes.domain.format_version),
        "domain": modes.domain.stored(),
        "modes": [type(modes).__name__, modes.config],
        **{name: fields[name] for name in ("doubts", "notes", "record")},
        "causes": [Doubt.of(doubt).cause for doubt in fields["doubts"]],
    }
    weights = {name: tensor.cpu().numpy() for name, tensor in modes.weights().items()}
    groups = {"details": fields["details"], "history": fields["history"], "weights": weights}
    arrays = {f"{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
    arrays |= {"header": np.array(json.dumps(header)), "eigenvalues": fields["eigenvalues"], "errors": fields["errors"]}
    with replacing(path) as file:
        np.savez_compressed(file, **arrays)


def read(path: Path, network: Callable | None, domain: Domain | None = None) -> dict[str, Any]:
    """The fields of a `Result`, checked. A `domain` must match the file's, and supplies the walls of a `Region`."""
    with _opened(path) as archive:
        header = _header(archive)
        fields = {name: header[name] for name in ("doubts", "notes", "record")}
        fields |= {name: archive[name] for name in ("eigenvalues", "errors")}
        fields |= {name: _group(archive, name) for name in ("details", "history")}
        weights = {name: torch.from_numpy(array) for name, array in _group(archive, "weights").items()}
        _check_remarks(**fields)
        _check_numbers(weights=weights, **fields)
        causes = header.get("causes") or map(legacy.cause_of, fields["doubts"])
        fields["doubts"] = [Doubt(str(cause), doubt) for cause, doubt in zip(causes, fields["doubts"], strict=True)]
        (name, arguments), (kind, config) = header["domain"], header["modes"]
        stored = DOMAINS[name](**arguments)
        if domain is not None and not stored.matches(domain):
            raise WrongDomainError(f"problem is on {domain}, but path {str(path)!r} is on {stored}")
        modes = Modes.kinds[kind].rebuild(domain or stored, config, weights, network)
        with suppress(MissingWallsError):
            modes.check(len(fields["eigenvalues"]))
    return fields | {"modes": modes}


def read_record(path: Path) -> dict[str, Any]:
    """The `record` alone, which is far quicker to read."""
    with _opened(path) as archive:
        return _header(archive)["record"]


@contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    """The archive. Whatever goes wrong while it is read becomes one error that names the path."""
    with open(path, "rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            _check_sizes(archive.zip, os.fstat(file.fileno()).st_size)
            yield archive
        except (WrongNetworkError, WrongDomainError, MissingWallsError):
            raise
        except (*DAMAGE, AttributeError) as error:
            raise ValueError(f"path {str(path)!r} is truncated, damaged or not a ritzlib result ({error})") from error


def _header(archive: np.lib.npyio.NpzFile) -> dict[str, Any]:
    header = json.loads(str(archive["header"]))
    if header["format"] != "ritzlib" or header["version"] > FORMAT_VERSION:
        raise ValueError(f"its format is {header['format']} {header['version']}; upgrade ritzlib to read it")
    return header


def _group(archive: np.lib.npyio.NpzFile, group: str) -> dict[str, np.ndarray]:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): archive[name] for name in archive.files if name.startswith(prefix)}


def _check_sizes(archive: Any, file_size: int) -> None:
    """NumPy allocates what an array's header claims before it reads any data, so look at the claims first."""
    unpacked = sum(entry.file_size for entry in archive.infolist())
    if unpacked > max(ALWAYS_UNPACKED, MOST_COMPRESSION * file_size):
        raise ValueError(f"its {file_size} bytes would unpack to {unpacked}")
    for entry in archive.infolist():
        with archive.open(entry) as stream:
            np.lib.format.read_magic(stream)
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
            raise ValueError(f"{entry.filename} claims the shape {shape}, but has {entry.file_size} bytes")


def _check_remarks(doubts: Any, notes: Any, record: Any, **_: Any) -> None:
    for name, remarks in (("doubts", doubts), ("notes", notes)):
        if not isinstance(remarks, list) or not all(isinstance(remark, str) for remark in remarks):
            raise ValueError(f"{name} is not a list of sentences")
    if not isinstance(record, dict):
        raise ValueError("record is not a dict")


def _check_numbers(
    eigenvalues: np.ndarray, errors: np.ndarray, details: dict, weights: dict, doubts: list[str], **_: Any
) -> None:
    """A run that broke down is a result too: it has NaN eigenvalues, but then no finite error, and a doubt."""
    if eigenvalues.ndim != 1 or eigenvalues.size == 0:
        raise ValueError("eigenvalues is not a list of numbers")
    by_mode = {"eigenvalues": eigenvalues, "errors": errors}
    by_mode |= {name: details[name] for name in ("penalty_bias", "residuals") if name in details}
    for name, values in by_mode.items():
        if values.shape != eigenvalues.shape or values.dtype.kind not in "iuf":
            raise ValueError(f"{name} is not one real number for each eigenvalue")
    if (errors < 0).any() or (np.isfinite(errors) & ~np.isfinite(eigenvalues)).any():
        raise ValueError("errors are negative, or eigenvalues are NaN or infinite")
    broke_down = not np.isfinite(errors).all() or any(tensor.isnan().any() for tensor in weights.values())
    if broke_down and not doubts:
        raise ValueError("it counts as converged, but its errors or weights are not finite")
