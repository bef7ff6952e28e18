"""The large workloads. Their blocks repeat, so they are made here, and written out as workloads like any other."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

Layers = list[Any]
Model = dict[str, Any]


def normalized_conv(filters: int, size: int, strides: int = 1, source: str = "", name: str = "") -> Layers:
    """With a ReLU, unless it is a named branch that is still to be added."""
    conv: dict[str, Any] = {"filters": filters, "kernel_size": size, "padding": "same", "use_bias": False}
    conv |= ({"strides": strides} if strides > 1 else {}) | ({"inputs": [source]} if source else {})
    return [{"Conv2D": conv}, *([{"BatchNormalization": {"name": name}}] if name else ["BatchNormalization", "ReLU"])]


def resnet50() -> Model:
    """ResNet-50 at ImageNet's size, with the stride in each stage's first 3×3 convolution."""
    layers = [*normalized_conv(64, 7, 2), {"MaxPooling2D": {"name": "r0"}}]
    blocks = [(stage, place) for stage, depth in enumerate([3, 4, 6, 3]) for place in range(depth)]
    for i, (stage, place) in enumerate(blocks):
        width, strides = 64 << stage, 2 if stage > 0 and place == 0 else 1
        source = shortcut = f"r{i}"
        if place == 0:
            shortcut = f"short{i}"
            layers += normalized_conv(4 * width, 1, strides, source, shortcut)
        layers += normalized_conv(width, 1, source=source) + normalized_conv(width, 3, strides)
        layers += normalized_conv(4 * width, 1, name=f"main{i}")
        layers += [{"Add": {"inputs": [f"main{i}", shortcut]}}, {"ReLU": {"name": f"r{i + 1}"}}]
    return {"input": {"shape": [224, 224, 3]}, "layers": [*layers, "GlobalAveragePooling2D", {"Dense": {"units": 100}}]}


def encoder() -> Model:
    """Six blocks of MiniLM's size, on 128 tokens without padding."""
    layers: Layers = [{"Embedding": {"input_dim": 30522, "output_dim": 384, "name": "x0"}}]
    for i in range(6):
        layers += [
            {"MultiHeadAttention": {"num_heads": 12, "key_dim": 32, "inputs": [f"x{i}", f"x{i}"], "name": f"att{i}"}},
            {"Add": {"inputs": [f"x{i}", f"att{i}"]}},
            {"LayerNormalization": {"name": f"n{i}"}},
            {"Dense": {"units": 1536, "activation": "gelu"}},
            {"Dense": {"units": 384, "name": f"ff{i}"}},
            {"Add": {"inputs": [f"n{i}", f"ff{i}"]}},
            {"LayerNormalization": {"name": f"x{i + 1}"}},
        ]
    layers += ["GlobalAveragePooling1D", {"Dense": {"units": 4}}]
    return {"input": {"shape": [128], "dtype": "int32"}, "layers": layers}


# name: (the model, an epoch's steps)
LARGE: dict[str, tuple[Callable[[], Model], int]] = {"resnet50": (resnet50, 2), "encoder": (encoder, 3)}


def large_workload(name: str, cache: Path) -> Path:
    model, steps = LARGE[name]
    config = {
        "model": model(),
        "compile": {"optimizer": "adam", "loss": {"SparseCategoricalCrossentropy": {"from_logits": True}}},
        "fit": {"batch_size": 16},
    }
    path = cache / f"{name}.yaml"
    cache.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# steps: {steps}\n" + yaml.safe_dump(config))
    return path
