"""Trains the examples in examples/data, each of which must beat a plain guess: own_data.py LAMINA CHECKOUT."""

import csv
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

lamina, checkout = (Path(argument).resolve() for argument in sys.argv[1:])
VEGA = Path("/usr/lib/python3/dist-packages/vega_datasets/_data")


def column(path: Path, name: str) -> list[str]:
    with open(path, newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def commonest_share(labels: list[str]) -> float:
    return max(Counter(labels).values()) / len(labels)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    subprocess.run([sys.executable, checkout / "examples/data/class_folders.py", folder], check=True)

    def trained(name: str, log: str) -> float:
        shutil.copy(checkout / f"examples/data/{name}.yaml", folder)
        subprocess.run([lamina, "train", f"{name}.yaml", "--quiet"], cwd=folder, check=True)
        score = float(column(folder / f"runs/{name}/history.csv", log)[-1])
        print(name, log, score)
        return score

    weather = column(VEGA / "seattle-weather.csv", "weather")
    assert trained("table", "val_accuracy") > commonest_share(weather[int(0.8 * len(weather)) :]) + 0.1

    temperatures = np.array(column(VEGA / "seattle-temps.csv", "temp"), float)
    late = temperatures[int(0.8 * len(temperatures)) :]
    assert trained("series", "val_mae") < np.abs(late[6:] - late[:-6]).mean() / 2

    for name, files in {"text": "fortunes", "pictures": "clothes"}.items():
        classes = [path.parent.name for path in folder.glob(f"{files}/*/*")]
        assert trained(name, "val_accuracy") > commonest_share(classes) + 0.2

    predict = ["predict", "runs/pictures/model.keras", "--x", "clothes/bag", "--labels", "--output", "bags.csv"]
    subprocess.run([lamina, *predict], cwd=folder, check=True)
    assert Counter(column(folder / "bags.csv", "label")).most_common(1)[0][0] == "bag"
