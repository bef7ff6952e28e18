"""What the manual of each release showed still works: promise.py BUILD.

A folder beside this file has a release's examples, and the code blocks of its pages. Change one only for a break that
CHANGELOG.md gives an upgrade step for, and then by that step.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "manual"))
import configs  # noqa: E402
import fragments  # noqa: E402
import shell  # noqa: E402
from pages import CHECKOUT, Page, squeezed  # noqa: E402
from workbench import Workbench  # noqa: E402

BUILD = Path(sys.argv[1]).resolve()
RELEASES = sorted(path for path in Path(__file__).resolve().parent.iterdir() if (path / "examples").is_dir())


class Promise(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def failures_of_blocks(self, release: Path) -> list[str]:
        filled = Workbench(BUILD, self.new_folder(), examples=release / "examples")
        filled.fill()
        examples = squeezed(" ".join(path.read_text() for path in release.rglob("*.cpp")))
        failures, to_compile = [], []
        for path in sorted(release.rglob("*.blocks")):
            config = configs.NET
            for block in Page(str(path), path.read_text()).blocks():
                if block.language == "cpp":
                    to_compile += [] if squeezed(block.text) in examples else [block]
                    continue
                config = configs.whole_config(block) if block.language == "yaml" else config
                bench = filled.copy(self.new_folder())
                bench.write("net.yaml", config)
                try:
                    if block.language == "yaml":
                        bench.lamina("train", "net.yaml", "--output", "runs/block")
                    else:
                        shell.run_block(block.text, bench, checks_scripts=False)
                except AssertionError as error:
                    failures.append(f"{block.place}: {error}")
        return [*failures, *filter(None, [fragments.compiler_errors(to_compile)])]

    def failures_of_examples(self, release: Path) -> list[str]:
        """One that is still the same in examples/ is built and run by the other tests."""
        failures = []
        for path in sorted(release.rglob("*.cpp")):
            today = CHECKOUT / path.relative_to(release)
            if today.is_file() and today.read_bytes() == path.read_bytes():
                continue
            folder, library = self.new_folder(), BUILD / "tools/package"
            compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", f"-I{library}", path, "-o", "example"]
            is_plugin = path.parent.name == "plugin"
            commands = [
                [*compiler, *["-shared", "-fPIC"] * is_plugin, f"-L{library}", f"-Wl,-rpath,{library}", "-llamina"]
            ]
            # The others train on data that takes minutes.
            for command in commands + [["./example"]] * (path.parent.name == "manual"):
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                if done.returncode != 0:
                    failures.append(f"{path}: {done.stderr}")
                    break
        return failures

    def test_each_release_s_manual_holds(self):
        self.assertTrue(RELEASES)
        for release in RELEASES:
            if failures := self.failures_of_blocks(release) + self.failures_of_examples(release):
                self.fail("\n\n" + "\n\n".join(failures))

    def test_what_no_longer_works_is_found(self):
        release = self.new_folder()
        shutil.copytree(RELEASES[0] / "examples", release / "examples", ignore=shutil.ignore_patterns("*.cpp"))
        main = '#include <lamina/graph/error.h>\nint main() { lamina::refuse("it has changed"); }\n'
        (release / "examples/manual/changed.cpp").write_text(main)
        blocks = ["yaml\nfit: {epoch: 1}", "sh\nlamina summary model.keras --yaml", "cpp\nDense({.unit = 3});"]
        for number, block in enumerate(blocks):
            (release / f"{number}.blocks").write_text(f"```{block}\n```\n")
        failures = "".join(self.failures_of_blocks(release) + self.failures_of_examples(release))
        for cause in ["'epoch'", "'--yaml'", "2.blocks:2", "it has changed"]:
            self.assertIn(cause, failures)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
