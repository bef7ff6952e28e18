"""The project's Markdown, as a renderer sees it."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).resolve().parents[2]
PARSER = MarkdownIt("commonmark").enable("table")


@dataclass
class Block:
    """A fence's first word is its language. A second, which renderers ignore, names what a fragment is put into."""

    page: str
    line: int
    language: str
    setting: str
    text: str

    @property
    def place(self) -> str:
        return f"{self.page}:{self.line}"


class Page:
    def __init__(self, name: str, text: str | None = None) -> None:
        self.name = name
        self.tokens = PARSER.parse((CHECKOUT / name).read_text() if text is None else text)

    def blocks(self) -> list[Block]:
        found = []
        for token in self.tokens:
            if token.type in ("fence", "code_block"):
                language, _, setting = token.info.strip().partition(" ")
                found.append(Block(self.name, token.map[0] + 1, language, setting, token.content))
        return found

    def links(self) -> list[str]:
        parts = [child for token in self.tokens for child in token.children or []]
        return [part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")]

    def anchors(self) -> set[str]:
        """As GitHub makes them."""
        seen, found = Counter(), set()
        for opening, heading in zip(self.tokens, self.tokens[1:], strict=False):
            if opening.type == "heading_open":
                title = "".join(child.content for child in heading.children)
                slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
                seen[slug] += 1
        return found


def all_pages() -> list[Page]:
    patterns = ["*.md", *(f"{folder}/**/*.md" for folder in ("docs", "examples", "tests", "tools"))]
    return [Page(str(path.relative_to(CHECKOUT))) for pattern in patterns for path in sorted(CHECKOUT.glob(pattern))]


def page_named(stem: str) -> Page:
    (path,) = CHECKOUT.glob(f"docs/*/{stem}.md")
    return Page(str(path.relative_to(CHECKOUT)))


def squeezed(text: str) -> str:
    return " ".join(text.split())
