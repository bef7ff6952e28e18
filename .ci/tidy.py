"""Runs clang-tidy on sources, several at a time: tidy.py BUILD JOBS FILE...

clang-tidy spends some 10 s of each run in the standard library's headers, and far less in the source. So sources
with the same flags are included into one translation unit, as far as their private names do not clash.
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

# Larger units save little more, and leave cores idle at the end.
MOST_SOURCES = 16


@dataclass(frozen=True)
class Unit:
    build: Path
    flags: tuple[str, ...]
    sources: list[Path]

    def tidy(self, *options: str) -> subprocess.CompletedProcess[str]:
        # Under the build folder, where clang-tidy finds the project's settings.
        with tempfile.NamedTemporaryFile("w", dir=self.build, prefix="tidy-", suffix=".cpp") as joined:
            joined.writelines(f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in self.sources)
            joined.flush()
            main_file = joined.name if len(self.sources) > 1 else str(self.sources[0])
            command = ["clang-tidy", "--quiet", *options, main_file, "--", *self.flags, "-Wno-unknown-warning-option"]
            return subprocess.run(command, cwd=self.build, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def parts(self) -> list["Unit"]:
        """Units that compile, or else have one source."""
        if len(self.sources) == 1:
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


def compile_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # Meson writes the compiler, then the flags, and from -MD on the names of this one source's files.
        first = next(i for i, word in enumerate(words) if word.startswith("-"))
        # clang cannot read the header that g++ has precompiled, and has none of its parameters.
        only_for_gcc = r"-fpch-preprocess|-include \S+|--param=\S+"
        kept = shlex.split(re.sub(only_for_gcc, "", shlex.join(words[first : words.index("-MD")])))
        file = build / entry["file"]
        batch = re.findall(r"^#include<(.*)>$", file.read_text(), re.M) if "-unity" in file.name else [file]
        flags.update({Path(source).resolve(): tuple(kept) for source in batch})
    return flags


def units_of(build: Path, sources: list[Path]) -> list[Unit]:
    flags = compile_flags(build)
    groups = defaultdict(list)
    for path in sorted(sources):
        if path not in flags:
            sys.exit(f"{path} is in no meson.build, so it cannot be checked.")
        # A macro could change what the other sources mean, as Highway's and Catch2's do.
        alone = re.search(r"^#\s*define", path.read_text(), re.M)
        groups[flags[path], path if alone else None].append(path)
    units = []
    for (shared_flags, _), paths in groups.items():
        count = -(-len(paths) // MOST_SOURCES)
        for i in range(count):
            units.append(Unit(build, shared_flags, paths[len(paths) * i // count : len(paths) * (i + 1) // count]))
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
