"""The ONNX export of models that take arrays or tokens. The C++ program of onnx_layers.cpp lies in tests/files/."""

import json
import subprocess

import h5py
import numpy as np
from data_harness import CLASSIFIER, dense
from onnx_harness import Exported, OnnxTest
from tiny_decoders import TinyDecoder
from tiny_encoders import PAD, WORDS, Tiny, ids_of, softmax

from harness import PROGRAM, main


def drawn(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("f4")


def conv(**options):
    return {"Conv2D": {"filters": 3, "kernel_size": 3, "bias_initializer": "random_normal", **options}}


def random_step(random, step):
    """Layers that keep four axes, and take or give them in all kinds of orders."""
    axis, form = int(random.integers(1, 4)), {"data_format": str(random.choice(["channels_first", "channels_last"]))}
    before, other = f"before_{step}", f"other_{step}"
    choices = [
        [conv(padding="same", **form)],
        [{"Permute": {"dims": (1 + random.permutation(3)).tolist()}}],
        [{"UpSampling2D": {"size": [1, 2], **form}}, {"AveragePooling2D": {"padding": "same", **form}}],
        [{"ZeroPadding2D": form}, conv(padding="same", strides=2)],
        [{"Softmax": {"axis": axis}}],
        [{"ops.Cumsum": {"axis": axis}}],
        [{"ops.Flip": {"axis": axis}}],
        [{"ops.Repeat": {"repeats": 2, "axis": axis}}],
        [{"ops.GetItem": {"key": [{}] * axis + [{"step": 2}]}}],
        [{"ops.Max": {"axis": axis}}, {"ops.ExpandDims": {"axis": 2}}],
        [{"ops.Mean": {"axis": axis, "keepdims": True, "name": other}}, {"Multiply": {"inputs": [other, before]}}],
        [{"ops.Tanh": {"name": other}}, {"Concatenate": {"axis": axis, "inputs": [before, other]}}],
        [{"PReLU": {"alpha_initializer": "random_normal", "shared_axes": [axis]}}],
        [{"BatchNormalization": {"axis": axis, "gamma_initializer": "random_normal"}}],
        [dense(4, "tanh")],
    ]
    return [{"Identity": {"name": before}}, *choices[random.integers(3 if step % 2 == 0 else len(choices))]]


class Forms(OnnxTest):
    def test_ports_have_the_names_of_the_model_and_its_open_lengths(self):
        layers = [
            {"Dense": {"units": 2, "inputs": "steps", "name": "each"}},
            {"Dense": {"units": 1, "inputs": "extra", "name": "one"}},
        ]
        inputs = {"steps": {"shape": [None, 3]}, "extra": {"shape": [4]}}
        self.save("net.yaml", json.dumps({"model": {"inputs": inputs, "layers": layers, "outputs": ["one", "each"]}}))
        exported = self.exported("net.yaml")
        self.assertEqual(exported.inputs, {"steps": ["batch", "steps_length", 3], "extra": ["batch", 4]})
        self.assertEqual(
            list(exported.outputs.items()), [("one", ["batch", 1]), ("each", ["batch", "steps_length", 2])]
        )
        self.assertEqual([(each.domain, each.version) for each in exported.model.opset_import], [("", 17)])
        self.assertNotIn("Reshape", exported.ops)

    def test_no_transpose_stands_between_convolutions(self):
        layers = [
            {"ZeroPadding2D": {"padding": [[1, 2], [0, 1]]}},
            conv(name="first"),
            "BatchNormalization",
            "ReLU",
            conv(padding="same", name="second"),
            {"Add": {"inputs": ["first", "second"]}},
            "MaxPooling2D",
            "UpSampling2D",
            {"Conv2DTranspose": {"filters": 2, "kernel_size": 3}},
            "GlobalAveragePooling2D",
        ]
        exported = self.check_like_lamina(self.built([8, 9, 2], layers), drawn(2, 8, 9, 2))
        self.assertEqual([exported.ops[op] for op in ("Transpose", "Conv", "ConvTranspose", "Concat")], [1, 2, 1, 0])
        first = self.exported(self.built([2, 8, 8], [conv(data_format="channels_first")] * 2))
        self.assertNotIn("Transpose", first.ops)

    def test_random_chains_keep_track_of_their_axes(self):
        random = np.random.default_rng(5)
        for _ in range(40):
            layers = [layer for step in range(6) for layer in random_step(random, step)]
            with self.subTest(layers):
                self.check_like_lamina(self.built([3, 4, 5], layers), drawn(2, 3, 4, 5))

    def test_same_padding_follows_an_open_size(self):
        windows = [{"pool_size": size, "strides": stride, "padding": "same"} for size, stride in [(3, 2), (2, 4)]]
        layers = [{kind: window} for kind in ("MaxPooling2D", "AveragePooling2D") for window in windows]
        layers += [conv(kernel_size=size, strides=3, padding="same") for size in (1, 2, 4)]
        layers += [conv(kernel_size=2, dilation_rate=3, padding="same")]
        layers += [{"Conv2DTranspose": {"filters": 2, "kernel_size": 2, "strides": 3, "padding": "same"}}]
        for layer in layers:
            with self.subTest(layer):
                self.check_like_lamina(self.built([None, None, 2], [layer]), drawn(2, 9, 8, 2), drawn(1, 6, 7, 2))

    def test_a_border_that_never_wins_is_a_max_pool_s_own(self):
        for width in 1, 3:
            widths = [[0, 0], [width, 1], [0, 1], [0, 0]]
            border = {"ops.Pad": {"pad_width": widths, "constant_values": float(np.finfo("f4").min)}}
            model = self.built([5, 5, 1], [border, {"MaxPooling2D": {"pool_size": 3}}, "ReLU"])
            self.assertEqual(self.check_like_lamina(model, drawn(2, 5, 5, 1)).ops["Concat"] > 0, width == 3)

    def test_zeros_around_a_pool_count(self):
        after_relu = self.built([4, 4, 1], ["ReLU", "ZeroPadding2D", "MaxPooling2D"])
        self.assertNotIn("Concat", self.check_like_lamina(after_relu, drawn(2, 4, 4, 1)).ops)
        for kind in ("MaxPooling2D", "AveragePooling2D"):
            self.check_like_lamina(self.built([4, 4, 1], ["ZeroPadding2D", kind]), -np.abs(drawn(2, 4, 4, 1)))

    def test_an_input_shorter_than_a_pool_s_window_fails_as_in_lamina(self):
        for kind in ("MaxPooling2D", "AveragePooling2D"):
            for before, height, width in [([], 4, 5), (["ReLU", "ZeroPadding2D"], 2, 3)]:
                model = self.built([None, None, 1], [*before, {kind: {"pool_size": [4, 5], "name": "pool"}}])
                exported = self.check_like_lamina(model, drawn(2, height, width, 1))
                for x in drawn(2, height - 1, 9, 1), drawn(2, 9, width - 1, 1):
                    self.assertRaisesRegex(Exception, "pool/the input is shorter than the window", exported, x)

    def test_pictures_of_any_size_are_resized(self):
        for how in ("nearest", "bilinear", "bicubic"):
            sized = {"height": 6, "width": 10, "interpolation": how}
            layers = [{"Resizing": sized}, {"Resizing": {**sized, "antialias": True}}]
            for layer in *layers, {"UpSampling2D": {"size": [2, 3], "interpolation": how}}:
                with self.subTest(layer):
                    model = self.built([None, None, 2], [conv(padding="same"), layer])
                    self.check_like_lamina(model, drawn(2, 9, 4, 2), drawn(1, 4, 25, 2))

    def test_recurrent_layers_are_onnx_s_own_unless_they_are_masked(self):
        layers = [{"Bidirectional": {"layer": {"LSTM": {"units": 3, "return_sequences": True}}}}, {"GRU": {"units": 2}}]
        x = drawn(2, 7, 4)
        x[0, 2] = 0
        plain = self.check_like_lamina(self.built([None, 4], layers), x, x[:1, :1])
        self.assertEqual([plain.ops[op] for op in ("LSTM", "GRU", "Scan")], [2, 1, 0])
        masked = self.check_like_lamina(self.built([None, 4], ["Masking", *layers]), x, x[:1, :1])
        self.assertEqual(masked.ops["Scan"], 3)

    def test_state_is_an_input_and_an_output(self):
        model = self.built([None, 2], [{"LSTM": {"units": 3, "stateful": True, "name": "memory"}}], batch_size=2)
        exported, x = self.exported(model), drawn(2, 6, 2)
        self.assertEqual(list(exported.inputs)[1:], ["memory/rnn_state", "memory/rnn_state_1"])
        self.assertEqual(list(exported.outputs), ["memory", "next/memory/rnn_state", "next/memory/rnn_state_1"])
        _, *state = exported(x[:, :2], np.zeros((2, 3)), np.zeros((2, 3)))
        self.check_close(exported(x[:, 2:], *state)[0], self.predict(model, x)[0])

    def test_comparing_quantized_outputs_leaves_the_state_as_it_was(self):
        model = self.built([3, 2], [{"LSTM": {"units": 3, "stateful": True}}, dense(2)], batch_size=2)
        x, plain = drawn(2, 3, 2), self.exported(model, "--quantize=int8")
        np.save(self.folder / "rows.npy", x)
        said = self.lamina("convert", model, "compared.onnx", "--quantize=int8", "--x=rows.npy").stdout
        self.assertEqual(Exported(self.folder / "compared.onnx").model, plain.model)
        change = np.abs(plain(x, np.zeros((2, 3)), np.zeros((2, 3)))[0] - self.predict(model, x)[0]).max()
        np.testing.assert_allclose(float(said.split("largest difference ")[1].split(",")[0]), change, rtol=0.01)

    def test_an_id_out_of_range_fails_as_in_lamina(self):
        exported = self.exported(self.built([2], [{"Embedding": {"input_dim": 5, "output_dim": 2, "name": "table"}}]))
        exported([[0, 4]])
        for bad in (-1, 5, 1e10, np.nan):
            self.assertRaisesRegex(Exception, "table/Gather", exported, [[0, bad]])

    def test_layers_of_a_user_s_own(self):
        subprocess.run([PROGRAM.parent / "tests/files/onnx-layers"], cwd=self.folder, check=True)
        for name in ("branches", "loops", "orders", "types", "slopes"):
            with self.subTest(name), h5py.File(self.folder / f"{name}.h5") as file:
                x, *outputs = (file[f"output_{i}"][()] for i in range(len(file)))
                for found, wanted in zip(Exported(self.folder / f"{name}.onnx")(x), outputs, strict=True):
                    np.testing.assert_allclose(found.astype("f8"), wanted, rtol=2e-5, atol=1e-6 * np.abs(wanted).max())
        total, x = Exported(self.folder / "total.onnx"), np.ones((1, 2, 4))
        self.assertEqual([total(x)[1], total(x, 9)[1]], [9, 17])
        self.assertIn("unknown_op in layer 'own'", (self.folder / "refusal.txt").read_text())
        self.assertFalse((self.folder / "unknown.onnx").exists())


class Precisions(OnnxTest):
    def tied(self):
        layers = [
            {"ReversibleEmbedding": {"input_dim": 300, "output_dim": 16, "name": "table"}},
            dense(16, "tanh"),
            {"Reuse": {"layer": "table", "call": {"reverse": True}}},
        ]
        return self.built([None], layers, dtype="int32")

    def sizes_of_large_constants(self, exported):
        sizes = (len(each.raw_data) for each in exported.model.graph.initializer)
        return [size for size in sizes if size >= 300 * 16]

    def test_a_tied_table_is_held_once_and_in_its_own_type(self):
        ids = np.arange(24).reshape(2, 12) * 11
        self.assertEqual(self.sizes_of_large_constants(self.check_like_lamina(self.tied(), ids)), [300 * 16 * 4])
        for mode, size, products in ("bfloat16", 2, 0), ("int8_weights", 1, 0), ("int8", 1, 2):
            self.save("small.yaml", json.dumps({"model": {"file": "built.keras", "quantize": mode}}))
            self.lamina("convert", "small.yaml", f"{mode}.keras")
            exported = self.exported("small.yaml")
            self.check_close(exported(ids)[0], self.predict(f"{mode}.keras", ids)[0])
            self.assertEqual(self.sizes_of_large_constants(exported), [300 * 16 * size])
            self.assertEqual(exported.ops["MatMulInteger"], products)
        np.testing.assert_array_equal(self.exported("built.keras", "--quantize", "int8")(ids)[0], exported(ids)[0])


class Refusals(OnnxTest):
    def check_refused(self, model, *causes):
        before = set(self.folder.iterdir())
        self.refuses(["convert", model, "refused.onnx"], model, "cannot be exported", *causes)
        self.assertEqual(set(self.folder.iterdir()), before)

    def test_what_onnx_lacks_is_refused_by_layer_and_op(self):
        resizing = {"Resizing": {"height": 4, "width": 4, "interpolation": "lanczos3", "name": "fit"}}
        self.check_refused(self.built([None, None, 1], [resizing]), "resize in layer 'fit'", "fixed size")
        noise = {"Dropout": {"rate": 0.5, "name": "noise", "call": {"training": True}}}
        self.check_refused(self.built([3], [noise]), "random_uniform in layer 'noise'")
        hashing = {"Hashing": {"num_bins": 4, "name": "bins"}}
        self.check_refused(self.built([1], [hashing], dtype="string"), "Hashing 'bins'")

    def test_a_file_is_replaced_only_by_force_and_only_by_a_whole_one(self):
        self.save("old.onnx", "old")
        self.refuses(["convert", self.built([1], [dense(1)]), "old.onnx"], "--force")
        hashed = self.built([1], [{"Hashing": {"num_bins": 4}}], dtype="int64")
        self.refuses(["convert", hashed, "old.onnx", "--force"], "hash_bucket")
        self.assertEqual((self.folder / "old.onnx").read_text(), "old")


class Texts(OnnxTest):
    def test_a_pretrained_encoder_takes_padded_ids_and_brings_its_tokenizer(self):
        for family in ("bert", "distilbert"):
            tiny = Tiny(family, labels=3)
            (self.folder / family).mkdir()
            exported = self.exported(tiny.write(self.folder / family, has_prefix=True))
            (name,) = exported.inputs
            self.assertEqual(exported.metadata[f"{name}/vocab.txt"].split(), WORDS)
            self.assertEqual(exported.json(f"{name}/text")["pad_id"], PAD)
            self.assertEqual(exported.json("class_names"), ["z", "y", "x"])
            self.assertEqual(exported.ops["LayerNormalization"], 5)
            probabilities = exported([ids_of("a b c d"), [*ids_of("e"), PAD, PAD, PAD]])[0]
            self.check_close(probabilities, np.stack([softmax(tiny.logits(text)) for text in ("a b c d", "e")]))

    def test_a_decoder_gives_the_logits_of_each_token(self):
        for family in ("gpt2", "llama"):
            tiny = TinyDecoder(family)
            (self.folder / family).mkdir()
            exported = self.exported(tiny.write(self.folder / family))
            for rows in [[3, 1, 4, 1, 5], [2, 7, 1, 8, 2]], [[6]]:
                self.check_close(exported(rows)[0], np.stack([tiny.logits(ids) for ids in rows]))
            self.assertEqual(len(exported.json(f"{next(iter(exported.inputs))}/text")["end_ids"]), 1)

    def test_the_metadata_says_how_texts_become_token_numbers(self):
        rows = [("red green", "a"), ("Green, blue blue", "b"), ("blue", "a"), ("pink red red", "b")]
        self.save("rows.csv", "note,kind\n" + "".join(f'"{text}",{kind}\n' for text, kind in rows))
        embedded = [{"Embedding": {"input_dim": 9, "output_dim": 3, "mask_zero": True}}, "GlobalAveragePooling1D"]
        for mode, layers in ("int", embedded), ("tf_idf", []):
            reader = {"TextVectorization": {"output_mode": mode, "max_tokens": 4, "pad_to_max_tokens": mode != "int"}}
            source = {"csv": "rows.csv", "text": "note", "target": "kind"}
            model = self.train(source, [reader, *layers, dense(2, "softmax")], CLASSIFIER)
            exported = self.exported(model)
            (name,) = exported.inputs
            settings, words = exported.json(f"{name}/text"), exported.json(f"{name}/vocabulary")
            self.assertEqual((settings["columns"], settings["may_be_padded"]), (["note"], True))
            ids = np.full((len(rows), 5), settings["pad_id"])
            for row, (text, _) in enumerate(rows):
                for place, word in enumerate(text.lower().replace(",", "").split()):
                    ids[row, place] = words.index(word) if word in words else settings["unknown_id"]
            self.lamina("predict", model, "--x", "rows.csv", "--output", "y.npy")
            self.check_close(exported(ids)[0], np.load(self.folder / "y.npy"))


if __name__ == "__main__":
    main()
