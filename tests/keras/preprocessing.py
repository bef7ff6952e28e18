"""Opens models with layers for pictures and categories in Keras on TensorFlow: preprocessing.py LAMINA."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

LAMINA = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(0)
PICTURES, NUMBERS = RANDOM.uniform(0, 255, (6, 5, 7, 3)).astype("f4"), RANDOM.normal(size=(40, 3)).astype("f4")
WORDS = ["cat", "dög", "a rather long name for a category", "pad"]

# Keras takes fewer forms of these factors than a config does.
AUGMENTATION = [
    {"RandomShear": {"x_factor": [-0.2, 0.2], "y_factor": -0.1}},
    {"RandomElasticTransform": {"scale": 3}},
    {"RandomGaussianBlur": {"sigma": [2, 0.5], "kernel_size": 5}},
    {"RandomPosterization": {"factor": 4}},
    {"RandomErasing": {"fill_value": 7}},
    {"RandomColorJitter": {"brightness_factor": 0.1, "hue_factor": 0.2}},
    *("RandomPerspective", "RandomGrayscale", "Solarization", "RandAugment", "AugMix", "AutoContrast"),
]


def check(model: dict[str, Any], x: Any) -> None:
    is_text = isinstance(x, list)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "x.csv").write_text("word,y\n" + "".join(f"{word},{i}.5\n" for i, word in enumerate(WORDS)))
        np.savez(folder / "d.npz", x=x, y=np.ones((len(x), 1), "f4"))
        config = {
            "model": {**model, "layers": [*model["layers"], "Flatten", {"Dense": {"units": 1}}]},
            "compile": {"optimizer": "adam", "loss": "mse"},
            "data": {
                "train": {"csv": "x.csv", "text": "word", "target": "y"}
                if is_text
                else {"x": "d.npz:x", "y": "d.npz:y"}
            },
        }
        (folder / "net.yaml").write_text(json.dumps(config))
        source = "x.csv" if is_text else "d.npz:x"
        for words in (
            ["train", "net.yaml", "--output=run"],
            ["predict", "run/model.keras", "--x", source, "--output=y.npy"],
        ):
            subprocess.run([LAMINA, *words, "--quiet"], cwd=folder, check=True)
        expected = keras.saving.load_model(folder / "run/model.keras")(
            tf.constant(x)[:, None] if is_text else x, training=False
        )
        np.testing.assert_allclose(np.load(folder / "y.npy"), expected, rtol=1e-4, atol=1e-4)


check({"layers": AUGMENTATION}, PICTURES)
check({"input": {"shape": [None, None, 3]}, "layers": [{"AdaptiveMaxPooling2D": {"output_size": 2}}]}, PICTURES)
check({"layers": [{"AdaptiveAveragePooling1D": {"output_size": 2}}]}, PICTURES[:, 0])
check({"layers": [{"Discretization": {"num_bins": 5, "output_mode": "one_hot"}}]}, NUMBERS)
check({"layers": [{"CategoryEncoding": {"num_tokens": 9}}]}, RANDOM.integers(0, 9, (8, 3)))
check({"layers": [{"Hashing": {"num_bins": 9, "mask_value": "pad", "output_mode": "one_hot"}}]}, WORDS)
check({"layers": [{"Hashing": {"num_bins": 9, "salt": 4}}, {"Embedding": {"input_dim": 9, "output_dim": 2}}]}, WORDS)
