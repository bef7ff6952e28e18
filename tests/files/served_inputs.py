"""Tables, series, texts and pictures as `lamina serve` takes them: served_inputs.py PROGRAM."""

import base64
import datetime
import json
import math
import re
from pathlib import Path

import numpy as np
from data_harness import CLASSIFIER, dense, is_sanitized
from server_harness import MODEL, PREDICT, ServerTest, b64, png
from tiny_encoders import Tiny, ids_of

from harness import main

TEXTS = ["a b c d e f g", "h", "", "b a " * 5, "c c d", "e f " * 30]
RANDOM = np.random.default_rng(0)


def form(*parts):
    body = b"".join(
        b'--cut\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n%b\r\n' % part for part in parts
    )
    return {"body": body + b"--cut--\r\n", "Content_Type": "multipart/form-data; boundary=cut"}


class TableTest(ServerTest):
    def serve_encoding(self, table, **source):
        """A model whose answer is the encoded row."""
        model = self.encoder({"csv": self.save("t.csv", table), "target": "y", **source})
        self.save("cut.yaml", f"model: {{file: {model}, output: seen}}")
        self.lamina("convert", "cut.yaml", "cut.keras", "--force")
        self.serve("cut.keras")

    def test_objects_and_files_give_what_predict_gives(self):
        rows = [f"{30 + 7 * i},{'AB'[i % 2]},2024-01-{1 + i:02},{['flat', 'villa', 'hut'][i % 3]}" for i in range(24)]
        self.save("t.csv", "\n".join(["Floor Size,town,day,kind", *rows, ",A,2024-02-01,hut"]))
        model = self.train({"csv": "t.csv", "target": "kind"}, [dense(3, "softmax")], CLASSIFIER)
        table = "Floor Size,town,day\n35.5,B,2024-03-01\n,A,2023-12-24\n80,C,2024-01-05\n"
        wanted = self.written(model, self.save("new.csv", table))
        self.serve(model)
        instances = [
            {"Floor Size": 35.5, "town": "B", "day": "2024-03-01", "id": {"other": [1]}},
            {"day": 20231224, "floor_size": None, "town": " a "},
            {"Floor Size": "80", "town": "C", "day": "2024-01-05", "kind": "hut"},
        ]
        answer = self.answer({"instances": instances})
        self.check(answer["predictions"], wanted)
        self.assertIn("row 3, column 'town': 'C' is not in the training rows", answer["warnings"][-1])
        columns = {
            "Floor Size": [35.5, math.nan, 80],
            "town": list("BAC"),
            "day": ["2024-03-01", "2023-12-24", "2024-01-05"],
        }
        self.check(self.answer({"inputs": columns})["outputs"], wanted)
        as_in_keras = {name: [[cell] for cell in column] for name, column in columns.items()}
        self.check(self.answer({"inputs": as_in_keras})["outputs"], wanted)
        self.check(self.answer(table, Content_Type="text/csv")["predictions"], wanted)
        self.check(self.answer(table.replace(",", ";").encode("utf-16"))["predictions"], wanted)
        self.check(self.answer(**form(table.encode()))["predictions"], wanted)

        classes = ["flat", "hut", "villa"]
        metadata = self.answer(path=MODEL + "/metadata", method="GET")["metadata"]
        self.assertEqual(metadata["targets"], [{"name": "kind", "classes": classes}])
        inputs = metadata["signature_def"]["signature_def"]["labels"]["inputs"]
        self.assertEqual([info["dtype"] for info in inputs.values()], ["DT_DOUBLE", "DT_STRING", "DT_STRING"])
        for labelled in (
            self.answer({"instances": instances, "signature_name": "labels"}),
            self.answer(table, PREDICT + "?signature_name=labels"),
        ):
            self.assertEqual([row["label"] for row in labelled["predictions"]], [classes[i] for i in wanted.argmax(1)])

        self.rejects({"Floor Size": 1, "twon": "A", "day": None}, "lacks the column 'town'. Did you mean 'twon'")
        self.rejects(instances[0] | {"Floor Size": [1, 2]}, "column 'Floor Size': expected a number")
        self.rejects({"Floor Size": 1, "day": None, "kind": "hut"}, "lacks the column 'town'. Write null")
        self.check_error(self.send("""{"instances": [{'town': 1}]}"""), 400, """at the end of '{"instances": [{''""")
        self.rejects([0.5] * 5, "an object with the columns 'Floor Size', 'town', 'day'")
        reply = self.send({"instances": [instances[0], instances[0] | {"Floor Size": "big"}]})
        self.check_error(reply, 400, "row 2, column 'Floor Size': 'big' is not a number")

    def test_each_row_is_spelled_by_itself(self):
        rows = "".join(f"{i},5;{13 + i}/01/2024;{i}\n" for i in range(10))
        self.serve_encoding("x;day;y\n" + rows, standardize=False)
        day = "13/01/2024"
        cells = [1.234, "1,234", "2.5", "1.234", 1234.5, -1.5e-7, True]
        found = self.ask(*({"x": x, "day": day} for x in cells))
        self.assertEqual(
            [np.float32(row[0]) for row in found], list(np.float32([1.234, 1.234, 2.5, 1234, 1234.5, -1.5e-7, 1]))
        )
        days = [
            row[1] for row in self.ask(*({"x": 1, "day": day} for day in ("01/25/2024", "01/02/2024", "2024-02-01")))
        ]
        self.assertTrue(days[0] < days[1] == days[2], days)

    def test_a_column_of_whole_numbers_has_the_marks_of_its_table(self):
        self.serve_encoding("x;n;y\n" + "".join(f"{i},5;{i * i};{i}\n" for i in range(10)), standardize=False)
        found = self.ask(*({"x": 1, "n": n} for n in ("3.504", ["3.504"], ["2.5"], "3,500", 3.125)))
        self.assertEqual([row[1] for row in found], [3504, 3504, 2.5, 3.5, 3.125])

    def test_ignored_columns_take_no_more_memory_than_their_json(self):
        ignored, used = {f"c{i}": [0] * 10_000 for i in range(150)}, {"x": list(range(10_000))}
        peaks = []
        for request in ({"inputs": used, "beside": ignored}, {"inputs": ignored | used}):
            self.serve_encoding("x,y\n1.5,1\n2.5,3\n0.5,2\n", standardize=False)
            self.assertEqual(self.answer(request)["outputs"], [[x] for x in used["x"]])
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.server.pid}/status").read_text())[1]))
        # A name and a pointer for each cell would be 36 MB. A sanitizer keeps freed memory.
        if not is_sanitized():
            self.assertLess(peaks[1] - peaks[0], 15_000)

    def test_true_and_1_find_yes(self):
        self.serve_encoding("a,b,c,y\n" + "No,False,F,1\nYes,True,M,2\n" * 3)
        found = self.ask({"a": True, "b": 0, "c": "M"}, {"a": 0, "b": 1, "c": False})
        self.assertEqual(found, [[0, 1, 1, 0, 0, 1], [1, 0, 0, 1, 0, 0]])

    def test_numbers_find_their_categories(self):
        names = ["007", "1.50", "9007199254740992", "9007199254740993", "123456789012345678901"]
        self.serve_encoding("c,y\n" + "".join(f"{name},{i}\n" for i, name in enumerate(names * 2)), categorical="c")
        wanted = self.ask(*({"c": name} for name in names))
        self.assertEqual(np.sum(wanted, 0).tolist(), [1] * 5)
        self.assertEqual(self.ask(7, 1.5, 2**53, 2**53 + 1, 123456789012345678901), wanted)

    def test_a_series_is_one_instance(self):
        first = datetime.date(2024, 1, 1)
        rows = [
            {"shop": shop, "day": str(first + datetime.timedelta(i)), "sold": base + i * i % 7}
            for shop, base in (("a", 10), ("b", 20))
            for i in range(12)
        ]
        table = "shop,day,sold\n" + "".join(",".join(map(str, row.values())) + "\n" for row in rows)
        source = {"csv": self.save("t.csv", table), "target": "sold", "group": "shop", "features": ["sold"]}
        model = self.train(source | {"window": {"length": 4, "stride": 3}}, ["Flatten", dense(1)])
        wanted = self.written(model, "t.csv")
        self.serve(model)
        answer = self.answer(table)
        self.check(answer["predictions"], wanted)
        self.assertEqual(
            [answer["windows"][i] for i in (0, -1)],
            [{"shop": "a", "day": "2024-01-04"}, {"shop": "b", "day": "2024-01-12"}],
        )
        columns = {name: [row[name] for row in rows[-5:]] for name in ("day", "sold")}
        self.check(self.ask(rows[:12], rows[:12][::-1], columns | {"shop": "b"}, columns), wanted[[3, 3, 7, 7]])
        self.rejects(rows[0], "last 4 rows, got 1")
        self.rejects(rows, "belong to 2 series")
        self.rejects(columns | {"sold": [1] * 4}, "values, but")


class TextTest(ServerTest):
    def table_of(self, texts):
        return self.save(
            "t.csv", "text,more,x,y\n" + "".join(f"{text},b c,{i * i},{i}\n" for i, text in enumerate(texts))
        )

    def test_a_tokenizer_gets_texts_pairs_and_ids(self):
        Tiny("bert", labels=3, positions=14).write(self.folder / "tiny")
        wanted = self.written("tiny", self.table_of(TEXTS))
        pairs = self.written("tiny", "{csv: t.csv, text: [text, more]}")
        self.serve("tiny")
        self.check(self.ask(*TEXTS), wanted)
        self.check(self.ask(*([text, "b c"] for text in TEXTS)), pairs)
        self.check(self.ask({"text": TEXTS[0]}, [TEXTS[0]], b64(TEXTS[0].encode()), ids_of(TEXTS[0])), wanted[[0] * 4])
        self.check(self.answer(TEXTS[0] + "\r\n", Content_Type="text/plain")["predictions"], wanted[:1])
        self.check(self.answer((self.folder / "t.csv").read_bytes(), Content_Type="text/csv")["predictions"], wanted)
        self.check(self.answer(**form((self.folder / "t.csv").read_bytes()))["predictions"], wanted)
        self.check_error(self.send("two\nlines"), 400, "a text needs the Content-Type text/plain")
        self.check_error(self.send("no JSON"), 400, "not valid JSON")
        for instance in (5, None, ["a", "b", "c"]):
            self.rejects(instance, "expected a text")
        self.rejects([1, 10**6], "instance 1: ")
        self.rejects([1] * 15, "")

    def test_a_request_is_no_text_whatever_its_first_key(self):
        count = {"TextVectorization": {"vocabulary": list("ab"), "output_mode": "count"}}
        self.serve(self.untrained([count, {"ops.Sum": {"axis": 1}}], input={"shape": [None], "dtype": "int32"}))
        for first in (7, {"a": [1, "]}"]}, 'a "}\\'):
            for key, answer in [("instances", "predictions"), ("inputs", "outputs")]:
                body = json.dumps({"id": first, key: ["a b", "b"]}, indent=1)
                self.assertEqual(self.answer(body, Content_Type="text/plain"), {answer: [2, 1]})
        self.check_error(self.send('{"id": 7, "instances": ["a"', Content_Type="text/plain"), 400, "not valid JSON")
        for text in ('{"a": {"inputs": 1}}', '{"a": "inputs"}', '{"a": 1} "inputs": 2', '{"a b\\'):
            self.assertEqual(self.answer(text, Content_Type="text/plain")["predictions"], [len(text.split())])

    def test_no_text_is_padded_where_that_would_show(self):
        words = {"TextVectorization": {"vocabulary": list("abc")}}
        ones = {"Embedding": {"input_dim": 5, "output_dim": 1, "embeddings_initializer": "ones"}}
        for last, wanted in [("Identity", [[[1]] * 3, [[1]]]), ({"ops.Sum": {"axis": 1}}, [[3], [1]])]:
            self.serve(self.untrained([words, ones, last], input={"shape": [None], "dtype": "int32"}))
            self.assertEqual(self.ask("a b c", "b"), wanted)

    def test_counts_of_tokens_are_batched_and_stay_in_their_rows(self):
        # All rows at once would be past the limit on the model's working memory.
        options = {"vocabulary": list("abc"), "max_tokens": 100_000, "pad_to_max_tokens": True, "output_mode": "count"}
        total = {"ops.Sum": {"axis": 1}}
        self.serve(self.untrained([{"TextVectorization": options}, total], input={"shape": [None], "dtype": "int32"}))
        self.assertEqual(self.ask(*["a b a", "c"] * 1500), [3, 1] * 1500)
        self.check_error(self.send({"instances": [[100_001], [1]]}), 400, "instance 1: ")
        self.rejects("a " * 600_000, "limit of 1024 KiB", 413)
        hashing = {"Hashing": {"num_bins": 4, "output_mode": "count", "strings": True}}
        self.serve(self.untrained([hashing, total], input={"shape": [1], "dtype": "int32"}))
        self.assertEqual(self.ask("a", "b"), [1, 1])
        self.check_error(self.send({"instances": [[5], [1]]}), 400, "instance 1: ")

    def test_a_text_beside_other_columns(self):
        layers = [
            {"TextVectorization": {"inputs": ["input_0"]}},
            {"Embedding": {"input_dim": 20, "output_dim": 4, "mask_zero": True}},
            {"GlobalAveragePooling1D": {"name": "mean"}},
            {"Concatenate": {"inputs": ["mean", "input_1"]}},
            dense(1),
        ]
        model = self.train({"csv": self.table_of(TEXTS), "text": "text", "features": ["x"], "target": "y"}, layers)
        self.serve(model)
        self.check(
            self.ask(*({"x": i * i, "text": text or None} for i, text in enumerate(TEXTS))),
            self.written(model, "t.csv"),
        )
        self.rejects("a b", "an object with the columns 'text', 'x'")


class PictureTest(ServerTest):
    def test_files_and_arrays(self):
        self.serve(self.untrained([{"AveragePooling2D": {"pool_size": 2}}], input={"shape": [2, 2, 3]}))
        pixels = RANDOM.integers(256, size=(2, 2, 3))
        wanted, file = [[[pixels.mean((0, 1))]]], png(pixels)
        for_urls, in_lines = base64.urlsafe_b64encode(file).rstrip(b"="), base64.encodebytes(file)
        for instance in (
            pixels.tolist(),
            b64(file),
            {"input": b64(file)},
            {"b64": for_urls.decode()},
            {"b64": in_lines.decode()},
            {"b64": "data:image/png;base64," + b64(file)["b64"]},
        ):
            self.check(self.ask(instance), wanted)
        self.check(self.answer(file, Content_Type="image/png")["predictions"], wanted)
        self.check(self.answer(**form(file, png(np.full((9, 7), 50))))["predictions"], [*wanted, [[[50] * 3]]])
        self.rejects({"b64": "a*b="}, "not valid base64")
        self.rejects(b64(file[:50]), "instance 1: ")
        self.rejects(b64(png(np.zeros((9000, 9000), "u1"), "1")), "limit of 64 million", 413)

    def test_many_small_files_do_not_fill_the_memory(self):
        self.serve(self.untrained(["GlobalAveragePooling2D"], input={"shape": [9000, 9000, 1]}))
        self.rejects(b64(png([[0]])), "its decoded pictures", 413)

    def test_a_table_of_pictures_opens_no_file(self):
        files = [png(RANDOM.integers(256, size=(5, 6, 3))) for _ in range(4)]
        rows = "".join(f"{self.save(f'{i}.png', file)},{i * i},{i}\n" for i, file in enumerate(files))
        source = {"csv": self.save("t.csv", "file,x,y\n" + rows), "image": "file", "features": ["x"], "size": [4, 4]}
        flat = {"Flatten": {"inputs": ["input_0"], "name": "flat"}}
        model = self.train(source | {"target": "y"}, [flat, {"Concatenate": {"inputs": ["flat", "input_1"]}}, dense(1)])
        self.serve(model)
        self.check(
            self.ask(*({"file": b64(file), "x": i * i} for i, file in enumerate(files))), self.written(model, "t.csv")
        )
        self.rejects({"file": "0.png", "x": 1}, """'file': expected a picture's file as {"b64": """)
        pixels = RANDOM.integers(256, size=(4, 4, 3))
        for values in [pixels, pixels * 0.9, pixels * 0]:
            answer = self.answer({"instances": [{"file": values.tolist(), "x": 1}] * 2})
            self.assertEqual(answer.get("warnings", []), [])
        for values in [pixels / 255, pixels / 57 - 2]:
            self.rejects({"file": values.tolist(), "x": 1}, "takes them from 0 to 255")
        self.check_error(self.send("file,x\n0.png,1\n", Content_Type="text/csv"), 400, "Send JSON")


if __name__ == "__main__":
    main()
