"""Each form in which Keras saves a model loads, and any other is named: model_forms.py LAMINA."""

import io
import json
import pickle
import zipfile
from typing import Any

import h5py
import numpy as np
from old_harness import OldFileTest, X, called, dense, first, graph, kernel, stack

from harness import Json, main

CONFIG = "model: {input: {shape: [2]}, layers: [Dense: {units: 2, name: a}, Dense: {units: 2, name: b}]}"
# bfloat16 holds these exactly.
VALUES = {
    "layers/dense/vars/0": np.float32([[1, 2], [0.5, -1]]),
    "layers/dense/vars/1": np.float32([0.25, 3]),
    "layers/dense_1/vars/0": np.float32([[2, 0], [1, -2]]),
    "layers/dense_1/vars/1": np.float32([1, 0]),
}
A, A_BIAS, B, B_BIAS = VALUES.values()
EXPECTED = (X @ A + A_BIAS) @ B + B_BIAS


def hdf5_of(arrays: dict[str, Any], dtype: str = "float32") -> bytes:
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.create_group("vars")
        for path, value in arrays.items():
            if dtype == "bfloat16":
                file[path] = (value.view("u4") >> 16).astype("u2").view("V2")
                file[path].attrs["dtype"] = dtype
            else:
                file[path] = value.astype(dtype)
    return image.getvalue()


def keras3_layer(class_name: str, **arguments: Any) -> Json:
    return {"module": "keras.layers", "class_name": class_name, "config": arguments}


def sequential(*layers: Json) -> str:
    return json.dumps({"module": "keras", "class_name": "Sequential", "config": {"name": "s", "layers": layers}})


def two_layers(dtype: str = "float32") -> str:
    policy = {"module": "keras", "class_name": "DTypePolicy", "config": {"name": dtype}}
    layers = [keras3_layer("Dense", name=name, units=2, trainable=True, dtype=policy) for name in "ab"]
    return sequential(keras3_layer("InputLayer", name="x", batch_shape=[None, 2]), *layers)


class Forms(OldFileTest):
    def archive(self, members: dict[str, str | bytes], method: int = zipfile.ZIP_STORED) -> str:
        with zipfile.ZipFile(self.folder / "model.keras", "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return "model.keras"

    def put(self, members: dict[str, str | bytes], folder: str = ".") -> None:
        (self.folder / folder).mkdir(exist_ok=True)
        for name, content in members.items():
            (self.folder / folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def shards(self) -> dict[str, str | bytes]:
        """The first layer lies in both."""
        paths, names = list(VALUES), [f"model_0000{n}.weights.h5" for n in range(2)]
        places = {"/layers/dense/vars": names, "/layers/dense_1/vars": names[1]}
        return {
            "model.weights.json": json.dumps({"metadata": {"total_size": 48}, "weight_map": places}),
            names[0]: hdf5_of({path: VALUES[path] for path in paths[:1]}),
            names[1]: hdf5_of({path: VALUES[path] for path in paths[1:]}),
        }

    def test_the_json_and_the_weights_of_keras_2(self) -> None:
        model = stack(first(dense("d"), 2)) | {"keras_version": "2.2.4", "backend": "tensorflow"}
        self.write("model.json", json.dumps(model))
        weights = self.save(None, kernel("dense_7", 3))
        self.assertEqual(json.loads(self.lamina("summary", "model.json", "--json").stdout)["trainable_params"], 4)
        self.check_outputs(self.convert("model.json", "--weights", weights), X, 3 * X)
        config = self.write("net.yaml", f"model: {{file: model.json, weights: {weights}}}")
        self.check_outputs(self.convert(config), X, 3 * X)
        self.refuses(["predict", "model.json", "--x=inputs.npz:arr_0", "--output=y.npy"], "only an arch", "--weights")
        self.refuses(["convert", config, "out.keras", "--weights", "model.json"], "holds no weights")

    def test_names_that_both_have_decide_in_such_a_pair(self) -> None:
        model = graph([called(dense(name), [["x", 0, 0, {}]]) for name in "pq"], [["p", 0, 0], ["q", 0, 0]])
        self.write("model.json", json.dumps(model | {"keras_version": "2.2.4"}))
        weights = self.save(None, kernel("q", 3) | kernel("p", 2))
        self.check_outputs(self.convert("model.json", "--weights", weights), X, 2 * X, 3 * X)

    def test_the_json_and_the_weights_of_keras_3(self) -> None:
        self.put({"model.json": two_layers(), "model.weights.h5": hdf5_of(VALUES)})
        self.check_outputs(self.convert("model.json", "--weights", "model.weights.h5"), X, EXPECTED)

    def test_an_archive_of_keras_2_14(self) -> None:
        inner = {"class_name": "Sequential", "config": {"name": "inner", "layers": [dense("b")]}}
        model = {"class_name": "Sequential", "config": {"name": "s", "layers": [first(dense("a"), 2), inner]}}
        layers = "_layer_checkpoint_dependencies"
        arrays = {f"{layers}/dense/vars/0": A, f"{layers}\\sequential\\{layers}\\dense/vars/0": B}
        members: dict[str, str | bytes] = {"metadata.json": '{"keras_version": "2.14.0"}'}
        members |= {"config.json": json.dumps(model), "model.weights.h5": hdf5_of(arrays)}
        self.check_with_copy(self.archive(members), X, X @ A @ B)

    def test_shards(self) -> None:
        self.put(self.shards())
        config = self.write("net.yaml", CONFIG)
        self.check_outputs(self.convert(config, "--weights", "model.weights.json"), X, EXPECTED)
        (self.folder / "model_00001.weights.h5").unlink()
        self.refuses(["convert", config, "out.keras", "--weights", "model.weights.json"], "model_00001.weights.h5")

    def test_unzipped_and_compressed_models(self) -> None:
        members: dict[str, str | bytes] = {"config.json": two_layers(), "model.weights.h5": hdf5_of(VALUES)}
        self.put(members, "unzipped")
        self.check_with_copy("unzipped", X, EXPECTED)
        self.check_outputs(self.convert(self.write("net.yaml", CONFIG), "--weights", "unzipped"), X, EXPECTED)
        self.check_outputs(self.archive(members, zipfile.ZIP_DEFLATED), X, EXPECTED)

    def test_weights_and_models_in_16_bits(self) -> None:
        for dtype in "float16", "bfloat16":
            with self.subTest(dtype):
                path = self.archive({"config.json": two_layers(dtype), "model.weights.h5": hdf5_of(VALUES, dtype)})
                self.check_with_copy(path, X, EXPECTED)
                self.assertEqual(
                    self.config_of("new.keras")["config"]["layers"][1]["config"]["dtype"], f"mixed_{dtype}"
                )
                self.check_outputs(self.convert(self.write("net.yaml", CONFIG), "--weights", path), X, EXPECTED)

    def test_a_vocabulary_from_windows(self) -> None:
        text = keras3_layer("TextVectorization", name="t", output_sequence_length=3)
        config = sequential(keras3_layer("InputLayer", name="x", batch_shape=[None, 1], dtype="string"), text)
        (self.folder / "t.csv").write_text("text\ncafé très bon\n", encoding="utf-8")
        for encoding in "utf-8", "cp1252":
            words = "\r\n[UNK]\r\ncafé\r\nbon\r\ntrès".encode(encoding)
            members: dict[str, str | bytes] = {"config.json": config, "model.weights.h5": hdf5_of({})}
            path = self.archive(members | {"assets/layers/text_vectorization/vocabulary.txt": words})
            self.lamina("predict", path, "--x", "{csv: t.csv, text: text}", "--output", "y.npy")
            self.assertEqual(np.load(self.folder / "y.npy").tolist(), [[2, 4, 3]])

    def test_other_kinds_of_model_are_named_by_every_command(self) -> None:
        self.archive({"archive/data.pkl": b""})
        (self.folder / "model.keras").rename(self.folder / "model.pt")
        self.put({"saved_model.pb": b"\x08\x01"}, "exported")
        pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90\n"
        self.put({"config.json": two_layers(), "model.weights.h5": pointer}, "clone")
        files: dict[str, tuple[str | bytes, str]] = {
            "model.safetensors": (b"\x08\0\0\0\0\0\0\0{}      ", "a safetensors file"),
            "model.onnx": (b"\x08\x08\x12\x07pytorch\0", "an ONNX model"),
            "model.keras": (pointer, "a Git LFS pointer"),
            "model.h5": ("\n<!DOCTYPE html><html>", "a web page"),
            "model.tflite": (b"\x1c\0\0\0TFL3", "a TensorFlow Lite model"),
            "model.pkl": (pickle.dumps({}), "a Python pickle"),
            "model.json": ('{"modelTopology": {"class_name": "Model"}}', "a TensorFlow.js model"),
        }
        self.put({name: content for name, (content, _) in files.items()})
        kinds = {name: kind for name, (_, kind) in files.items()}
        kinds |= {"model.pt": "a PyTorch model", "exported": "a TensorFlow SavedModel", "clone": "a Git LFS pointer"}
        config = self.write("net.yaml", CONFIG)
        for name, kind in kinds.items():
            commands = [
                ["summary", name],
                ["predict", name, "--x", "x.npy", "--output", "y.npy"],
                ["evaluate", name, "--x", "x.npy"],
                ["convert", name, "out.keras"],
                ["convert", config, "out.keras", "--weights", name],
                ["summary", self.write("named.yaml", f"model: {name}")],
                *[["train", name]] * (name != "clone"),
            ]
            for words in commands:
                with self.subTest(words):
                    self.refuses(words, name, f": this is {kind}")


if __name__ == "__main__":
    main()
