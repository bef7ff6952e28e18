"""Keras 3 opens models with the transformer layers, and agrees: transformer.py LAMINA."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

ENCODER = """
model:
  input: {shape: [LENGTH], dtype: int32}
  layers:
    - Embedding: {input_dim: 6, output_dim: 4, mask_zero: MASKS, embeddings_initializer: he_normal}
    - PositionEmbedding: {sequence_length: 8}
    - TransformerEncoder: {intermediate_dim: 5, num_heads: 2, dropout: 0.1}
    - TransformerEncoder: {intermediate_dim: 5, num_heads: 1, normalize_first: true, activation: gelu}
    - GlobalAveragePooling1D
    - Dense: {units: 2}
"""
DECODER = """
model:
  input: {shape: [LENGTH], dtype: int32}
  layers:
    - ReversibleEmbedding:
        {input_dim: 6, output_dim: 4, mask_zero: MASKS, embeddings_initializer: he_normal, name: words}
    - RotaryEmbedding: {scaling_factor: 2}
    - TransformerDecoder: {intermediate_dim: 5, num_heads: 2, dropout: 0.1}
    - TransformerDecoder: {intermediate_dim: 5, num_heads: 2, num_key_value_heads: 1, gated: true}
    - TransformerDecoder: {intermediate_dim: 5, num_heads: 4, num_key_value_heads: 2, head_dim: 6, rotary: true}
    - TransformerDecoder:
        {intermediate_dim: 5, num_heads: 2, rotary: true, normalization: rms, normalize_first: true, use_bias: false}
    - TransformerDecoder: {intermediate_dim: 5, num_heads: 2, normalization: rms, normalize_first: true}
    - TransformerDecoder: {intermediate_dim: 5, num_heads: 2, normalization: rms, rotary: true}
    - GlobalAveragePooling1D
    - Reuse: {layer: words, call: {reverse: true}}
"""
IDS = np.array([[3, 1, 4, 0, 0], [1, 5, 2, 2, 3], [0, 0, 2, 0, 1]], "i4")


def check(program: Path, folder: Path, config: str) -> None:
    def lamina(*words: str) -> None:
        subprocess.run([program, *words, "--quiet"], cwd=folder, check=True)

    (folder / "net.yaml").write_text(config)
    np.save(folder / "x.npy", IDS)
    lamina("convert", "net.yaml", "model.keras", "--force")
    model = keras.saving.load_model(folder / "model.keras")
    model.save(folder / "again.keras")
    for file in ("model.keras", "again.keras"):
        lamina("predict", file, "--x", "x.npy", "--output", "y.npy")
        np.testing.assert_allclose(model.predict(IDS, verbose=0), np.load(folder / "y.npy"), atol=1e-5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for config, (length, masks) in itertools.product((ENCODER, DECODER), (("null", "true"), ("5", "false"))):
            check(Path(sys.argv[1]).resolve(), Path(scratch), config.replace("LENGTH", length).replace("MASKS", masks))
    print("Keras agrees on the transformer layers.")
