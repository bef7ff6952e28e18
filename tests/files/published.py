"""Writes models in the layout of the Hugging Face hub, for tests."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def safetensors_bytes(tensors: Mapping[str, Array], bfloat16: bool = False, misalign: int = 0) -> bytes:
    """With `bfloat16`, float32 is cut to that. The data begins `misalign` bytes after a multiple of 8."""
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, array in tensors.items():
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        stored = array.tobytes()
        if bfloat16 and dtype == "F32":
            dtype, stored = "BF16", np.frombuffer(stored, "<u2")[1::2].tobytes()
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + misalign)
    return struct.pack("<Q", len(text)) + text + data


def write_safetensors(path: Path, tensors: Mapping[str, Array], bfloat16: bool = False, misalign: int = 0) -> None:
    path.write_bytes(safetensors_bytes(tensors, bfloat16, misalign))
