"""Runs guides/table.md on its real table: table_guide.py LAMINA."""

import csv
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "manual"))
from pages import page_named, squeezed

BLOCKS = page_named("table").blocks()
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}"}


def temperatures(path):
    with open(path, newline="") as file:
        return np.array([float(row["temp_max"]) for row in csv.DictReader(file)])


def without_figures(text):
    """Processors round differently, and training makes that grow."""
    return squeezed(re.sub(r"\d[\d.]*", "N", text))


class GuideTest(unittest.TestCase):
    def test_the_model_has_less_than_half_the_error_of_the_mean(self):
        config, script, shown = ([b.text for b in BLOCKS if b.language == name] for name in ("yaml", "sh", "text"))
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "weather.yaml").write_text(config[0])
            command = ["bash", "-ec", "".join(script)]
            done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            old, true, found = (temperatures(folder / f"{name}.csv") for name in ("weather", "new", "answers"))
        for text in shown:
            self.assertIn(without_figures(text), without_figures(done.stdout))
        self.assertEqual(len(found), 365)
        self.assertLess(np.abs(found - true).mean(), np.abs(old.mean() - true).mean() / 2)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
