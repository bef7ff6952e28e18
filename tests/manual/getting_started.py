"""Follows docs/guides/getting-started.md on Fashion-MNIST: getting_started.py LAMINA EXAMPLE."""

import sys
import tempfile
from pathlib import Path

from pages import page_named
from walkthrough import follow, last_accuracy, run

lamina, example = (Path(argument).resolve() for argument in sys.argv[1:])
PROMISED_ACCURACY = 0.8

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    for output in follow(page_named("getting-started"), folder / "clothes.yaml", lamina):
        assert last_accuracy(output) > PROMISED_ACCURACY, output

    assert len((folder / "runs/clothes/history.csv").read_text().splitlines()) == 1 + 5
    assert len((folder / "labels.csv").read_text().splitlines()) == 1 + 10_000
    assert last_accuracy(run(f"'{example}'", folder, lamina)) > PROMISED_ACCURACY
    assert (folder / "clothes.keras").is_file()
