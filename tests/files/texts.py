"""No text is changed by its neighbours, or pays for the longest: texts.py PROGRAM."""

import json
import re

import numpy as np
from data_harness import DataTest, dense

from harness import Json, main

BINARY = {"optimizer": "adam", "loss": "binary_crossentropy"}
SHORT = [" ".join("abcde"[(i + j) % 5] for j in range(1 + i % 6)) for i in range(200)]
LONG = "a b c " * 700


def layers(masks: bool, *readers: Json) -> Json:
    embedding = {"input_dim": 8, "output_dim": 4, "mask_zero": masks, "embeddings_initializer": "he_normal"}
    return ["TextVectorization", {"Embedding": embedding}, *readers, dense(1, "sigmoid")]


class PaddingTest(DataTest):
    def source(self, texts: list[str]) -> Json:
        lines = [f"{text},{i % 2}" for i, text in enumerate(texts)]
        return {"csv": self.save("t.csv", "\n".join(["text,y", *lines])), "text": "text", "target": "y"}

    def length_of(self, model: str) -> int | None:
        return self.config_of(model)["config"]["layers"][1]["config"]["output_sequence_length"]

    def answers(self, model: str, texts: list[str]) -> np.ndarray:
        self.source(texts)
        return np.array(self.predictions(model, "{csv: t.csv, text: text}")[1:], float)

    def test_training_fixes_a_length_where_padding_counts(self) -> None:
        for masks, pooling in [(False, "GlobalAveragePooling1D"), (True, "GlobalMaxPooling1D")]:
            model = self.train(self.source([*SHORT, LONG]), layers(masks, pooling), BINARY)
            self.assertIn("every text to 6 tokens (1 of the 201", self.warnings)
            self.assertEqual(self.length_of(model), 6)
            np.testing.assert_allclose(
                self.answers(model, [*SHORT[:3], LONG])[:3], self.answers(model, SHORT[:3]), 1e-6
            )

    def test_first_weights_of_zero_hide_nothing(self) -> None:
        body = layers(False, "GlobalAveragePooling1D")
        body[1]["Embedding"]["embeddings_initializer"] = "zeros"
        still = BINARY | {"optimizer": {"SGD": {"learning_rate": 1e-30}}}
        model = self.train(self.source(SHORT), body, still)
        self.assertEqual(self.length_of(model), 6)
        self.assertLess(np.abs(self.weights_of(model)["embedding"][0]).max(), 1e-20)

    def test_weights_refuse_another_way_to_split_texts(self) -> None:
        body = layers(True, "GlobalAveragePooling1D")
        model = self.train(self.source(SHORT), body, BINARY)
        for key, value in [("split", "character"), ("standardize", None), ("ngrams", 2)]:
            other = {"layers": [{"TextVectorization": {key: value}}, *body[1:]], "weights": model}
            self.refuses(["check", self.config(self.source(SHORT), other, BINARY)], f"its '{key}' is")

    def test_a_table_s_model_takes_several_text_files(self) -> None:
        model = self.train(self.source(SHORT), layers(True, "GlobalAveragePooling1D"), BINARY)
        files = [self.save(f"{i}.txt", text) for i, text in enumerate(SHORT[:2])]
        found = [float(row[1]) for row in self.predictions(model, files[0], "--x", files[1])[1:]]
        np.testing.assert_allclose(found, self.answers(model, SHORT[:2])[:, 0], 1e-6)

    def test_a_masked_model_reads_whole_texts(self) -> None:
        model = self.train(self.source([*SHORT, LONG]), layers(True, "GlobalAveragePooling1D"), BINARY)
        self.assertEqual((self.length_of(model), self.warnings), (None, ""))
        found = self.answers(model, ["a", "a " * 10 + "b " * 3000, "b", *SHORT])
        self.assertLess(abs(found[1] - found[2]), abs(found[0] - found[2]) / 50)

    def test_a_batch_is_padded_to_its_own_longest_text(self) -> None:
        def plan_kib(texts: list[str]) -> float:
            config = self.config(self.source(texts), layers(True, "GlobalAveragePooling1D"), BINARY)
            return float(re.search(r"takes ([\d.]+) KiB", self.lamina("check", config).stdout)[1])

        self.assertLess(plan_kib([*SHORT[:100], LONG, *SHORT[101:]]), 2 * plan_kib(SHORT))

    def test_a_model_from_elsewhere_takes_each_text_alone(self) -> None:
        body = layers(False, "GlobalAveragePooling1D")
        body[0] = {"TextVectorization": {"vocabulary": list("abcde")}}
        self.save("m.yaml", json.dumps({"model": {"input": {"shape": [1], "dtype": "string"}, "layers": body}}))
        self.lamina("convert", "m.yaml", "m.keras")
        alone = [self.answers("m.keras", [text])[0] for text in SHORT[:3]]
        np.testing.assert_allclose(self.answers("m.keras", [*SHORT[:3], LONG])[:3], alone, 1e-6)


if __name__ == "__main__":
    main()
