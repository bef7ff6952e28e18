"""Checks that a page shows its example's own code and output: manual.py CHECKOUT PAGE EXAMPLE."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

checkout, page, example = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]).resolve()
text = (checkout / "docs" / f"{page}.md").read_text()
source = " ".join((checkout / "examples/manual" / f"{example.name}.cpp").read_text().split())

blocks = re.findall(r"^```cpp\n(.*?)^```", text, re.M | re.S)
assert blocks, "the page shows no code"
for block in blocks:
    assert " ".join(block.split()) in source, f"this is not in the example:\n{block}"

with tempfile.TemporaryDirectory() as scratch:
    output = subprocess.run([example], cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout
assert f"```text\n{output}```" in text, f"the page does not show this output:\n{output}"
