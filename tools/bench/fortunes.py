"""Real texts for MiniLM: fortune cookies on four topics, from Debian's `fortunes`."""

import csv
import random
import sys
from pathlib import Path

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MAX_LENGTH = 128
TOPICS = ["computers", "food", "law", "science"]
FOLDER = Path("/usr/share/games/fortunes")


def write_fortunes(path: Path, count: int) -> Path:
    """A table of seeded random ones, with the columns `text` and `topic`."""
    if not all((FOLDER / topic).exists() for topic in TOPICS):
        sys.exit(f"{FOLDER} lacks the texts. Install Debian's package fortunes.")
    rows = [
        (" ".join(words), topic)
        for topic in TOPICS
        for words in map(str.split, (FOLDER / topic).read_text("utf-8", "replace").split("\n%\n"))
        if words
    ]
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "topic"), *random.Random(0).sample(rows, min(count, len(rows)))])
    return path
