"""Draws forecast.svg, from the folder in which the guide's commands ran: forecast.py FOLDER."""

import csv
import sys
from pathlib import Path

HOURS, HORIZON = 96, 6
LEFT, TOP, WIDTH, HEIGHT = 50, 35, 730, 200


def rows_of(path: Path) -> list[dict[str, str]]:
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def draw(folder: Path) -> str:
    temps = [float(row["temp"]) for row in rows_of(folder / "temps.csv")]
    forecasts = [row for row in rows_of(folder / "forecasts.csv") if int(row["horizon"]) == HORIZON][-HOURS - HORIZON :]
    low, high = int(min(temps[-HOURS - HORIZON :])), int(max(temps[-HOURS - HORIZON :])) + 1

    def x_of(hour: int) -> str:
        return f"{LEFT + WIDTH * hour / len(forecasts):.0f}"

    def y_of(temp: float) -> str:
        return f"{TOP + HEIGHT * (high - temp) / (high - low):.0f}"

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts += [f'<text x="5" y="{y_of(temp)}" dy="4">{temp} °F</text>' for temp in range(low, high + 1, 2)]
    for hour in range(0, len(forecasts), 24):
        parts.append(f'<path d="M{x_of(hour)} {TOP}v{HEIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{x_of(hour)}" y="255" text-anchor="middle">{forecasts[hour]["date"][:10]}</text>')
    lines = [
        ("the last value", "#999", 1, temps[-HOURS - HORIZON :]),
        ("true", "#9cc3e6", 6, temps[-HOURS:]),
        ("forecast", "#b03a00", 1.5, [float(row["temp"]) for row in forecasts]),
    ]
    for place, (name, colour, width, values) in enumerate(lines):
        style = f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-linejoin="round"'
        points = " ".join(f"{x_of(hour)},{y_of(value)}" for hour, value in enumerate(values))
        parts.append(f'<polyline points="{points}" {style}/><path d="M{LEFT + 140 * place} 15h25" {style}/>')
        parts.append(f'<text x="{LEFT + 140 * place + 32}" y="19">{name}</text>')
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 265" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>", ""])


if __name__ == "__main__":
    Path(__file__).with_suffix(".svg").write_text(draw(Path(sys.argv[1])))
