"""Runs clang-tidy on sources, several at a time: tidy.py BUILD JOBS FILE...

clang-tidy spends some 10 s of each run in the standard library's headers, and far less in the source. So each batch
of a library is one translation unit, and other sources with the same flags are joined unless their names clash.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

# In larger units, names clash too often.
MOST_SOURCES = 20


@dataclass(frozen=True)
class Unit:
    build: Path
    flags: tuple[str, ...]
    sources: list[Path]
    # The build compiles these sources as one, so their names cannot clash.
    is_batch: bool

    def tidy(self, *options: str) -> subprocess.CompletedProcess[str]:
        # Under the build folder, where clang-tidy finds the project's settings.
        with tempfile.NamedTemporaryFile("w", dir=self.build, prefix="tidy-", suffix=".cpp") as joined:
            for index, path in enumerate(self.sources):
                joined.write(f'#define main main_{index}  // NOLINT\n#include "{path}"  // NOLINT\n#undef main\n')
            joined.flush()
            main_file = joined.name if len(self.sources) > 1 else str(self.sources[0])
            command = ["clang-tidy", "--quiet", *options, main_file, "--", *self.flags, "-Wno-unknown-warning-option"]
            return subprocess.run(command, cwd=self.build, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def parts(self) -> list["Unit"]:
        """Units that compile, or else have one source."""
        if self.is_batch or len(self.sources) == 1:
            return [self]
        # Parsing alone is quick, but clang-tidy wants a check to run.
        parsed = self.tidy("--checks=-*,misc-static-assert", "--extra-arg=-ferror-limit=0")
        if "[clang-diagnostic-" not in parsed.stdout:
            return [self]
        with_errors = set(re.findall(r"^(.*?):\d+:\d+: error:", parsed.stdout, re.M))
        apart = [path for path in self.sources if str(path) in with_errors]
        if len(apart) in (0, len(self.sources)):
            apart = self.sources[len(self.sources) // 2 :]
        rest = [path for path in self.sources if path not in apart]
        return replace(self, sources=rest).parts() + replace(self, sources=apart).parts()


def whole_units(build: Path) -> list[Unit]:
    """One for each file that the build compiles."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # Meson writes the compiler, then the flags, and from -MD on the names of this one source's files.
        first = next(i for i, word in enumerate(words) if word.startswith("-"))
        # Some flags are only for g++, and others would keep sources apart for no reason.
        dropped = r"-fpch-preprocess|-include \S+|--param=\S+|-I\S+\.p\b|-O\w|-fPIC"
        flags = shlex.split(re.sub(dropped, "", shlex.join(words[first : words.index("-MD")])))
        file = build / entry["file"]
        is_batch = "-unity" in file.name
        sources = re.findall(r"^#include<(.*)>$", file.read_text(), re.M) if is_batch else [file]
        units.append(Unit(build, tuple(flags), [Path(source).resolve() for source in sources], is_batch))
    return units


def units_of(build: Path, sources: list[Path]) -> list[Unit]:
    units, left = [], set(sources)
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for whole in whole_units(build):
        unit = replace(whole, sources=[path for path in whole.sources if path in left])
        left -= set(unit.sources)
        if not unit.sources:
            continue
        # A macro could change what the other sources mean, as Highway's and Catch2's do.
        if unit.is_batch or re.search(r"^#\s*define", unit.sources[0].read_text(), re.M):
            units.append(unit)
        else:
            groups[unit.flags] += unit.sources
    if left:
        sys.exit(f"{min(left)} is in no meson.build, so it cannot be checked.")
    for flags, paths in groups.items():
        count = -(-len(paths) // MOST_SOURCES)
        for i in range(count):
            units.append(Unit(build, flags, paths[len(paths) * i // count : len(paths) * (i + 1) // count], False))
    return sorted(units, key=lambda unit: -len(unit.sources))


def passes(unit: Unit) -> bool:
    passed = True
    for part in unit.parts():
        result = part.tidy()
        # Even with --quiet, it counts the warnings that it hides in system headers.
        print(re.sub(r"^\d+ warnings? generated\.\n", "", result.stdout, flags=re.M), end="", flush=True)
        passed &= result.returncode == 0
    return passed


def main() -> int:
    build, jobs, sources = Path(sys.argv[1]).resolve(), int(sys.argv[2]), sys.argv[3:]
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(passes, units_of(build, [Path(source).resolve() for source in sources])))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
