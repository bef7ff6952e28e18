"""Published text models, every way in, and the way back: pretrained.py PROGRAM."""

import json
import os
import shutil
import zipfile
from typing import Any
from unittest import mock

import numpy as np
from data_harness import CLASSIFIER, REGRESSOR, DataTest, dense
from mock_hub import COMMIT, MockHub
from published import Array, write_safetensors
from tiny_encoders import HEAD_PARTS, PAD, WIDTH, Tiny, ids_of, read_safetensors, softmax

from harness import Json, main

FAMILIES = ["bert", "distilbert", "roberta"]
TEXTS = ["a b c d e f g", "h", "b [PAD] a", "c c d"]
SOURCE = "{csv: t.csv, text: text}"
TRAIN = {"csv": "t.csv", "text": "text", "target": "topic"}


def base(file: str = "tiny", **arguments: Any) -> Json:
    return {"Model": {"file": file, "name": "base", **arguments}}


class PretrainedTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        rows = [f"{text},{'zyxy'[i]},{10 * i + 50},{TEXTS[i - 1][0]}" for i, text in enumerate(TEXTS)]
        self.save("t.csv", "\n".join(["text,topic,price,other", *rows]))

    def publish(self, tiny: Tiny, has_prefix: bool = False) -> str:
        shutil.rmtree(self.folder / "tiny", ignore_errors=True)
        return tiny.write(self.folder / "tiny", has_prefix)

    def outputs(self, model: str, source: str = SOURCE) -> Array:
        self.lamina("predict", model, "--x", source, "--output", "y.npy")
        return np.load(self.folder / "y.npy")

    def check(self, model: str, wanted: Any, source: str = SOURCE) -> None:
        np.testing.assert_allclose(self.outputs(model, source), wanted, atol=2e-5, rtol=1e-5)

    def converted(self, model: Json) -> str:
        self.lamina("convert", self.save("m.yaml", json.dumps({"model": model})), "m.keras", "--force")
        return "m.keras"


class FamilyTest(PretrainedTest):
    def test_a_base_gives_its_first_tokens_state(self) -> None:
        for family in FAMILIES:
            for has_prefix in (False, True):
                tiny = Tiny(family)
                self.check(self.publish(tiny, has_prefix), [tiny.states(text)[0] for text in TEXTS])

    def test_options_that_change_the_numbers_count(self) -> None:
        tiny = Tiny("bert", hidden_act="gelu_new", layer_norm_eps=0.1)
        self.check(self.publish(tiny), [tiny.states(text)[0] for text in TEXTS])

    def test_a_masked_language_model_with_old_names_is_its_base(self) -> None:
        tiny = Tiny("bert", architectures=["BertForMaskedLM"])
        self.publish(tiny)
        stored = {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
            for name, value in tiny.stored(True).items()
        }
        stored |= {"cls.predictions.bias": tiny.drawn(13), "bert.embeddings.position_ids": np.arange(16)[None]}
        write_safetensors(self.folder / "tiny/model.safetensors", stored)
        self.check("tiny", [tiny.states(text)[0] for text in TEXTS])

    def test_a_head_gives_probabilities_and_labels(self) -> None:
        for family in FAMILIES:
            tiny = Tiny(family, labels=3)
            wanted = softmax(np.array([tiny.logits(text) for text in TEXTS]))
            header, *rows = self.predictions(self.publish(tiny, True), SOURCE, "--labels", "--probabilities")
            self.assertEqual(header, ["label", "z", "y", "x"])
            self.assertEqual([row[0] for row in rows], ["zyx"[best] for best in wanted.argmax(1)])
            np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), wanted, atol=1e-5)
            loss = self.scores("tiny", "{csv: t.csv, text: text, target: topic}")["loss"]
            self.assertAlmostEqual(loss, -np.log(wanted[range(4), [0, 1, 2, 1]]).mean(), 4)
        self.assertNotIn("optimizer", self.config_of(self.converted("tiny"))["compile_config"])
        self.assertEqual(self.scores("m.keras", "{csv: t.csv, text: text, target: topic}")["loss"], loss)

    def test_logits_are_written_as_probabilities(self) -> None:
        self.publish(Tiny("bert"))
        loss = {"SparseCategoricalCrossentropy": {"from_logits": True}}
        model = self.train(TRAIN, [base(), dense(3)], {"optimizer": "sgd", "loss": loss})
        rows = np.array(self.predictions(model, SOURCE, "--labels", "--probabilities"))
        np.testing.assert_allclose(rows[1:, 1:].astype(float), softmax(self.outputs(model)), atol=1e-6)

    def test_the_problem_decides_the_last_function(self) -> None:
        tiny = Tiny("bert", labels=3, problem_type="multi_label_classification")
        logits = np.array([tiny.logits(text) for text in TEXTS])
        self.check(self.publish(tiny), 1 / (1 + np.exp(-logits)))
        self.assertEqual(self.predictions("tiny", SOURCE)[0], ["z", "y", "x"])
        self.check(self.publish(Tiny("bert", labels=3, problem_type="regression")), logits)

    def test_the_second_text_of_a_pair_has_its_own_type(self) -> None:
        tiny = Tiny("bert", labels=1)
        wanted = [tiny.logits(text, TEXTS[i - 1][0]) for i, text in enumerate(TEXTS)]
        self.check(self.publish(tiny), wanted, "{csv: t.csv, text: [text, other]}")

    def test_a_separator_in_a_text_begins_no_second_text(self) -> None:
        texts = ["a [SEP] b c", "[SEP]", "d e"]
        self.save("t.csv", "\n".join(["text,other", *(f"{text},f [SEP] g" for text in texts)]))
        for family in FAMILIES:
            tiny = Tiny(family, labels=1)
            for model in (self.publish(tiny), self.converted("tiny")):
                self.check(model, [tiny.logits(text) for text in texts])
                self.check(
                    model, [tiny.logits(text, "f [SEP] g") for text in texts], "{csv: t.csv, text: [text, other]}"
                )
            said = self.lamina("encode", "tiny", "--x", SOURCE, "--output", "ids.npy").stderr
            self.assertEqual(np.load(self.folder / "ids.npy")[0].tolist(), ids_of(texts[0]))
            self.assertEqual("text 1 is the first that spells out" in said, family != "distilbert")

    def test_padded_ids_give_what_their_texts_do(self) -> None:
        tiny = Tiny("roberta")
        self.publish(tiny)
        np.save(self.folder / "ids.npy", [(ids_of(text) + [PAD] * 12)[:12] for text in TEXTS])
        wanted = [tiny.states(text)[0] for text in TEXTS]
        self.check("tiny", wanted, "ids.npy")
        (self.folder / "tiny/vocab.txt").unlink()
        self.check("tiny", wanted, "ids.npy")

    def test_output_cuts_at_the_features_or_the_tokens(self) -> None:
        tiny = Tiny("distilbert", labels=2)
        saved = self.converted(self.publish(tiny))
        shutil.move(self.folder / saved, self.folder / "whole.keras")
        for file in ("tiny", "whole.keras"):
            self.check(self.converted({"file": file, "output": "features"}), [tiny.states(text)[0] for text in TEXTS])
        for found, text in zip(self.outputs(self.converted({"file": "tiny", "output": "tokens"})), TEXTS, strict=True):
            wanted = tiny.states(text)
            np.testing.assert_allclose(found, np.pad(wanted, [(0, len(found) - len(wanted)), (0, 0)]), atol=1e-5)
        layers = [base(output="tokens"), "GlobalAveragePooling1D"]
        pooled = self.converted({"input": {"shape": [None], "dtype": "int32"}, "layers": layers})
        self.check(pooled, [tiny.states(text).mean(0) for text in TEXTS])

    def test_max_length_cuts_texts(self) -> None:
        tiny = Tiny("bert")
        model = self.converted({"file": self.publish(tiny), "max_length": 4})
        self.check(model, [tiny.states(" ".join(text.split()[:2]))[0] for text in TEXTS])
        self.save("m.yaml", "model: {file: tiny, max_length: 17}")
        self.refuses(["summary", "m.yaml"], "m.yaml:1", "17", "16")

    def test_attention_is_fused_and_nothing_falls_back(self) -> None:
        self.publish(Tiny("bert", attention_probs_dropout_prob=0.0))
        config = self.config(TRAIN, [base(), dense(3, "softmax")], CLASSIFIER)
        profile = self.lamina("train", config, "--output", "run", "--profile", "--device", "cpu").stdout
        self.assertRegex(profile, "  attention ")
        self.assertNotIn("reference", profile)


class SentenceTest(PretrainedTest):
    def test_each_pooling_sees_only_the_tokens(self) -> None:
        flags = ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens"]
        tiny = Tiny("bert").with_modules(**{f"pooling_mode_{flag}": True for flag in flags})
        all_states = [tiny.states(text) for text in TEXTS]
        wanted = [np.hstack([x[0], x.max(0), x.mean(0), x.sum(0) / np.sqrt(len(x))]) for x in all_states]
        self.check(self.publish(tiny), wanted)
        self.check(self.publish(tiny.with_modules(pooling_mode="cls")), [x[0] for x in all_states])

    def test_all_modules_and_the_length_limit_go_in_and_back(self) -> None:
        tiny = Tiny("distilbert").with_modules("Dense", "Normalize", pooling_mode_mean_tokens=True)
        tiny.files["sentence_bert_config.json"] = {"max_seq_length": 5}
        tiny.files["2_Dense/config.json"] = {"out_features": 3, "activation_function": "torch.nn.Tanh"}
        self.publish(tiny)
        linear = {"linear.weight": tiny.drawn(3, WIDTH), "linear.bias": tiny.drawn(3)}
        write_safetensors(self.folder / "tiny/2_Dense/model.safetensors", linear)
        means = np.array([tiny.states(" ".join(text.split()[:3])).mean(0) for text in TEXTS])
        wanted = np.tanh(means @ linear["linear.weight"].T + linear["linear.bias"])
        wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
        self.check("tiny", wanted)
        self.lamina("convert", self.converted("tiny"), "back/")
        self.check("back", wanted)


class RefusalTest(PretrainedTest):
    def test_what_lamina_lacks_is_named(self) -> None:
        cases: list[tuple[Json, list[str]]] = [
            ({"model_type": "mpnet"}, ["'mpnet' is not supported", "bert, distilbert, roberta"]),
            ({"position_embedding_type": "relative_key"}, ["position_embedding_type", "relative_key"]),
            ({"is_decoder": True}, ["is_decoder"]),
            ({"hidden_act": "quick_gelu"}, ["hidden_act", "quick_gelu"]),
            ({"pruned_heads": {"0": [1]}}, ["pruned_heads"]),
            ({"quantization_config": {"bits": 4}}, ["quantization_config"]),
            ({"auto_map": {"AutoModel": "own.Model"}}, ["auto_map"]),
            ({"num_attention_heads": 3}, ["8 features", "3 heads"]),
            ({"num_hidden_layers": 10**9}, ["num_hidden_layers", "from 1 to 256"]),
            ({"hidden_size": "wide"}, ["wide"]),
            ({"vocab_size": 5}, ["vocab_size", "13 ids"]),
        ]
        for options, causes in cases:
            self.refuses(["summary", self.publish(Tiny("bert", **options))], "tiny/config.json", *causes)
        self.refuses(["summary", self.publish(Tiny("bert").with_modules("LSTM"))], "modules.json", "LSTM")
        self.refuses(["summary", self.publish(Tiny("bert").with_modules(pooling_mode="lasttoken"))], "lasttoken")

    def test_a_weight_that_is_missing_or_has_another_shape_is_named(self) -> None:
        self.refuses(["summary", self.publish(Tiny("bert", num_hidden_layers=3))], "lack the tensor 'encoder.layer.2.")
        wrong = self.publish(Tiny("bert", intermediate_size=10))
        self.refuses(["summary", wrong], "encoder.layer.0.intermediate.dense.weight", "(12, 8)", "(10, 8)")
        headless = self.publish(Tiny("bert", architectures=["BertForSequenceClassification"]))
        self.refuses(["summary", headless], "lack the tensor 'pooler.dense.weight'")

    def test_a_second_tokenizer_in_front_is_refused(self) -> None:
        self.publish(Tiny("bert"))
        config = {
            "model": {"layers": [{"TextVectorization": {"max_tokens": 9}}, base(), dense(1)]},
            "compile": {"optimizer": "adam", "loss": "mse"},
            "data": {"train": {"csv": "t.csv", "text": "text", "target": "price"}},
        }
        self.refuses(["check", self.save("c.yaml", json.dumps(config))], "TextVectorization", "its own tokenizer")

    def test_a_name_without_its_scheme_gets_a_hint(self) -> None:
        for name in ["google-bert/bert-base-uncased", "timm/resnet18.a1_in1k"]:
            config = self.save("c.yaml", json.dumps({"model": {"layers": [base(name)], "input": {"shape": [3]}}}))
            self.refuses(["summary", config], "no such file", "hf://OWNER/NAME")

    def test_an_unknown_output_gets_the_usual_ones(self) -> None:
        self.publish(Tiny("bert", labels=2))
        self.refuses(["summary", self.save("m.yaml", "model: {file: tiny, output: pooled}")], "'features'", "'tokens'")

    def test_an_embedding_has_no_labels(self) -> None:
        words = ["predict", self.publish(Tiny("bert")), "--x", SOURCE, "--output", "y.csv"]
        self.refuses([*words, "--labels"], "predicts numbers")
        self.refuses([*words, "--probabilities"], "goes with --labels")

    def test_only_a_whole_pretrained_model_goes_back(self) -> None:
        self.publish(Tiny("bert"))
        plain = self.converted({"input": {"shape": [2]}, "layers": [dense(1)]})
        self.refuses(["convert", plain, "back/"], "came from the hub")
        self.refuses(["convert", self.converted({"file": "tiny", "output": "block_0_output"}), "back/"], "only a part")
        self.refuses(["convert", "tiny", "tiny/", "--force"], "also the folder to read")
        self.assertFalse((self.folder / "back").exists())


class WayBackTest(PretrainedTest):
    def back(self, model: str, tiny: Tiny) -> Json:
        """Gives `tiny` the weights of the folder, and returns its config."""
        self.warnings = self.lamina("convert", model, "back/", "--force").stderr
        tiny.take_weights(self.folder / "back")
        return json.loads((self.folder / "back/config.json").read_text())

    def test_an_untrained_model_comes_back_with_the_same_bits(self) -> None:
        for family in FAMILIES:
            for labels in (0, 2):
                tiny = Tiny(family, labels)
                if family == "bert":
                    tiny.add("pooler.dense", WIDTH, WIDTH)
                saved = self.converted(self.publish(tiny, True))
                shutil.rmtree(self.folder / "tiny")
                self.lamina("convert", saved, "back/", "--force")
                found = read_safetensors(self.folder / "back/model.safetensors")
                np.testing.assert_equal(found, tiny.stored(has_prefix=labels > 0))

    def test_a_trained_head_of_its_own_keeps_its_labels(self) -> None:
        tiny = Tiny("roberta", labels=3)
        model = self.train(TRAIN, {"file": self.publish(tiny)}, CLASSIFIER)
        self.assertEqual(self.back(model, tiny)["id2label"], {"0": "z", "1": "y", "2": "x"})
        self.check(model, softmax(np.array([tiny.logits(text) for text in TEXTS])))

    def test_a_head_of_its_own_takes_the_names_of_new_targets(self) -> None:
        tiny = Tiny("bert", labels=1)
        model = self.train(TRAIN | {"target": "price"}, {"file": self.publish(tiny)}, REGRESSOR)
        self.assertEqual(self.back(model, tiny)["id2label"], {"0": "price"})

    def test_a_new_last_layer_keeps_the_rest_of_the_head(self) -> None:
        tiny = Tiny("bert", labels=2)
        self.publish(tiny)
        model = self.train(TRAIN, [base(output="pooler"), dense(3, "softmax")], CLASSIFIER)
        self.assertEqual(len(self.back(model, tiny)["id2label"]), 3)
        self.check(model, softmax(np.array([tiny.logits(text) for text in TEXTS])))
        self.refuses(["convert", self.converted({"file": "tiny", "output": "pooler"}), "cut/"], "cut at 'pooler'")

    def test_layers_that_a_folder_would_lack_are_refused(self) -> None:
        tiny = Tiny("bert").with_modules("Normalize", pooling_mode="mean")
        self.publish(tiny)
        ids = {"shape": [None], "dtype": "int32"}
        for layers, cause in [
            ([base(), "ReLU"], "ReLU 're_lu' after"),
            ([base(), "LayerNormalization", dense(3)], "LayerNormalization"),
            ([base(), dense(3), "UnitNormalization"], "UnitNormalization"),
            ([base(output="pooled_mean")], "cut at 'pooled_mean'"),
            ([base(output="tokens"), "GlobalAveragePooling1D", dense(3)], "output: base}"),
        ]:
            model = self.converted({"input": ids, "layers": layers})
            self.refuses(["convert", model, "back/"], cause)
            self.assertFalse((self.folder / "back").exists())
        self.back(self.save("base.yaml", f"model: {{file: {model}, output: base}}"), tiny)
        np.testing.assert_equal(tiny.weights, Tiny("bert").weights)

    def test_a_head_may_have_noise_and_activation_layers_and_be_nested(self) -> None:
        tiny = Tiny("bert")
        self.publish(tiny)
        noise, tanh = {"GaussianNoise": {"stddev": 0.1}}, {"Activation": {"activation": "tanh"}}
        model = self.train(TRAIN, [base(), noise, dense(WIDTH), tanh, dense(3), "Softmax"], CLASSIFIER)
        nested = self.converted({"input": {"shape": [None], "dtype": "int32"}, "layers": [base(model)]})
        for each in (model, nested):
            self.assertEqual(self.back(each, tiny)["architectures"], ["BertForSequenceClassification"])
            self.check(model, softmax(np.array([tiny.logits(text) for text in TEXTS])))

    def test_a_new_head_of_the_familys_form_becomes_its_class(self) -> None:
        for family, name in zip(FAMILIES, ["Bert", "DistilBert", "Roberta"], strict=True):
            tiny = Tiny(family)
            self.publish(tiny)
            hidden = dense(WIDTH, "relu" if family == "distilbert" else "tanh")
            model = self.train(TRAIN, [base(), hidden, {"Dropout": {"rate": 0.1}}, dense(3, "softmax")], CLASSIFIER)
            config = self.back(model, tiny)
            self.assertEqual(config["architectures"], [f"{name}ForSequenceClassification"])
            self.assertEqual(config["id2label"], {"0": "x", "1": "y", "2": "z"})
            self.assertEqual(self.warnings, "")
            self.check(model, softmax(np.array([tiny.logits(text) for text in TEXTS])))

    def test_a_regression_comes_back_in_its_targets_unit(self) -> None:
        tiny = Tiny("bert")
        self.publish(tiny)
        model = self.train(TRAIN | {"target": "price"}, [base(), dense(WIDTH, "tanh"), dense(1)], REGRESSOR)
        self.assertEqual(self.back(model, tiny)["problem_type"], "regression")
        self.check(model, [tiny.logits(text) for text in TEXTS])

    def test_another_head_is_written_beside_the_base(self) -> None:
        tiny = Tiny("bert").with_modules(pooling_mode="mean")
        self.publish(tiny)
        head = {"Dense": {"units": 3, "activation": "softmax", "name": "head"}}
        model = self.train(TRAIN, [base(), head], CLASSIFIER)
        self.assertEqual(self.back(model, tiny)["architectures"], ["BertModel"])
        self.assertIn("(head with 'softmax') are in head.safetensors", self.warnings)
        self.assertNotIn(f"{HEAD_PARTS['bert'][1]}.weight", tiny.weights)
        tiny.weights |= read_safetensors(self.folder / "back/head.safetensors")
        means = np.array([tiny.states(text).mean(0) for text in TEXTS])
        self.check(model, softmax(tiny.linear("head", means)))
        self.check("back", means)

    def test_a_dense_on_the_tokens_classifies_tokens(self) -> None:
        tiny = Tiny("distilbert")
        self.publish(tiny)
        layers = [base(output="tokens"), dense(3, "softmax")]
        model = self.converted({"input": {"shape": [None], "dtype": "int32"}, "layers": layers})
        self.assertEqual(self.back(model, tiny)["architectures"], ["DistilBertForTokenClassification"])
        wanted = softmax(tiny.linear("classifier", tiny.states(TEXTS[0])))
        for each in (model, "back"):
            np.testing.assert_allclose(self.outputs(each)[0, : len(wanted)], wanted, atol=1e-5)


class HubNameTest(PretrainedTest):
    NAME = "hf://owner/name"

    def setUp(self) -> None:
        super().setUp()
        self.tiny = Tiny("bert")
        self.publish(self.tiny)
        self.hub = MockHub({path.name: path.read_bytes() for path in (self.folder / "tiny").iterdir()})
        self.addCleanup(self.hub.close)
        self.enterContext(mock.patch.dict(os.environ, self.hub.environment(self.folder), clear=True))

    def test_a_name_is_taken_wherever_a_model_file_is(self) -> None:
        wanted = [self.tiny.states(text)[0] for text in TEXTS]
        self.check(self.NAME, wanted)
        self.assertIn("block_1_attention", self.lamina("summary", self.NAME).stdout)
        Tiny("bert", seed=1).write(self.folder / "other")
        nested = {"input": {"shape": [None], "dtype": "int32"}, "layers": [base(self.NAME)]}
        for model in (self.NAME, {"file": self.NAME}, nested, {"file": "../other", "weights": self.NAME}):
            config = self.save("configs/m.yaml", json.dumps({"model": model}))
            self.lamina("convert", config, "m.keras", "--force")
            self.check("m.keras", wanted)
        self.lamina("convert", "other", "m.keras", "--weights", self.NAME, "--force")
        self.check("m.keras", wanted)
        self.refuses(["train", self.NAME], "not a config")

    def test_a_run_needs_neither_the_hub_nor_its_cache_again(self) -> None:
        layers = [base(self.NAME), dense(3, "softmax")]
        whole = self.train(TRAIN, layers, CLASSIFIER, epochs=3)
        half = self.train(TRAIN, layers, CLASSIFIER, epochs=1)
        shutil.rmtree(self.folder / ".cache")
        self.hub.front.requests.clear()
        self.lamina("train", "net.yaml", "--output", "run2", "--resume", "--set", "fit.epochs=3")
        self.assertEqual(self.bits(half), self.bits(whole))
        np.testing.assert_equal(self.outputs(half), self.outputs(whole))
        self.lamina("convert", half, "back/")
        self.assertEqual(self.hub.front.requests, [])
        with zipfile.ZipFile(self.folder / half) as archive:
            self.assertIn(f'"{COMMIT}"'.encode(), archive.read("model.weights.h5"))
        self.config(TRAIN, [base(f"{self.NAME}@v2"), layers[1]], CLASSIFIER, epochs=4)
        self.refuses(["train", "net.yaml", "--output", "run2", "--resume"], f"the run began with {self.NAME},")


class OfflineTest(PretrainedTest):
    NAME = "hf://owner/name"

    def cache(self, tiny: Tiny, *never_asked: str) -> None:
        """Goes offline with a cache that knows all but these files, as Transformers leaves it."""
        folder = self.folder / self.publish(tiny)
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        hub = MockHub(files)
        self.addCleanup(hub.close)
        shutil.rmtree(self.folder / ".cache", ignore_errors=True)
        self.enterContext(mock.patch.dict(os.environ, hub.environment(self.folder), clear=True))
        self.lamina("summary", self.NAME)
        for name in never_asked:
            for path in self.folder.glob(f".cache/**/{COMMIT}/{name}"):
                path.unlink()
        os.environ["HF_HUB_OFFLINE"] = "1"

    def test_a_file_that_could_change_the_result_is_refused(self) -> None:
        tiny = Tiny("bert").with_modules(pooling_mode="mean")
        self.cache(tiny)
        self.check(self.NAME, [tiny.states(text).mean(0) for text in TEXTS])
        names = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "vocab.txt"]
        for name in [*names, "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]:
            self.cache(tiny, name)
            self.refuses(["summary", self.NAME], f"{name}: this file is not in the cache", "once with the hub")

    def test_a_classifier_needs_only_what_transformers_asks_for(self) -> None:
        tiny = Tiny("bert", labels=1).with_modules(pooling_mode="mean")
        self.cache(tiny, "modules.json", "vocab.json", "merges.txt")
        for model in (self.NAME, "tiny"):
            self.check(model, [tiny.logits(text) for text in TEXTS])
        tiny.files["tokenizer_config.json"] = {"added_tokens_decoder": {}}
        self.cache(tiny, "special_tokens_map.json", "added_tokens.json")
        self.check(self.NAME, [tiny.logits(text) for text in TEXTS])

    def test_a_head_that_only_the_config_names_settles_nothing(self) -> None:
        tiny = Tiny("bert", architectures=["BertForSequenceClassification"]).with_modules(pooling_mode="mean")
        self.cache(tiny, "modules.json")
        self.check("tiny", [tiny.states(text).mean(0) for text in TEXTS])
        self.refuses(["summary", self.NAME], "modules.json: this file is not in the cache")


if __name__ == "__main__":
    main()
