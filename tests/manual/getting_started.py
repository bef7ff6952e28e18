"""Follows docs/guides/getting-started.md on Fashion-MNIST: getting_started.py LAMINA EXAMPLE."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import page_named

lamina, example = (Path(argument).resolve() for argument in sys.argv[1:])
PROMISED_ACCURACY = 0.8


def without_figures(text: str) -> str:
    """Times and the last digits of scores differ between machines."""
    return re.sub(r"\d[\d.]*\w*", "N", text)


def last_accuracy(output: str) -> float:
    return float(re.findall(r"accuracy:? ([\d.]+)", output)[-1])


with tempfile.TemporaryDirectory() as scratch:
    folder, output = Path(scratch), ""

    def run(script: str) -> str:
        environment = os.environ | {"PATH": f"{lamina.parent}:{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr + done.stdout

    for block in page_named("getting-started").blocks():
        match block.language, block.setting:
            case "yaml", "tested":
                (folder / "clothes.yaml").write_text(block.text)
            case "sh", "tested":
                output = run(block.text)
            case "text", "tested":
                assert without_figures(block.text) in without_figures(output), f"{block.place}: it printed\n{output}"
                assert last_accuracy(output) > PROMISED_ACCURACY, output

    assert len((folder / "runs/clothes/history.csv").read_text().splitlines()) == 1 + 5
    assert len((folder / "labels.csv").read_text().splitlines()) == 1 + 10_000
    assert last_accuracy(run(f"'{example}'")) > PROMISED_ACCURACY
    assert (folder / "clothes.keras").is_file()
