"""The program's commands, arguments and flags, from the help that CLI11 prints."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from facts import asks, fact

# As in "  --batch-size INT:INT in [1 - 9]=32 ... REQUIRED   Its purpose".
ENTRY = re.compile(
    r"^  (?P<names>\S+)(?: (?P<type>[A-Z]+)(?::(?:[^= ]| (?! |\.\.\.|REQUIRED))*)?)?"
    r"(?:=(?P<default>\S+))?(?P<repeats> \.\.\.)?(?P<required> REQUIRED)?",
    re.M,
)


def output_of(program: Path, *words: str) -> str:
    return subprocess.run([program.absolute(), *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def command_facts(program: Path, *command: str) -> Iterator[str]:
    name = " ".join(["lamina", *command])
    required = []
    for title, section in re.findall(r"^(\w.*):\n((?:  .*\n?)+)", output_of(program, *command, "--help"), re.M):
        for position, entry in enumerate(ENTRY.finditer(section), 1):
            if title == "Subcommands":
                yield from command_facts(program, *command, entry["names"])
                continue
            # Users never write a positional argument's name.
            spellings = [f"argument {position}"] if title == "Positionals" else entry["names"].split(",")
            takes = f"takes {entry['type'] or 'no value'}"
            default = f"default {entry['default']}" if entry["default"] else ""
            for spelling in spellings:
                yield fact(f"{name} {spelling}", takes, "repeats" if entry["repeats"] else "", default)
            if entry["required"]:
                required.append(spellings[-1])
    yield asks(name, required)
