"""Writes fixtures/: small models, each with an .npz of an input and Keras's outputs.

`generate.py 2` needs tf_keras, and `generate.py 3` Keras 3. `generate.py optimizers` writes keras2_optimizers/ with
tf_keras: models in the middle of training, and what they predict after one more step.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

FIXTURES = Path(__file__).resolve().parent / "fixtures"
RANDOM = np.random.default_rng(0)


def save(model: Any, *names: str) -> None:
    for weight in model.weights:
        weight.assign(RANDOM.uniform(0.1 if "variance" in weight.name else -1, 1, weight.shape).astype("f4"))
    x = RANDOM.normal(size=(2, *model.input_shape[1:])).astype("f4")
    outputs = model(x)
    for name in names:
        model.save(FIXTURES / name)
        np.savez((FIXTURES / name).with_suffix(".npz"), x, *(outputs if isinstance(outputs, list) else [outputs]))


def keras2() -> None:
    import tensorflow as tf
    import tf_keras as keras

    layers = keras.layers
    x = keras.Input((4, 3))
    a, b = tf.split(tf.concat([x, 1 - x], axis=-1), [2, 4], axis=2)
    outputs = [
        tf.reduce_mean(tf.transpose(a, [0, 2, 1]) ** 2, axis=1, keepdims=True) / 3.0,
        tf.nn.relu6(b + 3.0)[:, 1:, ::-2] * [1.0, 2.0],
        tf.math.l2_normalize(x[..., None, 0], axis=1),
        tf.pad(tf.reshape(tf.matmul(x, tf.transpose(x, [0, 2, 1])), [-1, 16]), [[0, 0], [1, 2]], "REFLECT"),
        tf.where(x > 0, tf.clip_by_value(x, 0.2, 0.7), tf.nn.leaky_relu(x, alpha=0.1)),
    ]
    save(keras.Model(x, outputs), "keras2_ops.h5")

    half_frozen = keras.Sequential([layers.Dense(3, trainable=False), layers.BatchNormalization(), layers.Dense(3)])
    _, *state = layers.LSTM(3, recurrent_activation="hard_sigmoid", return_state=True)(half_frozen(x))
    decoded = layers.LSTM(3, return_sequences=True)(x, initial_state=state)
    attended = layers.MultiHeadAttention(1, 2)(decoded, layers.Dense(3)(x), layers.Dense(3)(x), use_causal_mask=True)
    save(keras.Model(x, attended), "keras2_layers.h5", "keras2_archive.keras")


def optimizers() -> None:
    import tf_keras as keras

    old, new = keras.optimizers.legacy, keras.optimizers
    decay = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    cases = {
        "legacy_adam.h5": old.Adam(0.1, amsgrad=True),
        "legacy_rmsprop.h5": old.RMSprop(decay, momentum=0.5, centered=True),
        "adam.h5": new.Adam(0.1),
        "sgd.keras": new.SGD(decay),
        "adadelta.keras": new.Adadelta(10.0),
    }
    folder = FIXTURES.with_name("keras2_optimizers")
    x, y = RANDOM.normal(size=(2, 8, 2)).astype("f4")
    after = {}
    for name, optimizer in cases.items():
        # Layers of one shape, so that only the right order of their slots gives the right numbers.
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "tanh"), keras.layers.Dense(2)])
        model.compile(optimizer, "mse")
        model.fit(x, y, epochs=3, verbose=0)
        model.save(folder / name)
        model.fit(x, y, verbose=0)
        after[name] = model(x)
    np.savez(folder / "after_a_step.npz", x=x, y=y, **after)


def keras3() -> None:
    import keras

    layers = keras.layers
    x = keras.Input((4, 3))
    inner = keras.Sequential([layers.Dense(3, "hard_sigmoid"), layers.BatchNormalization(), layers.Dense(3)])
    save(keras.Model(x, layers.Add()([inner(x) + x, x])), "keras3_layout.h5")

    query, value, key = (layers.Dense(3)(x) for _ in range(3))
    causal = np.tril(np.ones((1, 4, 4), bool))
    attended = layers.MultiHeadAttention(1, 2)(query=query, value=value, key=key, attention_mask=causal)
    save(keras.Model(x, attended), "keras3_keywords.keras")


if __name__ == "__main__":
    {"2": keras2, "3": keras3, "optimizers": optimizers}[sys.argv[1]]()
