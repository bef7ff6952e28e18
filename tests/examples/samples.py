"""Runs the GAN or the VAE briefly, and checks its picture and checkpoint: samples.py EXAMPLE [--few-steps].

--few-steps is for slow builds: too few to learn anything, so what the picture shows is not checked.
"""

import gzip
import math
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import h5py
import numpy as np

IMAGES = Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz")


def prediction(kind: int, left: int, above: int, corner: int) -> int:
    nearest = min((left, above, corner), key=lambda value: abs(left + above - corner - value))
    return (0, left, above, (left + above) // 2, nearest)[kind]


def read_gray_png(path: Path) -> np.ndarray:
    data, chunks, at = path.read_bytes(), {}, 8
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    while at < len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        chunks[name] = chunks.get(name, b"") + data[at + 8 : at + 8 + length]
        at += length + 12
    width, height, *form = struct.unpack(">II5B", chunks[b"IHDR"])
    assert form == [8, 0, 0, 0, 0], form
    filtered = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, width + 1).tolist()
    rows = [[0] * (width + 1)]
    for kind, *differences in filtered:
        above, row = rows[-1], [0]
        for i, difference in enumerate(differences):
            row.append((difference + prediction(kind, row[i], above[i + 1], above[i])) % 256)
        rows.append(row)
    return np.array(rows)[1:, 1:]


def check_likeness(samples: np.ndarray) -> None:
    real = np.frombuffer(gzip.decompress(IMAGES.read_bytes()), np.uint8, offset=16).reshape(-1, 28 * 28)
    # Untrained samples are noise, whose correlation with the average image is near 0.
    likeness = np.corrcoef(samples.mean(axis=0), real.mean(axis=0))[0, 1]
    variety = samples.std(axis=0).mean()
    print(f"likeness {likeness:.3f}, variety {variety:.1f}")
    assert likeness > 0.8 and variety > 10


def check(example: Path, folder: Path, few_steps: bool) -> None:
    epochs, rows = (2, 200) if few_steps else (5, 5120)
    subprocess.run([example, str(epochs), str(rows)], cwd=folder, check=True)
    picture = read_gray_png(folder / f"{example.name}.png")
    assert picture.shape == (280, 280), picture.shape
    if not few_steps:
        check_likeness(picture.reshape(10, 28, 10, 28).transpose(0, 2, 1, 3).reshape(100, -1))

    with h5py.File(folder / f"{example.name}.h5") as checkpoint:
        steps = {name: int(group["vars/0"][()]) for name, group in checkpoint["optimizers"].items()}
    # The VAE holds a tenth of the rows out.
    trained = {"gan": rows, "vae": rows * 9 // 10}[example.name]
    optimizers = {"gan": ["d_optimizer", "g_optimizer"], "vae": ["optimizer"]}[example.name]
    assert steps == dict.fromkeys(optimizers, epochs * math.ceil(trained / 128)), steps


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(sys.argv[1]).resolve(), Path(scratch), "--few-steps" in sys.argv[2:])
