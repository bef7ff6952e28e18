"""Compiles or runs every code block of the Markdown files: blocks.py BUILD PAGE_WITH_EXAMPLE...

docs/internals/contributing.md says what each kind gets.
example.py compares the outputs of the pages that have an example.
"""

import re
import sys
import tempfile
import unittest
from pathlib import Path

import configs
import fragments
import shell
from messages import MESSAGES
from pages import CHECKOUT, Block, Page, all_pages, page_named, squeezed
from workbench import Workbench

BUILD = Path(sys.argv[1]).resolve()
PAGES_WITH_EXAMPLES = {page_named(name).name for name in sys.argv[2:]}
# Other tests build these, so a block that is a part of one needs no more.
TESTED_FILES = {
    "cpp": "examples/**/*.cpp",
    "c": "examples/**/*.c",
    "cmake": "tests/package/CMakeLists.txt",
    "ini": "tests/package/lamina.wrap",
}


def is_in_tested_file(block: Block) -> bool:
    files = CHECKOUT.glob(TESTED_FILES[block.language]) if block.language in TESTED_FILES else []
    return any(squeezed(block.text) in squeezed(path.read_text()) for path in files)


def require_own_test(page: Page) -> None:
    """A guide's job needs real data, so a test of its own runs the blocks that are marked `tested`."""
    name = re.escape(Path(page.name).stem)
    tests = shell.text_of("tests/**/*.py", "tests/**/meson.build")
    naming = rf"""(guides|reference)/{name}\.md|page_named\(["']{name}["']\)"""
    assert re.search(naming, tests), "no test names this guide."


def require_shown(block: Block, output: str) -> None:
    pattern = ".*".join(re.escape(part) for part in squeezed(block.text).split("…"))
    assert re.search(pattern, squeezed(output)), f"this is not in the output:\n{output[:2000]}"


def require_rooms(block: Block) -> None:
    """Each subgraph of the diagram is a library, and must name exactly its rooms."""
    libraries = re.findall(r"subgraph (?:\w+\[)?(\w+)\]?\n(.*?)\bend\b", block.text, re.S)
    assert libraries, "the diagram has no library."
    for library, arrows in libraries:
        drawn = set(re.findall(r"\w+", re.sub(r"\w+\[", "", arrows)))
        rooms = {path.name for path in (CHECKOUT / library / "src").iterdir() if path.is_dir()}
        assert drawn == rooms, f"{library} and its diagram differ in {sorted(drawn ^ rooms)}."


class Blocks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.filled = Workbench(BUILD, Path(tempfile.mkdtemp(dir=cls.scratch)))
        cls.filled.fill()

    def new_bench(self, config: str) -> Workbench:
        bench = self.filled.copy(Path(tempfile.mkdtemp(dir=self.scratch)))
        bench.write("net.yaml", config)
        return bench

    def failures_of(self, pages: list[Page]) -> list[str]:
        failures, to_compile = [], []
        for page in pages:
            # A page's net.yaml is its latest YAML block, and its output that of its latest shell block.
            config, output = configs.NET, ""
            for block in page.blocks():
                try:
                    match block.language, block.setting:
                        case _, "" if is_in_tested_file(block):
                            pass
                        case _, "tested":
                            require_own_test(page)
                        case "cpp", setting if setting in fragments.SETTINGS:
                            to_compile.append(block)
                        case "yaml", setting if setting in configs.SETTINGS:
                            config = configs.whole_config(block)
                            self.new_bench(config).lamina("train", "net.yaml", "--output", "runs/block")
                        case "sh", "":
                            output = shell.run_block(block.text, self.new_bench(config))
                        case "text", "":
                            if page.name not in PAGES_WITH_EXAMPLES:
                                require_shown(block, output)
                        case "text", setting if setting in MESSAGES:
                            require_shown(block, MESSAGES[setting](self.new_bench(configs.NET)))
                        case "mermaid", "":
                            require_rooms(block)
                        case _:
                            raise AssertionError("nothing checks this block. See docs/internals/contributing.md.")
                except AssertionError as error:
                    failures.append(f"{block.place}: {error}")
        errors = fragments.compiler_errors(to_compile)
        return [*failures, errors] if errors else failures

    def test_all_hold(self):
        # The test `generated` compares the generated pages with the declarations that they show.
        if failures := self.failures_of([page for page in all_pages() if "/generated/" not in page.name]):
            self.fail("\n\n" + "\n\n".join(failures))

    def test_faults_of_each_kind_are_found(self):
        faults = [
            ("python", "print(1)", "nothing checks"),
            ("", "plain", "nothing checks"),
            ("cmake", "find_package(lamina 9 REQUIRED)", "nothing checks"),
            ("yaml elsewhere", "fit: {epochs: 1}", "nothing checks"),
            ("sh tested", "lamina train net.yaml", "no test names"),
            ("cpp", "Dense({.unit = 3});", "error"),
            ("yaml", "fit: {epoch: 1}", "'epoch'"),
            ("yaml tokens", "- Embeding: {input_dim: 300, output_dim: 2}", "'Embeding'"),
            ("sh", "lamina summary model.keras --yaml", "'--yaml'"),
            ("sh", "lamina train CONFIG --device cuda --fast", "'--fast'"),
            ("sh", "./run test '[trackers]'", "[trackers]"),
            ("sh", "./run bench -w mlp,lsmt", "'lsmt'"),
            ("sh", ".ci/full header", "'header'"),
            ("sh", "tools/fuzz/start", "no script"),
            ("sh", "meson test -C build --suite gpu", "'gpu'"),
            ("sh", "ninja -C build examples/worm.so", "no such target"),
            ("sh", "g++ $(pkg-config --cflags lamina", "unexpected"),
            ("mermaid", "subgraph layers\nnetwork --> attic\nend", "'attic'"),
            ("text", "loss 0.00", "not in the output"),
            ("text summary", "bn moving_mean unconditional", "not in the output"),
        ]
        pages = [Page(f"{i}.md", f"```{fence}\n{text}\n```") for i, (fence, text, _) in enumerate(faults)]
        failures = self.failures_of(pages)
        for page, (_, text, cause) in zip(pages, faults, strict=True):
            found = [failure for failure in failures if re.search(rf"^{page.name}:\d", failure, re.M)]
            self.assertIn(cause, "".join(found), text)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
