"""Checks the CUDA backend on this machine's GPU, and writes one Markdown report. tools/cuda/pack-check packs it."""

import argparse
import platform
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_machine import CORES, PACK, Command, Machine
from gpu_report import Check, excerpt, lacking

if TYPE_CHECKING:
    from gpu_timings import Timings

SANITIZED_WORKLOADS = ("convnet", "lstm", "mlp", "mobilenet", "transformer")
# The tests that compile most kernels start first, so that no core waits for them at the end.
LONG_TESTS = ("drawn convolutions", "ops on cuda", "random graphs", "agree with", "models", "gradients")


class Sections:
    """Each gives the lines of its part of the report, and imports what needs more than Python itself."""

    def __init__(self, check: Check, compiles: bool) -> None:
        self.check, self.machine, self.compiles = check, check.machine, compiles
        self.timed: Timings | None = None

    def versions(self) -> Iterator[str]:
        query = "--query-gpu=name,compute_cap,memory.total,driver_version"
        commands: dict[str, Command] = {
            "lamina": [self.machine.lamina, "--version"],
            "nvidia-smi": ["env", "nvidia-smi", query, "--format=csv"],
            "libraries": [sys.executable, Path(__file__).with_name("gpu_versions.py"), *self.machine.folders],
        }
        outcomes = self.machine.run_all(commands)
        if outcomes["lamina"].status == 0 and "cuda: found" not in outcomes["lamina"].output:
            outcomes["lamina"].status = 1
        yield f"Commit {(PACK / 'commit').read_text().strip()}, on {platform.platform()} with {CORES} cores.\n"
        yield excerpt("".join(outcome.output for outcome in outcomes.values() if not outcome.failed)) + "\n"
        yield from self.check.results(outcomes, lists_passed=False)

    def timings(self) -> Iterator[str]:
        from gpu_timings import Timings

        timed = Timings(self.check)
        yield from timed.eager()
        if self.compiles:
            timed.start_compiling()
            self.timed = timed

    def tests(self) -> Iterator[str]:
        listing = self.machine.run([self.machine.tests, "--list-test-names-only", "[cuda]"])
        names = [line.strip('"') for line in listing.output.splitlines()]
        if not any("cuda" in name for name in names):
            raise RuntimeError(f"the tests cannot be listed: {listing.output}")
        names = sorted(self.check.chosen(names), key=lambda name: [words not in name for words in LONG_TESTS])
        commands: dict[str, Command] = {name: [self.machine.tests, name.replace(",", "\\,")] for name in names}
        return self.check.results(self.machine.run_all(commands))

    def conformance(self) -> Iterator[str]:
        from gpu_conformance import conformance

        return conformance(self.check)

    def resume(self) -> Iterator[str]:
        from gpu_resume import resume

        return resume(self.check)

    def sanitizer(self) -> Iterator[str]:
        from running import trainable

        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if program is None:
            yield "Skipped: there is no compute-sanitizer."
            return
        paths = self.check.workloads(steps=3)
        commands: dict[str, Command] = {}
        with ExitStack() as folders:
            for name in SANITIZED_WORKLOADS:
                job = folders.enter_context(trainable(self.machine.lamina, paths[name], batch_size=2))
                for tool in ("memcheck", "racecheck"):
                    options = ["--tool", tool, "--target-processes", "all", "--error-exitcode", "70"]
                    commands[f"{tool} on {name}"] = [program, *options, *job.command(1, device="cuda")[0]]
            chosen = {name: commands[name] for name in self.check.chosen(commands)}
            yield from self.check.results(self.machine.run_all(chosen))

    def compiled(self) -> Iterator[str]:
        return self.timed.compiled() if self.timed else iter(["Skipped: the section `timings` has not run."])


@dataclass
class Section:
    title: str
    lines: Callable[[Sections], Iterator[str]]
    seconds: int
    packages: tuple[str, ...] = ()


SECTIONS = {
    "versions": Section("Versions", Sections.versions, 10),
    "timings": Section("Timings", Sections.timings, 120, ("numpy", "yaml")),
    "resume": Section("Resume", Sections.resume, 25, ("numpy", "yaml", "h5py")),
    "tests": Section("Tests", Sections.tests, 60),
    "conformance": Section("Conformance", Sections.conformance, 35, ("numpy", "h5py")),
    "sanitizer": Section("Sanitizer", Sections.sanitizer, 45, ("numpy", "yaml")),
}
COMPILE_SECONDS = 150


def planned(names: list[str], seconds: float | None, compiles: bool) -> list[tuple[Section, float]]:
    """The sections in their order, with their limits."""
    plan = [(section, seconds or section.seconds) for name, section in SECTIONS.items() if name in names]
    if compiles:
        # The peers compile during the sections between, and need their time also if those are left out.
        between = sum(SECTIONS[name].seconds for name in set(names) - {"versions", "timings"})
        last = Section("Timings with torch.compile", Sections.compiled, 20)
        plan.append((last, seconds or last.seconds + max(COMPILE_SECONDS - between, 0)))
    return plan


def report(sections: Sections, plan: list[tuple[Section, float]]) -> Iterator[str]:
    yield "# The CUDA backend on a GPU"
    sections.machine.deadline = time.monotonic()
    for section, seconds in plan:
        start = time.monotonic()
        # A section has the time that those before it have left, too.
        sections.machine.deadline = max(start, sections.machine.deadline) + seconds
        yield f"\n## {section.title}\n"
        if absent := lacking(*section.packages):
            yield f"Skipped: Python lacks {' and '.join(absent)}."
            continue
        try:
            yield from section.lines(sections)
        except Exception:  # the other sections still run
            sections.check.is_complete = False
            yield f"\nFAILED:\n{excerpt(traceback.format_exc())}"
        yield f"\nThis took {time.monotonic() - start:.0f} s."


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--only", action="append", default=[], metavar="TEXT", help="only cases with it in their name")
    parser.add_argument("--seconds", type=float, help="each section's time limit; by default they add up to 315")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out of the timings")
    parser.add_argument("--tiny", action="store_true", help="epochs of 3 steps of 2 samples, to try the check itself")
    parser.add_argument("--report", type=Path, default=Path("cuda-report.md"), metavar="FILE")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section '{min(unknown)}'")
    names = args.sections or list(SECTIONS)
    compiles = "timings" in names and not args.eager and not lacking("torch")
    with tempfile.TemporaryDirectory() as scratch, open(args.report, "w", encoding="utf-8") as file:
        check = Check(Machine(Path(scratch)), args.only, args.tiny)
        with check.at_end:
            for line in report(Sections(check, compiles), planned(names, args.seconds, compiles)):
                print(line, flush=True)
                print(line, file=file, flush=True)
    return 0 if check.is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
