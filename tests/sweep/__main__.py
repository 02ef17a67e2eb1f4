"""Run a sweep: ``python -m tests.sweep [--high] [--count N] [--first 0] [--family NAME] [--output FILE]``."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ritzlib.compendium.runs import Measure, write_json
from ritzlib.testbed.batch import Record, measure
from tests.sweep import high
from tests.sweep.families import FAMILIES, family_of
from tests.sweep.verdict import Row, counts, judge_each, silently_wrong

CHUNK = 25  # problems to a file; a killed run loses at most this many a worker. Above 3-D each has its own file.
COUNT, HIGH_COUNT = 1000, 100


def main(arguments: list[str] | None = None) -> int:
    """Returns the exit status: 1 if a solve crashed, or if the error bars fail the sweep's standard."""
    options = _parse(arguments)
    faults = _sweep_high(options) if options.high else _sweep_low(options)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


def _sweep_low(options: argparse.Namespace) -> list[str]:
    """Run the sweep up to 3-D, and return its faults: no solve may crash or be silently wrong."""
    indices = _indices(options, family_of)
    chunks = [indices[start : start + CHUNK] for start in range(0, len(indices), CHUNK)]
    jobs = {f"{c[0]}-{c[-1]}-{len(c)}": Measure(judge_each, {"indices": c}) for c in chunks}
    records = measure(jobs, options.build, lambda rows: f"indices {rows[0]['index']} to {rows[-1]['index']}")
    rows = [row for record in records for row in record["values"]]
    _report(records[0], options.output, counts=counts(rows), rows=rows)
    return [_fault(row) for row in rows if row["crashed"] or silently_wrong(row)]


def _sweep_high(options: argparse.Namespace) -> list[str]:
    """Run the sweep above 3-D, and return its faults."""
    steps, indices = options.steps, _indices(options, high.family_of)
    jobs = {f"high-{index}-steps-{steps}": Measure(high.judge, {"index": index, "steps": steps}) for index in indices}
    records = measure(jobs, options.build, high.describe)
    rows = [record["values"] for record in records]
    _report(records[0], options.output, steps=steps, counts=high.counts(rows), rows=rows)
    return high.faults(rows)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tests.sweep", description="Judge the solver's error bars.")
    parser.add_argument("--high", action="store_true", help="the problems above 3-D, which have their own indices")
    parser.add_argument("--count", type=int, help=f"how many indices; {COUNT}, or {HIGH_COUNT} with --high")
    parser.add_argument("--first", type=int, default=0, help="the first index")
    parser.add_argument("--family", choices=[*FAMILIES, *high.FAMILIES], help="of those indices, only this family's")
    parser.add_argument("--steps", type=int, help="with --high, the training steps of every family but 'many modes'")
    parser.add_argument("--output", type=Path, help="the file to write; data/sweep.json, or data/sweep_high.json")
    parser.add_argument("--build", type=Path, default=Path("build/sweep"), help="the folder from which a run resumes")
    options = parser.parse_args(arguments)
    if options.count is None:
        options.count = HIGH_COUNT if options.high else COUNT
    if options.output is None:
        options.output = Path("data/sweep_high.json" if options.high else "data/sweep.json")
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


def _report(record: Record, output: Path, **content: Any) -> None:
    """Write the content with the record's versions and hardware, and print its counts."""
    output.parent.mkdir(parents=True, exist_ok=True)
    write_json({"versions": record["versions"], "hardware": record["hardware"], **content}, output)
    print(_table(content["counts"]))


def _table(summaries: dict[str, Row]) -> str:
    """One column for each group."""
    width = 2 + max(10, *map(len, summaries))
    lines = [" " * 20 + "".join(group.rjust(width) for group in summaries)]
    for name in summaries["all"]:
        cells = ["-" if summary[name] is None else f"{summary[name]:.4g}" for summary in summaries.values()]
        lines.append(f"{name:20}" + "".join(cell.rjust(width) for cell in cells))
    return "\n".join(lines)


def _fault(row: Row) -> str:
    fault = row["crashed"] or f"silently wrong, with the error {row['error']} and the bar {row['bar']}"
    return f"{row['index']} ({row['family']}, k = {row['k']}): {fault}"


if __name__ == "__main__":
    sys.exit(main())
