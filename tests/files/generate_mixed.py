"""Writes mixed_fixtures/: a trained model under each mixed policy, with an .npz of an input, weights and outputs.

`generate_mixed.py 2` needs tf_keras, and `generate_mixed.py 3` Keras 3.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

FIXTURES = Path(__file__).resolve().parent / "mixed_fixtures"
RANDOM = np.random.default_rng(0)


def save(keras: Any, policy: str, name: str, **compile_arguments: Any) -> None:
    keras.mixed_precision.set_global_policy(policy)
    layers = keras.layers
    x = keras.Input((4,))
    # Without an Input, a Sequential gets one of 16 bits.
    deep = keras.Sequential([layers.Dense(6, "relu"), layers.Dense(5, "tanh"), layers.Dense(3)], name="deep")
    single = layers.Dense(8, use_bias=False, name="single")
    model = keras.Model(x, [single(x), deep(x)])
    model.compile(keras.optimizers.SGD(1e-3, momentum=0.5), ["mse", "mse"], **compile_arguments)
    inputs = RANDOM.uniform(1, 2, (8, 4)).astype("f4")
    model.fit(inputs, [np.full((8, 8), 9, "f4"), np.full((8, 3), 9, "f4")], batch_size=1, epochs=2, verbose=0)

    # With these ranges, float32 holds the sum of four products exactly, in any order.
    single.set_weights([RANDOM.uniform(0.5, 1, (4, 8)) * RANDOM.choice([-1, 1], (4, 8))])
    deep.set_weights([RANDOM.uniform(-1, 1, weight.shape) for weight in deep.weights])
    model.save(FIXTURES / name)
    outputs = [np.asarray(y).astype("f4") for y in model(inputs)]
    np.savez((FIXTURES / name).with_suffix(".npz"), *deep.get_weights(), x=inputs, single=outputs[0], deep=outputs[1])


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    if sys.argv[1] == "2":
        import tf_keras

        save(tf_keras, "mixed_float16", "keras2_float16.h5")
        save(tf_keras, "mixed_float16", "keras2_archive_float16.keras")
    else:
        import keras

        save(keras, "mixed_float16", "float16.keras")
        save(keras, "mixed_float16", "unscaled_float16.keras", auto_scale_loss=False)
        save(keras, "mixed_bfloat16", "bfloat16.keras")
