"""Scores the default model of a table beside scikit-learn's HistGradientBoosting, on public tables.

It needs scikit-learn, Rscript and the R packages that TABLES names; `.ci/full tables` installs them and runs it.
It fails if lamina is more than 0.01 behind on average, or more than 0.05 on any table.
"""

import argparse
import csv
import datetime
import json
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, r2_score
from threadpoolctl import threadpool_limits

from running import print_heading, print_row, run

MOST_ROWS, ENOUGH_TESTED_ROWS = 20_000, 2_000
Cells = NDArray[np.str_]


@dataclass
class Table:
    package: str
    name: str
    target: str
    # Columns that neither gets, because they only name the rows, or the split that a study used.
    drop: tuple[str, ...] = ()


TABLES = {
    "tuned on": [
        Table("mlbench", "BostonHousing", "medv"),
        Table("mlbench", "DNA", "Class"),
        Table("mlbench", "LetterRecognition", "lettr"),
        Table("mlbench", "PimaIndiansDiabetes2", "diabetes"),
        Table("mlbench", "Soybean", "Class"),
        Table("mlbench", "Vehicle", "Class"),
        Table("mlbench", "Vowel", "Class"),
        Table("AER", "CreditCard", "card"),
        Table("AER", "Guns", "violent"),
        Table("AER", "PSID7682", "wage"),
        Table("AER", "RecreationDemand", "trips"),
        Table("carData", "BEPS", "vote"),
        Table("ggplot2", "txhousing", "median"),
        Table("modeldata", "ames", "Sale_Price"),
        Table("modeldata", "car_prices", "Price"),
        Table("modeldata", "check_times", "check_time"),
        Table("modeldata", "Chicago", "ridership"),
        Table("modeldata", "concrete", "compressive_strength"),
        Table("modeldata", "credit_data", "Status"),
        Table("modeldata", "hpc_data", "class"),
        Table("modeldata", "mlc_churn", "churn"),
        Table("modeldata", "Sacramento", "price"),
        Table("modeldata", "tate_text", "year", ("id",)),
    ],
    "unseen": [
        Table("mlbench", "BreastCancer", "Class"),
        Table("mlbench", "Satellite", "classes"),
        Table("mlbench", "Shuttle", "Class"),
        Table("kernlab", "income", "INCOME"),
        Table("kernlab", "spam", "type"),
        Table("AER", "CPS1988", "wage"),
        Table("AER", "HMDA", "deny"),
        Table("AER", "HousePrices", "price"),
        Table("AER", "NMES1988", "visits"),
        Table("carData", "Chile", "vote"),
        Table("carData", "SLID", "wages"),
        Table("ggplot2", "diamonds", "price"),
        Table("modeldata", "attrition", "Attrition"),
        Table("modeldata", "biomass", "HHV"),
        Table("modeldata", "cells", "class", ("case",)),
        Table("modeldata", "wa_churn", "churn"),
    ],
}


def read_csv(path: Path) -> tuple[list[str], Cells]:
    with open(path, newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return header, np.array(rows, object)


def write_csv(path: Path, header: list[str], rows: Cells) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def load(table: Table, folder: Path) -> tuple[list[str], Cells]:
    """The rows that have a target, shuffled, with the target as the last column."""
    path = folder / "all.csv"
    export = f"data({table.name}, package='{table.package}'); write.csv({table.name}, '{path}', row.names=FALSE, na='')"
    run(["Rscript", "-e", export], {"LC_ALL": "C.UTF-8"})
    header, rows = read_csv(path)
    names = [name for name in header if name not in (table.target, *table.drop)] + [table.target]
    rows = rows[:, [header.index(name) for name in names]]
    return names, np.random.default_rng(0).permutation(rows[rows[:, -1] != ""])[:MOST_ROWS]


def numbers_of(cells: Cells) -> NDArray[np.float64] | None:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return None


def boosting_inputs(rows: Cells) -> tuple[NDArray[np.float64], list[bool]]:
    """With the columns that are categories. Past scikit-learn's limit of 255, categories are their sorted numbers."""
    columns: list[tuple[object, bool]] = []
    for cells in rows.T:
        if (numbers := numbers_of(cells)) is not None:
            columns.append((numbers, False))
        elif all(re.fullmatch(r"\d{4}-\d\d-\d\d", cell) for cell in cells):
            dates = [datetime.date.fromisoformat(cell) for cell in cells]
            parts = np.array([(date.toordinal(), date.weekday(), date.month) for date in dates])
            columns += [(part, False) for part in parts.T]
        else:
            names, codes = np.unique(cells, return_inverse=True)
            columns.append((codes, len(names) <= 255))
    return np.array([values for values, _ in columns], float).T, [is_category for _, is_category in columns]


def lamina_answers(program: Path, folder: Path, target: str, is_number: bool, seed: int) -> tuple[Cells, float]:
    """For test.csv, with the seconds that `lamina train` took on train.csv."""
    config, output = folder / "table.yaml", Path(tempfile.mkdtemp(dir=folder))
    config.write_text(json.dumps({"seed": seed, "data": {"train": {"csv": "train.csv", "target": target}}}))
    start = os.times()
    run([program, "train", config, "--output", output, "--threads", 1, "--device", "cpu", "--quiet"])
    seconds = sum(os.times()[2:4]) - sum(start[2:4])
    files: list[str | Path] = [output / "model.keras", "--x", folder / "test.csv", "--output", output / "answers.csv"]
    run([program, "predict", *files, "--threads", 1, *([] if is_number else ["--labels"])])
    # An apostrophe keeps a spreadsheet from reading a label such as "-10.000)" as a formula.
    return np.array([cell.removeprefix("'") for cell in read_csv(output / "answers.csv")[1][:, 0]], object), seconds


def tested_quarters(rows: int) -> list[NDArray[np.int64]]:
    """One run on a small table is mostly luck, so it is shuffled anew and tested whole, until enough rows are."""
    rounds = -(-ENOUGH_TESTED_ROWS // rows)
    orders = [np.arange(rows), *(np.random.default_rng(seed).permutation(rows) for seed in range(1, rounds))]
    quarters = [quarter for order in orders for quarter in np.array_split(order, 4)]
    return quarters if rounds > 1 else quarters[: -(-ENOUGH_TESTED_ROWS // len(quarters[0]))]


def compare(program: Path, table: Table, folder: Path, seed: int) -> float:
    """Prints the table's row, and gives lamina's lead."""
    header, rows = load(table, folder)
    x, is_category = boosting_inputs(rows[:, :-1])
    numbers = numbers_of(rows[:, -1])
    is_number = numbers is not None
    y = rows[:, -1] if numbers is None else numbers
    quarters = tested_quarters(len(rows))
    ours, theirs, seconds = [], [], []
    for number, test in enumerate(quarters):
        train = np.setdiff1d(np.arange(len(rows)), test)
        write_csv(folder / "train.csv", header, rows[train])
        write_csv(folder / "test.csv", header[:-1], rows[test, :-1])
        answers, our_seconds = lamina_answers(program, folder, table.target, is_number, seed + number // 4)
        ours.append(answers.astype(float) if is_number else answers)
        boosting = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
        start = time.process_time()
        model = boosting(categorical_features=is_category, random_state=seed).fit(x[train], y[train])
        seconds.append((our_seconds, time.process_time() - start))
        theirs.append(model.predict(x[test]))
    score = r2_score if is_number else accuracy_score
    scores = [float(score(y[np.concatenate(quarters)], np.concatenate(answers))) for answers in (ours, theirs)]
    lead = scores[0] - scores[1]
    facts = [f"{table.package}: {table.name}", f"{len(rows):,} × {len(header) - 1}", "R²" if is_number else "accuracy"]
    print_row(*facts, *(f"{s:.3f}" for s in scores), f"{lead:+.3f}", *(f"{s:.1f}" for s in np.mean(seconds, 0)))
    return lead


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("names", nargs="*", help="tables, or the groups 'tuned on' and 'unseen'; all by default")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    known = {*TABLES, *(table.name for tables in TABLES.values() for table in tables)}
    if unknown := set(arguments.names) - known:
        parser.error(f"there is no table {min(unknown)}")
    leads: list[float] = []
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for group, tables in TABLES.items():
            chosen = [table for table in tables if not arguments.names or {group, table.name} & set(arguments.names)]
            if not chosen:
                continue
            print_heading(group, "rows × columns", "score", "lamina", "boosting", "lead", "lamina, s", "boosting, s")
            leads += [compare(arguments.program, table, Path(folder), arguments.seed) for table in chosen]
            print(f"\nThe mean lead is {np.mean(leads[-len(chosen) :]):+.3f}.\n")
    print(f"Over all, it is {np.mean(leads):+.3f}, and the least is {min(leads):+.3f}.")
    print(f"The peer is scikit-learn {sklearn.__version__}.")
    sys.exit(int(np.mean(leads) < -0.01 or min(leads) < -0.05))


if __name__ == "__main__":
    main()
