"""Metrics, losses and sweeps give scores that can be trusted: scores.py PROGRAM."""

import csv
import json
import os
import subprocess
from typing import Any

import numpy as np
from data_harness import DataTest, dense

from harness import PROGRAM, Json, main

SPARSE = "sparse_categorical_crossentropy"
OF_LOGITS = {"BinaryCrossentropy": {"from_logits": True}}
SPARSE_OF_LOGITS = {"SparseCategoricalCrossentropy": {"from_logits": True}}


def passing(units: int, activation: str = "linear") -> Json:
    """Its scores are its inputs."""
    return {"Dense": {"units": units, "activation": activation, "kernel_initializer": "identity"}}


def of_two_classes(truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
    hits, misses = (truth & found).sum(), (truth != found).sum()
    return {
        "accuracy": (truth == found).mean(),
        "BinaryAccuracy": (truth == found).mean(),
        "Precision": hits / found.sum(),
        "Recall": hits / truth.sum(),
        "TruePositives": hits,
        "mean_io_u": (hits / (hits + misses) + (~truth & ~found).sum() / ((~truth & ~found).sum() + misses)) / 2,
    }


TWO_CLASS_METRICS = [
    "accuracy",
    "BinaryAccuracy",
    "Precision",
    "Recall",
    "TruePositives",
    {"MeanIoU": {"num_classes": 2}},
]


def f1(truth: np.ndarray, found: np.ndarray) -> float:
    return 2 * (truth & found).sum() / (truth.sum() + found.sum())


def area_under_roc(truth: np.ndarray, scores: np.ndarray) -> float:
    return (np.sign(scores[truth][:, None] - scores[~truth]).mean() + 1) / 2


class ScoreTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = np.random.default_rng(5)

    def arrays(self, x: Any, y: Any, name: str = "d") -> Json:
        np.savez(self.folder / name, x=x, y=y)
        return {"x": f"{name}.npz:x", "y": f"{name}.npz:y"}

    def evaluate(self, layers: Json, loss: Json, metrics: Json, x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        model = {"input": {"shape": x.shape[1:]}, "layers": layers}
        config = self.config(self.arrays(x, y), model, {"optimizer": "sgd", "loss": loss, "metrics": metrics})
        (self.folder / "m.keras").unlink(missing_ok=True)
        self.lamina("convert", config, "m.keras")
        done = self.lamina("evaluate", "m.keras", "--x=d.npz:x", "--y=d.npz:y", "--json")
        self.assertEqual(done.stderr, "")
        return json.loads(done.stdout, parse_constant=self.fail)

    def check_logs(self, found: dict[str, Any], wanted: dict[str, float]) -> None:
        for name, value in wanted.items():
            self.assertAlmostEqual(found[name], value, 5, name)

    def noisy_logits(self, *shape: int) -> tuple[np.ndarray, np.ndarray]:
        """Their probabilities lie between AUC's thresholds, so its result is exact."""
        logits = self.random.choice([-1.5, -0.4, -0.1, 0.2, 0.4, 2], shape)
        return logits, logits + self.random.normal(size=shape) > 0


class MetricsTest(ScoreTest):
    def test_one_unit_scores_alike_as_a_logit_a_margin_and_a_sigmoid(self) -> None:
        logits, truth = self.noisy_logits(100, 1)
        wanted = of_two_classes(truth, logits > 0)
        wanted |= {"F1Score": f1(truth, logits > 0), "AUC": area_under_roc(truth, logits)}
        wanted |= {"CategoricalAccuracy": wanted["accuracy"], "auc": wanted["AUC"]}
        wanted["bce"] = np.log1p(np.exp(np.where(truth, -logits, logits))).mean()
        metrics = [*TWO_CLASS_METRICS, "F1Score", "AUC", "CategoricalAccuracy", "bce", {"AUC": {"from_logits": True}}]
        nested = {"Sequential": {"layers": [passing(1, "sigmoid"), {"Dropout": {"rate": 0.5}}, "Flatten"]}}
        for layer, loss, y in [
            (passing(1), OF_LOGITS, truth),
            (passing(1), "hinge", 2.0 * truth - 1),
            (passing(1, "sigmoid"), "bce", truth[:, 0]),
            (nested, OF_LOGITS, truth),
        ]:
            with self.subTest(layer=layer, loss=loss):
                self.check_logs(self.evaluate([layer], loss, metrics, logits, y), wanted)

    def test_a_threshold_is_a_probability_unless_it_cannot_be_one(self) -> None:
        logits, truth = self.noisy_logits(100, 1)
        metrics = [{"Recall": {"thresholds": cut, "name": f"at {cut}"}} for cut in [0, 0.8]]
        found = self.evaluate([passing(1)], OF_LOGITS, metrics, logits, truth)
        self.check_logs(found, {"at 0": (logits[truth] > 0).mean(), "at 0.8": (logits[truth] > np.log(4)).mean()})

    def test_labels_cut_a_sigmoid_under_from_logits_at_a_half(self) -> None:
        self.save("t.csv", "a,y\n" + "".join(f"{i % 2 - 0.5},{'yes' if i % 2 else 'no'}\n" for i in range(40)))
        settings = {"optimizer": "sgd", "loss": OF_LOGITS}
        model = self.train({"csv": "t.csv", "target": "y"}, [passing(1, "sigmoid")], settings)
        self.assertEqual(self.predictions(model, "t.csv", "--labels")[1:], [["no"], ["yes"]] * 20)

    def test_class_numbers_of_two_classes_make_the_second_the_positive_one(self) -> None:
        logits, truth = self.noisy_logits(100)
        x = np.stack([np.full(100, 3), logits + 3], 1)
        wanted = of_two_classes(truth, logits > 0) | {"AUC": area_under_roc(truth, logits)}
        wanted |= {"F1Score[0]": f1(~truth, logits < 0), "F1Score[1]": f1(truth, logits > 0)}
        for layer, loss in [(passing(2, "softmax"), SPARSE), (passing(2), SPARSE_OF_LOGITS)]:
            self.check_logs(self.evaluate([layer], loss, [*TWO_CLASS_METRICS, "AUC", "F1Score"], x, truth), wanted)

    def test_class_numbers_of_more_classes_score_as_one_hot_targets_do(self) -> None:
        x, labels = self.random.normal(size=(60, 3)), self.random.integers(3, size=60)
        metrics = ["F1Score", "CategoricalAccuracy", {"Recall": {"class_id": 2}}, {"AUC": {"multi_label": True}}]
        metrics += [{"MeanIoU": {"num_classes": 3}}, {"OneHotMeanIoU": {"num_classes": 3}}]
        found = self.evaluate([passing(3)], SPARSE_OF_LOGITS, metrics, x, labels)
        softmax = [passing(3, "softmax")]
        self.check_logs(found, self.evaluate(softmax, "categorical_crossentropy", metrics, x, np.eye(3)[labels]))
        self.check_logs(
            found, {"F1Score[1]": f1(labels == 1, x.argmax(1) == 1), "mean_io_u": found["one_hot_mean_io_u"]}
        )
        for metric, remedy in [("Precision", "class_id"), ("AUC", "multi_label"), ("TruePositives", "F1Score")]:
            config = self.config(
                self.arrays(x, labels), softmax, {"optimizer": "sgd", "loss": SPARSE, "metrics": [metric]}
            )
            self.refuses(["check", config], f"the metric '{metric}'", remedy)

    def test_masked_steps_count_in_no_metric(self) -> None:
        logits, truth = self.noisy_logits(20, 6, 1)
        counts = np.arange(6) < self.random.integers(1, 7, (20, 1))
        metrics = [*TWO_CLASS_METRICS, "AUC", "F1Score", "RootMeanSquaredError", "R2Score"]
        wanted = self.evaluate([passing(1, "sigmoid")], "bce", metrics, logits[counts], truth[counts])
        del wanted["loss"]
        for padding in [1, np.nan]:
            x, y = logits * counts[..., None], np.where(counts[..., None], truth, padding)
            self.check_logs(self.evaluate(["Masking", passing(1, "sigmoid")], "bce", metrics, x, y), wanted)

    def test_a_label_that_the_loss_ignores_is_no_mistake(self) -> None:
        loss = {"SparseCategoricalCrossentropy": {"from_logits": True, "ignore_class": 255}}
        x, y = np.eye(2)[[0, 1, 1, 1]], np.array([0, 1, 255, 255])
        found = self.evaluate([passing(2)], loss, ["accuracy", "Precision"], x, y)
        self.check_logs(found, {"accuracy": 1, "Precision": 1})

    def test_r2_is_right_at_any_mean(self) -> None:
        for mean, step in [(0, 1), (300_000, 1), (16_000_000, 1), (-1.6e9, 128), (1e18, 2.0**37)]:
            y = np.float32(np.float32(mean) + step * self.random.integers(20, size=(3000, 1)))
            found = self.evaluate([passing(1)], "mae", ["R2Score"], y + np.float32(2 * step), y)
            self.check_logs(found, {"R2Score": 1 - 4 * step**2 / np.float64(y).var()})

    def test_r2_of_a_constant_target_is_1_or_0(self) -> None:
        y = np.full((50, 1), 0.3)
        self.assertEqual([self.evaluate([passing(1)], "mse", ["R2Score"], y + d, y)["R2Score"] for d in [0, 1]], [1, 0])

    def test_json_has_null_for_what_is_not_finite(self) -> None:
        found = self.evaluate([passing(1)], "mse", ["Poisson"], np.full((1, 1), -1e19), np.full((1, 1), 1e19))
        self.assertEqual(found, {"loss": None, "Poisson": None})


class SetupTest(ScoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.x, self.labels = self.random.normal(size=(40, 3)), self.random.integers(2, size=40)

    def test_a_loss_that_cannot_train_its_output_is_refused(self) -> None:
        rows = self.arrays(self.x, self.labels)
        frozen = {"Dense": {"units": 1, "trainable": False}}
        for layers, loss, cause in [
            ([dense(3)], SPARSE, "`{SparseCategoricalCrossentropy: {from_logits: true}}`"),
            ([{"Sequential": {"layers": [dense(3)]}}, {"Dropout": {"rate": 0.1}}], SPARSE, "`activation: softmax`"),
            ([dense(3, "softmax"), "BatchNormalization"], SPARSE, "takes probabilities"),
            ([dense(3, "relu")], SPARSE, "comes from a ReLU"),
            ([dense(1, "tanh")], "binary_focal_crossentropy", "`activation: sigmoid`"),
            ([{"Reshape": {"target_shape": [3, 1]}}, {"GRU": {"units": 1}}], "bce", "takes probabilities"),
            ([dense(1, "softmax")], "bce", "softmax over one unit"),
            ([dense(1), "Softmax", "Flatten"], "mse", "softmax over one unit"),
            ([frozen], "mse", "no trainable weights"),
        ]:
            with self.subTest(layers=layers):
                config = self.config(rows, layers, {"optimizer": "sgd", "loss": loss})
                self.refuses(["check", config], "net.yaml:1: ", cause)
                self.refuses(["train", config, "--output=run", "--resume"], cause)
                self.refuses(["check", config, "--set=federated={clients: 2, rounds: 1}"], cause)
                self.assertFalse((self.folder / "run").exists())

    def test_a_categorical_loss_needs_two_units(self) -> None:
        settings = {"optimizer": "sgd", "loss": "categorical_crossentropy"}
        config = self.config(self.arrays(self.x, self.labels[:, None]), [dense(1, "sigmoid")], settings)
        self.refuses(["check", config], "has one unit, so CategoricalCrossentropy is always 0")

    def test_a_file_s_own_settings_load_evaluate_and_train_as_in_keras(self) -> None:
        found = self.evaluate([passing(3)], SPARSE, [], np.full((40, 3), 0.5), self.labels)
        self.check_logs(found, {"loss": np.log(3)})
        config = {"model": "m.keras", "data": {"train": self.arrays(self.x, self.labels)}}
        self.assertIn("takes probabilities", self.lamina("train", self.save("own.yaml", json.dumps(config))).stderr)
        self.refuses(["check", "own.yaml", "--output=new", f"--set=compile={{optimizer: sgd, loss: {SPARSE}}}"])

    def test_a_gap_in_the_validation_rows_is_refused_before_step_1_also_when_streamed(self) -> None:
        self.x[37, 2] = np.nan
        np.save(self.folder / "x.npy", self.x)
        np.save(self.folder / "y.npy", self.labels)
        config = self.config({"x": "x.npy", "y": "y.npy"}, [dense(1)], validation_split=0.2)
        self.lamina("convert", config, "m.keras")
        for words in [
            ["train", config, "--output=run"],
            ["train", config, "--output=run", "--sweep=seed=1,2"],
            ["evaluate", "m.keras", "--x=x.npy", "--y=y.npy"],
            ["predict", "m.keras", "--x=x.npy", "--output=run.npy"],
        ]:
            for limit in ["0", "100"]:
                environment = os.environ | {"LAMINA_STREAM_ABOVE_MIB": limit}
                done = subprocess.run(
                    [PROGRAM, *words], cwd=self.folder, env=environment, capture_output=True, text=True
                )
                self.assertEqual(done.returncode, 2, done.stderr)
                self.assertIn("row 37 of x.npy holds nan at [2]", done.stderr)
        self.assertEqual(list(self.folder.glob("run*")), [])

    def test_a_no_data_marker_never_enters_a_convolution(self) -> None:
        layers = [{"Conv2D": {"filters": 32, "kernel_size": 3, "padding": "same"}}]
        self.save("conv.yaml", json.dumps({"model": {"input": {"shape": [32, 32, 32]}, "layers": layers}}))
        self.lamina("convert", "conv.yaml", "m.keras")
        x = np.zeros((2, 32, 32, 32), "f4")
        x[1, 12, 13, 4] = 9.97e36
        np.save(self.folder / "x.npy", x)
        self.refuses(
            ["predict", "m.keras", "--x=x.npy", "--output=y.npy"], "row 1 of x.npy holds 9.97e+36 at [12, 13, 4]"
        )

    def test_markers_that_masking_takes_train_as_other_padding_does(self) -> None:
        x, pads = self.random.normal(size=(40, 5, 2)), np.arange(5) >= self.random.integers(1, 5, (40, 1))

        def layers(marker: float) -> Json:
            x[pads] = marker
            return [{"Masking": {"mask_value": marker}}, {"LSTM": {"units": 2}}, dense(1)]

        models = []
        for marker in [0, -3e38]:
            masked = layers(marker)
            models.append(self.train(self.arrays(x, self.labels), masked))
        self.assertEqual(self.bits(models[0]), self.bits(models[1]))
        x[9, 4, 1] = 1
        self.refuses(
            ["check", self.config(self.arrays(x, self.labels), masked)], "row 9 of d.npz:x holds -3e+38 at [4, 0]"
        )


class SweepTest(ScoreTest):
    def line(self, validation: float | None, metrics: Json = (), **dense_options: Json) -> str:
        """One weight, which a step moves from 4 towards 0. Validation has its least loss at the weight `validation`."""
        options = {"units": 1, "use_bias": False, "kernel_initializer": {"Constant": {"value": 4}}, **dense_options}
        ones = np.ones((8, 1))
        held_out = None if validation is None else self.arrays(ones, ones * validation, "v")
        settings = {"optimizer": {"SGD": {"learning_rate": 0.25}}, "loss": "mse", "metrics": metrics}
        return self.config(self.arrays(ones, ones * 0), [{"Dense": options}], settings, held_out)

    def table(self, config: str, *flags: str, columns: str) -> list[list[float]]:
        self.runs += 1
        self.lamina("train", config, f"--output=run{self.runs}", *flags)
        with open(self.folder / f"run{self.runs}/sweep.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        return [[float(row[name].removeprefix("trial-")) for name in columns.split()] for row in rows]

    def test_the_restored_models_are_ranked_and_are_the_checkpoints_too(self) -> None:
        # The weights are 2, 1, 0.5 and 3, 2.25, 1.6875.
        stopping = "--set=fit={epochs: 3, callbacks: [EarlyStopping: {patience: 9, restore_best_weights: true}]}"
        flags = [stopping, "--sweep=compile.optimizer.SGD.learning_rate=0.125,0.25"]
        found = self.table(self.line(2), *flags, columns="trial loss val_loss")
        self.assertEqual(found, [[2, 16, 0], [1, 9, 0.0625]])
        self.assertEqual(self.table("net.yaml", *flags, columns="trial"), [[2], [1]])
        checkpoint = "run1/trial-2/checkpoint.weights.h5"
        self.check_outputs(checkpoint, [[1]], [[2]])
        self.lamina("convert", "net.yaml", "loaded.keras", "--weights", checkpoint)
        self.check_outputs("loaded.keras", [[1]], [[2]])
        self.lamina("train", "net.yaml", "--output=run1", "--resume", *flags)
        self.assertEqual(*((self.folder / run / "sweep.csv").read_text() for run in ["run1", "run2"]))

    def test_without_validation_the_saved_models_are_scored_on_the_training_rows(self) -> None:
        found = self.table(
            self.line(None), "--sweep=compile.optimizer.SGD.learning_rate=0.125,0.25", columns="trial score"
        )
        self.assertEqual(found, [[2, 4], [1, 9]])

    def test_penalties_do_not_count(self) -> None:
        # The weight ends at 2 without the penalty, and at 1.5 with it.
        for kind in ["kernel_regularizer", "activity_regularizer"]:
            config = self.line(1.5, **{kind: {"L2": {"l2": 0}}})
            axis = f"--sweep=model.layers.0.Dense.{kind}.L2.l2=0,0.25"
            self.assertEqual(
                self.table(config, axis, columns="trial val_loss score"), [[2, 0.5625, 0], [1, 0.25, 0.25]]
            )
        self.assertEqual(self.table(config, axis, "--rank-by=val_loss", columns="trial"), [[1], [2]])

    def test_a_log_ranks_in_its_own_direction(self) -> None:
        config = self.line(1, ["mae", {"BinaryAccuracy": {"threshold": 2.5, "name": "above"}}, "TruePositives"])
        axis = "--sweep=compile.optimizer.SGD.learning_rate=0.25,0.125"
        for log, order in {"val_mae": [1, 2], "val_above": [2, 1], "max:val_mae": [2, 1]}.items():
            self.assertEqual(self.table(config, axis, f"--rank-by={log}", columns="trial"), [[n] for n in order])
        self.refuses(["check", config, axis, "--rank-by=val_auc"], "--rank-by: ", "val_mae")
        self.refuses(["check", config, axis, "--rank-by=TruePositives"], "max:TruePositives")
        self.refuses(["check", config, "--rank-by=val_mae"], "--sweep")

    def test_trials_with_different_losses_are_ranked_by_a_metric(self) -> None:
        # The first trial's loss is far lower only because of its weight.
        axes = ["--sweep=compile.loss_weights=[1e-6],[1]"]
        self.assertEqual(self.table(self.line(1, ["mae"]), *axes, columns="trial"), [[2], [1]])
        self.refuses(["check", self.line(1, []), "--sweep=compile.loss=mse,mae"], "different losses", "--rank-by")

    def test_trials_that_weigh_their_rows_differently_are_ranked_by_a_metric(self) -> None:
        self.save("t.csv", "light,heavy,y\n" + "".join(f"0.001,1,{1000 * (i % 3)}\n" for i in range(40)))
        source = {"csv": "t.csv", "target": "y", "features": "y", "window": {"length": 2}}
        settings = {"optimizer": "sgd", "loss": "mae", "metrics": ["mae"]}
        config = self.config(source, ["Flatten", dense(1)], settings, validation_split=0.2)
        self.save("default.yaml", "data: {train: {csv: t.csv, target: y, features: y, window: {length: 2}}}")
        for file, axis, differs in [
            (config, "sample_weight=light,heavy", True),
            (config, "weigh_groups=true,false", True),
            (config, "standardize=true,false", False),
            # Of the two models that lamina chooses, only one has `weigh_groups`.
            ("default.yaml", "standardize=true,false", True),
        ]:
            said = self.lamina("check", file, f"--sweep=data.train.{axis}").stderr
            self.assertEqual("ranked by val_mae" in said, differs, said)
        errors = self.table("default.yaml", "--sweep=data.train.standardize=true,false", columns="val_mae")
        self.assertLess(*errors)

    def test_every_fold_is_checked(self) -> None:
        # Only the fold that validates on the one value has no input to learn from.
        for row in range(0, 14, 2):
            self.save("t.csv", "r,y\n" + "".join(f"{5 if i == row else ''},{i / 3}\n" for i in range(14)))
            config = self.config({"csv": "t.csv", "target": "y", "missing": "mean"}, [dense(1)])
            self.lamina("check", config)
            self.refuses(["check", config, "--folds=7"], "t.csv")


if __name__ == "__main__":
    main()
