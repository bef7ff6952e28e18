"""Checks that a page shows its example's own code and output: example.py PAGE EXAMPLE."""

import subprocess
import sys
import tempfile
from pathlib import Path

from pages import CHECKOUT, page_named, squeezed

blocks, example = page_named(sys.argv[1]).blocks(), Path(sys.argv[2]).resolve()
source = squeezed((CHECKOUT / "examples/manual" / f"{example.name}.cpp").read_text())

code = [block for block in blocks if block.language == "cpp"]
assert code, "the page shows no code"
for block in code:
    assert squeezed(block.text) in source, f"{block.place}: this is not in the example"

with tempfile.TemporaryDirectory() as scratch:
    output = subprocess.run([example], cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout
shown = [block.text for block in blocks if (block.language, block.setting) == ("text", "")]
assert shown == [output], f"the page does not show just this output:\n{output}"
