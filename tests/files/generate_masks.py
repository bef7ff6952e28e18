"""Writes the files of Keras 3 in mask_fixtures/, each with an .npz of an input and Keras's outputs."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

FIXTURES = Path(__file__).resolve().parent / "mask_fixtures"
RANDOM = np.random.default_rng(0)


def masked_model() -> keras.Model:
    ids = keras.Input((4,))
    words = [layers.Embedding(4, 2, mask_zero=True)(ids) for _ in range(3)]
    # Given states, a recurrent layer skips no step, but passes the mask on.
    state = layers.GlobalAveragePooling1D()(words[0])
    decoded = layers.GRU(2, return_sequences=True)(words[0], initial_state=state)
    both_ways = layers.Bidirectional(layers.SimpleRNN(2))(words[0], initial_state=[state, state])
    # Attention erases a mask behind an idle Dropout too, and in the model around its own.
    dropped = layers.Dropout(0.5)(words[1])
    behind = layers.Multiply()([words[1], layers.MultiHeadAttention(1, 2)(dropped, dropped)])
    x = keras.Input((4, 2))
    around = layers.Multiply()([words[2], keras.Model(x, layers.MultiHeadAttention(1, 2)(x, x))(words[2])])
    return keras.Model(ids, [layers.GlobalAveragePooling1D()(decoded), decoded, both_ways, behind, around])


def residual_model() -> keras.Model:
    ids = keras.Input((4,))
    words = layers.Embedding(4, 2, mask_zero=True)(ids)
    return keras.Model(ids, layers.Multiply()([words, layers.MultiHeadAttention(1, 2)(words, words)]))


if __name__ == "__main__":
    padded = np.float32([[1, 0, 2, 0], [3, 3, 0, 1]])
    for name, model in [("keras3_masks.keras", masked_model()), ("keras3_attention.h5", residual_model())]:
        for weight in model.weights:
            weight.assign(RANDOM.uniform(-1, 1, weight.shape).astype("f4"))
        model.save(FIXTURES / name)
        np.savez((FIXTURES / name).with_suffix(".npz"), padded, *keras.tree.flatten(model.predict_on_batch(padded)))
