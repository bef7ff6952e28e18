"""What lamina converts from Keras 2 means the same in Keras 3: old_files.py LAMINA."""

import sys
from pathlib import Path

import keras
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "files"))
from old_harness import STEPS, OldFileTest, called, dense, first, graph, kernel, layer, stack

from harness import main

VERSION1 = Path(__file__).resolve().parents[1] / "files/checkpoints/version1"


class Converted(OldFileTest):
    def in_keras(self, source: str | Path) -> keras.Model:
        return keras.saving.load_model(self.folder / self.convert(source))

    def test_an_added_loss_has_its_size_and_its_gradient(self) -> None:
        layers = [
            called(dense("d"), [["x", 0, 0, {}]]),
            called(layer("TFOpLambda", "op", function="math.negative"), ["d", 0, 0, {}]),
            called(layer("AddLoss", "add_loss", unconditional=False), [["op", 0, 0, {}]]),
        ]
        settings = {"optimizer_config": {"class_name": "SGD", "config": {"lr": 0.1}}, "loss": "mse"}
        for factor in 2, -2:
            model = self.in_keras(self.save(graph(layers, [["d", 0, 0]]), kernel("d", factor), settings))
            history = model.fit(np.ones((2, 2)), np.full((2, 2), factor), verbose=0)
            self.assertEqual(history.history["loss"], [2])
            np.testing.assert_allclose(model.get_layer("d").kernel, factor * np.eye(2) + 0.05, rtol=1e-6)

    def test_upsampling_of_tensorflow_1(self) -> None:
        self.release = {"keras_version": "2.2.4", "backend": "tensorflow"}
        entry = layer("UpSampling2D", "u", size=[1, 2], interpolation="bilinear")
        model = self.in_keras(self.save(stack(first(entry, 1, 2, 1)), {"u": {}}))
        np.testing.assert_allclose(np.ravel(model(np.reshape([0.0, 4], (1, 1, 2, 1)))), [0, 2, 4, 4])

    def test_weights_with_the_old_hard_sigmoid(self) -> None:
        model = self.in_keras(VERSION1 / "hard_sigmoid.h5")
        self.lamina("convert", VERSION1 / "hard_sigmoid.h5", "new.weights.h5")
        model.load_weights(self.folder / "new.weights.h5")
        self.check_outputs(VERSION1 / "hard_sigmoid.h5", STEPS, np.asarray(model(STEPS)))


if __name__ == "__main__":
    main()
