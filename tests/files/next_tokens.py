"""Language models on texts without a target: next_tokens.py PROGRAM."""

import csv
import json
import subprocess
from pathlib import Path

import numpy as np
from data_harness import DataTest, dense
from published import Array
from tiny_decoders import END, POSITIONS, TinyDecoder, ids_of

from harness import PROGRAM, Json, main

ON_RANKS = Path(__file__).resolve().parents[1] / "processes/on-ranks"
TEXTS = ["abcdefg", "hh", "cab", "bad", "feedface", "dcbadcbadcba", "g"]
PROMPTS = ["a", "bcd", "ee", "fgfgfg", "h", "ab", "cc"]
ROWS = {"csv": "t.csv", "text": "answer"}
FILE = {"text_file": "t.txt"}
STILL = {"optimizer": {"SGD": {"learning_rate": 0}}}
SGD = {"optimizer": {"SGD": {"learning_rate": 0.5}}}
BLOCK = {"intermediate_dim": 16, "num_heads": 2}
# More classes than this make the loss work in pieces.
LARGE = 2100


def bigram(vocabulary: int = 256, **head: Json) -> Json:
    words = {"Embedding": {"input_dim": 256, "output_dim": 6, "name": "words", "embeddings_initializer": "he_normal"}}
    return [words, {"Dense": {"units": vocabulary, "name": "head", "bias_initializer": "random_normal", **head}}]


def around(*layers: Json) -> Json:
    return [bigram()[0], *layers, bigram()[1]]


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def pairs_of(texts: list[str], prompts: list[str] | None = None) -> Array:
    """Each counted byte, behind the one before it."""
    pairs = []
    for prompt, text in zip(prompts or [""] * len(texts), texts, strict=True):
        ids = [0, *(prompt + text).encode(), 0]
        pairs += list(zip(ids, ids[1:], strict=False))[len(prompt) :]
    return np.array(pairs).T


def lines(first: int, count: int) -> str:
    return "".join(f"line {number} is about {number * number}\n" for number in range(first, first + count))


class NextTokensTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.table("t.csv", PROMPTS, TEXTS)
        self.save("t.txt", lines(0, 40))

    def table(self, name: str, prompts: list[str], texts: list[str]) -> None:
        with open(self.folder / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["question", "answer"], *zip(prompts, texts, strict=True)])

    def bigram_logits(self, model: str, ids: Array) -> Array:
        weights = self.weights_of(model)
        return np.asarray(weights["words"][0][ids].astype("f8") @ weights["head"][0] + weights["head"][1])

    def bigram_loss(self, model: str, pairs: Array) -> float:
        return float(-np.log(softmax(self.bigram_logits(model, pairs[0]))[range(pairs.shape[1]), pairs[1]]).mean())

    def check_logs(self, logs: dict[str, float], loss: float, prefix: str = "") -> None:
        self.assertAlmostEqual(logs[prefix + "loss"], loss, delta=2e-5 * loss)
        self.assertAlmostEqual(np.log(logs[prefix + "perplexity"]), loss, delta=2e-5 * loss)

    def refuses_to_train(self, cause: str, *config: Json, **more: Json) -> None:
        self.refuses(["check", self.config(*config, **more)], cause)


class LossTest(NextTokensTest):
    def test_the_loss_is_the_mean_over_all_tokens_at_any_batch_size(self) -> None:
        for layers, batch_size in [(bigram(), 2), (bigram(LARGE), 3), (bigram(activation="softmax"), 8)]:
            model = self.train(ROWS, layers, STILL, {"csv": "t.csv"}, batch_size=batch_size)
            wanted = self.bigram_loss(model, pairs_of(TEXTS))
            self.check_logs(self.last_logs(model), wanted)
            self.check_logs(self.last_logs(model), wanted, "val_")
            self.check_logs(self.scores(model, "t.csv"), wanted)

    def test_a_prompt_gets_no_loss_also_when_the_model_is_scored_later(self) -> None:
        model = self.train(ROWS | {"prompt": "question"}, bigram(), STILL)
        self.assertEqual(self.warnings, "")
        self.check_logs(self.scores(model, "t.csv"), self.bigram_loss(model, pairs_of(TEXTS, PROMPTS)))
        self.check_logs(self.scores(model, "{csv: t.csv, text: question}"), self.bigram_loss(model, pairs_of(PROMPTS)))

    def test_windows_lose_no_token(self) -> None:
        model = self.train(ROWS | {"length": 3}, bigram(), STILL)
        self.check_logs(self.last_logs(model), self.bigram_loss(model, pairs_of(TEXTS)))
        text = "Grüße\naus Köln"
        self.save("t.txt", f"{text}\n".replace("\n", "\r\n").encode("utf-16"))
        self.check_logs(self.scores(model, "t.txt"), self.bigram_loss(model, pairs_of([text])))

    def test_evaluate_reads_a_file_without_an_ending_and_wants_a_prompt_of_its_own(self) -> None:
        model = self.train(ROWS, bigram(), STILL)
        self.check_logs(
            self.scores(model, self.save("LICENSE", "a text")), self.bigram_loss(model, pairs_of(["a text"]))
        )
        same = f"{{csv: {ROWS['csv']}, text: {ROWS['text']}, prompt: {ROWS['text']}}}"
        self.refuses(["evaluate", model, "--x", same], "both the 'prompt' and the 'text'")

    def test_a_file_is_never_read_in_a_wrong_encoding(self) -> None:
        model = self.train(ROWS, bigram(), STILL)
        german, russian = "Grüße aus Köln, viel Spaß… " * 40, "Привет из Москвы\n" * 10
        self.save("t.md", german.encode("cp1252"))
        self.check_logs(self.scores(model, "t.md"), self.bigram_loss(model, pairs_of([german])))
        self.save("t.txt", russian.encode()[:-2])
        self.refuses_to_train("line 10 holds a character that is cut short", FILE, bigram(), SGD)
        self.save("t.txt", russian.encode("cp1251"))
        self.refuses_to_train("reads as 'Ïðèâåò", FILE, bigram(), SGD)

    def test_a_step_follows_the_gradient_of_that_mean(self) -> None:
        for vocabulary in [256, LARGE]:
            before = self.train(ROWS, bigram(vocabulary), STILL)
            inputs, targets = pairs_of(TEXTS)
            errors = (softmax(self.bigram_logits(before, inputs)) - np.eye(vocabulary)[targets]) / len(targets)
            (words,), (kernel, bias) = (self.weights_of(before)[name] for name in ["words", "head"])
            gradients = [np.eye(256)[inputs].T @ errors @ kernel.T, words[inputs].T @ errors, errors.sum(0)]
            after = self.weights_of(self.train(ROWS, bigram(vocabulary), SGD))
            for new, old, gradient in zip(
                after["words"] + after["head"], [words, kernel, bias], gradients, strict=True
            ):
                np.testing.assert_allclose(new, old - 0.5 * gradient, atol=1e-6)

    def test_the_perplexity_weighs_each_token_as_its_row(self) -> None:
        self.save("w.csv", "answer,w\nabcdefg,1\nhh,3\nfeedface,0\n")
        model = self.train({"csv": "w.csv", "text": "answer", "sample_weight": "w"}, bigram(), STILL, batch_size=2)
        wanted = self.bigram_loss(model, pairs_of(["abcdefg", "hh", "hh", "hh"]))
        self.assertAlmostEqual(np.log(self.last_logs(model)["perplexity"]), wanted, delta=2e-5 * wanted)

    def test_accumulated_batches_count_alike_whatever_their_tokens(self) -> None:
        self.table("t.csv", ["q"] * 2, TEXTS[:2])
        before = self.train(ROWS, bigram(), STILL)
        errors = [
            (softmax(self.bigram_logits(before, inputs)) - np.eye(256)[targets]).mean(0)
            for inputs, targets in (pairs_of([text]) for text in TEXTS[:2])
        ]
        summing = {"optimizer": {"SGD": {"learning_rate": 1, "gradient_accumulation_steps": 2}}}
        after = self.train(ROWS, bigram(), summing, batch_size=1)
        old, new = (self.weights_of(model)["head"][1] for model in [before, after])
        np.testing.assert_allclose(new, old - np.mean(errors, 0), atol=1e-6)

    def test_metrics_are_means_over_the_counted_tokens(self) -> None:
        metrics = ["accuracy", {"SparseCategoricalCrossentropy": {"from_logits": True, "name": "entropy"}}]
        settings = {"optimizer": {"Adam": {"learning_rate": 0.1}}, "metrics": metrics}
        for vocabulary in [256, LARGE]:
            model = self.train(ROWS, bigram(vocabulary), settings, {"csv": "t.csv"}, epochs=5, batch_size=2)
            inputs, targets = pairs_of(TEXTS)
            wanted = np.mean(self.bigram_logits(model, inputs).argmax(-1) == targets)
            self.assertGreater(wanted, 0.2)
            self.assertAlmostEqual(self.last_logs(model)["val_accuracy"], wanted, places=5)
            self.check_logs(self.last_logs(model), self.last_logs(model)["entropy"])

    def test_a_tied_table_is_scored_and_adapted_in_int8(self) -> None:
        words = {"input_dim": LARGE, "output_dim": 8, "name": "words", "embeddings_initializer": "random_normal"}
        layers = [{"ReversibleEmbedding": words}, dense(8), {"Reuse": {"layer": "words", "call": {"reverse": True}}}]
        model = self.train(ROWS, layers, {"optimizer": {"Adam": {"learning_rate": 0.05}}}, epochs=10)
        inputs, targets = pairs_of(TEXTS)
        for form in ["int8", "int8_weights"]:
            self.lamina("convert", model, f"{form}.keras", "--quantize", form)
            shares = softmax(self.predict(f"{form}.keras", [inputs])[0][0].astype("f8"))
            wanted = -np.log(shares[range(len(targets)), targets]).mean()
            self.check_logs(self.scores(f"{form}.keras", "t.csv"), wanted)
            adapted = {"file": f"{form}.keras", "lora": {"rank": 2, "layers": ["Dense"]}}
            tuned = self.train(ROWS, adapted, {"optimizer": {"Adam": {"learning_rate": 0.01}}}, epochs=5)
            self.assertLess(self.last_logs(tuned)["loss"], wanted - 0.01)

    def test_ranks_with_texts_of_different_lengths_train_as_one_process_does(self) -> None:
        for vocabulary in [256, LARGE]:
            alone = self.train(ROWS, bigram(vocabulary), SGD | {"metrics": ["accuracy"]}, batch_size=3, epochs=2)
            command = [ON_RANKS, "2", PROGRAM, "train", "net.yaml", "--quiet", "--output", f"ranks{vocabulary}"]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            shared = f"ranks{vocabulary}/model.keras"
            self.check_logs(self.last_logs(shared), self.last_logs(alone)["loss"])
            self.assertAlmostEqual(self.last_logs(shared)["accuracy"], self.last_logs(alone)["accuracy"], places=5)
            np.testing.assert_allclose(*(self.weights_of(model)["head"][0] for model in [alone, shared]), atol=1e-6)

    def test_no_step_holds_all_logits(self) -> None:
        # Those of one batch would take 2 GB.
        self.save("t.txt", lines(0, 500))
        config = self.config(FILE, bigram(50_000), SGD | {"metrics": ["accuracy"]}, batch_size=40)
        done = self.capped(1500 << 20, "train", config, "--output", "run")
        self.assertEqual(done.returncode, 0, done.stderr)


class PretrainedTest(NextTokensTest):
    def wanted(self, tiny: TinyDecoder, prompts: list[str], texts: list[str]) -> float:
        losses: list[float] = []
        for prompt, text in zip(prompts, texts, strict=True):
            ids = [*ids_of(prompt + text), END]
            windows = [ids[:-1][start : start + POSITIONS] for start in range(0, len(ids) - 1, POSITIONS)]
            shares = softmax(np.concatenate([tiny.logits(window) for window in windows]))
            losses += list(-np.log(shares[range(len(shares)), ids[1:]])[max(len(prompt) - 1, 0) :])
        return float(np.mean(losses))

    def test_an_untuned_decoder_is_scored_on_its_own_tokens(self) -> None:
        for family in ["gpt2", "llama"]:
            tiny = TinyDecoder(family)
            source = tiny.write(self.folder / family)
            self.check_logs(self.scores(source, json.dumps(ROWS)), self.wanted(tiny, [""] * 7, TEXTS))
            prompted = json.dumps(ROWS | {"prompt": "question"})
            self.check_logs(self.scores(source, prompted), self.wanted(tiny, PROMPTS, TEXTS))
            self.save("t.txt", "".join(TEXTS))
            self.check_logs(self.scores(source, "t.txt"), self.wanted(tiny, [""], ["".join(TEXTS)]))

    def test_a_text_that_spells_out_its_end_gets_no_second_one(self) -> None:
        tiny = TinyDecoder("gpt2")
        source = tiny.write(self.folder / "tiny")
        self.table("t.csv", PROMPTS, [f"{text}<|endoftext|>" for text in TEXTS])
        prompted = json.dumps(ROWS | {"prompt": "question"})
        self.check_logs(self.scores(source, prompted), self.wanted(tiny, PROMPTS, TEXTS))

    def test_only_the_start_of_a_prompt_gets_the_tokenizers_mark_and_template(self) -> None:
        tiny = TinyDecoder("llama")
        # The tokenizers spell a space as the model's letter h, and put g and the end token around a text.
        metaspace = {"type": "Metaspace", "replacement": "h", "split": False}
        replace = {"type": "Replace", "pattern": {"String": " "}, "content": "h"}
        by_words = [{"type": "WhitespaceSplit"}, metaspace]
        first, second = ({"Sequence": {"id": name}} for name in "AB")
        template = {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "begin"}}, first, {"SpecialToken": {"id": "end"}}],
            "pair": [first, second],
            "special_tokens": {"begin": {"ids": ids_of("g")}, "end": {"ids": [END]}},
        }
        words = {"type": "BPE", "vocab": json.loads(tiny.files["vocab.json"]), "merges": []}
        del tiny.config["tokenizer_class"]
        self.table("t.csv", ["ab", "ba", ""], ["cd e", " cd", "fe"])
        for steps in [
            {"pre_tokenizer": metaspace | {"prepend_scheme": "first"}},
            {"pre_tokenizer": metaspace | {"prepend_scheme": "always"}},
            {"pre_tokenizer": {"type": "Sequence", "pretokenizers": by_words}},
            {"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "h"}, replace]}},
        ]:
            tiny.files = {"tokenizer.json": json.dumps(steps | {"post_processor": template, "model": words})}
            source = tiny.write(self.folder / "marked")
            wanted = self.wanted(tiny, ["ghab", "ghba", "g"], ["cdhe", "hcd", "hfe"])
            self.check_logs(self.scores(source, json.dumps(ROWS | {"prompt": "question"})), wanted)
        wanted = self.wanted(tiny, [""] * 2, ["ghab", "ghba"])
        self.check_logs(self.scores(source, "{csv: t.csv, text: question}"), wanted)

    def test_a_decoder_is_tuned_with_no_settings(self) -> None:
        tiny = TinyDecoder("llama")
        source = tiny.write(self.folder / "tiny")
        before = self.wanted(tiny, [""] * 7, TEXTS)
        models = [{"file": source}, {"file": source, "lora": 2}, {"layers": [{"Model": {"file": source, "lora": 2}}]}]
        for number, model in enumerate(models):
            config = self.save("net.yaml", json.dumps({"model": model, "data": {"train": ROWS}}))
            self.lamina("train", config, "--output", f"tuned{number}")
            self.check_logs(self.last_logs(f"tuned{number}/model.keras"), before)
            self.assertLess(self.scores(f"tuned{number}/model.keras", "t.csv")["loss"], before - 1e-4)

    def test_a_tuned_decoder_is_scored_in_the_windows_that_its_config_gave(self) -> None:
        source = TinyDecoder("gpt2").write(self.folder / "tiny")
        model = self.train(ROWS | {"length": 3}, {"file": source}, STILL)
        short, whole = (json.dumps(ROWS | {"length": length}) for length in [3, POSITIONS])
        self.check_logs(self.scores(model, "t.csv"), self.scores(source, short)["loss"])
        self.check_logs(self.scores(model, whole), self.scores(source, json.dumps(ROWS))["loss"])

    def test_what_does_not_fit_is_refused(self) -> None:
        model = {"file": TinyDecoder("gpt2").write(self.folder / "tiny")}
        self.refuses_to_train("'length' is 17, but the model takes at most 16", ROWS | {"length": 17}, model, SGD)
        prompted = ROWS | {"prompt": "question", "length": 5}
        self.refuses_to_train("'fgfgfg' has 6 tokens, but the model reads 5", prompted, model, SGD)
        for name in ["vocab.json", "merges.txt"]:
            (self.folder / "tiny" / name).unlink()
        self.refuses_to_train("has no tokenizer", ROWS, model, SGD)


class ModelsTest(NextTokensTest):
    def test_a_model_that_sees_the_future_is_refused(self) -> None:
        for layer in [
            {"TransformerEncoder": BLOCK},
            {"Bidirectional": {"layer": {"GRU": {"units": 3, "return_sequences": True}}}},
            {"Conv1D": {"filters": 3, "kernel_size": 3, "padding": "same", "kernel_initializer": "zeros"}},
        ]:
            self.refuses_to_train("sees the tokens that it is to predict", FILE, around(layer), SGD)

    def test_attention_at_a_masked_token_would_see_the_future(self) -> None:
        masking = {"Embedding": bigram()[0]["Embedding"] | {"mask_zero": True}}
        conv = {"Conv1D": {"filters": 3, "kernel_size": 2, "padding": "causal"}}
        heads = {"num_heads": 1, "key_dim": 4, "inputs": ["words", "words"]}
        without_spaces = [
            {"ops.NotEqual": {"inputs": ["input", {"value": 32, "dtype": "int32"}], "name": "real"}},
            {"ops.ExpandDims": {"axis": 1, "name": "keys"}},
            {"Embedding": bigram()[0]["Embedding"] | {"inputs": ["input"]}},
            {"MultiHeadAttention": heads | {"call": {"use_causal_mask": True, "attention_mask": "keys"}}},
        ]
        for layers in [
            [masking, {"TransformerDecoder": BLOCK}],
            [masking, {"TransformerDecoder": BLOCK | {"intermediate_dim": 4, "num_heads": 3, "rotary": True}}],
            [masking, {"TransformerDecoder": BLOCK}, conv],
            without_spaces,
            [*without_spaces, conv],
        ]:
            self.refuses_to_train("at a masked token, attention sees no key", ROWS, [*layers, bigram()[1]], SGD)
        # With dropout such a step gets zeros, and a recurrent layer skips it.
        zeroing = {"MultiHeadAttention": heads | {"dropout": 0.1, "call": {"use_causal_mask": True}}}
        for layer in [zeroing, {"GRU": {"units": 3, "return_sequences": True}}]:
            self.lamina("check", self.config(ROWS, [masking, layer, bigram()[1]], SGD))

    def test_a_vast_length_costs_short_texts_nothing(self) -> None:
        # Attention over that many steps would take many minutes.
        layers = around({"TransformerDecoder": BLOCK})
        short, vast = (self.train(ROWS | {"length": length}, layers, SGD) for length in [16, 1_000_000])
        self.assertEqual(self.scores(vast, "t.csv"), self.scores(short, "t.csv"))
        layers.insert(1, {"PositionEmbedding": {"sequence_length": 3000}})
        self.refuses_to_train("takes at most 3000 tokens", ROWS | {"length": 1_000_000}, layers, SGD)

    def test_causal_models_of_any_kind_train(self) -> None:
        for layer in [
            {"TransformerDecoder": BLOCK},
            {"LSTM": {"units": 3, "return_sequences": True}},
            {"Conv1D": {"filters": 3, "kernel_size": 3, "padding": "causal"}},
        ]:
            self.train(ROWS, around(layer), SGD)
            self.train(ROWS, {"input": {"shape": [10]}, "layers": around(layer)}, SGD)

    def test_a_table_of_positions_sets_the_length(self) -> None:
        layers = around({"PositionEmbedding": {"sequence_length": 11}})
        self.train(ROWS, layers, SGD)
        self.assertIn("1 of 7 texts have more than 11 tokens", self.warnings)
        self.refuses_to_train("takes at most 11 tokens", FILE | {"length": 12}, layers, SGD)

    def test_a_frozen_base_trains_alike_with_and_without_its_cache(self) -> None:
        self.save("t.txt", lines(0, 200))
        layers = around({"TransformerDecoder": BLOCK | {"intermediate_dim": 2048, "trainable": False}})
        layers[0]["Embedding"]["trainable"] = False
        for model in [layers, {"input": {"shape": [32]}, "layers": layers}]:
            losses = [self.last_logs(self.train(FILE, model, SGD, cache_frozen=on))["loss"] for on in [True, False]]
            self.assertAlmostEqual(*losses, places=4)

    def test_bad_settings_are_refused(self) -> None:
        self.refuses_to_train("Leave 'loss' out", ROWS, bigram(), SGD | {"loss": "mse"})
        self.refuses_to_train("has the byte 103, but the model's output scores only 100", ROWS, bigram(100), SGD)
        classifier = [*bigram(), "GlobalMaxPooling1D", dense(2, "softmax")]
        self.refuses_to_train("gives a score for each token", FILE, classifier, SGD)
        for layers in [[dense(2)], [bigram()[0], "Flatten", dense(2)]]:
            self.refuses_to_train("text without a 'target' trains a language model", ROWS, layers, SGD)
        self.refuses_to_train("always logs 'perplexity'", ROWS, bigram(), SGD | {"metrics": ["perplexity"]})
        self.refuses_to_train("'prompt' is only for", ROWS | {"prompt": "question", "target": "answer"}, bigram(), SGD)
        self.refuses_to_train("both the 'prompt' and the 'text'", ROWS | {"prompt": "answer"}, bigram(), SGD)
        self.refuses_to_train("the file holds no text", {"text_file": self.save("empty.txt", " \n")}, bigram(), SGD)

    def test_a_config_with_only_a_text_learns_to_continue_it(self) -> None:
        self.save("t.txt", "the quick brown fox jumps over the lazy dog. " * 60)
        config = {"data": {"train": FILE | {"length": 32}}, "fit": {"epochs": 20}}
        self.lamina("train", self.save("net.yaml", json.dumps(config)), "--output", "run")
        self.assertLess(self.last_logs("run/model.keras")["perplexity"], 1.5)
        words = ["generate", "run/model.keras", "--prompt", "the quick", "--temperature", "0", "--max-tokens", "10"]
        self.assertEqual(self.lamina(*words).stdout, " brown fox")
        self.lamina("check", "run/config.yaml", "--output", "again")


class SplitTest(NextTokensTest):
    def test_a_file_validates_on_its_end(self) -> None:
        self.save("t.txt", lines(40, 40))
        model = self.train(FILE, bigram(), STILL, validation_split=0.25)
        self.check_logs(self.last_logs(model), self.bigram_loss(model, pairs_of([lines(40, 30)])))
        self.check_logs(self.last_logs(model), self.bigram_loss(model, pairs_of([lines(70, 10)[:-1]])), "val_")

    def test_text_that_trains_never_validates(self) -> None:
        self.save("t.txt", lines(40, 40) + lines(40, 10))
        model = self.train(FILE, bigram(), STILL, validation_split=0.2)
        # The first lines of the copy follow other text than they did.
        self.assertIn("leaves out 8 of its 10 lines", self.warnings)
        self.refuses_to_train("has trained, on nearly all the text", FILE, {"file": model}, SGD, validation_split=0.1)
        self.save("t.txt", lines(0, 400).replace("\n", " ") * 2)
        self.refuses_to_train("all the text that would validate", FILE, bigram(), SGD, validation_split=0.3)

    def test_copies_of_a_row_stay_together(self) -> None:
        self.table("t.csv", ["q"] * 8, ["ab", "cd", "ef", "gh"] * 2)
        model = self.train(ROWS, bigram(), STILL, validation_split=0.25)
        self.check_logs(self.last_logs(model), self.bigram_loss(model, pairs_of(["ab", "cd", "ef"])))
        self.check_logs(self.last_logs(model), self.bigram_loss(model, pairs_of(["gh"])), "val_")

    def test_a_run_resumes_to_the_same_bits(self) -> None:
        stopping = [{"EarlyStopping": {"monitor": "val_perplexity", "patience": 9}}]
        layers = around({"TransformerDecoder": BLOCK}, {"TransformerDecoder": BLOCK | {"head_dim": 4, "rotary": True}})
        config = [FILE | {"length": 16}, layers, {"optimizer": "adam"}]
        whole = self.train(*config, epochs=2, validation_split=0.2, callbacks=stopping)
        parts = self.train(*config, epochs=1, validation_split=0.2, callbacks=stopping)
        self.lamina("train", "net.yaml", "--output", Path(parts).parent, "--resume", "--set", "fit.epochs=2")
        self.assertEqual(self.bits(parts), self.bits(whole))

    def test_a_checkpoint_of_rotary_blocks_keeps_their_masks(self) -> None:
        layers = around({"TransformerDecoder": BLOCK | {"head_dim": 4, "rotary": True}})
        layers[0]["Embedding"]["mask_zero"] = True
        # Masked attention makes no language model, so the targets are arrays.
        for name in ["x", "y"]:
            np.save(self.folder / f"{name}.npy", np.arange(24, dtype="i4").reshape(8, 3) % 7)
        loss = {"SparseCategoricalCrossentropy": {"from_logits": True}}
        network = {"input": {"shape": [None], "dtype": "int32"}, "layers": layers}
        model = self.train({"x": "x.npy", "y": "y.npy"}, network, SGD | {"loss": loss})
        checkpoint = str(Path(model).with_name("checkpoint.weights.h5"))
        ids = [np.array([5, 0, 7])]
        np.testing.assert_allclose(self.predict(checkpoint, ids)[0], self.predict(model, ids)[0], atol=1e-5)

    def test_folds_take_stretches_of_a_file(self) -> None:
        self.save("t.txt", lines(40, 40))
        self.lamina("train", self.config(FILE, bigram(), STILL), "--folds", "2", "--output", "folds")
        model = str(min(self.folder.glob("folds/**/model.keras")))
        self.check_logs(self.last_logs(model), self.bigram_loss(model, pairs_of([lines(40, 20)])), "val_")


if __name__ == "__main__":
    main()
