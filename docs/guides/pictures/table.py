"""Draws table.svg, from the folder in which the guide's commands ran: table.py FOLDER."""

import csv
import sys
from pathlib import Path

LEFT, BOTTOM, SCALE, HIGHEST = 55, 300, 8, 36


def temperatures(path: Path) -> list[float]:
    with open(path, newline="") as file:
        return [float(row["temp_max"]) for row in csv.DictReader(file)]


def draw(folder: Path) -> str:
    side = SCALE * HIGHEST
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for degrees in range(0, HIGHEST, 10):
        x, y = LEFT + SCALE * degrees, BOTTOM - SCALE * degrees
        parts.append(f'<path d="M{x} {BOTTOM}v-{side}M{LEFT} {y}h{side}" stroke="#ddd"/>')
        parts.append(
            f'<text x="{x}" y="{BOTTOM + 16}">{degrees}</text><text x="{LEFT - 14}" y="{y + 4}">{degrees}</text>'
        )
    parts.append(f'<path d="M{LEFT} {BOTTOM}l{side} -{side}" stroke="#999"/>')
    pairs = zip(temperatures(folder / "new.csv"), temperatures(folder / "answers.csv"), strict=True)
    dots = "".join(f"M{LEFT + SCALE * true:.0f} {BOTTOM - SCALE * found:.0f}h0" for true, found in pairs)
    parts.append(f'<path d="{dots}" stroke="#2b6cb0" stroke-width="4" stroke-linecap="round" opacity="0.7"/>')
    parts.append(f'<text x="{LEFT + side // 2}" y="{BOTTOM + 35}">true, °C</text>')
    parts.append(f'<text transform="translate(18 {BOTTOM - side // 2}) rotate(-90)">predicted, °C</text>')
    style = 'font-family="sans-serif" font-size="13" text-anchor="middle"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" width="355" height="345" {style}>', *parts, "</svg>", ""]
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".svg").write_text(draw(Path(sys.argv[1])))
