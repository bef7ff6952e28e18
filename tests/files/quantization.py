"""Weights in int8 and in bfloat16, in `convert` and in training: quantization.py LAMINA."""

import io
import json
import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
from data_harness import DataTest, dense
from lora import BASE, BEST, TUNED
from published import write_safetensors
from runs import CHECKPOINT, RunTest
from tiny_decoders import TinyDecoder
from tiny_encoders import Tiny, read_safetensors

from harness import main

FIXTURE = Path(__file__).resolve().parent / "quantized_fixtures/keras3_int8.keras"
ON_RANKS = Path(__file__).resolve().parents[1] / "processes/on-ranks"
TEXTS = {"csv": "t.csv", "text": "text", "target": "topic"}


def rounded(x, axis):
    scale = np.float32(127) / (np.abs(x).max(axis, keepdims=True) + np.float32(1e-7))
    return np.round(x * scale), scale


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


class Converting(RunTest):
    def edited(self, old, new):
        """The fixture, with a text in its config replaced."""
        with zipfile.ZipFile(FIXTURE) as source, zipfile.ZipFile(self.folder / "edited.keras", "w") as copy:
            self.assertIn(old.encode(), source.read("config.json"))
            for name in source.namelist():
                content = source.read(name)
                copy.writestr(name, content.replace(old.encode(), new.encode()) if name == "config.json" else content)
        return "edited.keras"

    def test_keras_s_file_gives_keras_s_numbers_also_when_written_again(self):
        stored = np.load(FIXTURE.with_suffix(".npz"))
        self.lamina("convert", FIXTURE, "copy.keras")
        for model in (FIXTURE, "copy.keras"):
            self.check_outputs(model, stored["x"], stored["y"])
        np.testing.assert_equal(self.weights_of("copy.keras"), self.weights_of(str(FIXTURE)))
        # So the arithmetic that the other tests expect is Keras's.
        np.testing.assert_equal(self.weights_of("copy.keras")["dense"][0], rounded(stored["kernel"], 0)[0])

    def test_other_modes_and_quantizers_are_refused_by_name(self):
        for old, new, cause in [
            ('"mode": "int8"', '"mode": "int4"', "'int4' is not supported"),
            ('"mode": "int8"', '"mode": "float8"', "'float8' is not supported"),
            ('"AbsMaxQuantizer"', '"Mine"', "quantizer Mine"),
            ("[-127, 127]", "[-7, 7]", "value_range"),
        ]:
            self.refuses(["summary", self.edited(old, new)], cause)
        self.refuses(["convert", "net.yaml", "out.keras", "--quantize=gptq"], "'gptq' is not supported")

    def test_the_file_and_the_report_follow_from_the_weights(self):
        layers = [{"Dense": {"units": 3, "activation": "softmax", "name": "d"}}]
        self.train("run", f"model.layers={json.dumps(layers)}", "fit.epochs=1")
        kernel, bias = self.weights_of("run/model.keras")["d"]
        (values, scale), (rows, row_scale) = rounded(kernel, 0), rounded(self.x, 1)
        before = softmax(self.x @ kernel + bias)
        for mode, product in [("int8", rows @ values / row_scale), ("int8_weights", self.x @ values)]:
            said = self.lamina("convert", "run/model.keras", "q.keras", "--quantize", mode, "--x=x.npy", "--force")
            saved = self.weights_of("q.keras")["d"]
            self.assertEqual(saved[0].dtype, np.int8)
            np.testing.assert_equal(saved, [values, bias, scale[0]])
            after = softmax(product / scale + bias)
            self.check_outputs("q.keras", self.x, after)
            cosines = (before * after).sum(1) / np.linalg.norm(before, axis=1) / np.linalg.norm(after, axis=1)
            changed = (before.argmax(1) != after.argmax(1)).mean() * 100
            wanted = [np.abs(after - before).max(), np.abs(after - before).mean(), cosines.min(), changed]
            found = re.findall(r"(?:difference|cosine|labels) ([-+\d.e]+)", said.stdout)
            np.testing.assert_allclose(np.array(found, float), wanted, rtol=0.01)
            self.assertIn("(50.0%)", said.stdout)
        self.assertIn("18 in int8", self.lamina("summary", "q.keras").stdout)

    def test_a_language_model_s_labels_are_its_next_tokens_without_the_padding(self):
        TinyDecoder("gpt2", seed=6, tie_word_embeddings=False).write(self.folder / "gpt2")
        random = np.random.default_rng(0)
        lengths = random.integers(1, 16, 200)
        self.write("t.csv", "text\n" + "".join("".join(random.choice([*"abcdefgh"], n)) + "\n" for n in lengths))
        said = self.lamina("convert", "gpt2", "q.keras", "--quantize=int8", "--x=t.csv").stdout
        choices = []
        for model in "gpt2", "q.keras":
            self.lamina("predict", model, "--x=t.csv", "--output=logits.npy")
            choices.append(np.load(self.folder / "logits.npy").argmax(-1))
        changed = np.not_equal(*choices)[np.arange(choices[0].shape[1]) < lengths[:, None]]
        self.assertTrue(changed.any())
        self.assertIn(f"changed labels {100 * changed.mean():.2f}%", said)

    def test_the_report_names_what_the_file_holds_in_floats(self):
        attention = {"MultiHeadAttention": {"num_heads": 2, "key_dim": 8, "name": "looks", "inputs": ["input"] * 2}}
        self.write("other.yaml", json.dumps({"model": {"input": {"shape": [3, 16]}, "layers": [attention, dense(16)]}}))
        # Each of the five layers has 256 weights and 16 biases, and in int8 also 16 scales.
        in_floats, in_int8 = 4 * (256 + 16), 256 + 4 * (16 + 16)
        for mode, file, count in [
            ("int8_weights", "q.keras", 1),
            ("int8_weights", "q.weights.h5", 1),
            ("int8_weights", "q.onnx", 5),
            ("int8", "all.keras", 5),
        ]:
            said = self.lamina("convert", "other.yaml", file, "--quantize", mode).stdout
            self.assertIn(f"Quantized {count} layer", said)
            self.assertIn(f"({(count * in_int8 + (5 - count) * in_floats) / (5 * in_floats):.1%})", said)
            self.assertEqual(re.findall("Kept in floats: (.*)", said), ["looks."] if count == 1 else [])
        stored = sum(value.nbytes for values in self.weights_of("q.keras").values() for value in values)
        self.assertEqual(stored, in_int8 + 4 * in_floats)

    def test_inference_only_leaves_out_the_optimizer_s_state(self):
        self.train("run", "fit.epochs=1")
        self.lamina("convert", "run/model.keras", "lean.keras", "--inference")
        self.lamina("convert", "run/model.keras", "q.keras", "--quantize=int8")
        np.testing.assert_equal(self.weights_of("lean.keras"), self.weights_of("run/model.keras"))
        for model, has_state in [("run/model.keras", True), ("lean.keras", False), ("q.keras", False)]:
            with zipfile.ZipFile(self.folder / model) as archive:
                self.assertEqual("optimizer" in h5py.File(io.BytesIO(archive.read("model.weights.h5"))), has_state)
            self.assertIn("accuracy", self.lamina("evaluate", model, "--x=x.npy", "--y=y.npy").stdout)

    def test_what_cannot_be_quantized_is_refused_and_nothing_is_written(self):
        for layer in ("Conv1D: {filters: 2, kernel_size: 1}", "TimeDistributed: {layer: {Dense: {units: 2}}}"):
            self.write("other.yaml", f"model: {{input: {{shape: [3, 2]}}, layers: [{layer}]}}")
            self.refuses(["convert", "other.yaml", "out.keras", "--quantize=int8"], "nothing to quantize")
        self.refuses(["convert", str(FIXTURE), "out.keras", "--quantize=int8"], "quantized already")
        self.refuses(["convert", "net.yaml", "out.yaml", "--quantize=int8"], ".keras, .weights.h5 or .onnx")
        self.refuses(["convert", "net.yaml", "out/", "--quantize=int8"], ".keras, .weights.h5 or .onnx")
        self.refuses(["convert", "net.yaml", "out.keras", "--x=x.npy"], "--quantize")
        self.refuses(["convert", "net.yaml", "out.keras", "--quantize=int8", "--x=y.npy"], "y.npy")
        self.write("other.yaml", "model: {input: {shape: [3, 2]}, layers: [GRU: {units: 2, dtype: int8_from_float32}]}")
        self.refuses(["convert", "other.yaml", "out.keras"], "GRU cannot have the dtype")
        self.assertEqual(list(self.folder.glob("out*")), [])

    def test_weights_load_from_either_form_into_the_other(self):
        self.lamina("convert", self.write("base.yaml", BASE), "base.keras")
        self.lamina("convert", "base.keras", "q.keras", "--quantize=int8")
        self.lamina("convert", "q.keras", "q.yaml")
        self.lamina("convert", "q.yaml", "again.keras", "--weights=base.keras")
        np.testing.assert_equal(self.weights_of("again.keras"), self.weights_of("q.keras"))
        self.lamina("convert", "base.yaml", "floats.keras", "--weights=q.keras")
        values, _, scale = self.weights_of("q.keras")["query"]
        np.testing.assert_equal(self.weights_of("floats.keras")["query"][0], values / scale[0])


class Training(RunTest):
    def setUp(self):
        super().setUp()
        self.lamina("convert", self.write("base.yaml", BASE), "base.keras")

    def test_lora_on_a_stored_base_is_saved_as_it_was_trained_and_resumes(self):
        for mode, kept in [("int8", "|i1"), ("int8_weights", "|i1"), ("bfloat16", "|V2")]:
            with self.subTest(mode):
                self.write("net.yaml", TUNED.replace("lora: 2", f"lora: 2, quantize: {mode}"))
                self.train(mode)
                self.train(f"{mode}_parts", "fit.epochs=2")
                self.train(f"{mode}_parts")
                self.check_same(f"{mode}_parts", mode)
                weights = self.weights_of(f"{mode}/model.keras")
                self.assertEqual([weights[name][0].dtype.str for name in ("wide", "query")], [kept, "<f4"])
                last = np.genfromtxt(self.folder / mode / "history.csv", delimiter=",", names=True)[-1]
                for model in ("model.keras", CHECKPOINT):
                    (p,) = self.predict(f"{mode}/{model}", self.x[64:])
                    loss = -np.log(p[np.arange(16), self.y[64:]]).mean()
                    np.testing.assert_allclose(loss, last["val_loss"], rtol=1e-4)

    def test_every_file_of_a_run_has_the_best_epoch(self):
        self.write("net.yaml", TUNED.replace("lora: 2", "lora: 2, quantize: int8").rstrip().removesuffix("}") + BEST)
        self.train("run")
        self.train("first", "fit.epochs=1")
        (wanted,) = self.predict("first/model.keras", self.x)
        self.lamina("convert", f"run/{CHECKPOINT}", "converted.keras")
        self.lamina("convert", "net.yaml", "apart.keras", "--weights", f"run/{CHECKPOINT}")
        for model in ["converted.keras", "apart.keras", "run/model.keras", "run/best.keras", f"run/{CHECKPOINT}"]:
            with self.subTest(model):
                self.check_outputs(model, self.x, wanted)

    def test_two_ranks_train_a_stored_base_as_one_does(self):
        self.write("base.yaml", BASE.replace("rate: 0.1", "rate: 0"))
        self.lamina("convert", "base.yaml", "base.keras", "--force")
        for mode in ("int8_weights", "bfloat16"):
            self.write("net.yaml", TUNED.replace("lora: 2", f"lora: 2, quantize: {mode}"))
            settings = ["fit.epochs=1", "compile.optimizer=sgd"]
            self.train(f"one_{mode}", *settings)
            self.train(f"two_{mode}", *settings, launcher=[ON_RANKS, "2"])
            self.check_outputs(f"two_{mode}/model.keras", self.x, *self.predict(f"one_{mode}/model.keras", self.x))

    def test_an_int8_kernel_does_not_train_and_is_not_thawed(self):
        self.lamina("convert", "base.keras", "q.keras", "--quantize=int8")
        self.write("net.yaml", TUNED.replace("base.keras", "q.keras").replace(", lora: 2", ""))
        self.assertIn("do not train", self.train("run"))
        before, after = self.weights_of("q.keras")["wide"], self.weights_of("run/model.keras")["wide"]
        self.assertEqual([np.array_equal(*pair) for pair in zip(before, after, strict=True)], [True, False, True])
        self.write("net.yaml", TUNED.replace("lora: 2", "quantize: int8"))
        self.assertIn("cannot be thawed", self.train("thawed", "model.trainable={base/wide: true}", status=2))
        self.write("net.yaml", TUNED.replace("lora: 2", "quantize: int8, trainable: true"))
        self.assertIn("only frozen kernels", self.train("trainable", status=2))


class Tables(DataTest):
    def test_a_large_cell_does_not_round_a_row_s_other_columns_away(self):
        random = np.random.default_rng(0)
        small, large = random.random(300), random.random(300) * 1e6
        rows = "".join(f"{a:.4f},{b:.0f},{'yes' if a > 0.5 else 'no'}\n" for a, b in zip(small, large, strict=True))
        self.save("t.csv", "small,large,kind\n" + rows)
        for standardize in (True, False):
            train = {"csv": "t.csv", "target": "kind", "standardize": standardize}
            self.save("job.yaml", json.dumps({"seed": 0, "data": {"train": train}, "fit": {"epochs": 5}}))
            self.lamina("train", "job.yaml", f"--output={standardize}")
            self.lamina("convert", f"{standardize}/model.keras", "q.keras", "--quantize=int8", "--force")
            policies = re.findall(r"dtype: (int8\w+)", self.as_yaml("q.keras"))
            self.assertEqual(policies, ["int8_weights_from_float32", "int8_from_float32", "int8_from_float32"])
            before, after = (self.scores(model, "t.csv") for model in (f"{standardize}/model.keras", "q.keras"))
            self.assertAlmostEqual(after["accuracy"], before["accuracy"], delta=0.01)
        model = self.train(
            train,
            [dense(4, "tanh"), dense(2, "softmax")],
            {"optimizer": "adam", "loss": "sparse_categorical_crossentropy"},
        )
        said = self.lamina("convert", model, "q.keras", "--quantize=int8", "--x=t.csv", "--force").stdout
        self.assertIn("Kept in floats: dense.", said)

    def as_yaml(self, model):
        self.lamina("convert", model, "q.yaml", "--force")
        return (self.folder / "q.yaml").read_text()


class Published(DataTest):
    def setUp(self):
        super().setUp()
        self.save("t.csv", "text,topic\na b c d e f g,x\nh,y\nb a,x\nc c d,y\n")
        self.tiny = Tiny("distilbert")
        self.tiny.weights = {name: (w.view("u4") & 0xFFFF0000).view("f4") for name, w in self.tiny.weights.items()}
        self.tiny.write(self.folder / "wide")
        self.tiny.write(self.folder / "narrow")
        write_safetensors(self.folder / "narrow/model.safetensors", self.tiny.stored(False), bfloat16=True)

    def tuned(self, file, output, *flags, epochs=2, model=None, **arguments):
        layers = [{"Model": {"file": file, "name": "base", **arguments}}, dense(2, "softmax")]
        compile = {"optimizer": {"SGD": {"learning_rate": 0.1}}, "loss": "sparse_categorical_crossentropy"}
        config = self.config(TEXTS, {"layers": layers, **(model or {})}, compile, epochs=epochs)
        self.lamina("train", config, "--output", output, *flags)
        return f"{output}/model.keras"

    def narrow_layers(self, model):
        return {name for name, values in self.weights_of(model).items() if values[0].dtype.str == "|V2"}

    def test_only_kernels_that_cannot_train_stay_in_bfloat16_and_nothing_is_lost(self):
        cases = [({}, False), ({"trainable": False}, True), ({"lora": 2}, True)]
        cases.append(({"trainable": False, "model": {"trainable": {"base": True}}}, False))
        for i, (arguments, is_narrow) in enumerate(cases):
            with self.subTest(arguments):
                narrow, wide = (self.tuned(file, f"{file}{i}", **arguments) for file in ("narrow", "wide"))
                self.assertEqual(bool(self.narrow_layers(narrow)), is_narrow)
                self.assertEqual(self.narrow_layers(wide), set())
                found, wanted = (np.array(self.predictions(model, "t.csv")[1:], float) for model in (narrow, wide))
                np.testing.assert_allclose(found, wanted, atol=1e-5)

    def test_a_run_resumes_to_the_same_bits(self):
        whole = self.tuned("narrow", "whole", lora=2)
        self.tuned("narrow", "parts", lora=2, epochs=1)
        self.assertEqual(self.bits(self.tuned("narrow", "parts", "--resume", lora=2)), self.bits(whole))

    def test_the_way_back_gives_floats(self):
        self.lamina("convert", "narrow", "lean.keras", "--inference")
        self.assertTrue(self.narrow_layers("lean.keras"))
        self.lamina("convert", "lean.keras", "back/")
        np.testing.assert_equal(read_safetensors(self.folder / "back/model.safetensors"), self.tiny.weights)
        self.lamina("convert", "narrow", "q.keras", "--quantize=int8", "--x=t.csv")
        self.lamina("convert", "q.keras", "rounded/")
        for name, value in read_safetensors(self.folder / "rounded/model.safetensors").items():
            wanted = self.tiny.weights[name]
            np.testing.assert_allclose(value, np.divide(*rounded(wanted, 1)) if wanted.ndim == 2 else wanted, rtol=1e-6)


if __name__ == "__main__":
    main()
