"""Trains a workload with Keras and prints each epoch's seconds: peer_keras.py WORKLOAD EPOCHS [xla]."""

import sys
import time
from pathlib import Path
from typing import Any

import keras

from workload import Workload


class EpochTimer(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.start = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        print(time.perf_counter() - self.start)


def apply(_: int, kind: str, arguments: dict[str, Any], inputs: list[Any]) -> Any:
    layer = getattr(keras.layers, kind)(**arguments)
    return layer(inputs) if kind == "Add" else layer(*inputs)


def main() -> None:
    workload = Workload(Path(sys.argv[1]))
    x = keras.Input(**workload.input)
    model = keras.Model(x, workload.connect(x, apply))
    name, arguments = workload.optimizer
    model.compile(
        keras.optimizers.get({"class_name": name, "config": arguments}),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile="xla" in sys.argv[3:],
        # Keras's own remedy for per-step overhead.
        steps_per_execution=50 if workload.steps >= 200 else 1,
    )
    model.fit(*workload.data(), workload.batch_size, int(sys.argv[2]), verbose=0, callbacks=[EpochTimer()])


if __name__ == "__main__":
    main()
