"""Fails if the folders of a library include each other in a circle: rooms.py SOURCE_FOLDER...

The rule holds at every level. There each subfolder, with all below it, is one node, and the folder's own files are
one more.
"""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# For each node, the nodes that it includes, each with one include that shows it.
Arrows = dict[str, dict[str, str]]


def nodes_apart(source: Path, header: Path) -> tuple[str, str]:
    """The nodes of two files in different folders, at the level where their paths part."""
    first, second = (*source.parent.parts, "*"), (*header.parent.parts, "*")
    level = next(i for i, part in enumerate(first) if part != second[i])
    return "/".join(first[: level + 1]), "/".join(second[: level + 1])


def arrows_in(library: Path) -> Arrows:
    arrows: Arrows = defaultdict(dict)
    for file in sorted(path for path in library.rglob("*") if path.suffix in (".h", ".cpp")):
        for name in re.findall(r'^#include "(.+)"', file.read_text(), re.M):
            found = [path.resolve() for path in (file.parent / name, library / name) if path.is_file()]
            if found and found[0].parent != file.parent and found[0].is_relative_to(library):
                source = file.relative_to(library)
                including, included = nodes_apart(source, found[0].relative_to(library))
                arrows[including].setdefault(included, f"{source} includes {name}")
    return arrows


def circle_in(library: Path) -> list[str]:
    """The includes that make up one circle; empty if there is none."""
    arrows = arrows_in(library.resolve())
    try:
        TopologicalSorter(arrows).prepare()
    except CycleError as error:
        nodes = error.args[1][::-1]
        return [arrows[including][included] for including, included in zip(nodes, nodes[1:], strict=False)]
    return []


def main() -> int:
    status = 0
    for library in map(Path, sys.argv[1:]):
        if not library.is_dir():
            sys.exit(f"{library} is no folder.")
        if circle := circle_in(library):
            print(f"The folders of {library} include each other in a circle:", *circle, sep="\n  ")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
