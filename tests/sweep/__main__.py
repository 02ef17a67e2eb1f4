"""Run a sweep: ``python -m tests.sweep [--high | --named] [--count N] [--first N] [--family NAME] [--output FILE]``."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.sweep import high, scoring
from tests.sweep.batch import values_of, write_report
from tests.sweep.families import FAMILIES, family_of
from tests.sweep.named import NAMED
from tests.sweep.scoring import Row

COUNT, HIGH_COUNT = 1000, 100
FIRST, HIGH_FIRST = 300_000, 302_000  # the solver was mended on lower indices; after mending it on these, move on


def main(arguments: list[str] | None = None) -> int:
    """Returns the exit status: 1 if a solve crashed, or if the results fail the sweep's standard."""
    options = _parse(arguments)
    sweep = _sweep_high if options.high else _sweep_named if options.named else _sweep_low
    faults = sweep(options)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


def _sweep_low(options: argparse.Namespace) -> list[str]:
    """Run the sweep up to 3-D, and return its faults."""
    calls = {str(index): partial(scoring.solve_drawn, index) for index in _indices(options, family_of)}
    rows = values_of(calls, options.build, lambda row: f"{row['index']} {row['family']}")
    counts = scoring.counts(rows)
    write_report({"counts": counts, "rows": rows}, options.output or Path("data/sweep.json"))
    print(_table(counts))
    return scoring.faults(rows)


def _sweep_named(options: argparse.Namespace) -> list[str]:
    """Solve the named problems, and return the faults."""
    calls = {f"named-{number}": partial(scoring.solve_named, name) for number, name in enumerate(NAMED)}
    rows = values_of(calls, options.build, lambda row: row["index"])
    write_report({"rows": rows}, options.output or Path("data/sweep_named.json"))
    return scoring.faults(rows)


def _sweep_high(options: argparse.Namespace) -> list[str]:
    """Run the sweep above 3-D, and return its faults."""
    steps = options.steps
    indices = _indices(options, high.family_of)
    calls = {f"high-{index}-steps-{steps}": partial(high.solve_drawn, index, steps) for index in indices}
    rows = values_of(calls, options.build, high.describe)
    counts = high.counts(rows)
    write_report({"steps": steps, "counts": counts, "rows": rows}, options.output or Path("data/sweep_high.json"))
    print(_table(counts))
    return high.faults(rows)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tests.sweep", description="Test the solver's error bars.")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--high", action="store_true", help="the problems above 3-D, which have their own indices")
    kind.add_argument("--named", action="store_true", help="all the named problems, in place of random ones")
    parser.add_argument("--count", type=int, help=f"how many indices; {COUNT}, or {HIGH_COUNT} with --high")
    parser.add_argument("--first", type=int, help=f"the first index; {FIRST}, or {HIGH_FIRST} with --high")
    parser.add_argument("--family", choices=[*FAMILIES, *high.FAMILIES], help="of those indices, only this family's")
    parser.add_argument("--steps", type=int, help="with --high, the training steps of every family but 'many modes'")
    parser.add_argument("--output", type=Path, help="the file to write; by default, the sweep's own in data/")
    parser.add_argument("--build", type=Path, default=Path("build/sweep"), help="the folder from which a run resumes")
    options = parser.parse_args(arguments)
    if options.count is None:
        options.count = HIGH_COUNT if options.high else COUNT
    if options.first is None:
        options.first = HIGH_FIRST if options.high else FIRST
    if options.count < 1 or options.first < 0:
        parser.error("--count must be at least 1, and --first at least 0")
    if options.steps is not None and (options.steps < 0 or not options.high):
        parser.error("--steps must be at least 0, and goes with --high")
    return options


def _indices(options: argparse.Namespace, family: Callable[[int], str]) -> list[int]:
    asked = range(options.first, options.first + options.count)
    indices = [index for index in asked if options.family in (None, family(index))]
    if not indices:
        sys.exit(f"no problem of the family {options.family!r} has an index from {asked[0]} to {asked[-1]}")
    return indices


def _table(summaries: dict[str, Row]) -> str:
    """One column for each group."""
    width = 2 + max(10, *map(len, summaries))
    lines = [" " * 20 + "".join(group.rjust(width) for group in summaries)]
    for name in summaries["all"]:
        cells = ["-" if summary[name] is None else f"{summary[name]:.4g}" for summary in summaries.values()]
        lines.append(f"{name:20}" + "".join(cell.rjust(width) for cell in cells))
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
