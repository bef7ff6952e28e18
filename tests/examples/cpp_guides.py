"""Runs the program of a C++ guide on real data, and checks what the guide says: cpp_guides.py PAGE EXAMPLE."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "manual"))
from pages import CHECKOUT, Page

NUMBER = r"\d+\.\d+"
# Fashion-MNIST's test pictures have ten classes of equal size.
GUESSING = 0.1


def check_custom_layer(scores: list[float], folder: Path) -> None:
    assert scores[0] > GUESSING + 0.65, scores
    assert Image.open(folder / "prototypes.png").size == (280, 112)


def check_own_loop(scores: list[float], folder: Path) -> None:
    plain_clean, plain_disturbed, robust_clean, robust_disturbed = scores
    assert min(plain_clean, robust_clean) > GUESSING + 0.65, scores
    assert robust_disturbed > plain_disturbed + 0.25, scores
    assert Image.open(folder / "disturbed.png").size == (280, 56)


CHECKS = {"guides/custom-layer.md": check_custom_layer, "guides/own-loop.md": check_own_loop}

if __name__ == "__main__":
    page, example = f"guides/{sys.argv[1]}.md", Path(sys.argv[2]).resolve()
    blocks = Page(f"docs/{page}").blocks()
    source = (CHECKOUT / "examples" / f"{example.name}.cpp").read_text()
    code = "\n".join(block.text for block in blocks if block.language == "cpp")
    assert code == source[source.index("#include") :], "the guide does not show the whole program"

    with tempfile.TemporaryDirectory() as scratch:
        output = subprocess.run([example], cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout
        scores = [float(number) for number in re.findall(NUMBER, output)]
        CHECKS[page](scores, Path(scratch))

    # Another processor rounds differently, which moves a score by some of the 10,000 test pictures.
    (shown,) = (block.text for block in blocks if block.language == "text")
    assert re.sub(NUMBER, "", shown) == re.sub(NUMBER, "", output), output
    for score, stated in zip(scores, re.findall(NUMBER, shown), strict=True):
        assert abs(score - float(stated)) < 0.03, output
