"""What compare.py needs of a model in its makers' library."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch

Array = np.ndarray[Any, Any]


class Reference(ABC):
    module: Any

    @abstractmethod
    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        """Sets `module`, in evaluation mode. With `is_strict`, the folder must have just the weights that it takes."""

    @abstractmethod
    def write_data(self, folder: Path) -> str:
        """Writes some texts or pictures, and gives lamina's `--x` for them."""

    @abstractmethod
    def outputs(self) -> Any:
        """What lamina's model should give for that data."""

    def difference(self, found: Array, wanted: Array) -> float:
        assert found.shape == wanted.shape, (found.shape, wanted.shape)
        return float(np.abs(found - wanted).max())

    def loss(self, targets: Any) -> Any:
        return torch.nn.functional.mse_loss(self.outputs(), targets)


def from_pretrained(auto_class: Any, folder: Path, is_strict: bool) -> Any:
    module, facts = auto_class.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not (is_strict and (facts["missing_keys"] or facts["unexpected_keys"])), facts
    return module.eval()
