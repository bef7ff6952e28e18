"""Fails if two files define a type of the same full name: type_names.py FOLDER...

The linker silently gives such types each other's constructors and destructors.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path


def types_in(file: Path) -> Iterator[str]:
    """It relies on clang-format, which starts these lines at the margin. Unnamed namespaces are left out."""
    namespaces: list[str] = []
    for line in file.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif all(namespaces) and (defined := re.match(r"(?:struct|class|enum class) ([\w:]+)( [^;]*)? \{", line)):
            yield "::".join([*namespaces, defined[1]])


def main() -> int:
    files: dict[str, set[str]] = defaultdict(set)
    for file in (path for folder in sys.argv[1:] for path in Path(folder).rglob("*") if path.suffix in (".h", ".cpp")):
        for name in types_in(file):
            files[name].add(str(file))
    clashes = {name: sorted(paths) for name, paths in files.items() if len(paths) > 1}
    for name, paths in clashes.items():
        print(f"{name} is defined in {' and '.join(paths)}.")
    return int(bool(clashes))


if __name__ == "__main__":
    sys.exit(main())
