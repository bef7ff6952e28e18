"""Saves one of keras.applications with random weights, and its architecture as a workload: NAME FOLDER."""

import sys
from pathlib import Path
from typing import Any

import keras
import yaml

SIZES = ("kernel_size", "strides", "pool_size")
SETTINGS = ("filters", "units", "padding", "use_bias", "activation", "max_value")


def workload_layers(model: Any) -> list[dict[str, Any]]:
    """ZeroPadding2D becomes the next layer's own padding, which is how PyTorch's forms of these models have it."""
    entries: list[dict[str, Any]] = []
    for layer in model.layers[1:]:
        if isinstance(layer, keras.layers.ZeroPadding2D):
            continue
        config = layer.get_config()
        arguments = {key: config[key][0] for key in SIZES if key in config}
        arguments |= {key: config[key] for key in SETTINGS if config.get(key) not in (None, "linear")}
        sources = [x._keras_history.operation for x in keras.tree.flatten(layer.input)]
        if isinstance(sources[0], keras.layers.ZeroPadding2D):
            arguments["padding"] = "same"
            sources = [sources[0].input._keras_history.operation]
        if entries:
            arguments["inputs"] = [source.name for source in sources]
        entries.append({type(layer).__name__: arguments | {"name": layer.name}})
    return entries


def main() -> None:
    model, folder = getattr(keras.applications, sys.argv[1])(weights=None), Path(sys.argv[2])
    model.save(folder / "model.keras")
    config = {
        "model": {"input": {"shape": list(model.input_shape[1:])}, "layers": workload_layers(model)},
        "compile": {"optimizer": "adam"},
        "fit": {"batch_size": 1},
    }
    (folder / "workload.yaml").write_text("# steps: 1\n" + yaml.safe_dump(config))


if __name__ == "__main__":
    main()
