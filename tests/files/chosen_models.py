"""The models that lamina chooses for texts and pictures: chosen_models.py PROGRAM."""

import random
import string
from collections.abc import Callable

import numpy as np
from chosen_harness import ChosenTest
from PIL import Image

from harness import main

TEXTS = {"csv": "rows.csv", "target": "y"}


class TextTest(ChosenTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = random.Random(1)
        self.words = ["".join(self.random.choices(string.ascii_lowercase, k=6)) for _ in range(300)]

    def filler(self, count: int = 8) -> str:
        return " ".join(self.random.choices(self.words, k=count))

    def rows(self, header: str, row: Callable[[int], str], count: int = 300) -> None:
        for name in ("rows.csv", "new.csv"):
            self.save(name, "\n".join([header, *map(row, range(count))]) + "\n")

    def test_a_word_is_known_by_its_stem_among_unknown_ones(self) -> None:
        stems = {"cook": "kitchen", "paint": "studio", "garden": "outside"}
        for number in range(90):
            stem = list(stems)[number % 3]
            self.save(f"notes/{stems[stem]}/{number}.txt", f"{self.filler()} {stem}ing")
        self.chosen({"texts": "notes"})
        self.save("new.csv", "text\n" + "".join(f"{'0123456789 ' * 30}{stem.upper()}ERS\n" for stem in stems))
        rows = self.predictions(self.model, "new.csv", "--labels")
        self.assertEqual([row[0] for row in rows[1:]], list(stems.values()))

    def test_text_without_spaces_is_read(self) -> None:
        def signs(count: int) -> str:
            return "".join(chr(0x5000 + self.random.randrange(200)) for _ in range(count))

        self.rows("t,y", lambda i: f"{signs(8)}{'雨晴'[i % 2]}{signs(8)},{i % 2}")
        self.chosen(TEXTS | {"text": "t"})
        self.assertGreater(self.scores(self.model, "new.csv")["accuracy"], 0.95)

    def test_a_number_is_predicted_from_text(self) -> None:
        sizes = ["tiny", "small", "medium", "large", "enormous"]
        self.rows("t,y", lambda i: f"{self.filler(5)} {sizes[i % 5]},{1000.5 + 100 * (i % 5)}", 600)
        self.chosen(TEXTS | {"text": "t"})
        self.assertGreater(self.scores(self.model, "new.csv")["r2_score"], 0.7)

    def test_a_pair_is_compared(self) -> None:
        def pair(i: int) -> str:
            first = self.filler()
            return f"{first},{first[: 7 * 4 * (i % 2)]}{self.filler(8 - 4 * (i % 2))},{i % 2}"

        self.rows("a,b,y", pair)
        self.chosen(TEXTS | {"text": ["a", "b"]})
        self.assertGreater(self.scores(self.model, "new.csv")["accuracy"], 0.9)

    def test_unlike_columns_each_get_a_vocabulary(self) -> None:
        self.rows("a,b,y", lambda i: f"no. {i % 7},{self.filler()} {['north', 'south'][i % 2]},{i % 2}")
        self.chosen(TEXTS | {"text": ["a", "b"]})
        self.assertGreater(self.scores(self.model, "new.csv")["accuracy"], 0.95)

    def test_free_text_among_the_users_features_is_read_as_text(self) -> None:
        self.rows("Note,size,y", lambda i: f"{self.filler()},{i % 9},{i % 2}", 60)
        for features, kept in [(["note"], None), (["note", "size"], ["size"])]:
            train = self.chosen(TEXTS | {"features": features}, fit={"epochs": 1})["data"]["train"]
            self.assertEqual((train["text"], train.get("features")), (["Note"], kept))

    def test_line_ends_change_nothing_and_an_empty_text_is_answered(self) -> None:
        self.rows("t,y", lambda i: f'"{self.filler(3)}\n{self.filler(3)}",{i % 2}', 40)
        self.chosen(TEXTS | {"text": "t"})
        first = self.bits(self.model)
        self.save("rows.csv", self.bytes_of("rows.csv").replace(b"\n", b"\r\n"))
        self.chosen(TEXTS | {"text": "t"})
        self.assertEqual(self.bits(self.model), first)
        answer = float(self.predictions(self.model, self.save("empty.csv", "t,y\n,0\n"))[1][0])
        self.assertTrue(0 < answer < 1, answer)


class PictureTest(ChosenTest):
    def picture(self, name: str, pixels: np.ndarray) -> None:
        Image.fromarray(pixels).save(self.folder / self.save(name, ""))

    def corners(self, count: int, dtype: str = "u1", top: int = 255) -> None:
        """The two classes are mirror images of each other."""
        places = np.random.default_rng(1).integers(1, 7, (count, 2))
        for number, (row, column) in enumerate(places):
            pixels = np.zeros((12, 12), dtype)
            pixels[row : row + 5, column] = pixels[row + 4, column : column + 5] = top
            self.picture(f"signs/{'LJ'[number % 2]}/{number}.png", pixels[:, :: 1 - 2 * (number % 2)].copy())

    def test_small_gray_pictures_keep_their_size_and_their_handedness(self) -> None:
        self.corners(60)
        train = self.chosen({"images": "signs"}, fit={"epochs": 25})["data"]["train"]
        self.assertEqual((train["size"], train["color"]), ([12, 12], "gray"))
        self.assertGreater(self.last_logs(self.model)["val_accuracy"], 0.9)
        self.lamina("train", "run1/config.yaml", "--output=again")
        self.assertEqual(self.bits("again/model.keras"), self.bits(self.model))

    def test_faint_pictures_of_16_bits_are_learned_too(self) -> None:
        self.corners(60, "u2", top=50)
        self.chosen({"images": "signs"}, fit={"epochs": 25})
        self.assertGreater(self.last_logs(self.model)["val_accuracy"], 0.9)

    def test_large_pictures_shrink_and_keep_their_proportions_and_colour(self) -> None:
        for number in range(6):
            shape = (900, 30, 3) if number == 0 else (100, 400, 3)
            self.picture(f"photos/{number % 2}/{number}.jpg", np.full(shape, (200, 50 * (number % 2), 0), "u1"))
        train = self.chosen({"images": "photos"}, fit={"epochs": 1})["data"]["train"]
        self.assertEqual(train, {"images": "../photos", "size": [32, 128]})
        own = {"size": [1, 3], "color": "gray"}
        self.assertEqual(self.chosen({"images": "photos"} | own, fit={"epochs": 1})["data"]["train"], train | own)

    def dots(self) -> None:
        """A table of pictures with one dot each. `side` is noise, and `both` is that plus 10 for a dot that is red."""
        lines = ["file,row,tags,side,both"]
        for number, (row, column, side) in enumerate(np.random.default_rng(1).integers(0, 10, (120, 3))):
            pixels, red, blue = np.zeros((12, 12, 3), "u1"), number % 2, number // 2 % 2
            pixels[row : row + 3, column : column + 3] = (255 * red, 255, 255 * blue)
            self.picture(f"dots/{number}.png", pixels)
            tags = ";".join(["red"] * red + ["blue"] * blue) or "green"
            lines.append(f"dots/{number}.png,{row + 0.5},{tags},{side},{side + 10.5 * red + 0.25}")
        self.save("dots.csv", "\n".join(lines) + "\n")

    def test_a_table_of_pictures_gives_labels_places_and_further_inputs(self) -> None:
        self.dots()
        for more, log in [
            ({"target": "tags"}, "val_binary_accuracy"),
            ({"target": "row"}, "val_r2_score"),
            ({"target": "both", "features": "side"}, "val_r2_score"),
        ]:
            with self.subTest(more):
                self.chosen({"csv": "dots.csv", "image": "file"} | more)
                self.assertGreater(self.last_logs(self.model)[log], 0.9)

    def test_the_users_augmentation_replaces_the_chosen_shift(self) -> None:
        self.corners(20)
        config = self.chosen({"images": "signs", "augment": ["RandomFlip"]}, fit={"epochs": 2})
        self.assertNotIn("RandomTranslation", str(config))
        self.lamina("train", "run1/config.yaml", "--output=again")
        self.assertEqual(self.bits("again/model.keras"), self.bits(self.model))

    def test_all_bad_pictures_are_named_at_once(self) -> None:
        self.corners(6)
        for name in ("first", "second"):
            self.save(f"signs/L/{name}.png", "no picture")
        self.refuses(["train", self.only_data({"images": "signs"})], "first.png", "second.png")
        self.assertFalse((self.folder / "runs").exists())


if __name__ == "__main__":
    main()
