"""Fine-tunes tiny picture models with switches that the published ones lack: tuned_pictures.py PROGRAM KERAS_PYTHON.

Transformers or timm must open each result with its new head, Keras 3 its model.keras, and both must agree with lamina.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from picture_models import PHOTOGRAPHS, PictureClassifier, TimmClassifier

from compare import Comparison

sys.path.append(str(Path(__file__).parents[1] / "files"))
import picture_checkpoints as tiny

REGISTERS = {"model_type": "dinov2_with_registers", "num_register_tokens": 2}
SWITCHES = {"downsample_in_first_stage": True, "downsample_in_bottleneck": True, "hidden_act": "gelu"}
# A network, its processor, and the size to train at.
CASES = [
    (tiny.ResNet(tiny.RESNET | SWITCHES), tiny.CONVNEXT, [45, 45]),
    (tiny.TimmResNet(tiny.timm("resnet14t"), inner=1, stem=(24, 32)), None, [30, 44]),
    (tiny.TimmResNet(tiny.timm("resnext50d_32x4d", (16, 32, 16, 16)), inner=2, groups=32, stem=(32, 32)), None, None),
    (tiny.ViT(tiny.VIT | {"qkv_bias": False}), tiny.STRETCH, None),
    (tiny.Dinov2(tiny.DINOV2 | {"use_swiglu_ffn": True, "drop_path_rate": 0.1}), tiny.BIT, [21, 63]),
    (tiny.Dinov2(tiny.DINOV2 | REGISTERS), tiny.BIT, [63, 63]),
]


def check(comparison: Comparison, network: tiny.Network, processor: tiny.Json, size: list[int] | None) -> None:
    folder = comparison.folder
    network(np.zeros((1, 28, 28, 3)))
    network.save(folder / "base", processor)
    for path in PHOTOGRAPHS:
        (folder / "classes" / path.stem).mkdir(parents=True)
        shutil.copyfile(path, folder / "classes" / path.stem / path.name)
    base, head = {"file": "base", "output": "features"}, {"units": 2, "activation": "softmax"}
    config = {
        "seed": 1,
        "model": {"layers": ["RandomFlip", {"Model": base}, {"Dense": head}]},
        "compile": {"optimizer": "adam", "loss": "sparse_categorical_crossentropy"},
        "data": {"train": {"images": "classes"} | ({"size": size} if size else {})},
    }
    (folder / "net.yaml").write_text(json.dumps(config))
    comparison.lamina("train", "net.yaml", "--output", "run")
    comparison.lamina("convert", "run/model.keras", "tuned/")

    reference = (PictureClassifier if processor else TimmClassifier)(folder / "tuned", is_strict=True)
    data = reference.write_data(folder)
    found = comparison.predict("run/model.keras", data)
    with torch.no_grad():
        comparison.report("the way back", reference.difference(found, reference.outputs().numpy()), 1e-4)
    comparison.lamina("encode", "run/model.keras", "--x", data, "--output", "x.npy")
    script = Path(__file__).with_name("in_keras.py")
    subprocess.run([str(comparison.keras), script, "run/model.keras", "x.npy", "keras.npy"], cwd=folder, check=True)
    comparison.report("in Keras", reference.difference(found, np.load(folder / "keras.npy")), 1e-4)


def main() -> None:
    failures = []
    for network, processor, size in CASES:
        name = network.config.get("model_type") or network.config["architecture"]
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(Path(sys.argv[1]).resolve(), Path(folder), sys.argv[2])
            check(comparison, network, processor, size)
        failures += [f"{name}: {what}" for what in comparison.failures]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
