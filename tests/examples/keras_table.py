"""Checks that keras-classes.md says what the registries hold: keras_table.py CHECKOUT PROGRAM."""

import subprocess
import sys
from pathlib import Path

checkout, program = Path(sys.argv[1]), Path(sys.argv[2]).resolve()
page = subprocess.run([program, checkout / "tools/keras_classes.txt"], check=True, stdout=subprocess.PIPE, text=True)
assert "| Dense | present |" in page.stdout and "| Lambda | absent |" in page.stdout
written = (checkout / "docs/reference/generated/keras-classes.md").read_text()
assert page.stdout == written, "write the page again, as it says at its top"
