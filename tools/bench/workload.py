"""Reads a workload: a lamina config without data, whose `# steps: N` line sets an epoch's length."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml


def split(entry: Any) -> tuple[str, dict[str, Any]]:
    """`Name` or `{Name: {arguments}}` as a name and its arguments."""
    if isinstance(entry, str):
        return entry, {}
    ((name, arguments),) = entry.items()
    return name, dict(arguments or {})


class Workload:
    def __init__(self, path: Path) -> None:
        text = path.read_text()
        self.config = yaml.safe_load(text)
        self.steps = int(re.findall(r"^# steps: (\d+)", text, re.M)[0])
        self.batch_size = self.config["fit"]["batch_size"]
        self.input = self.config["model"]["input"]
        self.layers = [split(entry) for entry in self.config["model"]["layers"]]
        self.optimizer = split(self.config["compile"]["optimizer"])

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """One epoch of seeded random samples and labels."""
        rng = np.random.default_rng(0)
        shape = (self.steps * self.batch_size, *self.input["shape"])
        x: np.ndarray
        if self.input.get("dtype") == "int32":
            x = rng.integers(self.layers[0][1]["input_dim"], size=shape, dtype=np.int32)
        else:
            x = rng.standard_normal(shape, dtype=np.float32)
        return x, rng.integers(self.layers[-1][1]["units"], size=shape[0], dtype=np.int32)

    def connect(self, x: Any, apply: Callable[[int, str, dict[str, Any], list[Any]], Any]) -> Any:
        """Passes `x` through the layers; `apply(index, class_name, arguments, inputs)` calls one."""
        named: dict[str | None, Any] = {}
        for index, (kind, arguments) in enumerate(self.layers):
            inputs = [named[name] for name in arguments["inputs"]] if "inputs" in arguments else [x]
            x = apply(index, kind, {k: v for k, v in arguments.items() if k != "inputs"}, inputs)
            named[arguments.get("name")] = x
        return x
