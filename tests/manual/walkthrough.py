"""Runs the blocks of a guide that are marked `tested`, as its reader would."""

import os
import re
import subprocess
from pathlib import Path

from pages import Page


def without_figures(text: str) -> str:
    """Times and the last digits of scores differ between machines."""
    return re.sub(r"\d[\d.]*\w*", "N", text)


def last_accuracy(output: str) -> float:
    return float(re.findall(r"accuracy:? ([\d.]+)", output)[-1])


def run(script: str, folder: Path, lamina: Path) -> str:
    environment = os.environ | {"PATH": f"{lamina.parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr + done.stdout


def follow(page: Page, config: Path, lamina: Path) -> list[str]:
    """Works in the folder of `config`, which gets the YAML. Gives each output that the page shows a part of."""
    output, shown = "", []
    for block in page.blocks():
        match block.language, block.setting:
            case "yaml", "tested":
                config.write_text(block.text)
            case "sh", "tested":
                output = run(block.text, config.parent, lamina)
            case "text", "tested":
                for part in block.text.split("…\n"):
                    assert without_figures(part) in without_figures(output), f"{block.place}: it printed\n{output}"
                shown.append(output)
    return shown
