"""Runs guides/forecast.md on its real series: forecast_guide.py LAMINA [--few-steps]."""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "manual"))
from pages import CHECKOUT, page_named

PAGE, HORIZONS = page_named("forecast"), [1, 6, 24]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}"}
FEW_STEPS = "--few-steps" in sys.argv[2:]


def blocks(language):
    return [block.text for block in PAGE.blocks() if block.language == language]


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))[1:]


class GuideTest(unittest.TestCase):
    def test_the_forecasts_have_their_dates_and_beat_the_last_value_by_the_stated_margin(self):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "temps.yaml").write_text(blocks("yaml")[0] + ("fit: {epochs: 1}" if FEW_STEPS else ""))
            script = ["bash", "-ec", "".join(blocks("sh"))]
            done = subprocess.run(script, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            temps, forecasts = rows_of(folder / "temps.csv"), rows_of(folder / "forecasts.csv")
        shown = list(csv.reader(blocks("text")[1].splitlines()))
        self.assertEqual([row[:2] for row in forecasts[-3:]], [row[:2] for row in shown])

        found = {(date, int(horizon)): float(temp) for date, horizon, temp in forecasts}
        # The first validation window ends in the last training row.
        pairs = [(last, ahead) for last in range(int(0.8 * len(temps)) - 1, len(temps) - 24) for ahead in HORIZONS]
        error = np.mean([abs(found[temps[i + ahead][0], ahead] - float(temps[i + ahead][1])) for i, ahead in pairs])
        trivial = np.mean([abs(float(temps[i][1]) - float(temps[i + ahead][1])) for i, ahead in pairs])
        for text in [blocks("text")[0], done.stdout]:
            self.assertRegex(text, rf"temp +MAE +[\d.]+ +{trivial:.4g} +the last value")
        self.assertIn("less than a fifth", (CHECKOUT / PAGE.name).read_text())
        if FEW_STEPS:
            return
        self.assertLess(error, trivial / 5)
        # Processors round differently, and training makes that grow.
        np.testing.assert_allclose(
            [float(row[2]) for row in forecasts[-3:]], [float(row[2]) for row in shown], atol=0.3
        )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
