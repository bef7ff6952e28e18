"""Scores the default model of a series beside the last value and the value of a season ago: forecasts.py LAMINA.

It needs the Debian packages python3-vega-datasets and r-base-core. The model is chosen and trained on the first four
fifths of each file's times, and forecasts the rest.
"""

import csv
import json
import math
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from running import print_heading, print_row, run

VEGA = Path("/usr/lib/python3/dist-packages/vega_datasets/_data")
# For each series of a file, its times and values.
Rows = dict[str, list[tuple[str, float]]]


@dataclass
class Case:
    name: str
    rows: Rows
    season: int
    horizons: list[int]


def from_r(name: str, season: int, horizons: list[int]) -> Case:
    first_year, *values = map(float, run(["Rscript", "-e", f"cat(start({name})[1], {name})"]).split())
    form = {1: "{0}", 4: "{0}-Q{1}", 12: "{0}-{1:02}"}[season]
    rows = [(form.format(int(first_year) + i // season, i % season + 1), value) for i, value in enumerate(values)]
    return Case(name, {name: rows}, season, horizons)


def from_vega(name: str, time: str, targets: list[str], season: int, horizons: list[int], group: str = "") -> Case:
    rows: Rows = defaultdict(list)
    with open(VEGA / f"{name}.csv", newline="") as file:
        for row in csv.DictReader(file):
            for target in targets or [column for column in row if column not in (time, "nonfarm_change")]:
                rows[row.get(group, target)].append((row[time], float(row[target])))
    return Case(name, rows, season, horizons)


def random_walk(count: int, seed: int) -> Case:
    values = 100 + np.random.default_rng(seed).normal(size=count).cumsum()
    return Case("a random walk", {"walk": [(str(i), value) for i, value in enumerate(values)]}, 1, [1, 12])


def save(path: Path, rows: Rows, left_off: int) -> None:
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["series", "time", "value"])
        writer.writerows([name, *row] for name, own in rows.items() for row in own[: len(own) - left_off])


def error_shares(lamina: str, case: Case, folder: Path) -> list[float]:
    """The model's and the seasonal forecast's mean absolute error, as shares of the last value's, over all series."""
    tested = max(map(len, case.rows.values())) // 5
    save(folder / "train.csv", case.rows, tested)
    save(folder / "all.csv", case.rows, 0)
    source = {"csv": "train.csv", "target": "value", "group": "series", "window": {"horizon": case.horizons}}
    (folder / "job.yaml").write_text(json.dumps({"data": {"train": source}}))
    run([lamina, "train", folder / "job.yaml", "--output", folder / "run", "--threads", 1])
    run([lamina, "predict", folder / "run/model.keras", "--x", folder / "all.csv", "--output", folder / "found.csv"])
    with open(folder / "found.csv", newline="") as file:
        found = {(row["series"], row["time"], int(row["horizon"])): float(row["value"]) for row in csv.DictReader(file)}
    shares = []
    for name, rows in case.rows.items():
        errors = np.zeros(3)
        for horizon in case.horizons:
            seasons_back = case.season * math.ceil(horizon / case.season)
            for i in range(len(rows) - tested, len(rows)):
                forecasts = [rows[i - horizon][1], found[name, rows[i][0], horizon], rows[i - seasons_back][1]]
                errors += np.abs(np.array(forecasts) - rows[i][1])
        shares.append(errors[1:] / errors[0])
    return list(np.mean(shares, 0))


def main() -> None:
    cases = [
        from_vega("sf-temps", "date", ["temp"], 24, [1, 6, 24]),
        from_vega("us-employment", "month", [], 12, [1, 3, 6]),
        from_vega("stocks", "date", ["price"], 12, [1, 3], "symbol"),
        from_r("AirPassengers", 12, [1, 3, 12]),
        from_r("UKDriverDeaths", 12, [1, 3, 6]),
        from_r("USAccDeaths", 12, [1, 2, 3]),
        from_r("JohnsonJohnson", 4, [1, 2, 4]),
        from_r("sunspot.year", 1, [1, 2, 3]),
        from_r("BJsales", 1, [1, 3]),
        random_walk(500, 0),
    ]
    print_heading("data", "series × rows", "horizons", "lamina", "a season ago")
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            model, seasonal = error_shares(sys.argv[1], case, Path(scratch))
        size = f"{len(case.rows)} × {max(map(len, case.rows.values())):,}"
        print_row(
            case.name,
            size,
            ", ".join(map(str, case.horizons)),
            f"{model:.2f}",
            f"{seasonal:.2f}" if case.season > 1 else "",
        )


if __name__ == "__main__":
    main()
