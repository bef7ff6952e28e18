#!/usr/bin/python3
"""Checks the public API against its record, the .txt files beside this one. It needs build/lamina."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from command_facts import command_facts, output_of
from cpp_facts import cpp_facts
from facts import lost
from schema_facts import schema_facts

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def check(record: Path, facts: Iterable[str], add: bool = False) -> bool:
    """Prints what is amiss. While anything is lost it adds nothing, so a mistake never enters the record."""
    current = set(facts)
    recorded = set(record.read_text().splitlines()) if record.exists() else set()
    gone, new = lost(recorded, current), sorted(current - recorded)
    if add and not gone:
        record.write_text("".join(f"{line}\n" for line in sorted(recorded | current)))
        print(f"{record.name}: added {len(new)} lines")
        return True
    for label, lines in (("lost", gone), ("new", new)):
        for line in lines:
            print(f"{record.name}: {label}: {line}")
    if gone:
        print(f"{record.name}: programs may rely on what is lost. Bring it back; the new can stand beside it.")
    elif new:
        print(f"{record.name}: if the new is to be kept for ever, record it with: tools/api/record.py --add")
    return not gone and not new


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", action="store_true", help="add what is new to the record; no line is ever removed")
    parser.add_argument("--program", type=Path, default=ROOT / "build/lamina")
    arguments = parser.parse_args()
    if not arguments.program.is_file():
        parser.error(f"there is no {arguments.program}. Build it first: .ci/run build")
    parts = {
        "cpp.txt": cpp_facts(sorted(ROOT.glob("*/include"))),
        "commands.txt": command_facts(arguments.program),
        "configs.txt": schema_facts(json.loads(output_of(arguments.program, "help", "--schema"))),
    }
    passed = [check(HERE / name, facts, arguments.add) for name, facts in parts.items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
