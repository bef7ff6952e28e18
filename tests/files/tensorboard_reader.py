"""Reads the TensorBoard callback's files with the package tensorboard: tensorboard_reader.py PROGRAM."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
from report_cases import ReportTest, dense
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator as PluginAccumulator
from tensorboard.plugins.graph.keras_util import keras_model_to_graph_def

from harness import PROGRAM, main


def events_in(folder: Path) -> EventAccumulator:
    return EventAccumulator(str(folder), size_guidance={"scalars": 0, "histograms": 0}).Reload()


def scalars_in(folder: Path) -> dict[str, list[tuple[int, float]]]:
    events = events_in(folder)
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


class TensorBoard(ReportTest):
    def config_with(self, epochs: int, **arguments: object) -> str:
        layers = [dense(8, name="größe"), "BatchNormalization", dense(3, name="head", activation="softmax")]
        return self.config(layers, fit={"epochs": epochs, "callbacks": [{"TensorBoard": arguments}]})

    def test_tags_steps_and_values_are_those_of_keras(self) -> None:
        self.train(self.config_with(3, update_freq=2, histogram_freq=2, write_steps_per_second=True))
        logs = self.folder / "run/logs"
        train, validation = scalars_in(logs / "train"), scalars_in(logs / "validation")
        steps = {tag: [step for step, _ in points] for tag, points in train.items()}
        self.assertEqual(
            steps,
            {f"epoch_{name}": [0, 1, 2] for name in ("loss", "accuracy", "learning_rate", "steps_per_second")}
            | {f"batch_{name}": [2, 4, 6, 8] for name in ("loss", "accuracy", "steps_per_second")},
        )
        history = np.genfromtxt(self.folder / "run/history.csv", "f4", delimiter=",", names=True)
        self.assertEqual(len(validation), 4)
        for name in "loss", "accuracy":
            self.assertEqual(train[f"epoch_{name}"], list(enumerate(history[name])))
            self.assertEqual(validation[f"epoch_{name}"], list(enumerate(history[f"val_{name}"])))
            self.assertEqual(
                validation[f"evaluation_{name}_vs_iterations"],
                list(zip([3, 6, 9], history[f"val_{name}"], strict=True)),
            )

        first, last = events_in(logs / "train").Histograms("größe/kernel/histogram")
        kernel = self.weights_of("run/model.keras")["größe"][0].astype("f8")
        counts, edges = np.histogram(kernel, 30)
        self.assertEqual([first.step, last.step, last.histogram_value.bucket], [0, 2, counts.tolist()])
        np.testing.assert_allclose(last.histogram_value.bucket_limit, edges[1:], atol=1e-12)

        plugins = PluginAccumulator(str(logs / "train"))
        plugins.Reload()
        self.assertEqual(plugins.ActivePlugins(), {"scalars", "histograms", "graph_keras_model"})
        self.assertEqual(plugins.PluginTagToContent("graph_keras_model"), {"keras": b"1"})
        graph = keras_model_to_graph_def(json.loads(plugins.Tensors("keras")[0].tensor_proto.string_val[0]))
        self.assertEqual(
            [graph.node[-1].name, *graph.node[-1].input], ["sequential/head", "sequential/batch_normalization"]
        )

    def test_a_run_that_is_killed_and_resumed_has_each_event_once(self) -> None:
        config = self.config_with(150, update_freq="batch")
        self.train(config, output="whole")
        events = self.folder / "run/logs/train/events.out.tfevents.000000.lamina"
        size = (self.folder / "whole" / events.relative_to(self.folder / "run")).stat().st_size
        for share in 0.0, 0.3, 0.6:
            words = ["train", config, "--quiet", "--resume", "--output", "run"]
            with subprocess.Popen([PROGRAM, *words], cwd=self.folder) as run:
                while run.poll() is None and not (events.exists() and events.stat().st_size > share * size):
                    time.sleep(0.001)
                run.kill()
        self.train(config, "--resume")
        for part in "train", "validation":
            self.assertEqual(scalars_in(self.folder / "run/logs" / part), scalars_in(self.folder / "whole/logs" / part))


if __name__ == "__main__":
    main()
