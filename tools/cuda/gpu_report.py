"""What the sections of the check share: the choice of cases, and the Markdown of their results."""

import importlib.util
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from gpu_machine import Machine, Outcome


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*cells: str) -> str:
    return f"{row(*cells)}\n{row(*['---'] * len(cells))}"


def excerpt(text: str, most: int = 3000) -> str:
    shown = text if len(text) <= most else f"{text[: most * 2 // 3]}\n…\n{text[-most // 3 :]}"
    return f"```\n{shown.strip()}\n```"


def lacking(*packages: str) -> list[str]:
    return [name for name in packages if importlib.util.find_spec(name) is None]


@dataclass
class Check:
    machine: Machine
    only: list[str]
    is_tiny: bool = False
    is_complete: bool = True
    at_end: ExitStack = field(default_factory=ExitStack)

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or any(part in name for part in self.only)]

    def workloads(self, steps: int | None = None) -> dict[str, Path]:
        from gpu_workloads import write_workloads
        from running import HERE

        folder = Path(tempfile.mkdtemp(dir=self.machine.scratch))
        return write_workloads(HERE, folder, 3, 2) if self.is_tiny else write_workloads(HERE, folder, steps)

    def results(self, outcomes: dict[str, Outcome], lists_passed: bool = True) -> Iterator[str]:
        tally = Counter(outcome.verdict for outcome in outcomes.values())
        yield (", ".join(f"{count} {verdict}" for verdict, count in tally.items()) or "None was chosen") + ".\n"
        listed = {name: outcome for name, outcome in outcomes.items() if lists_passed or outcome.status != 0}
        if listed:
            yield heading("case", "result", "seconds")
            yield from (row(name, outcome.verdict, f"{outcome.seconds:.1f}") for name, outcome in listed.items())
        yield from self.failures(outcomes)

    def failures(self, outcomes: dict[str, Outcome]) -> Iterator[str]:
        self.is_complete &= all(outcome.status == 0 for outcome in outcomes.values())
        return (f"\n### {name}\n\n{excerpt(outcome.output)}" for name, outcome in outcomes.items() if outcome.failed)
