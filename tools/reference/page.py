"""The pieces of a generated page."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

NOTICE = "*`tools/reference/write.py` generates this page from the declarations in the source.*"


def escaped(text: str) -> str:
    """Keeps the stars, bars and angle brackets of formulas from being read as markup."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"([*<|])", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = [part.replace("|", r"\|") for part in parts[1::2]]
    return "`".join(parts)


def code_list(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def links(headings: Iterable[str]) -> str:
    return ", ".join(f"[{name}](#{name.lower()})" for name in headings)


@dataclass
class Page:
    title: str
    parts: list[str] = field(default_factory=list)
    # The declarations that lack a description.
    faults: list[str] = field(default_factory=list)

    def add(self, *paragraphs: str) -> None:
        self.parts += filter(None, paragraphs)

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.add("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]))

    def text(self) -> str:
        return "\n\n".join([f"# {self.title}", NOTICE, *self.parts]) + "\n"
