"""What a table's columns become, and that a later file is read as the training file was: table_columns.py LAMINA."""

import datetime
import json
import random
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from data_harness import CLASSIFIER, DataTest, dense

from harness import main

VERSION1 = Path(__file__).parent / "fixtures/tables_version1"


def lines(header: str, rows: Iterable[Any]) -> str:
    return "".join(f"{line}\n" for line in [header, *rows])


def day(year: int, month: int, number: int) -> int:
    return (datetime.date(year, month, number) - datetime.date(1970, 1, 1)).days * 86400


class ColumnTest(DataTest):
    def learn(self, content: str, **options: Any) -> None:
        """Trains on a table whose numbers pass unchanged, and leaves what the run said in `said`."""
        source = {"csv": self.save("t.csv", content), "target": "y", "standardize": False, **options}
        # Unstandardized dates would overflow a loss that depends on them.
        layers = [{"Identity": {"name": "seen"}}, "Flatten", {"Rescaling": {"scale": 0}}, dense(1)]
        self.model = self.train(source, layers)
        self.said = self.warnings
        self.cut = f"cut{self.runs}.keras"
        self.save("cut.yaml", json.dumps({"model": {"file": self.model, "output": "seen"}}))
        self.lamina("convert", "cut.yaml", self.cut)

    def seen(self, content: str) -> Any:
        words = ["predict", self.cut, "--x", self.save("new.csv", content), "--output", "x.npy"]
        self.warnings = self.lamina(*words).stderr
        return np.load(self.folder / "x.npy").tolist()

    def check(self, content: str, expected: Any) -> None:
        self.assertEqual(self.seen(content), np.array(expected, "f4").tolist())

    def refuses_later(self, content: str, *causes: str) -> None:
        self.refuses(["predict", self.model, "--x", self.save("new.csv", content), "--output", "y.npy"], *causes)

    def refuses_table(self, content: str, cause: str, **options: Any) -> None:
        source = {"csv": self.save("t.csv", content), "target": "y", **options}
        self.refuses(["check", self.config(source, ["Flatten", dense(1)])], cause)


class Spellings(ColumnTest):
    def test_a_row_alone_takes_the_decimal_mark_of_the_training_file(self) -> None:
        self.learn("a\tb\ty\n1.234,5\t7\t0\n12.000\t900\t1\n")
        self.check("a\tb\n12.000\t1.500\n", [[12000, 1500]])
        self.check("a,b\n12.000,1\n", [[12000, 1]])
        self.learn('a,y\n"1,234.5",0\n"12,000",1\n')
        self.check('a\n"12,000"\n', [[12000]])

    def test_a_later_file_that_shows_its_own_decimal_mark_wins(self) -> None:
        self.learn("a;b;y\n1.234,5;0,5;0\n", decimal=",")
        self.check("a;b\n12.000;1\n2.5;1\n", [[12, 1], [2.5, 1]])
        self.check("a;b\n12.000;0.5\n", [[12, 0.5]])
        self.check("a;b;version\n12.000;1;0.5\n", [[12000, 1]])

    def test_columns_of_one_file_keep_different_decimal_marks(self) -> None:
        self.learn("a;b;y\n1.234,5;0.5;0\n")
        self.check("a;b\n12.000;0.5\n", [[12000, 0.5]])

    def test_another_unit_than_in_training_is_refused(self) -> None:
        self.learn("rate,price,count,y\n12%,$5,3,0\n")
        self.check("rate,price,count\n50%,7,4\n0,$7,4\n", [[0.5, 7, 4], [0, 7, 4]])
        for row, cell in [("12,$5,3", "12"), ("12%,5 €,3", "5 €"), ("12%,$5,3%", "3%")]:
            self.refuses_later(f"rate,price,count\n{row}\n", "new.csv:2: row 2", f"'{cell}' has another unit")

    def test_many_numbers_with_one_word_behind_them_are_numbers(self) -> None:
        self.learn(lines("mass,y", (f"{i}.5 kg,0" for i in range(30))))
        self.check("mass\n70.25 kg\n3\n", [[70.25], [3]])
        self.refuses_later("mass\n3 lb\n", "'3 lb' is not a number")

    def test_many_times_of_day_are_hours(self) -> None:
        self.learn(lines("start,y", (f"{i // 2:02}:{i % 2 * 30:02},0" for i in range(30))))
        self.check("start\n14:30\n2:15 PM\n12:00:36 am\n", [[14.5], [14.25], [0.01]])
        for cell in "14", "25:00", "10:30-11:00":
            self.refuses_later(f"start\n{cell}\n", f"'{cell}' is not a time")

    def numbers_as_target(self, values: Iterable[Any], **options: Any) -> Any:
        rows = (f"{i % 2},{value}" for i, value in enumerate(values))
        return {"csv": self.save("t.csv", lines("a,y", rows)), "target": "y", **options}

    def test_a_target_that_float32_rounds_is_refused(self) -> None:
        # Near 2³⁰, float32 has every 128th whole number, so it rounds by about 128 / √12 = 37.
        model = self.train(self.numbers_as_target(2**30 + 1001 * i for i in range(30)), [dense(1)])
        self.assertNotIn("float32", self.warnings)
        for step, options in (1, {}), (101, {}), (1001, {"window": {"length": 1}}):
            source = self.numbers_as_target((2**30 + step * i for i in range(30)), **options)
            for layers in [["Flatten", dense(1)], *([] if options else [{"file": model}])]:
                words = ["train", self.config(source, layers), "--output", "refused"]
                advice = f"Subtract a base such as {2**30} from"
                self.refuses(words, "t.csv:1: the target 'y' varies", "float32", advice)
                self.assertFalse((self.folder / "refused").exists())
        self.assertEqual(len(self.predictions(model, "t.csv")), 31)
        self.assertIn("loss", self.scores(model, "t.csv"))

    def test_large_numbers_may_name_classes(self) -> None:
        source = self.numbers_as_target([2**30 + 1, 2**30 + 201] * 15)
        model = self.train(source, [dense(2, "softmax")], CLASSIFIER)
        self.assertIn(self.predictions(model, "t.csv", "--labels")[1], [[str(2**30 + 1)], [str(2**30 + 201)]])

    def test_columns_that_features_does_not_list_are_shown_as_left_out(self) -> None:
        self.learn(lines("id,a,b,c,y", (f"{i},{i % 3},1,2,{i % 2}" for i in range(30))), features="a", drop="c")
        columns = json.loads(self.lamina("summary", self.model, "--json").stdout)["columns"]
        uses = [("y", "target"), ("a", "input"), ("c", "left out"), ("id", "left out"), ("b", "left out")]
        self.assertEqual([(column["name"], column["use"]) for column in columns], uses)
        report = (self.folder / self.model).with_name("report.html").read_text()
        self.assertIn('<th>id</th><td class="words">left out', report)

    def test_a_run_resumes_when_only_unlisted_columns_have_changed(self) -> None:
        def source(header: str) -> Any:
            rows = (f"{i % 3},{i}" + ",1" * (header.count(",") - 1) for i in range(30))
            return {"csv": self.save("t.csv", lines(header, rows)), "target": "y", "features": "a"}

        whole = self.bits(self.train(source("a,y"), [dense(1)], epochs=2))
        for before, now in ("a,y,b", "a,y,c"), ("a,y", "a,y,b"):
            model = self.train(source(before), [dense(1)], epochs=1)
            self.lamina("train", self.config(source(now), [dense(1)], epochs=2), f"--output=run{self.runs}", "--resume")
            self.assertEqual(self.bits(model), whole)

    def test_a_row_alone_takes_the_order_of_day_and_month_of_the_training_file(self) -> None:
        self.learn("a,b,y\n31/01/2024,01/02/2024,0\n")
        self.check("a,b\n01/03/2024,02/03/2024\n", [[day(2024, 3, 1), day(2024, 3, 2)]])
        self.check("a,b\n01/31/2024,02/03/2024\n", [[day(2024, 1, 31), day(2024, 2, 3)]])

    def test_dates_between_dots_have_their_day_first_unless_something_says_otherwise(self) -> None:
        for content, options, expected in [
            ("1/31/1990", {}, day(1990, 1, 3)),
            ("01.31.1990", {}, day(1990, 3, 1)),
            ("1990-01-31", {"day_first": False}, day(1990, 3, 1)),
        ]:
            self.learn(f"a,y\n{content},0\n", **options)
            self.check("a\n03.01.1990\n", [[expected]])

    def test_years_of_two_digits_take_the_century_that_keeps_the_column_together(self) -> None:
        for training, cell, year in [
            (["1/31/55", "1/31/85"], "1/31/55", 1955),
            (["1/31/99", "1/31/24"], "1/31/31", 2031),
            (["1/31/24", "1/31/54"], "1/31/54", 2054),
            (["1/31/25", "1/31/60", "1/31/85", "1/31/01"], "1/31/25", 2025),
            (["1950-03-15", "1999-12-30"], "1/31/65", 1965),
            (["1850-03-15", "1/31/70"], "1/31/70", 1870),
        ]:
            self.learn(lines("a,y", (f"{date},0" for date in training)))
            self.check(f"a\n{cell}\n", [[day(year, 1, 31)]])

    def test_the_basic_form_of_iso_8601_is_a_date(self) -> None:
        self.learn("a,y\n20141001T000000,0\n")
        self.check("a\n20240128\n20240128T1230Z\n", [[day(2024, 1, 28)], [day(2024, 1, 28) + 45000]])
        self.learn("a,y\n20240130,0\n20240201,0\n", standardize=True)
        self.check("a\n20240131\n2024-02-03\n", [[0], [3]])

    def test_each_row_of_a_random_table_is_encoded_alike_alone_and_among_the_others(self) -> None:
        for seed in range(4):
            draw = random.Random(seed)
            marks = str.maketrans(",.", draw.choice([",.", ".,"]))
            form = draw.choice(["%d/%m/%y", "%m/%d/%y"])
            rows = [["1,234.5".translate(marks), datetime.date(1950, 1, 31).strftime(form), "NA", "5%"]]
            for _ in range(4):
                date = datetime.date(draw.randrange(1950, 1990), draw.randrange(1, 13), draw.randrange(1, 13))
                amount = f"{draw.randrange(1000, 99999):,}".translate(marks)
                rows.append([amount, date.strftime(form), draw.choice(["NA", "EU", ""]), draw.choice(["7%", ""])])
            header = "amount;born;region;rate"
            self.learn(lines(header + ";y", (";".join([*row, "1"]) for row in rows)), standardize=True)
            together = self.seen(lines(header, map(";".join, rows)))
            self.assertEqual([self.seen(lines(header, [";".join(row)]))[0] for row in rows], together, seed)


class Gaps(ColumnTest):
    TABLE = "n,region,full,y\n1,NA,0,0\n,None,0,0\n5,,0,0\n3,EU,0,0\n99,XX,0,\n"

    def test_by_default_gaps_are_filled_and_flagged_and_a_row_without_its_target_is_left_out(self) -> None:
        self.learn(self.TABLE)
        self.assertIn("row 6 lacks the target, so it is left out", self.said)
        self.assertIn("row 3 and 1 more lack an input (2 missing values in 'n' and 'region')", self.said)
        # n and its flag; EU, NA, None and missing; full.
        self.check(
            "n,region,full\n2,NA,1\nNA,None,1\n2,,\n2,N/A,1\n",
            [[2, 0, 0, 1, 0, 0, 1], [3, 1, 0, 0, 1, 0, 1], [2, 0, 0, 0, 0, 1, 0], [2, 0, 0, 0, 0, 1, 1]],
        )

    def test_mean_adds_no_flags_and_error_refuses(self) -> None:
        self.learn(self.TABLE, missing="mean")
        self.check("n,region,full\n,,1\n2,NA,1\n", [[3, 0, 0, 0, 1], [2, 0, 1, 0, 1]])
        self.refuses_table(self.TABLE, "row 3, column 'n': the value is missing", missing="error")

    def test_na_among_the_numbers_of_classes_is_no_class(self) -> None:
        source = {"csv": self.save("t.csv", "a,y\n1,0\n2,NA\n3,1\n"), "target": "y", "categorical": "y"}
        model = self.train(source, [dense(2, "softmax")], CLASSIFIER)
        self.assertEqual(self.predictions(model, "t.csv")[0], ["0", "1"])

    def test_na_beside_a_positive_class_must_be_explained(self) -> None:
        self.refuses_table("a,y\n1,yes\n2,NA\n3,no\n", "may be a class or a missing value", positive="yes")
        self.learn("a,y\n1,yes\n2,NA\n3,no\n", positive="yes", na=["NA"])
        self.assertIn("row 3 lacks the target", self.said)

    def test_an_empty_line_in_a_series_of_one_column_is_a_missing_step(self) -> None:
        self.learn("y\n1\n\n3\n2\n\n", window={"length": 2})
        self.check("y\n5\n\n7\n", [[[5, 0], [2, 1]], [[2, 1], [7, 0]]])

    def test_predict_answers_each_row_that_has_its_separators(self) -> None:
        self.learn("a,b,y\n1,2,0\n3,6,0\n")
        self.check("a,b\n1,1\n,\n\n3,0\n,\n\n", [[1, 1], [2, 4], [3, 0], [2, 4]])
        self.learn("a,y\n1,0\n3,0\n")
        self.check('a\n1\n\n3\n""\n\n', [[1], [2], [3], [2]])

    def test_na_and_positive_match_as_typed_or_by_value(self) -> None:
        self.save("t.csv", "a,v\n1,1.1\n-999.0,1.10\n-99.90,1.5\n3,1.1\nNULL,1.1\n")
        for na, positive, name in [("-999.0, -99.90", "1.10", "1.10"), ("-999, -99.9", "1.50", "1.5")]:
            self.runs += 1
            self.save(
                "net.yaml",
                "model: {layers: [Identity: {name: seen}, Dense: {units: 1, activation: sigmoid}]}\n"
                "compile: {optimizer: sgd, loss: binary_crossentropy}\n"
                f"data: {{train: {{csv: t.csv, target: v, na: [{na}, NULL], positive: {positive}}}}}\n",
            )
            self.lamina("train", "net.yaml", "--output", f"run{self.runs}")
            model = f"run{self.runs}/model.keras"
            self.assertEqual(self.predictions(model, "t.csv")[0], [name])
            self.assertEqual(self.inputs_of(model, "t.csv").tolist(), [[-1, 0], [0, 1], [0, 1], [1, 0], [0, 1]])


class Ids(ColumnTest):
    def test_a_column_that_numbers_or_names_the_rows_is_no_input(self) -> None:
        for name, cells in [
            ("Unnamed: 0", [str(i) for i in range(20)]),
            ("n", [str(i + 1 + i // 7) for i in range(20)]),
            ("Customer No", [str(1000 + i * 7 % 20) for i in range(20)]),
            ("account", [f"{i * 7 % 20:05}" for i in range(20)]),
            ("email", [f"person{i}@example.org" for i in range(20)]),
        ]:
            with self.subTest(name):
                self.learn(lines(f"{name},a,y", (f"{cell},{i % 3},0" for i, cell in enumerate(cells))))
                self.assertIn(f"the column '{name}' is left out", self.said)
                self.check("a\n2\n", [[2]])

    def test_other_columns_with_a_new_value_in_each_row_are_inputs(self) -> None:
        rows = (f"{i * 7 % 30 + 100},{1990 + i},2024-01-{i + 1:02},word {i},0" for i in range(30))
        self.learn(lines("price,year,id,remark,y", rows))
        self.check("price,year,id,remark\n1,2,1970-01-02,new words\n", [[1, 2, 86400, 1]])
        for count, options in [(19, {}), (20, {"features": ["id", "a"]})]:
            self.learn(lines("id,a,y", (f"{i},1,0" for i in range(count))), **options)
            self.check("id,a\n7,1\n", [[7, 1]])
        self.learn(lines("id,y", (f"{i},0" for i in range(20))))
        self.check("id\n7\n", [[7]])

    def test_rare_ones_of_many_categories_share_a_slot_and_are_not_stored(self) -> None:
        people = [f"person{i % 30}" for i in range(120)] + ["often"] * 5
        self.learn(lines("who,y", (f"{person},0" for person in people)))
        self.assertIn("30 are in fewer than 5 training rows", self.said)
        self.check("who\noften\nperson3\nstranger\n", [[1, 0], [0, 1], [0, 1]])
        for file in (self.folder / self.model).parent.iterdir():
            self.assertNotIn(b"person", file.read_bytes(), file)

    def test_training_on_keeps_the_encoding_although_the_new_file_would_get_another(self) -> None:
        self.learn(lines("id,a,y", (f"{i},{i % 3 or ''},0" for i in range(20))))
        few = {"csv": self.save("few.csv", "id,a,y\n1,4,0\n2,8,0\n"), "target": "y", "standardize": False}
        model = self.train(few, {"file": self.model})
        self.assertNotIn("new encoding", self.warnings)
        self.assertEqual(self.inputs_of(model, "few.csv").tolist(), [[4, 0], [8, 0]])

    def test_large_ids_reach_a_lookup_with_all_their_digits(self) -> None:
        layers = ["IntegerLookup", {"Identity": {"name": "seen"}}, {"Embedding": {"input_dim": 5, "output_dim": 1}}]
        layers += ["Flatten", dense(1)]
        declared = {"input": {"shape": [1], "dtype": "int64"}, "layers": layers}
        source = {"csv": "t.csv", "target": "y", "standardize": False}
        for first, model in [(10**8, declared), (10**8, layers), (2**62, layers)]:
            self.save("t.csv", lines("user,y", (f"{first + i},0" for i in [1, 1, 1, 2, 2, 3])))
            trained = self.train(source, model)
            self.save("new.csv", lines("user", (first + i for i in [3, 2, 1, 4])))
            self.assertEqual(self.inputs_of(trained, "new.csv").ravel().tolist(), [3, 2, 1, 0])
        for cell, cause in [('""', "no mean can stand in"), ("1.5", "whole numbers"), ("4.6E+18", "all their digits")]:
            self.refuses(["predict", trained, "--x", self.save("n.csv", f"user\n{cell}\n"), "--output", "y.npy"], cause)
        self.refuses(["check", self.config(source, {**declared, "input": {"shape": [1]}})], "row 2", "`dtype: int64`")

    def test_a_one_hot_lookup_adapts_to_large_ids(self) -> None:
        self.save("t.csv", lines("user,y", (f"{10**8 + i},0" for i in [1, 1, 2])))
        layers = [{"IntegerLookup": {"output_mode": "one_hot"}}, {"Identity": {"name": "seen"}}, dense(1)]
        model = self.train({"csv": "t.csv", "target": "y", "standardize": False}, layers)
        self.assertEqual(self.inputs_of(model, "t.csv").tolist(), [[0, 1, 0], [0, 1, 0], [0, 0, 1]])

    def test_signed_numbers_come_back_as_they_were(self) -> None:
        cells = ["+41790000", "-1,5", "-ve", "-2+3", "=A1"]
        self.learn(lines("phone;a;y", (f"{cell};1;0" for cell in cells)), drop="phone")
        kept = [row[0] for row in self.predictions(self.model, "t.csv", "--keep", "phone")[1:]]
        self.assertEqual(kept, [*cells[:3], "'-2+3", "'=A1"])


class Shapes(ColumnTest):
    def test_without_a_header_columns_go_by_their_numbers(self) -> None:
        self.learn("6,148,1\n3,85,0\n1,2,3\n", target=1)
        self.check("6,148,1\n3,85,0\n", [[148, 1], [85, 0]])
        self.check("0,1\n", [[0, 1]])
        self.refuses_later("7,6,148,1\n", "has 4 columns and no header, but the training data had 3")
        self.learn("M;0,5;1\nF;1,5;2\nM;2,5;3\n", target=3)
        self.check("F;0,5\n", [[1, 0, 0.5]])
        for target in ["label", -1, 0]:
            self.refuses_table("6,148,1\n3,-1,0\n", "its columns go by their numbers, 1 to 3", target=target)

    def test_a_row_of_numbers_can_be_a_header(self) -> None:
        for header, options in [
            ("0,1,2", {"target": 2}),
            ("2019,2020,2021", {"target": 2021}),
            ("9,8,1", {"target": 1, "header": True}),
        ]:
            self.learn(f"{header}\n5,6,7\n", **options)
            self.check(f"{header}\n3,4,7\n", [[3, 4]])
        self.learn("0,1,2\n5,6,7\n", target=3, header=False)
        self.check("0,1,2\n", [[0, 1]])

    def test_no_row_vanishes_into_a_quote(self) -> None:
        self.learn("a,y\n1,0\n")
        rows = 'text\ta\ngood\t1\n"great plot\t2\nbad\t3\non my 15"\t4\n"quoted"\t5\n'
        self.check(rows, [[1], [2], [3], [4], [5]])
        self.check('text\ta\n"never closed\t1\nbad\t2\n', [[1], [2]])
        self.refuses_later(rows.replace("\t", ","), "new.csv:3: '\"great plot' opens a quote that would swallow")
        for quoted in ['text\ta\n"two\nlines"\t1\n', 'text\ta\n"a\tb\nc"\t1\n', 'a,text\n1,"Flat\n12, Main St"\n']:
            self.check(quoted, [[1]])

    def test_cells_under_columns_without_a_name_are_left_out(self) -> None:
        self.learn("a,,y,,\n1,,0,,\n2,9,0,spilled,\n")
        for note in ["t.csv:3: row 3 has cells under no column's name", "column 2 is left out"]:
            self.assertIn(note, self.said)
        self.check("a\n2\n", [[2]])

    def test_a_row_of_totals_is_refused_although_its_gaps_could_be_filled(self) -> None:
        self.refuses_table("town,a,y\nAix,1,2\nBern,5,3\nTotal,,5\n", "row 4, column 'y': this is the total")
        self.learn("brand,y\nShell,2\nEsso,3\nTotal,4\n")

    def test_numbers_among_many_codes_are_categories(self) -> None:
        self.learn("ticket,y\n113803,0\nA/5 21171,0\n373450,0\nPC 17599,0\n113803,0\n")
        self.check("ticket\n373450\n", [[0, 1, 0, 0]])
        for stray in ["unknown", "<5", "5 kg"]:
            self.refuses_table(lines("a,y", (f"{a},0" for a in [1, 2, stray, 4, stray])), f"'{stray}' is not a number")

    def test_the_columns_that_text_leaves_out_are_named(self) -> None:
        self.save("t.csv", "id,name,price,size,y\n1,nice flat,10,1,0\n2,small room,20,2,1\n")
        source = {"csv": "t.csv", "target": "y", "text": "name", "drop": "id"}
        words = {"output_mode": "multi_hot", "name": "words"}
        self.train(source, [{"TextVectorization": words}, dense(1)])
        self.assertRegex(self.warnings, "the columns 'price' and 'size' are left out.*`features`")
        layers = [{"TextVectorization": {**words, "inputs": ["input_0"]}}]
        layers += [{"Concatenate": {"inputs": ["words", "input_1"]}}]
        self.refuses(["check", self.config(source, [*layers, dense(1)])], "reads 'input_1'", "`features`")


class Times(ColumnTest):
    def learn_series(self, name: str, times: Iterable[Any], **window: int) -> None:
        rows = (f"{time},{i}" for i, time in enumerate(times))
        self.learn(lines(f"{name},y", rows), window={"length": 2, **window})

    def test_a_later_file_is_put_in_the_order_of_its_dates_under_any_name(self) -> None:
        self.learn_series("date", (f"2024-01-0{i}" for i in range(1, 7)))
        self.check("day,y\n2024-02-02,2\n2024-02-01,1\n", [[[1], [2]]])
        self.refuses_later("y\n2\n1\n", "no column 'date'", "`time: COLUMN`")
        self.save("new.csv", "n,y\n9,2\n8,1\n")
        self.lamina("predict", self.cut, "--x", "{csv: new.csv, time: n}", "--output", "x.npy")
        self.assertEqual(np.load(self.folder / "x.npy").tolist(), [[[1], [2]]])

    def test_compact_dates_and_years_order_a_series(self) -> None:
        for name, times in [("when", range(20240106, 20240100, -1)), ("Year", range(2006, 2000, -1))]:
            self.learn_series(name, times)
            self.check(f"{name},y\n{times[0]},2\n{times[1]},1\n", [[[1], [2]]])

    def test_an_unknown_column_that_falls_like_time_is_refused(self) -> None:
        for cell in ["{}", "2024-W0{}"]:
            table = lines("when,y", (f"{cell.format(i)},1" for i in range(6, 0, -1)))
            self.refuses_table(table, "as time does when the newest row is first", window={"length": 2})

    def test_a_short_request_takes_the_order_of_day_and_month_of_the_series(self) -> None:
        self.learn_series("date", ["10/01/2024", "11/01/2024", "12/01/2024", "01/02/2024"])
        self.check("date,y\n01/03/2024,2\n02/02/2024,1\n", [[[1], [2]]])

    def test_predict_forecasts_from_the_newest_row_whatever_the_stride(self) -> None:
        self.learn_series("step", range(9), stride=3)
        self.check(lines("step,y", (f"{i},{i}" for i in range(6))), [[[0], [1]], [[3], [4]], [[4], [5]]])
        self.check(lines("step,y", (f"{i},{i}" for i in range(5))), [[[0], [1]], [[3], [4]]])

    def test_times_that_repeat_are_refused_but_for_the_end_of_daylight_saving(self) -> None:
        for times in [["01:00", "02:00", "02:00", "03:00"], ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]]:
            self.learn_series("time", (f"2024-10-27 {time}" for time in times))
            self.assertEqual(self.said, "")
        for times in [
            [f"2024-10-0{i // 2 + 1}" for i in range(8)],
            [f"2024-10-27 0{i // 2}:00" for i in range(8)],
            [f"2024-10-27 {hour}:00" for hour in [11, 12, 12, 13]],
        ]:
            table = lines("time,y", (f"{time},1" for time in times))
            self.refuses_table(table, "repeats, so the table seems to hold several series", window={"length": 2})

    def test_a_later_file_needs_the_step_of_time_that_the_model_knows(self) -> None:
        self.learn_series("time", (f"2024-01-01 0{i}:00" for i in range(6)))
        days = lines("time,y", (f"2024-02-0{i},{i}" for i in range(1, 4)))
        self.refuses_later(days, "the step of time is 1 d, but the model was trained on steps of 1 h")
        self.learn_series("year", range(2000, 2006))
        self.refuses_later("year,y\n2010,1\n2015,2\n2020,3\n", "is 5, but the model was trained on steps of 1.")

    def test_weekends_and_short_months_are_no_other_step(self) -> None:
        self.learn_series("date", (f"2024-01-{day:02}" for day in [2, 3, 4, 5, 8, 9, 10]))
        self.check("date,y\n2024-01-12,1\n2024-01-15,2\n", [[[1], [2]]])
        self.check("date,y\n2024-01-11,1\n2024-01-12,2\n2024-01-15,3\n", [[[1], [2]], [[2], [3]]])
        self.learn_series("date", (f"01/{month:02}/{year}" for year in [2021, 2022] for month in range(1, 13)))
        self.check("date,y\n01/01/2023,1\n01/02/2023,2\n01/03/2023,3\n", [[[1], [2]], [[2], [3]]])

    def test_a_wrong_window_is_named(self) -> None:
        self.refuses_table("y\n1\n", "'window': its 'horizon'", window={"length": 2, "horizon": "soon"})


class Version1(DataTest):
    """The first release wrote each model, and its predictions for the table beside it. Never write these anew."""

    def test_models_of_the_first_release_predict_as_they_did(self) -> None:
        shutil.copytree(VERSION1, self.folder, dirs_exist_ok=True)
        for name in ["cells", "series", "ids"]:
            with self.subTest(name):
                found = np.array(self.predictions(f"{name}.keras", f"{name}.csv")[1:], float)
                expected = np.loadtxt(VERSION1 / f"{name}.predicted.csv", skiprows=1, ndmin=2)
                np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


if __name__ == "__main__":
    main()
