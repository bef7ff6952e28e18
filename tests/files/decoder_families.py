"""Published language models, and their way back: decoder_families.py PROGRAM."""

import json
import shutil
from typing import Any

import numpy as np
from data_harness import CLASSIFIER, DataTest, dense
from published import Array, write_safetensors
from tiny_decoders import BLOCKS, END, POSITIONS, TOKENS, WIDTH, TinyDecoder, ids_of
from tiny_encoders import read_safetensors, softmax

from harness import Json, main

TEXTS = ["abcdefg", "h", "ccd"]
SOURCE = "{csv: t.csv, text: text}"
LABELLED = {"csv": "t.csv", "text": "text", "target": "topic"}
IDS = {"shape": [None], "dtype": "int32"}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 64}


def base(**arguments: Any) -> Json:
    return {"Model": {"file": "tiny", "name": "base", **arguments}}


class DecoderTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.save("t.csv", "\n".join(["text,topic", *(f"{text},{'zyx'[i]}" for i, text in enumerate(TEXTS))]))

    def publish(self, tiny: TinyDecoder, has_prefix: bool = True) -> str:
        shutil.rmtree(self.folder / "tiny", ignore_errors=True)
        return tiny.write(self.folder / "tiny", has_prefix)

    def outputs(self, model: str, source: str = SOURCE) -> Array:
        self.warnings = self.lamina("predict", model, "--x", source, "--output", "y.npy").stderr
        return np.load(self.folder / "y.npy")

    def check(self, model: str, wanted: Any, source: str = SOURCE) -> None:
        np.testing.assert_allclose(self.outputs(model, source), wanted, atol=2e-5, rtol=1e-5)

    def check_logits(self, model: str, tiny: TinyDecoder) -> None:
        self.check(model, [tiny.logits((ids_of(text) + [END] * 7)[:7]) for text in TEXTS])

    def converted(self, model: Json) -> str:
        self.lamina("convert", self.save("m.yaml", json.dumps({"model": model})), "m.keras", "--force")
        return "m.keras"

    def back(self, model: str, tiny: TinyDecoder) -> Json:
        """Gives `tiny` the weights of the folder, and returns its config."""
        self.warnings = self.lamina("convert", model, "back/", "--force").stderr
        tiny.take_weights(self.folder / "back")
        return json.loads((self.folder / "back/config.json").read_text())


class LogitsTest(DecoderTest):
    def test_each_family_gives_logits_and_comes_back_with_the_same_bits(self) -> None:
        for family in ["gpt2", "llama", "mistral", "qwen2", "qwen3"]:
            tiny = TinyDecoder(family, tie_word_embeddings=family != "mistral")
            tiny.files |= {"generation_config.json": '{"eos_token_id": [8, 7]}', "chat_template.jinja": "{{ 'é' }}\n"}
            self.check_logits(self.publish(tiny), tiny)
            saved = self.converted("tiny")
            shutil.rmtree(self.folder / "tiny")
            self.check_logits(saved, tiny)
            self.lamina("convert", saved, "back/", "--force")
            np.testing.assert_equal(read_safetensors(self.folder / "back/model.safetensors"), tiny.weights)
            self.assertEqual(json.loads((self.folder / "back/config.json").read_text()), tiny.config)
            self.assertEqual({name: (self.folder / "back" / name).read_text() for name in tiny.files}, tiny.files)

    def test_options_that_change_the_numbers_count(self) -> None:
        cases: list[tuple[str, Json]] = [
            ("gpt2", {"tie_word_embeddings": False, "layer_norm_epsilon": 0.1}),
            ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
            ("gpt2", {"scale_attn_weights": False}),
            ("llama", {"attention_bias": True, "rms_norm_eps": 0.1, "rope_theta": 50}),
            ("llama", {"mlp_bias": True, "rope_scaling": {"type": "linear", "factor": 2.5}}),
            ("llama", {"rope_theta": 100, "rope_scaling": LLAMA3}),
            ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 7.0}}),
        ]
        for family, options in cases:
            with self.subTest(options):
                tiny = TinyDecoder(family, **options)
                self.check_logits(self.converted(self.publish(tiny)), tiny)

    def test_old_checkpoints_have_no_prefix_and_masks_among_their_weights(self) -> None:
        tiny = TinyDecoder("gpt2")
        tiny.weights["transformer.h.0.attn.bias"] = np.tri(POSITIONS, dtype=bool)[None, None]
        self.check_logits(self.publish(tiny, has_prefix=False), tiny)

    def test_tied_vectors_may_be_stored_under_either_name_or_both(self) -> None:
        tiny = TinyDecoder("llama")
        self.publish(tiny)
        words = tiny.weights["model.embed_tokens.weight"]
        both = tiny.weights | {"lm_head.weight": words}
        for stored in (both, {name: value for name, value in both.items() if "embed" not in name}):
            write_safetensors(self.folder / "tiny/model.safetensors", stored)
            self.check_logits("tiny", tiny)
        write_safetensors(self.folder / "tiny/model.safetensors", both | {"lm_head.weight": -words})
        self.refuses(["summary", "tiny"], "values differ", "tie_word_embeddings")

    def test_the_end_token_is_no_padding_to_the_logits(self) -> None:
        tiny = TinyDecoder("llama")
        ids = [END, 1, END, 2, END, END]
        np.save(self.folder / "ids.npy", [ids])
        self.check(self.publish(tiny), [tiny.logits(ids)], "ids.npy")

    def test_a_sliding_window_limits_the_length(self) -> None:
        tiny = TinyDecoder("mistral", sliding_window=3)
        self.check(self.publish(tiny), [tiny.logits((ids_of(text) + [END] * 3)[:3]) for text in TEXTS])
        np.save(self.folder / "ids.npy", [[1, 2, 3, 4]])
        self.refuses(["predict", "tiny", "--x", "ids.npy", "--output", "y.npy"], "sliding_window")

    def test_a_dropout_that_training_lacks_is_named(self) -> None:
        tiny = TinyDecoder("llama", attention_dropout=0.1)
        self.check_logits(self.publish(tiny), tiny)
        self.assertIn("'attention_dropout' is 0.1", self.warnings)

    def test_what_lamina_lacks_is_named(self) -> None:
        cases: list[tuple[str, Json, list[str]]] = [
            ("gpt2", {"add_cross_attention": True}, ["add_cross_attention"]),
            ("gpt2", {"activation_function": "quick_gelu"}, ["activation_function", "quick_gelu"]),
            ("gpt2", {"n_head": 3}, ["8 features", "3 heads"]),
            ("llama", {"rope_scaling": {"type": "yarn", "factor": 2}}, ["yarn", "default, linear, llama3"]),
            ("llama", {"rope_scaling": {"type": "linear"}}, ["needs a 'factor'"]),
            ("llama", {"rope_parameters": {"full_attention": {}}}, ["full_attention"]),
            ("llama", {"rope_theta": 0}, ["'rope_theta' must be positive"]),
            ("llama", {"partial_rotary_factor": 0.5}, ["partial_rotary_factor"]),
            ("llama", {"num_key_value_heads": 3}, ["4 heads", "3 heads of keys"]),
            ("llama", {"head_dim": 5}, ["even number", "5"]),
            ("llama", {"vocab_size": 5}, ["vocab_size", "9 ids"]),
        ]
        for family, options, causes in cases:
            self.refuses(["summary", self.publish(TinyDecoder(family, **options))], "tiny/config.json", *causes)
        tiny = TinyDecoder("qwen3")
        tiny.files["modules.json"] = '[{"type": "sentence_transformers.models.Pooling"}]'
        self.refuses(["summary", self.publish(tiny)], "modules.json", "decoder")


class TuningTest(DecoderTest):
    def test_lora_adapts_queries_and_values_and_goes_back_merged(self) -> None:
        np.save(self.folder / "x.npy", [ids_of("abcd"), ids_of("hgfe")])
        np.save(self.folder / "next.npy", [ids_of("bcde"), ids_of("gfed")])
        compile = {"optimizer": "adam", "loss": {"SparseCategoricalCrossentropy": {"from_logits": True}}}
        for family, products in (("gpt2", ["c_attn"]), ("qwen2", ["q_proj", "v_proj"])):
            tiny = TinyDecoder(family)
            before = tiny.weights
            config = self.config({"x": "x.npy", "y": "next.npy"}, {"file": self.publish(tiny), "lora": 2}, compile)
            said = self.lamina("train", config, "--output", family, "--profile", "--device", "cpu").stdout
            self.assertRegex(said, "  attention ")
            self.assertNotIn("reference", said)
            self.back(f"{family}/model.keras", tiny)
            changed = [name for name, value in tiny.weights.items() if (value != before[name]).any()]
            self.assertEqual(sorted(name.split(".")[-2] for name in changed), sorted(products * BLOCKS))
            self.check_logits(f"{family}/model.keras", tiny)

    def test_output_cuts_at_the_tokens_or_the_last_of_them(self) -> None:
        tiny = TinyDecoder("llama", tie_word_embeddings=False)
        states = [tiny.states(ids_of(text)) for text in TEXTS]
        shutil.move(self.folder / self.converted(self.publish(tiny)), self.folder / "whole.keras")
        for file in ("tiny", "whole.keras"):
            self.check(self.converted({"file": file, "output": "features"}), [x[-1] for x in states])
        self.assertEqual(self.back("m.keras", TinyDecoder("llama"))["architectures"], ["LlamaModel"])
        self.check("back", [x[-1] for x in states])
        pooled = self.converted({"input": IDS, "layers": [base(output="tokens"), "GlobalAveragePooling1D"]})
        self.check(pooled, [x.mean(0) for x in states])

    def test_a_classifier_reads_the_last_token(self) -> None:
        tiny = TinyDecoder("gpt2", architectures=["GPT2ForSequenceClassification"], num_labels=3)
        score = tiny.weights["score.weight"] = tiny.drawn(3, WIDTH)
        self.check(self.publish(tiny), softmax(np.array([tiny.states(ids_of(text))[-1] @ score.T for text in TEXTS])))

    def test_a_new_head_without_a_bias_becomes_the_familys_class(self) -> None:
        tiny = TinyDecoder("llama")
        self.publish(tiny)
        head = {"Dense": {"units": 3, "activation": "softmax", "use_bias": False}}
        model = self.train(LABELLED, [base(output="features"), head], CLASSIFIER)
        config = self.back(model, tiny)
        self.assertEqual((config["architectures"], config["pad_token_id"]), (["LlamaForSequenceClassification"], END))
        last = np.array([tiny.states(ids_of(text))[-1] for text in TEXTS])
        self.check(model, softmax(last @ tiny.weights["score.weight"].T))
        model = self.train(LABELLED, [base(output="features"), dense(3, "softmax")], CLASSIFIER)
        self.assertEqual(self.back(model, tiny)["architectures"], ["LlamaModel"])
        self.assertIn("head.safetensors", self.warnings)

    def test_a_base_may_have_the_name_of_one_of_its_layers(self) -> None:
        tiny = TinyDecoder("llama")
        self.publish(tiny)
        self.back(self.converted({"input": IDS, "layers": [base(name="final_norm")]}), tiny)
        np.testing.assert_equal(tiny.weights, TinyDecoder("llama").weights)

    def test_layers_after_the_logits_have_no_place_in_a_folder(self) -> None:
        self.publish(TinyDecoder("gpt2"))
        model = self.converted({"input": IDS, "layers": [base(), "Softmax"]})
        self.assertEqual(self.outputs(model).shape, (3, 7, len(TOKENS)))
        self.refuses(["convert", model, "back/"], "Softmax")


if __name__ == "__main__":
    main()
