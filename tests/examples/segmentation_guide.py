"""Runs guides/segmentation.md on its real pictures: segmentation_guide.py LAMINA [--few-steps]."""

import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAMS = {"lamina": str(Path(sys.argv[1]).resolve()), "python3": sys.executable}
GUIDE = (CHECKOUT / "docs/guides/segmentation.md").read_text()
FEW_STEPS = "--few-steps" in sys.argv[2:]


def blocks(language):
    return re.findall(rf"```{language} tested\n(.*?)```", GUIDE, re.DOTALL)


def scores_in(text):
    return {name: float(value) for name, value in re.findall(r"^(\w+): ([\d.]+)$", text, re.MULTILINE)}


def mean_iou(true, found):
    return np.mean([((true == c) & (found == c)).sum() / ((true == c) | (found == c)).sum() for c in (0, 255)])


class GuideTest(unittest.TestCase):
    def test_the_masks_beat_the_trivial_answer_by_the_stated_margin(self):
        with tempfile.TemporaryDirectory() as scratch:
            folder, printed = Path(scratch), ""
            (folder / "examples").symlink_to(CHECKOUT / "examples")
            config = blocks("yaml")[0]
            (folder / "scenes.yaml").write_text(
                config.replace("epochs: 20", "steps_per_epoch: 1, epochs: 1") if FEW_STEPS else config
            )
            for line in "".join(blocks("sh")).splitlines():
                program, *words = shlex.split(line)
                done = subprocess.run([PROGRAMS[program], *words], cwd=folder, capture_output=True, text=True)
                self.assertEqual(done.returncode, 0, done.stderr)
                printed += done.stdout
            names = sorted(path.name for path in (folder / "scenes/test/masks").iterdir())
            true, found = (
                np.stack([np.array(Image.open(folder / place / name)) for name in names])
                for place in ("scenes/test/masks", "found")
            )
        self.assertEqual(found.shape, true.shape)
        trivial = mean_iou(true, np.zeros_like(true))
        self.assertIn(f"an `iou` of {trivial:.2f}, and the model beats that by more than 0.25", GUIDE)
        if FEW_STEPS:
            return
        self.assertGreater(mean_iou(true, found), trivial + 0.25)
        # Processors round differently, and training makes that grow.
        for name, value in scores_in(blocks("text")[0]).items():
            self.assertAlmostEqual(scores_in(printed)[name], value, delta=0.08, msg=name)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
