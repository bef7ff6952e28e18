"""Draws topics.svg and clothes.png, from the folder in which the guides' commands ran: classifiers.py FOLDER."""

import csv
import html
import sys
from pathlib import Path

from PIL import Image, ImageDraw

COLOURS = ["#4477aa", "#ee6677", "#228833", "#ccbb44"]
WIDTH, LINE, CELL = 480, 44, 64


def read_rows(path: Path) -> list[list[str]]:
    with open(path, newline="") as file:
        return list(csv.reader(file))


def bar(left: float, top: int, width: float, colour: str) -> str:
    return f'<rect x="{left:.1f}" y="{top}" width="{width:.1f}" height="14" fill="{colour}"/>'


def caption(left: int, top: int, text: str) -> str:
    return f'<text x="{left}" y="{top + 12}">{html.escape(text)}</text>'


def draw_topics(folder: Path) -> str:
    header, *rows = read_rows(folder / "topics.csv")
    parts = []
    for line, (text, _, *shares) in enumerate(rows):
        parts.append(caption(10, line * LINE + 8, text))
        left = 10.0
        for share, colour in zip(map(float, shares), COLOURS, strict=True):
            parts.append(bar(left, line * LINE + 26, share * WIDTH, colour))
            left += share * WIDTH
    top = len(rows) * LINE + 12
    for place, (topic, colour) in enumerate(zip(header[2:], COLOURS, strict=True)):
        parts += [bar(10 + place * 120, top, 14, colour), caption(30 + place * 120, top, topic)]
    size = f'width="{WIDTH + 20}" height="{top + 24}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def draw_clothes(folder: Path) -> Image.Image:
    rows = read_rows(folder / "clothes.csv")[1:]
    sheet = Image.new("RGB", (len(rows) * CELL, CELL + 14), "white")
    for place, (name, label) in enumerate(rows):
        picture = Image.open(folder / "new_clothes" / name).resize((56, 56), Image.Resampling.NEAREST)
        sheet.paste(picture, (place * CELL + 4, 4))
        colour = "black" if name.endswith(f"-{label}.png") else "red"
        ImageDraw.Draw(sheet).text((place * CELL + 4, CELL), label, colour)
    return sheet


if __name__ == "__main__":
    here, source = Path(__file__).parent, Path(sys.argv[1])
    (here / "topics.svg").write_text(draw_topics(source))
    draw_clothes(source).save(here / "clothes.png", optimize=True)
