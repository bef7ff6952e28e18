"""Draws segmentation.png, from the folder in which the guide's commands ran: segmentation.py FOLDER."""

import sys
from pathlib import Path

from PIL import Image

COLUMNS, CELL = 8, 100


def draw(folder: Path) -> Image.Image:
    sheet = Image.new("RGB", (COLUMNS * CELL, 3 * CELL), "gray")
    for column, picture in enumerate(sorted((folder / "scenes/test/images").iterdir())[:COLUMNS]):
        masks = [folder / place / f"{picture.stem}.png" for place in ("scenes/test/masks", "found")]
        for row, path in enumerate([picture, *masks]):
            sheet.paste(Image.open(path), (column * CELL + 2, row * CELL + 2))
    return sheet.quantize()


if __name__ == "__main__":
    draw(Path(sys.argv[1])).save(Path(__file__).with_suffix(".png"), optimize=True)
