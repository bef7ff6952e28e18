"""Scores the default model of text beside scikit-learn's TF-IDF with a linear model, on texts from Debian's packages.

It needs scikit-learn, and the packages that `.ci/full texts` installs. It fails if lamina is behind on average.
"""

import argparse
import csv
import json
import os
import random
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import sklearn
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from running import print_heading, print_row, run

MOST_ROWS = 12_000
RUSSIAN = "art book education friendship happy love polit religion war wealth"
# A row is its texts, and then its target.
Rows = list[tuple[str, ...]]


def fortunes(share: Path, topics: str, language: str = "") -> Rows:
    files = [share / "games/fortunes" / language / topic for topic in topics.split()]
    return [(text.strip(), file.name) for file in files for text in file.read_text(errors="ignore").split("\n%\n")]


def reuters(share: Path, topic: str) -> Rows:
    files = sorted(share.glob(f"doc/weka/examples/Reuters{topic}-*.arff"))
    lines = [line for file in files for line in file.read_text().splitlines() if line.startswith("'")]
    return [(line[1:-3].replace("\\n", " "), line[-1]) for line in lines]


def synsets(share: Path, kind: str) -> list[tuple[str, str]]:
    """WordNet's entries, each as its fields and its definition."""
    parts = [line.partition("| ") for line in (share / f"wordnet/data.{kind}").read_text().splitlines()]
    return [(fields, definition) for fields, _, definition in parts if definition]


def meanings(share: Path, kind: str) -> Rows:
    return [(definition, "file " + fields.split()[1]) for fields, definition in synsets(share, kind)]


def broader_terms(share: Path) -> Rows:
    """Whether the second definition is that of the first one's broader term, or of another's."""
    definitions = {fields[:8]: definition for fields, definition in synsets(share, "verb")}
    pairs = [(text, at[1]) for fields, text in synsets(share, "verb") if (at := re.search(r" @ (\d{8})", fields))]
    others = random.Random(0).sample(pairs, len(pairs))
    return [(text, definitions[own if i % 2 else others[i][1]], str(i % 2)) for i, (text, own) in enumerate(pairs)]


def modeldata(share: Path, columns: str) -> Rows:
    load = f"lazyLoad('{share.parent}/lib/R/site-library/modeldata/data/Rdata') -> names"
    table = run(["Rscript", "-e", f"{load}; write.csv({columns}, row.names=FALSE)"], {"LC_ALL": "C.UTF-8"})
    return [tuple(row) for row in csv.reader(table.splitlines(keepends=True))][1:]


SETS: dict[str, dict[str, Callable[[Path], Rows]]] = {
    "tuned on": {
        "fortunes": lambda share: fortunes(share, "computers politics science startrek"),
        "Russian fortunes": lambda share: fortunes(share, RUSSIAN, "ru"),
        "Reuters, grain": lambda share: reuters(share, "Grain"),
        "food reviews": lambda share: modeldata(share, "rbind(training_data, testing_data)[c('review', 'score')]"),
        "years of artworks": lambda share: modeldata(share, "with(tate_text, cbind(paste(title, medium), year))"),
    },
    "unseen": {
        "other fortunes": lambda share: fortunes(share, "art drugs education literature love men-women perl work"),
        "Reuters, corn": lambda share: reuters(share, "Corn"),
        "WordNet's verbs": lambda share: meanings(share, "verb"),
        "pairs of verbs": broader_terms,
    },
}
NUMBERS = {"years of artworks"}


def lamina_score(program: Path, train: Rows, test: Rows, is_number: bool) -> tuple[float, float]:
    """With the seconds that `lamina train` took."""
    columns = [f"text {number}" for number in range(len(train[0]) - 1)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, rows in {"train": train, "test": test}.items():
            with open(folder / f"{part}.csv", "w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([[*columns, "target"], *rows])
        config = {"data": {"train": {"csv": "train.csv", "text": columns, "target": "target"}}}
        (folder / "job.yaml").write_text(json.dumps(config))
        start = os.times()
        run([program, "train", folder / "job.yaml", "--output", folder, "--threads", 1, "--device", "cpu", "--quiet"])
        seconds = sum(os.times()[2:4]) - sum(start[2:4])
        logs = run([program, "evaluate", folder / "model.keras", "--x", folder / "test.csv", "--json", "--threads", 1])
    return json.loads(logs)["r2_score" if is_number else "accuracy"], seconds


def peer_scores(train: Rows, test: Rows, is_number: bool) -> list[float]:
    """With the default penalty, and with a tenth of it. A pair's texts are joined."""
    texts = [[" ".join(row[:-1]) for row in rows] for rows in (train, test)]
    y, test_y = ([float(row[-1]) if is_number else row[-1] for row in rows] for rows in (train, test))
    words = TfidfVectorizer().fit(texts[0])
    x, test_x = (words.transform(part) for part in texts)
    models = [Ridge(1 / c) if is_number else LogisticRegression(C=c, max_iter=300) for c in (1, 10)]
    return [model.fit(x, y).score(test_x, test_y) for model in models]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="where the packages' data lies")
    arguments = parser.parse_args()
    leads = []
    for group, sets in SETS.items():
        print_heading(group, "texts", "lamina", "scikit-learn", "with C = 10", "lamina, s")
        for name, load in sets.items():
            rows = sorted({row for row in load(arguments.share) if row[0]})
            rows = random.Random(0).sample(rows, min(len(rows), MOST_ROWS))
            parts = rows[len(rows) // 4 :], rows[: len(rows) // 4]
            ours, seconds = lamina_score(arguments.program, *parts, name in NUMBERS)
            with threadpool_limits(1):
                theirs = peer_scores(*parts, name in NUMBERS)
            print_row(name, f"{len(rows):,}", *(f"{score:.3f}" for score in (ours, *theirs)), f"{seconds:.0f}")
            leads.append(ours - max(theirs))
        print()
    print(f"The mean lead is {sum(leads) / len(leads):+.3f}. scikit-learn {sklearn.__version__}.")
    sys.exit(int(sum(leads) < 0))


if __name__ == "__main__":
    main()
