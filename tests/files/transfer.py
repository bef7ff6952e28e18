"""Transfer learning from configs, and `lamina convert`: transfer.py LAMINA."""

import json

import numpy as np

from harness import ProgramTest, main

BASE = """
seed: 1
model:
  input: {shape: [3]}
  layers:
    - Dense: {units: 4, name: low}
    - BatchNormalization: {name: bn, momentum: 0.5}
    - Dense: {units: 4, name: high}
    - Dense: {units: 10, name: head}
compile: {optimizer: adam, loss: mse}
"""
TRAINING = """
compile: {optimizer: sgd, loss: mse}
data: {train: {x: x.npy, y: x.npy}}
"""
ON_BASE = """
model:
  input: {shape: [3]}
  layers:
    - Model: {file: base.keras, output: high, trainable: false, name: base}
    - Dense: {units: 3, name: head}
"""
X = np.random.default_rng(0).normal(size=(8, 3))


class Transfer(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        np.save(self.folder / "x.npy", X)
        self.lamina("convert", self.write("base.yaml", BASE), "base.keras")

    def changed(self, before: str, after: str) -> set[str]:
        """The layers of `after` whose weights are not those in `before`."""
        old = self.weights_of(before)
        return {
            name
            for name, values in self.weights_of(after).items()
            if name not in old or not all(map(np.array_equal, values, old[name]))
        }

    def train(self, model: str, output: str) -> str:
        self.lamina("train", self.write("net.yaml", model + TRAINING), "--output", output)
        return f"{output}/model.keras"

    def test_calls_have_no_keyword_that_keeps_keras_from_using_the_model_at_another_shape(self) -> None:
        layers = "[{Dense: {units: 3, name: d}}, {Add: {inputs: [x, d]}}, {Flatten: {call: {training: false}}}]"
        config = f"model: {{input: {{shape: [3], name: x}}, layers: {layers}}}"
        self.lamina("convert", self.write("net.yaml", config), "net.keras")
        calls = [layer["inbound_nodes"][0] for layer in self.config_of("net.keras")["config"]["layers"][1:]]
        self.assertEqual([call["kwargs"] for call in calls], [{"training": None}, {}, {}])

    def test_a_pattern_without_its_model_is_shown_the_whole_path(self) -> None:
        self.lamina("convert", self.write("on_base.yaml", ON_BASE), "on_base.keras")
        config = self.write("net.yaml", 'model: {file: on_base.keras, trainable: {"hi*": true}}')
        self.refuses(["summary", config], "Did you mean 'base/hi*'?")

    def test_a_summary_names_the_layer_that_is_called_again(self) -> None:
        layers = "[{Dense: {units: 3, name: d}}, {Reuse: {layer: d}}]"
        config = self.write("net.yaml", f"model: {{input: {{shape: [3]}}, layers: {layers}}}")
        self.assertRegex(self.lamina("summary", config).stdout, r"\nd_1 +Reuse of d +\(None, 3\) +shared +d\n")
        calls = json.loads(self.lamina("summary", config, "--json").stdout)["layers"]
        self.assertEqual([(call["layer"], call["params"]) for call in calls], [(None, 0), ("d", 12), ("d", 0)])

    def test_a_frozen_base_then_parts_of_it_thawed(self) -> None:
        first = self.train(ON_BASE, "first")
        self.assertEqual(self.changed("base.keras", first), {"head"})
        self.assertEqual(set(self.weights_of(first)), {"low", "bn", "high", "head"})

        patterns = '{"base/*": true, BatchNormalization: false, head: false}'
        second = self.train(f"model: {{file: {first}, trainable: {patterns}}}", "second")
        self.assertEqual(self.changed(first, second), {"low", "high"})
        third = self.train(f"model: {second}", "third")
        self.assertEqual(self.changed(second, third), {"low", "high"})

    def test_the_last_match_wins(self) -> None:
        model = 'model: {file: base.keras, output: high, trainable: {Dense: false, "l*": true}}'
        summary = json.loads(self.lamina("summary", self.write("net.yaml", model), "--json").stdout)
        self.assertEqual(summary["trainable_params"], 16 + 8)

    def test_a_cut_model_gives_that_layers_output(self) -> None:
        self.lamina("convert", self.write("net.yaml", "model: {file: base.keras, output: low}"), "cut.keras")
        kernel, bias = self.weights_of("base.keras")["low"]
        self.check_outputs("cut.keras", X, X @ kernel + bias)

    def test_wrong_names_are_refused_with_their_line(self) -> None:
        for old, new, cause in [
            ("output: high", "output: hihg", "Did you mean 'high'?"),
            ("trainable: false", "trainable: {BatchNormalisation: false}", "Did you mean 'BatchNormalization'?"),
            ("base.keras", "absent.keras", "absent.keras"),
            ("name: base", "nmae: base", "Did you mean 'name'?"),
        ]:
            with self.subTest(new):
                self.refuses(["summary", self.write("net.yaml", ON_BASE.replace(old, new))], "net.yaml:5: ", cause)

    def test_a_misfit_is_refused_unless_it_is_skipped(self) -> None:
        smaller = BASE.replace("units: 10", "units: 3").replace("seed: 1", "seed: 2")

        def config(weights: str) -> str:
            return self.write("net.yaml", smaller.replace("  layers:", f"  weights: {weights}\n  layers:"))

        for weights in ("base.keras", "{file: base.keras, by_name: true}"):
            self.refuses(["convert", config(weights), "new.keras"], "Dense 'head'", "(4, 3)", "(4, 10)")
        for options in ("skip_mismatch: true", "by_name: true, skip_mismatch: true"):
            warning = self.lamina("convert", config(f"{{file: base.keras, {options}}}"), "new.keras", "--force").stderr
            self.assertIn("Dense 'head'", warning)
            self.assertEqual(self.changed("base.keras", "new.keras"), {"head"})

    def test_by_name_reaches_into_nested_models(self) -> None:
        model = """
model:
  input: {shape: [3]}
  weights: {file: base.weights.h5, by_name: true}
  layers: [Dense: {units: 4, name: new}, Sequential: {layers: [Dense: {units: 4, name: high}]}]
"""
        self.lamina("convert", "base.keras", "base.weights.h5")
        warning = self.lamina("convert", self.write("net.yaml", model), "new.keras").stderr
        self.assertIn("Dense 'new' is not in the file", warning)
        self.assertEqual(self.changed("base.keras", "new.keras"), {"new"})
        self.refuses(["summary", self.write("net.yaml", model.replace("name: high", "name: b"))], "none of its weights")

    def test_an_architecture_and_its_weights_make_the_model_again(self) -> None:
        ops = """
    - ops.Multiply: {inputs: [head, 0.5], name: "half: \\"x\\""}
    - Reuse: {layer: "half: \\"x\\"", inputs: ["half: \\"x\\"", 2]}
    - ops.GetItem: {key: ["...", {step: -1}, null]}
    - ops.Add: {inputs: [get_item, {value: [1, 2]}]}
"""
        self.lamina("convert", self.write("net.yaml", ON_BASE + ops), "model.keras")
        self.lamina("convert", "model.keras", "model.yaml")
        self.lamina("convert", "model.keras", "model.weights.h5")
        self.lamina("convert", "model.yaml", "again.keras", "--weights", "model.weights.h5")
        self.assertEqual(self.config_of("again.keras"), self.config_of("model.keras"))
        self.lamina("convert", self.write("net.yaml", "model: {file: model.keras, output: head}"), "head.keras")
        self.check_outputs("again.keras", X, self.predict("head.keras", X)[0][:, ::-1, None] + [1, 2])

    def test_convert_loses_nothing_silently(self) -> None:
        self.refuses(["convert", "base.yaml", "base.yaml"], "another name")
        self.refuses(["convert", "base.yaml", "new.yaml", "--weights", "base.keras"], "holds no weights")
        self.assertEqual((self.folder / "base.yaml").read_text(), BASE)


if __name__ == "__main__":
    main()
