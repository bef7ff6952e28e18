"""Texts on their way through a pretrained model's tokenizer: tokenized.py PROGRAM."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
from data_harness import CLASSIFIER, DataTest, dense
from published import Array
from tiny_encoders import CLS, PAD, SEP, WORDS, Tiny, ids_of

from harness import PROGRAM, Json, main

ON_RANKS = Path(__file__).resolve().parents[1] / "processes/on-ranks"
TEXTS = ["a b c d e f g", "h", "b [PAD] a", "c c d", "", "e f"]
OTHERS = ["b", "c d", "e", "f g h", "a", "b b"]
SINGLE, PAIR = "{csv: t.csv, text: review}", "{csv: t.csv, text: [review, reply]}"
TRAIN = {"csv": "t.csv", "text": "review", "target": "topic"}
HEAD = dense(2, "softmax")


def base(file: str = "tiny", **arguments: Json) -> Json:
    return {"Model": {"file": file, "name": "base", **arguments}}


def padded(rows: list[list[int]], length: int = 0) -> list[list[int]]:
    length = max(length, *map(len, rows))
    return [row + [PAD] * (length - len(row)) for row in rows]


class TokenizedTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.tiny = Tiny("bert")
        self.tiny.write(self.folder / "tiny")
        rows = [f"{text},{OTHERS[i]},{i * i},{'xy'[i % 2]}" for i, text in enumerate(TEXTS)]
        self.save("t.csv", "\n".join(["review,reply,size,topic", *rows]))

    def written(self, command: str, model: str, *sources: str) -> Array:
        self.lamina(command, model, *(f"--x={source}" for source in sources), "--output", "out.npy")
        return np.load(self.folder / "out.npy")

    def ids(self, model: str, source: str = SINGLE) -> list[list[int]]:
        return self.written("encode", model, source).tolist()

    def check(self, found: Array, wanted: Json) -> None:
        np.testing.assert_allclose(found, wanted, atol=2e-5)

    def converted(self, model: Json, name: str = "m.keras") -> str:
        self.lamina("convert", self.save("m.yaml", json.dumps({"model": model})), name, "--force")
        return name


class EncodeTest(TokenizedTest):
    def test_ids_are_padded_with_the_pad_id(self) -> None:
        ids = self.written("encode", "tiny", SINGLE)
        self.assertEqual(ids.dtype, np.int32)
        self.assertEqual(ids.tolist(), padded([ids_of(text) for text in TEXTS]))

    def test_two_columns_are_a_pair(self) -> None:
        self.assertEqual(self.ids("tiny", PAIR), padded([ids_of(*pair) for pair in zip(TEXTS, OTHERS, strict=True)]))
        self.refuses(["encode", "tiny", "--x", "{csv: t.csv, text: [review, reply, topic]}", "--output", "x.npy"])

    def test_a_table_and_an_hdf5_file_get_the_same_ids(self) -> None:
        for name in ("x.csv", "x.h5"):
            self.lamina("encode", "tiny", "--x", SINGLE, "--output", name)
        with open(self.folder / "x.csv", newline="") as table, h5py.File(self.folder / "x.h5") as arrays:
            rows = [list(map(int, row)) for row in list(csv.reader(table))[1:]]
            self.assertEqual([rows, *(array[()].tolist() for array in arrays.values())], [self.ids("tiny")] * 2)

    def test_a_table_needs_its_column_named(self) -> None:
        self.refuses(["predict", "tiny", "--x", "t.csv", "--output", "x.npy"], "t.csv", "text: COLUMN")
        self.refuses(["check", self.config({"csv": "t.csv", "target": "topic"}, [base(), HEAD], CLASSIFIER)], "text")

    def test_text_files_and_folders(self) -> None:
        names = [self.save(f"notes/{i}.txt", text + "\r\n") for i, text in enumerate(TEXTS[:3])]
        self.assertEqual(self.ids("tiny", "notes"), padded([ids_of(text) for text in TEXTS[:3]]))
        self.assertEqual(self.ids("tiny", names[1]), [ids_of(TEXTS[1])])
        self.check(self.written("predict", "tiny", *names), [self.tiny.states(text)[0] for text in TEXTS[:3]])
        self.assertEqual(self.written("encode", "tiny", *names).tolist(), self.ids("tiny", "notes"))

    def test_a_long_text_is_cut_at_the_models_positions(self) -> None:
        self.save("long.txt", "a " * 100_000)
        self.assertEqual(
            self.ids("tiny", "long.txt"),
            [[CLS, *[WORDS.index("a")] * (self.tiny.config["max_position_embeddings"] - 2), SEP]],
        )


class SpacesTest(TokenizedTest):
    """A byte-level tokenizer without merges shows each character that reaches it."""

    LETTERS = {"a": "a", '"': '"', " ": "\u0120", "\t": "\u0109", "\n": "\u010a", "\r": "\u010d"}

    def setUp(self) -> None:
        super().setUp()
        tiny = Tiny("roberta", tokenizer_class="RobertaTokenizer")
        tokens = ["<unk>", "<pad>", "<s>", "</s>", *self.LETTERS.values()]
        tiny.files["vocab.json"] = {token: number for number, token in enumerate(tokens)}
        tiny.write(self.folder / "bytes")
        self.save("bytes/merges.txt", "#version: 0.2\n")

    def seen(self, name: str, content: bytes, source: str = "") -> list[str]:
        (self.folder / name).write_bytes(content)
        rows = self.ids("bytes", source or name)
        return ["".join(list(self.LETTERS)[id - 4] for id in row if id >= 4) for row in rows]

    def test_a_cell_keeps_its_spaces_however_the_file_ends_its_lines(self) -> None:
        clean = 'n,text\n1, a \n2,"\ta\n""a""\n"\n3, "a " \n4, \n5,a'
        for mark, line_end, last in [("", "\n", ""), ("\ufeff", "\r\n", "\r\n"), ("", "\r", "\r")]:
            content = (mark + clean.replace("\n", line_end) + last).encode()
            self.assertEqual(self.seen("t.csv", content), [" a ", '\ta\n"a"\n', "a ", " ", "a"])

    def test_a_cell_keeps_a_cr_that_is_not_the_files_line_end(self) -> None:
        self.assertEqual(self.seen("t.csv", b'text\n"a\r\na\r"\n'), ["a\r\na\r"])
        self.assertEqual(self.seen("t.csv", b'text\r\n"a\ra\r\n"\r\n'), ["a\ra\n"])

    def test_spaces_that_the_header_has_too_are_layout(self) -> None:
        self.assertEqual(self.seen("t.csv", b'n, text\n1, a a\n2, " a"\n'), ["a a", " a"])

    def test_both_texts_of_a_pair_keep_their_spaces(self) -> None:
        self.assertEqual(self.seen("t.csv", b"review,reply\n a,a\t\na,a\n", PAIR), [" aa\t", "aa"])

    def test_all_ranks_get_the_spaces(self) -> None:
        self.save("t.csv", "review,topic\n" + " a,x\na  ,y\n" * 4)
        config = self.config(TRAIN, [base("bytes", trainable=False), HEAD], CLASSIFIER)
        self.lamina("train", config, "--output", "one")
        command = [ON_RANKS, "2", PROGRAM, "train", config, "--output", "two", "--quiet"]
        subprocess.run(command, cwd=self.folder, check=True)
        self.check(*(self.written("predict", f"{run}/model.keras", "t.csv") for run in ("one", "two")))

    def test_a_text_file_loses_only_its_last_line_end(self) -> None:
        for content in (b" a\n\na ", b" a\n\na \n", b"\xef\xbb\xbf a\r\n\r\na \r\n"):
            self.assertEqual(self.seen("t.txt", content), [" a\n\na "])
        self.assertEqual(self.seen("t.txt", b"a\n\n"), ["a\n"])


class TrainingTest(TokenizedTest):
    def test_a_model_trained_on_pairs_reads_them_again(self) -> None:
        model = self.train(TRAIN | {"text": ["review", "reply"]}, [base(), HEAD], CLASSIFIER, validation_split=0.4)
        self.assertEqual(self.ids(model, "t.csv"), self.ids("tiny", PAIR))
        self.assertIn("accuracy", self.scores(model, "t.csv"))
        self.refuses(["evaluate", model, "--x", SINGLE], "2 columns of 'text'")
        again = self.train(TRAIN | {"text": ["review", "reply"]}, [base(model, output="base"), HEAD], CLASSIFIER)
        self.assertEqual(self.ids(again, "t.csv"), self.ids("tiny", PAIR))

    def test_two_inputs_take_a_text_each(self) -> None:
        second = {"Reuse": {"layer": "base", "inputs": "input_1", "name": "second"}}
        layers = [base(inputs="input_0"), second, {"Concatenate": {"inputs": ["base", "second"]}}, HEAD]
        model = self.train(TRAIN | {"text": ["review", "reply"]}, layers, CLASSIFIER)
        self.lamina("encode", model, "--x", "t.csv", "--output", "x.h5")
        with h5py.File(self.folder / "x.h5") as file:
            found = [array[()].tolist() for array in file.values()]
        self.assertEqual(found, [padded([ids_of(text) for text in column]) for column in (TEXTS, OTHERS)])

    def test_features_go_beside_a_text_or_a_pair(self) -> None:
        layers = [base(inputs="input_0"), {"Concatenate": {"inputs": ["base", "input_1"]}}, HEAD]
        for text, source in [("review", SINGLE), (["review", "reply"], PAIR)]:
            model = self.train(TRAIN | {"text": text, "features": "size"}, layers, CLASSIFIER)
            self.assertEqual(self.ids(model, "t.csv"), self.ids("tiny", source))
            self.assertEqual(len(self.predictions(model, "t.csv")), 1 + len(TEXTS))

    def test_a_folder_of_classes_trains(self) -> None:
        for i, text in enumerate(OTHERS):
            self.save(f"notes/{'xy'[i % 2]}/{i}.txt", text)
        model = self.train({"texts": "notes"}, [base(), HEAD], CLASSIFIER)
        self.assertEqual(self.predictions(model, "notes/x/0.txt")[0], ["file", "x", "y"])
        self.assertEqual(self.scores(model, "notes"), self.scores(model, "{texts: notes}"))

    def test_different_tokenizers_cannot_share_an_input(self) -> None:
        self.tiny.write(self.folder / "other")
        self.save("other/vocab.txt", "\n".join(WORDS[:5] + WORDS[:4:-1]))
        other = {"Model": {"file": "other", "name": "other", "inputs": "input"}}
        layers = [base(), other, {"Concatenate": {"inputs": ["base", "other"]}}, HEAD]
        self.refuses(["check", self.config(TRAIN, layers, CLASSIFIER)], "different tokenizers")


class PaddingTest(TokenizedTest):
    def check_rows_are_independent(self, model: str) -> None:
        together = self.written("predict", model, "t.csv")
        for row, text in enumerate(TEXTS):
            self.check(self.written("predict", model, self.save("one.csv", f"review,x\n{text},1\n"))[0], together[row])

    def test_batches_of_like_lengths_keep_the_rows_order(self) -> None:
        for size in ("1", "2", "4"):
            self.lamina("predict", "tiny", "--x", SINGLE, "--output", "y.npy", "--batch-size", size)
            self.check(np.load(self.folder / "y.npy"), [self.tiny.states(text)[0] for text in TEXTS])

    def test_a_layer_that_heeds_the_mask_needs_no_more_padding(self) -> None:
        model = self.train(TRAIN, [base(output="tokens"), "GlobalAveragePooling1D", HEAD], CLASSIFIER)
        self.assertNotIn("padded", self.warnings)
        self.assertEqual(self.ids(model), self.ids("tiny"))
        self.check_rows_are_independent(model)

    def test_a_layer_that_sees_the_padding_gets_one_length(self) -> None:
        # With its first bias of zero, the Dense would hide what padding does.
        layers = [base(output="tokens", max_length=12), dense(4, "relu"), "GlobalMaxPooling1D", HEAD]
        model = self.train(TRAIN, layers, CLASSIFIER, epochs=20)
        self.assertIn("every text is padded to 12 tokens", self.warnings)
        self.check_rows_are_independent(model)
        model = self.train(TRAIN, [base(output="tokens", max_length=12), "GlobalMaxPooling1D", HEAD], CLASSIFIER)
        self.assertEqual(self.ids(model), padded([ids_of(text) for text in TEXTS], 12))

    def test_an_input_of_fixed_length_is_filled(self) -> None:
        model = {"input": {"shape": [10], "dtype": "int32"}, "layers": [base(max_length=10)]}
        self.assertEqual(self.ids(self.converted(model)), padded([ids_of(text) for text in TEXTS], 10))
        self.converted(model | {"layers": [base()]})
        self.refuses(["encode", "m.keras", "--x", SINGLE, "--output", "x.npy"], "max_length")


class StoringTest(TokenizedTest):
    def test_the_tokenizer_goes_wherever_the_weights_go(self) -> None:
        model = self.train(TRAIN, [base(max_length=6), HEAD], CLASSIFIER)
        wanted = padded([ids_of(" ".join(text.split()[:4])) for text in TEXTS])
        shutil.rmtree(self.folder / "tiny")
        for name in ("w.weights.h5", "plain.yaml"):
            self.lamina("convert", model, name)
        self.lamina("convert", "plain.yaml", "joined.keras", "--weights", "w.weights.h5")
        self.converted({"file": model, "output": "base"}, "cut.keras")
        self.converted({"input": {"shape": [None], "dtype": "int32"}, "layers": [base(model)]}, "nested.keras")
        for file in (model, "run1/checkpoint.weights.h5", "joined.keras", "cut.keras", "nested.keras"):
            self.assertEqual(self.ids(file), wanted, file)

    def test_loaded_weights_replace_another_tokenizer(self) -> None:
        self.converted({"file": "tiny"}, "w.weights.h5")
        wanted = self.ids("tiny")
        self.save("tiny/vocab.txt", "\n".join(WORDS[:5] + WORDS[:4:-1]))
        self.assertNotEqual(self.ids("tiny"), wanted)
        for weights in ("w.weights.h5", {"file": "w.weights.h5", "by_name": True}):
            self.assertEqual(self.ids(self.converted({"file": "tiny", "weights": weights})), wanted)

    def test_a_resumed_run_has_the_same_bits(self) -> None:
        whole = self.train(TRAIN, [base(), HEAD], CLASSIFIER, epochs=3, batch_size=2)
        half = self.train(TRAIN, [base(), HEAD], CLASSIFIER, epochs=1, batch_size=2)
        self.lamina("train", "net.yaml", "--output", "run2", "--resume", "--set", "fit.epochs=3")
        self.assertEqual(self.bits(half), self.bits(whole))


if __name__ == "__main__":
    main()
