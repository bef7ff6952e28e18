"""Tables and folders under mpirun, of which no rank holds all: shares.py PROGRAM."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from data_harness import CLASSIFIER, REGRESSOR, DataTest, dense, is_sanitized
from PIL import Image

from harness import PROGRAM, Json, main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
IN_MEMORY, IN_WORKING_COPY = "1000", "0"
# One write with a mark, since the ranks' output may be interleaved anywhere between writes.
WITH_PEAK = """\
import os, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
os.write(1, f"<peak {os.environ['OMPI_COMM_WORLD_RANK']} {peak}>".encode())
"""
WORDS = ["red", "green", "blue", "fast", "slow", "old", "new"]


class SharesTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = np.random.default_rng(1)

    def on_ranks(self, ranks: int, *words: Any, above: str = "", status: int = 0) -> subprocess.CompletedProcess[str]:
        command = [ON_RANKS, str(ranks), *words, "--quiet", "--threads=1", "--device=cpu"]
        variables = os.environ | {"LAMINA_STREAM_ABOVE_MIB": above}
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def table(self, name: str, **columns: Any) -> str:
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        return self.save(name, "".join(",".join(map(str, row)) + "\n" for row in rows))

    def texts(self, count: int) -> list[str]:
        """One is so long that the others are padded batch by batch."""
        return [" ".join(self.random.choice(WORDS, 60 if i == 7 else 1 + i % 4)) for i in range(count)]

    def pictures(self, count: int, size: int) -> Json:
        for number in range(count):
            path = self.folder / f"pictures/{'ab'[number % 2]}/{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            # Some have 16 bits.
            pixels = self.random.integers(0, 256, (5, 5))
            Image.fromarray((pixels * 200).astype("u2") if number % 5 == 0 else pixels.astype("u1")).save(path)
        return {"images": "pictures", "size": [size, size], "color": "gray"}

    def trivial_scores(self, model: str) -> list[Json]:
        scores = json.loads(self.lamina("summary", model, "--json").stdout)["run"]["scores"]
        return [(score["trivial_answer"], score["trivial"]) for score in scores]

    def check_like_one_process(self, train: Json, layers: Json, compile: Json = REGRESSOR, ranks: int = 2) -> None:
        """Ranks that hold the rows, and ranks that go on from one process with a working copy."""
        config = self.config(train, layers, compile | {"optimizer": "sgd"}, validation_split=0.25, epochs=2)
        warnings = self.lamina("train", config, "--output=alone").stderr
        self.assertEqual(
            self.on_ranks(ranks, PROGRAM, "train", config, "--output=held", above=IN_MEMORY).stderr, warnings
        )
        self.lamina("train", config, "--output=copied", "--set=fit.epochs=1")
        self.on_ranks(ranks, PROGRAM, "train", config, "--output=copied", "--resume", above=IN_WORKING_COPY)
        wanted, wanted_logs = self.weights_of("alone/model.keras"), self.last_logs("alone/model.keras")
        for model in ("held/model.keras", "copied/model.keras"):
            found = self.weights_of(model)
            for layer, arrays in wanted.items():
                for one, other in zip(found[layer], arrays, strict=True):
                    np.testing.assert_allclose(one, other, atol=1e-5, rtol=1e-4, err_msg=f"{model}: {layer}")
            np.testing.assert_allclose(self.last_logs(model)["val_loss"], wanted_logs["val_loss"], rtol=1e-4)
            self.assertEqual(self.trivial_scores(model), self.trivial_scores("alone/model.keras"))
        source = next(iter(train.values()))
        words = [PROGRAM, "evaluate", "held/model.keras", "--x", source, "--json"]
        loss = json.loads(self.on_ranks(ranks, *words, above=IN_WORKING_COPY).stdout)["loss"]
        np.testing.assert_allclose(loss, self.scores("alone/model.keras", source)["loss"], rtol=1e-4)

    def test_a_table_with_gaps_categories_and_weights_on_three_ranks(self) -> None:
        a = ["" if i % 9 == 0 else round(value, 3) for i, value in enumerate(self.random.normal(size=60))]
        columns = {"a": a, "b": self.random.choice(WORDS, 60), "w": self.random.integers(1, 4, 60)}
        table = self.table("t.csv", **columns, y=sorted(self.random.integers(1, 3, 60)))
        train = {"csv": table, "target": "y", "sample_weight": "w"}
        self.check_like_one_process(train, [dense(2, "softmax")], CLASSIFIER, ranks=3)

    def test_a_table_of_many_categories(self) -> None:
        table = self.table("t.csv", a=[f"c{i % 40}" for i in range(400)], y=self.random.normal(size=400))
        self.check_like_one_process({"csv": table, "target": "y", "categorical": "a"}, [dense(1)])

    def test_a_series(self) -> None:
        table = self.table("t.csv", a=self.random.normal(size=90), y=self.random.normal(size=90))
        window = {"length": 3, "sampling_rate": 2, "stride": 2}
        self.check_like_one_process({"csv": table, "target": "y", "window": window}, ["Flatten", dense(1)])

    def test_ids_that_float32_would_round(self) -> None:
        table = self.table("t.csv", id=2**40 + self.random.integers(0, 5, 60), y=self.random.normal(size=60))
        layers = [{"IntegerLookup": {"output_mode": "one_hot"}}, "Flatten", dense(1)]
        self.check_like_one_process({"csv": table, "target": "y", "features": "id", "standardize": False}, layers)

    def test_a_table_of_texts_with_a_mask(self) -> None:
        table = self.table("t.csv", review=self.texts(60), y=self.random.normal(size=60))
        embedding = {"Embedding": {"input_dim": 20, "output_dim": 3, "mask_zero": True}}
        layers = ["TextVectorization", embedding, "GlobalAveragePooling1D", dense(1)]
        self.check_like_one_process({"csv": table, "text": "review", "target": "y"}, layers)

    def test_a_folder_of_texts(self) -> None:
        for number, text in enumerate(self.texts(40)):
            self.save(f"texts/{'ab'[number % 2]}/{number}.txt", text)
        layers = [{"TextVectorization": {"output_mode": "multi_hot"}}, dense(2, "softmax")]
        self.check_like_one_process({"texts": "texts"}, layers, CLASSIFIER)

    def test_a_few_pictures(self) -> None:
        layers = [{"Rescaling": {"scale": 0.002}}, "Flatten", dense(2, "softmax")]
        self.check_like_one_process(self.pictures(40, 4), layers, CLASSIFIER)

    def test_pictures_that_are_held_as_bytes(self) -> None:
        layers = [{"Rescaling": {"scale": 0.002}}, {"AveragePooling2D": {"pool_size": 256}}, "Flatten"]
        self.check_like_one_process(self.pictures(88, 512), [*layers, dense(2, "softmax")], CLASSIFIER)

    def test_a_bad_cell_or_picture_gets_the_message_of_one_process(self) -> None:
        table = self.table("t.csv", a=[*range(30, 0, -1), "oops"], y=self.random.normal(size=31))
        config = self.config({"csv": table, "target": "y"}, [dense(1)])
        message = self.lamina("train", config, status=2).stderr
        self.assertIn("oops", message)
        self.assertEqual(self.on_ranks(2, PROGRAM, "train", config, status=2).stderr.count(message), 1)
        config = self.config(self.pictures(88, 512), ["GlobalAveragePooling2D", dense(2, "softmax")], CLASSIFIER)
        self.save("pictures/a/10.png", "no picture")
        self.assertEqual(self.on_ranks(2, PROGRAM, "train", config, status=2).stderr.count("10.png"), 1)

    def peak_of_last_rank(self, config: str) -> int:
        output = self.on_ranks(2, sys.executable, "-c", WITH_PEAK, PROGRAM, "check", config).stdout
        return int(output.split("<peak 1 ")[1].split(">")[0]) << 10

    def test_a_rank_s_memory_does_not_grow_with_the_cells_of_a_table_or_the_pixels_of_a_folder(self) -> None:
        if is_sanitized():
            self.skipTest("AddressSanitizer keeps freed memory")
        columns, peaks = 500, []
        lines = "".join(",".join(map(str, row)) + "\n" for row in self.random.integers(0, 9, (100, columns)))
        for rows in (100, 20_000):
            table = self.save("t.csv", ",".join(f"c{i}" for i in range(columns)) + "\n" + lines * (rows // 100))
            peaks.append(self.peak_of_last_rank(self.config({"csv": table, "target": "c0"}, [dense(1)])))
        # Encoded, a cell takes 4 bytes.
        self.assertLess(peaks[1] - peaks[0], 20_000 * columns * 4 / 2)

        layers = ["GlobalAveragePooling2D", dense(2, "softmax")]
        peaks = [self.peak_of_last_rank(self.config(self.pictures(n, 256), layers, CLASSIFIER)) for n in (300, 900)]
        self.assertLess(peaks[1] - peaks[0], 600 * 256 * 256 / 4)


if __name__ == "__main__":
    main()
