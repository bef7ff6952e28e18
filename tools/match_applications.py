"""Builds the keras.applications families with random weights, and compares lamina with Keras on each.

    KERAS_BACKEND=jax python tools/match_applications.py build/lamina [FAMILY…]

lamina predicts from Keras's file, and Keras then from lamina's copy of it. No weights are downloaded.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

# The smallest side that each takes. On less than 128, EfficientNet's 5x5 kernels would see mostly padding.
SIDES = {
    "ResNet50": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "MobileNetV3Large": 32,
    "EfficientNetB0": 128,
    "DenseNet121": 32,
    "Xception": 71,
    "InceptionV3": 75,
    "VGG16": 32,
    "ConvNeXtTiny": 32,
}
TOLERANCE = 1e-4  # of the largest output


def randomize(model: Any, random: np.random.Generator) -> None:
    """Keras's own initial weights let the signal die out in the deep families, which would hide any difference."""
    for weight in model.weights:
        shape = weight.shape
        if len(shape) >= 2:
            is_depthwise = "dw" in weight.path or "depthwise" in weight.path
            fan_in = np.prod(shape[:2] if is_depthwise else shape[:-1])
            weight.assign((random.random(shape, "f4") - 0.5) * np.float32(np.sqrt(18 / fan_in)))
        elif "se_expand" in weight.path:
            # Gates that are half shut would halve the signal in each block.
            weight.assign(random.uniform(1, 2, shape).astype("f4"))
        elif len(shape) == 1:
            is_scale = "variance" in weight.name or weight.name == "gamma"
            weight.assign(random.uniform(*((0.7, 1.3) if is_scale else (-0.1, 0.1)), shape).astype("f4"))
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # Until then it goes on with its old statistics.


def differences(lamina: Path, family: str, folder: Path) -> tuple[float, float]:
    """Of lamina, and of Keras on lamina's copy, as parts of the largest output."""
    random = np.random.default_rng(0)
    shape = (SIDES[family], SIDES[family], 3)
    model = getattr(keras.applications, family)(weights=None, input_shape=shape, classes=10, classifier_activation=None)
    randomize(model, random)
    model.save(folder / "model.keras")
    takes_pixels = family.startswith(("MobileNetV3", "EfficientNet", "ConvNeXt"))
    x = random.uniform(*((0, 255) if takes_pixels else (-1, 1)), (2, *shape)).astype("f4")
    np.save(folder / "x.npy", x)
    expected = model.predict_on_batch(x)
    size = np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 10 * TOLERANCE * size, "the outputs hardly depend on the input"

    subprocess.run([lamina, "predict", "model.keras", "--x", "x.npy", "--output", "y.npy"], cwd=folder, check=True)
    subprocess.run([lamina, "convert", "model.keras", "copy.keras", "--force"], cwd=folder, check=True)
    back = keras.saving.load_model(folder / "copy.keras").predict_on_batch(x)
    return np.abs(np.load(folder / "y.npy") - expected).max() / size, np.abs(back - expected).max() / size


def main(lamina: Path, families: list[str]) -> int:
    failures = 0
    for family in families:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                ours, back = differences(lamina, family, Path(scratch))
            except (AssertionError, subprocess.CalledProcessError) as error:
                print(f"FAIL {family}: {error}", flush=True)
                failures += 1
                continue
        agrees = ours <= TOLERANCE and back <= TOLERANCE
        failures += not agrees
        print(f"{'ok  ' if agrees else 'FAIL'} {family}: lamina {ours:.1e}, Keras on its copy {back:.1e}", flush=True)
        keras.backend.clear_session()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(SIDES)))
