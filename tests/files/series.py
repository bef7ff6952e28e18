"""Several horizons, several series in one file, and the dates of forecasts: series.py PROGRAM."""

import json
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from data_harness import DataTest, dense

from harness import Json, main

STILL = {"optimizer": {"SGD": {"learning_rate": 1e-20}}, "loss": "mae"}


def zeros(units: int) -> Json:
    return ["Flatten", {"Dense": {"units": units, "kernel_initializer": "zeros"}}]


def table(header: str, rows: Iterable[Iterable[Any]]) -> str:
    return "\n".join([header, *(",".join(f'"{cell}"' for cell in row) for row in rows), ""])


def day(number: int) -> date:
    return date(2024, 1, 1) + timedelta(number)


class SeriesTest(DataTest):
    def source(
        self, header: str, rows: Iterable[Iterable[Any]], length: int = 2, horizon: Json = 1, **more: Any
    ) -> Json:
        self.save("s.csv", table(header, rows))
        window = {"length": length, "horizon": horizon}
        return {"csv": "s.csv", "target": "y", "standardize": False, "window": window, **more}

    def mean_targets(self, source: Json, units: int = 1, **fit: Any) -> tuple[float, float]:
        """Of training and of validation, as the errors of a model that stays at zero."""
        logs = self.last_logs(self.train(source, zeros(units), STILL, **fit))
        return round(logs["loss"], 2), round(logs.get("val_loss", 0), 2)

    def refuses_source(self, source: Json, *causes: str, units: int = 1, **fit: Any) -> None:
        self.refuses(["check", self.config(source, zeros(units), **fit)], *causes)


class Horizons(SeriesTest):
    def counting(self, count: int, horizon: Json, **more: Any) -> Json:
        return self.source("date,y", ([day(i), i] for i in range(count)), horizon=horizon, **more)

    def test_each_unit_gets_its_horizon_in_the_order_given(self) -> None:
        # The last value plus these biases is right only if the targets are in that order.
        kernel = {"kernel_initializer": "ones", "use_bias": False}
        layers = [{"Cropping1D": {"cropping": [1, 0]}}, "Flatten", {"Dense": {"units": 3, **kernel}}]
        model = self.train(
            self.counting(12, [4, 1, 2]), [*layers, {"Rescaling": {"scale": 1, "offset": [4, 1, 2]}}], STILL
        )
        self.assertEqual(self.last_logs(model)["loss"], 0)
        rows = self.predictions(model, "s.csv")
        self.assertEqual(rows[0], ["date", "horizon", "y"])
        self.assertEqual(rows[1:], [[str(day(i + h)), str(h), str(i + h)] for i in range(1, 12) for h in (4, 1, 2)])
        self.lamina("predict", model, "--x", "s.csv", "--output", "y.npy")
        self.assertEqual(np.load(self.folder / "y.npy").shape, (11, 3))
        rows = self.predictions(model, "s.csv", "--keep", "date", "--keep", "y")
        self.assertEqual(rows[0], ["date", "y", "forecast_date", "horizon", "predicted_y"])
        self.assertEqual(rows[-1], [str(day(11)), "11", str(day(13)), "2", "13"])

    def test_no_training_target_lies_in_the_validation_rows(self) -> None:
        # Rows 0 to 9 train. Windows end at 1 to 6, and at 11 to 16 or, looking back, at 9 to 16.
        self.assertEqual(self.mean_targets(self.counting(20, [1, 3]), 2, validation_split=0.5), (5.5, 15.5))
        looking = self.counting(20, [1, 3], look_back=True)
        self.assertEqual(self.mean_targets(looking, 2, validation_split=0.5), (5.5, 14.5))

    def test_a_window_that_lacks_any_of_its_targets_is_left_out(self) -> None:
        source = self.source("y", ([i if i != 5 else "NA"] for i in range(9)), 1, [1, 3])
        self.assertEqual(self.mean_targets(source, 2)[0], np.mean([0, 1, 3, 5]) + 2)

    def test_several_targets_are_flat_or_have_an_axis_or_an_output_each(self) -> None:
        source = self.source("y,z", ([i, 100 * i] for i in range(9)), 1, [1, 2], target=["y", "z"])
        twice = [
            {"Permute": {"dims": [2, 1]}},
            {"Dense": {"units": 2, "kernel_initializer": "ones", "use_bias": False}},
        ]
        right = [*twice, {"Rescaling": {"scale": 1, "offset": [[1, 2], [100, 200]], "name": "both"}}]
        apart = [{"ops.GetItem": {"key": [{}, i], "inputs": "both", "name": name}} for i, name in enumerate("yz")]
        for model in [right, [*right, "Flatten"], {"layers": right + apart, "outputs": ["y", "z"]}]:
            for weighs in [False, True]:
                trained = self.train(source | {"weigh_groups": weighs}, model, STILL)
                self.assertEqual(self.last_logs(trained)["loss"], 0)
            rows = self.predictions(trained, "s.csv")
            self.assertEqual([rows[0], *rows[-2:]], [["horizon", "y", "z"], ["1", "9", "900"], ["2", "10", "1000"]])

    def test_targets_are_standardized_at_every_horizon_also_through_a_weights_file(self) -> None:
        rows = [[1e6 + i % 5, i % 4] for i in range(43)]
        for target, means in [(["y"], [1e6 + 2] * 3), (["y", "z"], [1e6 + 2] * 3 + [1.5] * 3)]:
            source = self.source("y,z", rows, 1, [1, 2, 3], target=target, standardize=True)
            self.lamina("convert", self.train(source, zeros(len(means)), STILL), "w.weights.h5", "--force")
            model = self.train(source, {"layers": zeros(len(means)), "weights": "w.weights.h5"}, STILL)
            self.lamina("predict", model, "--x", "s.csv", "--output", "y.npy")
            np.testing.assert_allclose(np.load(self.folder / "y.npy")[0], means, rtol=1e-6)

    def test_classes_are_forecast_at_each_horizon(self) -> None:
        for names, head, loss in [
            (["dry", "wet"], [dense(2, "sigmoid")], "binary_crossentropy"),
            (["a", "b", "c"], [dense(6), {"Reshape": {"target_shape": [2, 3]}}, "Softmax"], "categorical_crossentropy"),
        ]:
            source = self.source("y", ([names[i % len(names)]] for i in range(60)), 1, [1, 2])
            compile = {"optimizer": {"Adam": {"learning_rate": 0.1}}, "loss": loss}
            rows = self.predictions(self.train(source, ["Flatten", *head], compile, epochs=5), "s.csv", "--labels")
            self.assertEqual(rows[1:], [[str(h), names[(i + h) % len(names)]] for i in range(60) for h in (1, 2)])

    def test_wrong_horizons_are_refused(self) -> None:
        for horizon, cause in [([], "at least one"), ([1, 1], "twice"), ([1, -2], "'horizon'"), ([1, 9], "spans 11")]:
            self.refuses_source(self.counting(9, horizon), cause, units=2)
        self.refuses_source(self.counting(9, [1, 2]), "2 horizons, so the model's output needs 2 units")
        self.refuses_source(self.counting(20, [1, 5]), "`look_back: true`", units=2, validation_split=0.2)
        short = self.counting(20, [1, 5], look_back=True)
        self.refuses_source(short, "targets span 5 rows, and the 4 rows", units=2, validation_split=0.2)

    def test_a_window_without_a_length_holds_two_seasons(self) -> None:
        hours = [[datetime(2024, 1, 1) + timedelta(hours=i), i % 5] for i in range(300)]
        for header, rows, length in [("date,y", hours, 49), ("y", ([int(i % 13 == 0)] for i in range(300)), 27)]:
            source = self.source(header, rows) | {"window": {}}
            model = self.train(source, zeros(1), validation=source)
            self.assertEqual(self.config_of(model)["config"]["layers"][0]["config"]["batch_shape"], [None, length, 1])
            self.save("s.csv", table(header, hours[:60] if header != "y" else [[1]] * 60))
            self.train(source, model)


class Groups(SeriesTest):
    def shops(self, days: int = 10) -> list[list[Any]]:
        return [[shop, day(i), base + i] for shop, base in [("north", 0), ("south", 100)] for i in range(days)]

    def grouped(self, rows: list[list[Any]], **more: Any) -> Json:
        return self.source("shop,date,y", rows, group="shop", **more)

    def test_no_window_crosses_two_series(self) -> None:
        found = self.inputs_of(self.encoder(self.grouped(self.shops(4))), "s.csv")[..., 0]
        self.assertEqual(found.tolist(), [[base + i, base + i + 1] for base in (0, 100) for i in range(3)])

    def test_the_order_of_the_rows_changes_nothing(self) -> None:
        blocks, found = self.shops(), []
        interleaved = sorted(blocks, key=lambda row: row[1])
        for rows in [blocks, interleaved, interleaved[::-1], blocks[10:] + blocks[:10]]:
            model = self.train(self.grouped(rows), ["Flatten", dense(1)], validation_split=0.3)
            found.append((self.bits(model), self.last_logs(model)["val_loss"], self.predictions(model, "s.csv")))
        self.assertEqual(found, found[:1] * 4)
        self.assertEqual(
            [row[:2] for row in found[0][2][::9]], [["shop", "date"], ["north", "2024-01-11"], ["south", "2024-01-11"]]
        )

    def test_validation_is_later_than_all_training_in_any_series(self) -> None:
        # Of 20 rows, 5 validate: days 8 and 9 of both shops, and day 7 of one, which the other's day 7 gives away.
        source = self.grouped(self.shops(), look_back=True)
        trained = np.mean([*range(2, 8), *range(102, 107)])
        self.assertEqual(self.mean_targets(source, validation_split=0.25), (round(trained, 2), 58.5))
        # A series that ends early only trains.
        source = self.grouped(self.shops()[:6] + self.shops()[10:])
        trained = np.mean([*range(2, 6), *range(102, 106)])
        self.assertEqual(self.mean_targets(source, validation_split=0.25), (trained, 108.5))

    def test_without_times_each_series_gives_its_last_share(self) -> None:
        rows = [["a", i] for i in range(8)] + [["b", 100 + i] for i in range(16)]
        source = self.source("shop,y", rows, 1, group="shop", look_back=True)
        wanted = np.mean([6, 7, 112, 113, 114, 115])
        self.assertEqual(self.mean_targets(source, validation_split=0.25)[1], round(wanted, 2))

    def test_a_fold_trains_on_the_past_of_all_series(self) -> None:
        config = self.config(self.grouped(self.shops(12)), zeros(1), STILL)
        self.lamina("train", config, "--folds", "2", "--output", "f")
        logs = self.last_logs("f/trial-1/fold-1/model.keras")
        self.assertEqual((logs["loss"], logs["val_loss"]), (52.5, 56.5))

    def test_several_columns_name_a_series(self) -> None:
        rows = [[shop, item, 2020 + i, i] for i in range(3) for shop in (10, 9) for item in ("=a", "b")]
        model = self.train(self.source("shop,item,year,y", rows, group=["shop", "item"]), zeros(1))
        newest = [row[:3] for row in self.predictions(model, "s.csv")[2::2]]
        self.assertEqual(newest, [[shop, item, "2023"] for shop in ("9", "10") for item in ("'=a", "b")])

    def test_a_later_file_may_have_new_series_and_short_ones(self) -> None:
        model = self.train(self.grouped(self.shops()), zeros(1), STILL)
        self.save("new.csv", table("y,date,store", [[1, day(3), "east"], [2, day(4), "east"], [1, day(4), "west"]]))
        self.refuses(["predict", model, "--x", "new.csv", "--output", "out.csv"], "no column 'shop'")
        rows = self.predictions(model, "{csv: new.csv, group: store}")
        self.assertEqual([row[:2] for row in rows], [["store", "date"], ["east", str(day(5))]])
        self.assertIn("the series 'west' has fewer than the 2 rows of a window, so it has no forecast", self.warnings)

    def test_each_series_is_weighed_by_its_own_change(self) -> None:
        rows = [[shop, day(i), step * i] for shop, step in [("a", 0.001), ("b", 1e6)] for i in range(6)]
        self.assertEqual(self.mean_targets(self.grouped(rows, weigh_groups=True))[0], np.mean(range(2, 6)))

    def test_a_gap_takes_the_previous_value_of_its_own_series(self) -> None:
        rows = self.shops(5)
        rows[2][2] = rows[5][2] = ""
        source = self.grouped(rows, missing="previous")
        self.assertEqual(self.mean_targets(source)[0], np.mean([3, 4, 103, 104]))
        found = self.inputs_of(self.encoder(source), "s.csv")[..., 0]
        self.assertEqual(found.tolist()[:5], [[0, 1], [1, 1], [1, 3], [3, 4], [101, 101]])

    def test_bad_groups_are_refused_with_their_place(self) -> None:
        rows = self.shops()
        self.refuses_source(self.source("shop,date,y", rows), "row 12", "`group: COLUMN`")
        self.refuses_source(self.grouped([*rows, rows[9]]), "row 22", "repeats that of row 11")
        self.refuses_source(self.grouped([*rows, rows[3]]), "row 22", "out of order after '2024-01-10' in row 11")
        self.refuses_source(self.grouped([*rows, ["", day(11), 1]]), "row 22, column 'shop': the group is missing")
        self.refuses_source(self.grouped(rows) | {"group": "shp"}, "no column 'shp'")
        self.refuses_source(self.grouped(rows) | {"group": "y"}, "cannot be the group")
        self.refuses_source(self.grouped(rows, length=10), "spans 11 rows, and the 10 rows of the longest series")
        for option in [{"group": "shop"}, {"missing": "previous"}, {"look_back": True}]:
            self.refuses_source({"csv": "s.csv", "target": "y", **option}, "only for a series")


class Dates(SeriesTest):
    def times_after(self, times: Iterable[Any], count: int, name: str = "when") -> list[str]:
        """The times of the forecasts from the newest row."""
        source = self.source(f"{name},y", ([time, i % 3] for i, time in enumerate(times)), 1, [*range(1, count + 1)])
        self.model = self.train(source, zeros(count))
        self.said = self.warnings
        return [row[0] for row in self.predictions(self.model, "s.csv")[-count:]]

    def check(self, times: list[Any], count: int = 3, name: str = "when") -> None:
        with self.subTest(times[-1]):
            self.assertEqual(self.times_after(times[:-count], count, name), [str(time) for time in times[-count:]])
            self.assertEqual(self.said, "")

    def test_days_and_hours_go_on_in_the_file_s_format(self) -> None:
        days = [datetime(2024, 3, 2) - timedelta(i) for i in range(70)][::-1]
        for form in [
            "%Y-%m-%d",
            "%d.%m.%Y",
            "%-m/%-d/%y",
            "%d/%m/%Y",
            "%Y%m%d",
            "%a, %b %-d %Y",
            "%d-%^b-%y",
            "%A %-d %B %Y",
            "%Y-%m-%d 00:00:00-05:00",
        ]:
            self.check([time.strftime(form) for time in days])
        hours = [datetime(2024, 1, 1, 1) - timedelta(hours=i) for i in range(40)][::-1]
        for form in ["%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %-H:%M", "%m/%d/%Y %-I:%M %p", "%Y%m%dT%H%M%S", "%F %T.000+0900"]:
            self.check([time.strftime(form) for time in hours])
        self.check([f"2024-01-01 00:00:{i / 4:05.2f}" for i in range(12)])
        self.check([f"March {n} 2024" for n in ["16th", "17th", "18th", "19th", "20th", "21st", "22nd", "23rd"]])

    def test_months_quarters_and_years_follow_the_calendar(self) -> None:
        firsts = [date(2021 + i // 12, i % 12 + 1, 1) for i in range(40)]
        for form in ["%Y-%m-%d", "%Y-%m", "%b %Y", "%d/%m/%Y", "%m/%d/%Y", "%Y%m", "%YM%m", "%b-%y"]:
            self.check([time.strftime(form) for time in firsts], 5)
        ends = [first - timedelta(1) for first in firsts]
        for times in [ends, ends[::3], [time.replace(day=min(time.day, 30)) for time in ends], firsts[::3]]:
            self.check(times)
        self.check([np.busday_offset(time, 0, roll="backward") for time in ends], 8)
        for form in ["{0}-Q{1}", "{0}Q{1}", "Q{1} {0}"]:
            self.check([form.format(2020 + i // 4, i % 4 + 1) for i in range(11)], 4)
        self.check([date(year, 12, 31) for year in range(2015, 2026)])
        self.check([day(28 * i) for i in range(12)])
        self.check([*range(2010, 2020)], name="Year")
        self.check([f"{i / 4:.2f}" for i in range(12)], name="t")

    def test_weekends_and_nights_are_skipped_where_the_series_skips_them(self) -> None:
        working = [day(i) for i in range(40) if day(i).weekday() < 5]
        self.check(working, 7)
        # Two days do not show it, so the model does.
        self.save("new.csv", table("when,y", [["2024-03-07", 1], ["2024-03-08", 1]]))
        self.assertEqual(
            [row[0] for row in self.predictions(self.model, "new.csv")[-7:-5]], ["2024-03-11", "2024-03-12"]
        )
        self.check([f"{time} {hour:02}:30" for time in working[:21] for hour in range(9, 16)], 9)
        self.check([f"{time} 00:00:00+09:00" for time in working], 7)

    def test_a_forecast_within_the_file_takes_its_row_s_own_date(self) -> None:
        days = [day(i) for i in range(12) if i != 5]
        self.times_after(days, 1)
        self.assertEqual(
            [row[0] for row in self.predictions(self.model, "s.csv")[1:]], [*map(str, days[1:]), str(day(12))]
        )

    def test_a_short_file_takes_the_model_s_order_of_day_and_month(self) -> None:
        self.times_after((f"{i % 12 + 1:02}/01/{2020 + i // 12}" for i in range(30)), 1)
        self.save("new.csv", table("when,y", [[f"{month}/01/2024", 1] for month in (10, 11, 12)]))
        self.assertEqual(self.predictions(self.model, "new.csv")[-1][0], "01/01/2025")

    def test_several_days_of_each_month_go_on(self) -> None:
        firsts = [date(2022 + i // 12, i % 12 + 1, 1) for i in range(28)]
        for days in (1, 15), (5, 20), (1, 11, 21), (1, 8, 15, 22):
            self.check([first.replace(day=number) for first in firsts for number in days], 6)
        ends = [first - timedelta(1) for first in firsts]
        for late in 30, 31:
            self.check([end.replace(day=min(number, end.day)) for end in ends for number in (15, late)], 6)
        self.check([day(14 * i) for i in range(40)], 6)

    def test_a_holiday_that_moves_a_row_does_not_end_the_dates(self) -> None:
        self.assertEqual(self.times_after((day(7 * i - (i == 15)) for i in range(20)), 1), [str(day(140))])

    def test_no_date_comes_from_a_rule_that_misses_the_file_s_own_steps(self) -> None:
        first_mondays = [np.busday_offset(f"2023-{month:02}", 0, "forward", "Mon") for month in range(1, 13)]
        three_a_week = [day(i) for i in range(70) if day(i).weekday() in (0, 2, 4)]
        with_lunch = [f"{day(i)} {hour:02}:00" for i in range(20) for hour in range(8, 17) if hour != 12]
        slower_of_late = [day(i) for i in [*range(100), *range(100, 160, 2)]]
        for times in first_mondays, three_a_week, with_lunch, slower_of_late:
            with self.subTest(times[-1]):
                self.assertEqual(self.times_after(times, 2), ["", ""])
                self.assertIn("'when' has no regular step", self.warnings)

    def test_no_date_is_made_up_for_irregular_times(self) -> None:
        self.assertEqual(self.times_after((day(i * i) for i in range(12)), 2), ["", ""])
        self.assertIn("'when' has no regular step", self.warnings)


class KeptRun(SeriesTest):
    def test_a_run_from_before_groups_and_calendars_resumes(self) -> None:
        """That version of lamina wrote the checkpoint and the history. Never write them anew."""
        self.check_resumes(Path(__file__).parent / "checkpoints/version2/working_days.yaml")


class DefaultModel(SeriesTest):
    """Each model is chosen for the first rows, and scored on the rest."""

    def forecasts(self, header: str, rows: list[list[Any]], known: int, *flags: str, **source: Any) -> list[list[str]]:
        self.save("s.csv", table(header, rows[:known]))
        self.save("all.csv", table(header, rows))
        self.save("net.yaml", json.dumps({"data": {"train": {"csv": "s.csv", "target": "y", **source}}}))
        self.runs += 1
        self.lamina("train", "net.yaml", "--output", f"run{self.runs}", "--threads", "1")
        return self.predictions(f"run{self.runs}/model.keras", "all.csv", *flags)[1:]

    def error_share(self, forecasts: Iterable[Any], values: np.ndarray, horizon: int, count: int) -> float:
        """Of the last value's error, over the last `count` values."""
        found = np.array(list(forecasts), float)[-count - horizon : -horizon]
        return (
            np.abs(found - values[-count:]).mean()
            / np.abs(values[-count - horizon : -horizon] - values[-count:]).mean()
        )

    def test_it_stays_at_the_last_value_of_a_random_walk(self) -> None:
        for seed, count in enumerate([60, 200, 1000]):
            walk = 1000 + np.random.default_rng(seed).normal(size=count + 500).cumsum()
            rows = self.forecasts("y", [[value] for value in walk], count, window={"horizon": [1, 6]})
            for place, horizon in enumerate([1, 6]):
                self.assertLess(self.error_share((row[-1] for row in rows[place::2]), walk, horizon, 500), 1.03)

    def test_it_follows_trends_and_seasons_in_series_of_any_scale(self) -> None:
        draw, steps = np.random.default_rng(0), np.arange(300)
        scales = {"a": 1e-6, "b": 1, "c": 1e9}
        values = {
            name: scale * (50 + 0.5 * steps + 8 * (steps % 7 == 5) + draw.normal(size=300) / 2)
            for name, scale in scales.items()
        }
        rows = [[day(i), name, values[name][i]] for i in range(300) for name in scales]
        found = self.forecasts("date,shop,y", rows, 600, window={"horizon": 3}, group="shop")
        for name in scales:
            # The noise alone is 0.11 of the last value's error, and the value of a week ago has 0.97 of it.
            self.assertLess(self.error_share((row[-1] for row in found if row[0] == name), values[name], 3, 100), 0.2)

    def test_it_leaves_a_flat_window(self) -> None:
        sale = np.random.default_rng(0).random(900) < 0.04
        is_flat = np.array([not sale[i - 16 : i].any() for i in range(700, 900)])
        self.assertTrue(sale[-200:][is_flat].any())
        for scale in 1e-4, 100:
            rows = [[int(sale[i]), scale * sale[i - 1]] for i in range(900)]
            found = self.forecasts("sale_next,y", rows, 700, window={"length": 16, "horizon": 1})
            forecasts = np.array([float(row[-1]) / scale for row in found[-200:]])
            self.assertEqual(np.round(forecasts).tolist(), sale[-200:].tolist())
            np.testing.assert_allclose(forecasts[is_flat], sale[-200:][is_flat], atol=0.05)

    def test_it_leaves_flat_windows_in_series_of_any_scale(self) -> None:
        scales = {"a": 1e-3, "b": 1, "c": 1e6}
        steps = np.random.default_rng(0).choice([-1, 0, 1], (3, 600), p=[0.02, 0.96, 0.02])
        prices = 100 + steps.cumsum(1) - steps
        rows = [[name, steps[j, i], prices[j, i] * scales[name]] for j, name in enumerate(scales) for i in range(600)]
        found = self.forecasts("shop,step,y", rows, 1800, window={"length": 16, "horizon": 1}, group="shop")
        for j, (name, scale) in enumerate(scales.items()):
            forecasts = (float(row[-1]) / scale for row in found if row[0] == name)
            # The window is flat before half of the steps, so to stay there would leave half of the error.
            self.assertLess(self.error_share(forecasts, prices[j], 1, 500), 0.35)

    def test_it_uses_a_column_that_runs_ahead_of_the_target(self) -> None:
        lead = np.random.default_rng(0).normal(size=402).cumsum()
        rows = [["xy"[i % 2], lead[i + 2], 100 + 3 * lead[i]] for i in range(400)]
        found = self.forecasts("kind,lead,y", rows, 300, window={"horizon": 1})
        self.assertLess(self.error_share((row[-1] for row in found), 100 + 3 * lead[:400], 1, 100), 0.5)

    def test_it_forecasts_classes_alone_and_beside_numbers(self) -> None:
        rows = [["abc"[i % 3], i % 4] for i in range(150)]
        for target in ["y", ["y", "load"]]:
            found = self.forecasts("y,load", rows, 150, "--labels", window={"horizon": [1, 2]}, target=target)
            self.assertEqual([row[:2] for row in found[-4:]], [["1", "c"], ["2", "a"], ["1", "a"], ["2", "b"]])
        np.testing.assert_allclose([float(row[2]) for row in found[-2:]], [2, 3], atol=0.1)

    def test_it_reads_a_calendar_that_is_asked_for(self) -> None:
        # Four rows cannot show the weekday, so only the calendar does.
        values = 10 + np.random.default_rng(0).normal(size=900) + 9 * (np.arange(900) % 7 == 5)
        rows, source = [[day(i), values[i]] for i in range(900)], {"features": ["date", "y"], "calendar": True}
        found = self.forecasts("date,y", rows, 800, window={"length": 4}, **source)
        saturdays = [float(row[1]) for row in found[-100:] if date.fromisoformat(row[0]).weekday() == 5]
        self.assertGreater(np.mean(saturdays), 14.5)

    def test_the_chosen_config_trains_to_the_same_model(self) -> None:
        rows = [[f"{2020 + i // 12}-{i % 12 + 1:02}", i + 9 * (i % 12 == 3)] for i in range(48)]
        self.forecasts("month,y", rows, 48, window={"horizon": [1, 12]})
        self.lamina("train", "run1/config.yaml", "--output", "again", "--threads", "1")
        self.assertEqual(self.bits("again/model.keras"), self.bits("run1/model.keras"))

    def test_an_edit_that_moves_the_target_s_past_is_refused(self) -> None:
        self.forecasts("a,y,b", [[i % 5, i * i, i % 3] for i in range(48)], 48, window={"horizon": 1})
        check = ["check", "run1/config.yaml", "--set"]
        for edit in "drop=a", "features=[y, a, b]", "target=b", "standardize=true":
            self.refuses([*check, f"data.train.{edit}"], "config.yaml:", "goes on from slot 1", "has no model")
        for edit in "drop=b", "features=[b, y]":
            self.lamina(*check, f"data.train.{edit}")


if __name__ == "__main__":
    main()
