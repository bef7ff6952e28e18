"""Writes pictures with masks, from Tux Paint's stamps and photos: stamp_scenes.py FOLDER.

Each stamp is a cut-out. It is laid on a part of a photo, and its own transparency gives the mask. Four of five go to
FOLDER/train, and the others to FOLDER/test. Each of the two has the subfolders images and masks.
"""

import random
import sys
from pathlib import Path

from PIL import Image

TUX_PAINT = Path("/usr/share/tuxpaint")
KINDS = ["animals", "food", "household", "plants", "vehicles"]
SIDE = 96


def scene(stamp: Image.Image, photo: Image.Image, draw: random.Random) -> tuple[Image.Image, Image.Image]:
    left, top = draw.randint(0, photo.width - SIDE), draw.randint(0, photo.height - SIDE)
    picture = photo.crop((left, top, left + SIDE, top + SIDE))
    scale = draw.uniform(0.6, 0.95) * SIDE / max(stamp.size)
    stamp = stamp.resize((max(1, round(stamp.width * scale)), max(1, round(stamp.height * scale))))
    place = (draw.randint(0, SIDE - stamp.width), draw.randint(0, SIDE - stamp.height))
    picture.paste(stamp, place, stamp)
    mask = Image.new("L", picture.size)
    mask.paste(stamp.getchannel("A").point([0] * 128 + [255] * 128), place)
    return picture, mask


def write_scenes(folder: Path) -> None:
    draw = random.Random(0)
    photos = [Image.open(path).convert("RGB") for path in sorted(TUX_PAINT.glob("templates/*.jpg"))]
    for photo in photos:
        photo.thumbnail((320, 320))
    stamps = [path for kind in KINDS for path in sorted((TUX_PAINT / "stamps" / kind).rglob("*.png"))]
    # A mirrored or flipped copy could test what its original has trained.
    originals = [path for path in stamps if not path.stem.endswith(("_mirror", "_flip"))]
    for number, path in enumerate(originals):
        picture, mask = scene(Image.open(path).convert("RGBA"), draw.choice(photos), draw)
        part = folder / ("test" if number % 5 == 0 else "train")
        for name in ["images", "masks"]:
            (part / name).mkdir(parents=True, exist_ok=True)
        picture.save(part / "images" / f"{number:03}_{path.stem}.jpg", quality=90)
        mask.save(part / "masks" / f"{number:03}_{path.stem}.png")


if __name__ == "__main__":
    write_scenes(Path(sys.argv[1]))
