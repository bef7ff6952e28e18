"""Every relative link in the Markdown files leads somewhere, also once installed, and the contents list every page."""

import os
import unittest
from urllib.parse import unquote, urlsplit

from pages import CHECKOUT, Page, all_pages


def is_installed(name: str) -> bool:
    """As tools/package/meson.build has it."""
    is_left_out = name in ("examples/meson.build", "examples/data/prepare")
    return name.split("/")[0] in ("README.md", "CHANGELOG.md", "LICENSE", "docs", "examples") and not is_left_out


def resolves(link: str, page: Page) -> bool:
    parts = urlsplit(link)
    if parts.scheme:
        return True
    if parts.path:
        name = os.path.normpath(os.path.join(os.path.dirname(page.name), unquote(parts.path)))
        if not (CHECKOUT / name).exists() or (is_installed(page.name) and not is_installed(name)):
            return False
    return not parts.fragment or unquote(parts.fragment) in (Page(name) if parts.path else page).anchors()


def broken_links(page: Page) -> list[str]:
    return [link for link in page.links() if not resolves(link, page)]


class Links(unittest.TestCase):
    def test_all_resolve(self):
        self.assertEqual([f"{page.name}: {link}" for page in all_pages() for link in broken_links(page)], [])

    def test_the_contents_list_every_page(self):
        listed = {"README.md", *Page("docs/README.md").links()}
        pages = {str(path.relative_to(CHECKOUT / "docs")) for path in CHECKOUT.glob("docs/**/*.md")}
        self.assertEqual(pages - listed, set())

    def test_broken_ones_are_found(self):
        good = ["../LICENSE", "reference/commands.md#exit-status", "#a-b-c", "#a-b-c-1"]
        bad = ["LICENSE", "reference/commands.md#exit", "#a-b-c-2", "#a-comment", "../meson.build"]
        cells = "".join(f"| [here]({link}) |\n" for link in good + bad)
        text = f"# A, `b` c\n## A b c\n```sh\n# a comment\n```\n\n| link |\n| --- |\n{cells}"
        self.assertEqual(broken_links(Page("docs/new.md", text)), bad)


if __name__ == "__main__":
    unittest.main()
