"""Writes a model in int8 with Keras 3, and an .npz of an input, its output and the weights in floats."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

FIXTURES = Path(__file__).resolve().parent / "quantized_fixtures"
RANDOM = np.random.default_rng(0)

if __name__ == "__main__":
    ids = keras.Input((3,), dtype="int32")
    table = layers.ReversibleEmbedding(7, 8, name="table")
    x = table(ids)
    x = layers.MultiHeadAttention(2, 4, name="attention")(x, x)
    x = layers.EinsumDense("abc,bcd->abd", (3, 6), bias_axes="d", name="steps")(x)
    model = keras.Model(ids, table(layers.Dense(8, "tanh", name="dense")(x), reverse=True))
    model.set_weights([RANDOM.normal(0, 0.5, weight.shape) for weight in model.weights])
    floats = model.get_layer("dense").get_weights()
    model.quantize("int8")
    model.save(FIXTURES / "keras3_int8.keras")
    inputs = RANDOM.integers(0, 7, (5, 3))
    np.savez(FIXTURES / "keras3_int8.npz", x=inputs, y=model(inputs), kernel=floats[0])
