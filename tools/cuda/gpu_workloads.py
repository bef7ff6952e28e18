"""The benchmark's workloads, and three that are large enough to fill a GPU."""

from pathlib import Path
from typing import Any

import yaml

from workload import Workload

Layers = list[Any]
# The wait at the end of a shorter epoch would count too much.
LEAST_STEPS = 50
LARGE_STEPS = 16


def normalized_conv(filters: int, size: int, strides: int = 1, source: str = "", name: str = "") -> Layers:
    conv = {"filters": filters, "kernel_size": size, "strides": strides, "padding": "same", "use_bias": False}
    return [
        {"Conv2D": conv | ({"inputs": [source]} if source else {})},
        {"BatchNormalization": {"name": name} if name else {}},
    ]


def resnet50() -> dict[str, Any]:
    last = "stem"
    layers = [*normalized_conv(64, 7, 2), "ReLU"]
    layers.append({"MaxPooling2D": {"pool_size": 3, "strides": 2, "padding": "same", "name": last}})
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, filters, strides = f"block{stage}{block}", 64 << stage, 2 if stage > 0 and block == 0 else 1
            layers += [*normalized_conv(filters, 1), "ReLU", *normalized_conv(filters, 3, strides), "ReLU"]
            layers += normalized_conv(4 * filters, 1, name=f"{name}_main")
            if block == 0:
                layers += normalized_conv(4 * filters, 1, strides, last, f"{name}_skip")
                last = f"{name}_skip"
            layers += [{"Add": {"inputs": [f"{name}_main", last]}}, {"ReLU": {"name": name}}]
            last = name
    layers += ["GlobalAveragePooling2D", {"Dense": {"units": 1000}}]
    return config({"shape": [128, 128, 3]}, layers, {"SGD": {"learning_rate": 0.01, "momentum": 0.9}}, 128)


def wide_transformer(tokens: int) -> dict[str, Any]:
    width, heads = 1024, 16
    layers: Layers = [{"Embedding": {"input_dim": 10000, "output_dim": width, "name": "x0"}}]
    for i in range(4):
        attention = {"num_heads": heads, "key_dim": width // heads, "inputs": [f"x{i}", f"x{i}"], "name": f"att{i}"}
        layers += [
            {"MultiHeadAttention": attention},
            {"Add": {"inputs": [f"x{i}", f"att{i}"]}},
            {"LayerNormalization": {"name": f"n{i}"}},
            {"Dense": {"units": 4 * width, "activation": "gelu"}},
            {"Dense": {"units": width, "name": f"ff{i}"}},
            {"Add": {"inputs": [f"n{i}", f"ff{i}"]}},
            {"LayerNormalization": {"name": f"x{i + 1}"}},
        ]
    layers += ["GlobalAveragePooling1D", {"Dense": {"units": 2}}]
    return config({"shape": [tokens], "dtype": "int32"}, layers, "adam", 16384 // tokens)


def config(model_input: dict[str, Any], layers: Layers, optimizer: Any, batch_size: int) -> dict[str, Any]:
    return {
        "model": {"input": model_input, "layers": layers},
        "compile": {"optimizer": optimizer, "loss": {"SparseCategoricalCrossentropy": {"from_logits": True}}},
        "fit": {"batch_size": batch_size},
    }


LARGE = {"resnet50": resnet50(), "wide_256": wide_transformer(256), "wide_2048": wide_transformer(2048)}


def write_workloads(
    bench: Path, folder: Path, steps: int | None = None, batch_size: int | None = None
) -> dict[str, Path]:
    """Writes each to a file in `folder`, with an epoch that suits a GPU unless `steps` is given."""
    small = {path.stem: Workload(path) for path in sorted((bench / "workloads").glob("*.yaml"))}
    configs = {name: (content, LARGE_STEPS) for name, content in LARGE.items()}
    configs |= {name: (workload.config, max(workload.steps, LEAST_STEPS)) for name, workload in small.items()}
    paths = {name: folder / f"{name}.yaml" for name in configs}
    for name, (content, usual_steps) in configs.items():
        fit = content["fit"] | ({"batch_size": batch_size} if batch_size else {})
        paths[name].write_text(f"# steps: {steps or usual_steps}\n{yaml.safe_dump(content | {'fit': fit})}")
    return paths
