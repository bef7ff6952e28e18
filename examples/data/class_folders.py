"""Writes class folders from Debian's packages: class_folders.py FOLDER [--stamps].

They are FOLDER/fortunes/TOPIC/N.txt, FOLDER/clothes/CLASS/N.png and, if asked for, FOLDER/stamps/KIND/NAME.png.
FOLDER/few_fortunes has 32 of each topic, and FOLDER/other_fortunes all the others. FOLDER/new_clothes has
ten pictures that are in no class folder, named by their number and class. For language models,
FOLDER/fortunes.csv has the fortunes of many topics, and FOLDER/trek.csv and FOLDER/other_trek.csv share those of one.
"""

import csv
import gzip
import shutil
import sys
from pathlib import Path

from PIL import Image

FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = ["computers", "politics", "science", "startrek"]
MORE_TOPICS = ["art", "cookie", "definitions", "education", "food", "fortunes", "humorists", "kids", "law"]
MORE_TOPICS += ["literature", "love", "medicine", "miscellaneous", "people", "platitudes", "sports", "wisdom", "work"]
FEW = 32
FASHION = Path("/usr/share/datasets/fashion-mnist")
CLOTHES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
PICTURES, NEW_PICTURES, SIDE = 3000, 10, 28
STAMPS = Path("/usr/share/tuxpaint/stamps")
KINDS = ["animals", "food", "household", "plants", "seasonal", "symbols", "town", "vehicles"]


def place(folder: Path, name: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def fortunes_of(topic: str) -> list[bytes]:
    return list(filter(None, (FORTUNES / topic).read_bytes().split(b"\n%\n")))


def write_fortunes(folder: Path) -> None:
    for topic in TOPICS:
        fortunes = fortunes_of(topic)
        few = {i * len(fortunes) // FEW for i in range(FEW)}
        for number, fortune in enumerate(fortunes):
            for name in ["fortunes", "few_fortunes" if number in few else "other_fortunes"]:
                place(folder / name / topic, f"{number:04}.txt").write_bytes(fortune)


def write_table(path: Path, fortunes: list[bytes]) -> None:
    texts = dict.fromkeys(" ".join(fortune.decode().split()) for fortune in fortunes)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["fortune"], *([text] for text in texts)])


def write_fortune_tables(folder: Path) -> None:
    write_table(folder / "fortunes.csv", [each for topic in TOPICS + MORE_TOPICS for each in fortunes_of(topic)])
    trek = fortunes_of("startrek")
    write_table(folder / "trek.csv", [each for number, each in enumerate(trek) if number % 8 != 0])
    write_table(folder / "other_trek.csv", trek[::8])


def write_clothes(folder: Path) -> None:
    # An IDX file has 4 bytes, and 4 more for each axis, before its values.
    pixels = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FASHION / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    for number in range(PICTURES + NEW_PICTURES):
        picture = Image.frombytes("L", (SIDE, SIDE), pixels[number * SIDE**2 : (number + 1) * SIDE**2])
        kind = CLOTHES[labels[number]]
        if number < PICTURES:
            picture.save(place(folder / "clothes" / kind, f"{number:04}.png"))
        else:
            picture.save(place(folder / "new_clothes", f"{number}-{kind}.png"))


def write_stamps(folder: Path) -> None:
    for kind in KINDS:
        for stamp in (STAMPS / kind).rglob("*.png"):
            # A mirrored or flipped copy could validate what its original has trained.
            if not stamp.stem.endswith(("_mirror", "_flip")):
                shutil.copyfile(stamp, place(folder / kind, "-".join(stamp.relative_to(STAMPS / kind).parts)))


if __name__ == "__main__":
    write_fortunes(Path(sys.argv[1]))
    write_fortune_tables(Path(sys.argv[1]))
    write_clothes(Path(sys.argv[1]))
    if "--stamps" in sys.argv[2:]:
        write_stamps(Path(sys.argv[1]) / "stamps")
