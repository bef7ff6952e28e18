"""Follows the guides to texts and to pictures, on their real data: classifier_guides.py LAMINA."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from pages import CHECKOUT, Page, squeezed
from walkthrough import follow, last_accuracy

lamina = Path(sys.argv[1]).resolve()

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    subprocess.run([sys.executable, CHECKOUT / "examples/data/class_folders.py", folder], check=True)
    for page, config, data, margin in [
        (Page("docs/guides/text.md"), "topics.yaml", "fortunes", 0.3),
        (Page("docs/guides/pictures.md"), "clothes.yaml", "clothes", 0.7),
    ]:
        sizes = Counter(path.parent for path in folder.glob(f"{data}/*/*"))
        trivial = max(sizes.values()) / sizes.total()
        promise = f"would score {trivial:.2f}, and the model beats that by more than {margin}."
        assert promise in squeezed((CHECKOUT / page.name).read_text()), promise
        training = follow(page, folder / config, lamina)[0]
        assert last_accuracy(training) > trivial + margin, training
