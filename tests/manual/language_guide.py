"""Follows the guide to language models, which downloads one and takes minutes: language_guide.py LAMINA."""

import subprocess
import sys
import tempfile
from pathlib import Path

from pages import CHECKOUT, Page
from walkthrough import follow

page = Page("docs/guides/language-models.md")
configs = [block.text for block in page.blocks() if block.language == "yaml"]
for config, name in zip(configs, ["gpt", "tuned_gpt"], strict=True):
    assert (CHECKOUT / f"examples/data/{name}.yaml").read_text().endswith(config), f"the guide differs from {name}.yaml"

with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([sys.executable, CHECKOUT / "examples/data/class_folders.py", scratch], check=True)
    scores = follow(page, Path(scratch) / "net.yaml", Path(sys.argv[1]).resolve())

# The last line of each history, and that of `evaluate`, ends with a perplexity.
lines = [[line for line in output.splitlines() if line][-1] for output in scores]
from_scratch, before, after = (float(line.replace(" ", ",").rpartition(",")[2]) for line in lines)
assert from_scratch < 5.5 and abs(before - 74.26) < 0.1 and after < 17, lines
