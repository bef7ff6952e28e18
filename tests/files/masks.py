"""Masks, calls on constants, moved targets and merge keys, as the program's users meet them: masks.py PROGRAM."""

from json import dumps, loads
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from harness import ProgramTest, main

FIXTURES = Path(__file__).parent / "mask_fixtures"
BLOCK = """
seed: 1
model:
  input: {shape: [4]}
  layers:
    - Embedding: {input_dim: 4, output_dim: 2, mask_zero: true, embeddings_initializer: he_normal, name: words}
    - Dense: {units: 2, name: side}
    - Dense: {units: 2, name: side_2}
    - Dense: {units: 2, inputs: [words], name: before}
    - MultiHeadAttention: {num_heads: 1, key_dim: 2, inputs: [before, before], name: attention}
    - Add: {inputs: [side_2, before, attention]}
    - GlobalAveragePooling1D
"""
IDS = [[1, 0, 2, 0], [3, 3, 0, 1]]


def without_marks(json: Any) -> Any:
    if isinstance(json, dict):
        return {key: without_marks(value) for key, value in json.items() if not key.startswith("lamina_")}
    return [without_marks(item) for item in json] if isinstance(json, list) else json


class MaskedFilesTest(ProgramTest):
    def check_fixture(self, name: str) -> None:
        with np.load((FIXTURES / name).with_suffix(".npz")) as arrays:
            x, *expected = arrays.values()
        self.assertEqual(self.lamina("convert", FIXTURES / name, "copy.keras", "--force").stderr, "")
        for model in (FIXTURES / name, "copy.keras", self.as_keras_reads("copy.keras")):
            self.check_outputs(model, x, *expected)

    def as_keras_reads(self, model: str) -> str:
        """Keras ignores lamina's keys, and drops them when it saves. It also puts a layer's name first."""
        config = without_marks(self.config_of(model))
        for layer in config["config"]["layers"]:
            layer["config"] = {"name": layer["config"]["name"], **layer["config"]}
        with ZipFile(self.folder / model) as source, ZipFile(self.folder / "plain.keras", "w") as copy:
            for member in source.namelist():
                copy.writestr(member, dumps(config) if member == "config.json" else source.read(member))
        return "plain.keras"

    def test_a_file_of_keras_3_gives_its_numbers(self) -> None:
        self.check_fixture("keras3_masks.keras")
        self.check_fixture("keras3_attention.h5")

    def test_a_file_of_the_first_release_predicts_as_it_did(self) -> None:
        self.check_fixture("masks_release1.keras")

    def test_added_layers_leave_the_weights_in_their_places(self) -> None:
        np.savez(self.folder / "d.npz", x=IDS, y=np.zeros((2, 2), "f4"))
        training = 'compile: {optimizer: adam, loss: mse}\ndata: {train: {x: "d.npz:x", y: "d.npz:y"}}'
        self.assertEqual(self.lamina("train", self.write("net.yaml", BLOCK + training), "--output=r").stderr, "")
        expected = self.predict("r/checkpoint.weights.h5", IDS)
        self.check_outputs(self.as_keras_reads("r/model.keras"), IDS, *expected)
        # Weights go by their positions here, from the model with the added layers to the one without.
        self.lamina("convert", "plain.keras", "plain.weights.h5")
        self.lamina("convert", self.write("bare.yaml", BLOCK), "other.keras", "--weights=plain.weights.h5")
        self.check_outputs("other.keras", IDS, *expected)

    def test_a_text_without_words_is_trained_on_and_gets_the_bias(self) -> None:
        self.write("t.csv", "review,label\ngood film,1\n:),1\nbad,0\n")
        layers = [
            "TextVectorization: {max_tokens: 9, output_sequence_length: 4}",
            "Embedding: {input_dim: 9, output_dim: 2, mask_zero: true}",
            "GlobalAveragePooling1D",
            "Dense: {units: 1, activation: sigmoid, name: head}",
        ]
        config = "compile: {optimizer: sgd, loss: bce}\ndata: {train: {csv: t.csv, text: review, target: label}}"
        self.lamina(
            "train", self.write("net.yaml", f"model: {{layers: [{', '.join(layers)}]}}\n{config}"), "--output=r"
        )
        self.lamina("predict", "r/model.keras", "--x", "t.csv", "--output", "y.npy")
        bias = self.weights_of("r/model.keras")["head"][1]
        np.testing.assert_allclose(np.load(self.folder / "y.npy")[1], 1 / (1 + np.exp(-bias)), rtol=1e-6)


class ConstantsTest(ProgramTest):
    def test_a_layer_on_a_constant_is_trained_and_saved(self) -> None:
        config = """
model:
  input: {shape: [2, 1]}
  layers:
    - ops.ExpandDims: {axis: 0, inputs: [{value: [0, 1], dtype: int32}]}
    - Embedding: {input_dim: 2, output_dim: 1, name: positions}
    - Add: {inputs: [input, positions]}
compile: {optimizer: {SGD: {learning_rate: 1}}, loss: mse}
data: {train: {x: "d.npz:x", y: "d.npz:y"}}
"""
        # The mean of two squares has the error itself as its gradient, so one step reaches the targets.
        x, y = np.zeros((3, 2, 1), "f4"), np.tile(np.float32([[3], [-2]]), (3, 1, 1))
        np.savez(self.folder / "d.npz", x=x, y=y)
        self.assertEqual(self.lamina("train", self.write("net.yaml", config), "--output=r").stderr, "")
        for model in ("r/model.keras", "r/checkpoint.weights.h5"):
            self.check_outputs(model, x, y)
        # Keras would leave out a call that has no tensor among its arguments.
        for layer in self.config_of("r/model.keras")["config"]["layers"][1:]:
            self.assertIn("__keras_tensor__", dumps(layer["inbound_nodes"]))


class MovedTargetsTest(ProgramTest):
    def config(self, layers: str, target: tuple[int, ...]) -> str:
        np.savez(self.folder / "d.npz", x=np.ones((2, 4, 4, 1), "f4"), y=np.ones((2, *target), "f4"))
        rest = 'compile: {optimizer: sgd, loss: mse}\ndata: {train: {x: "d.npz:x", y: "d.npz:y"}}'
        return self.write("net.yaml", f"model: {{layers: [{layers}]}}\n{rest}")

    def test_each_layer_that_moves_pixels_is_refused_ahead_of_targets_for_pixels(self) -> None:
        for layer in [
            "RandomFlip: {name: move}",
            "RandomRotation: {factor: 0.1, name: move}",
            "RandomTranslation: {height_factor: 0.1, width_factor: 0.1, name: move}",
            "RandomZoom: {height_factor: 0.1, name: move}",
            "RandomShear: {x_factor: 0.1, name: move}",
            "RandomPerspective: {name: move}",
            "RandomElasticTransform: {name: move}",
            "RandAugment: {name: move}",
            "AugMix: {num_chains: 1, chain_depth: 1, name: move}",
            "RandomCrop: {height: 2, width: 2, name: move}, UpSampling2D",
            "Sequential: {layers: [Sequential: {layers: [RandomFlip: {name: move}]}]}",
        ]:
            config = self.config(f"{layer}, Conv2D: {{filters: 1, kernel_size: 1, name: pixels}}", (4, 4, 1))
            self.refuses(["train", config, "--output=r"], "net.yaml:1", "'move' moves the pictures", "of 'pixels'")
            self.assertFalse((self.folder / "r").exists())

    def test_targets_for_pixels_are_known_in_any_layout(self) -> None:
        for layers, target in [
            ("Dense: {units: 1}, MaxPooling2D, Flatten", (4,)),
            ("Dense: {units: 3}, ops.Mean: {axis: -1}", (4, 4)),
            ("Reshape: {target_shape: [16, 1]}, Dense: {units: 2}", (16, 2)),
            ("Flatten, Dense: {units: 16}", (16,)),
            ("Flatten, Dense: {units: 4}, Reshape: {target_shape: [2, 2, 1]}", (2, 2, 1)),
        ]:
            self.refuses(["check", self.config(f"RandomFlip, {layers}", target)], "moves the pictures")

    def test_targets_for_whole_pictures_and_layers_that_move_nothing_are_fine(self) -> None:
        for layers, target in [
            ("RandomFlip, Flatten, Dense: {units: 3}", (3,)),
            ("RandomFlip, Conv2D: {filters: 3, kernel_size: 1}, GlobalMaxPooling2D", (3,)),
            ("RandomFlip, Conv2D: {filters: 3, kernel_size: 4}", (1, 1, 3)),
            ("RandomFlip, Reshape: {target_shape: [4, 4]}, Dense: {units: 2}", (4, 2)),
            ("RandomContrast: {factor: 0.1}, Dense: {units: 1}", (4, 4, 1)),
            ("RandomCrop: {height: 4, width: 4, call: {training: false}}, Dense: {units: 1}", (4, 4, 1)),
            ("RandomFlip: {call: {training: false}}, Dense: {units: 1}", (4, 4, 1)),
        ]:
            self.lamina("check", self.config(layers, target))


class YamlTest(ProgramTest):
    def test_merged_inputs_come_first(self) -> None:
        for merged in ("{a: {shape: [1]}}, b: {shape: [1]}", "{a: {shape: [7]}, b: {shape: [1]}}, a: {shape: [1]}"):
            self.write("net.yaml", f"model: {{inputs: {{<<: {merged}}}, layers: [Subtract: {{inputs: [a, b]}}]}}")
            self.lamina("convert", "net.yaml", "net.keras", "--force")
            self.assertEqual(self.predict("net.keras", [[10]], [[1]])[0], 9)

    def test_a_map_s_own_patterns_win(self) -> None:
        layers = "input: {shape: [2]}, layers: [Dense: {units: 2}, Dense: {units: 1, name: head}]"
        for merged in ("{Dense: false}", "{head: false, Dense: false}"):
            self.write("net.yaml", f"model: {{{layers}, trainable: {{head: true, <<: {merged}}}}}")
            self.assertEqual(loads(self.lamina("summary", "net.yaml", "--json").stdout)["trainable_params"], 3)

    def test_a_value_in_the_place_of_a_map_is_refused_with_its_key(self) -> None:
        np.save(self.folder / "x.npy", np.ones((4, 2), "f4"))
        config = """
model: {inputs: {x: {shape: [2]}}, layers: [BatchNormalization: {name: bn}]}
compile: {optimizer: sgd, loss: mse}
data: {train: {x: x.npy, y: x.npy}}
"""
        self.write("net.yaml", config)
        for path in ("fit", "compile", "data", "model.inputs"):
            for value in ("3", "[epochs]"):
                key = path.split(".")[-1]
                self.refuses(["check", "net.yaml", f"--set={path}={value}"], f"a map of keys and values for '{key}'")
        self.write("net.yaml", config.replace("name: bn", "call: 3") + "fit: 3\n")
        self.refuses(["check", "net.yaml"], "net.yaml:2: expected a map of keys and values for 'call', got 3.")


if __name__ == "__main__":
    main()
