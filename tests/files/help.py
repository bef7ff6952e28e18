"""`lamina help`, and its schema against what lamina itself takes and refuses: help.py LAMINA"""

import json
import re
import sys
import unittest
from pathlib import Path

import jsonschema
from ruamel.yaml import YAML

from harness import PROGRAM, ProgramTest

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.append(str(CHECKOUT / "tests/manual"))

import configs  # noqa: E402
import pages  # noqa: E402

MODEL = "model: {input: {shape: [4, 4, 1]}, layers: [%s]}\n"
FLAT = MODEL % "Flatten"


def options_in(schema, prefix=""):
    """Yields the path and the schema of each key of a section and each argument of a class, at any depth."""
    for name, definition in schema.get("definitions", {}).items():
        yield from options_in(definition, f"{name}.")
    for form in schema.get("anyOf", []):
        yield from options_in(form, prefix)
    # The keys of a map that holds exactly one are the names of classes.
    if "maxProperties" not in schema:
        for name, option in schema.get("properties", {}).items():
            yield prefix + name, option
            yield from options_in(option, f"{prefix}{name}.")


class Help(ProgramTest):
    def rows_of(self, name):
        lines = self.lamina("help", name).stdout.splitlines()
        return {cells[0]: cells[1:] for cells in (re.split(r"\s{2,}", line) for line in lines)}

    def test_a_class_has_the_defaults_of_keras(self):
        rows = self.rows_of("Conv2D")
        self.assertEqual(rows["filters"], ["(required)", "integer, more than 0"])
        self.assertEqual(rows["strides"][0], "1")
        self.assertEqual(rows["padding"], ["valid", "valid or same"])
        self.assertEqual(self.rows_of("Conv1D")["padding"], ["valid", "valid, same or causal"])
        self.assertEqual([self.rows_of(f"Cropping{rank}D")["cropping"][0] for rank in (1, 2, 3)], ["1", "0", "1"])
        self.assertEqual(self.rows_of("Lion")["beta_1"], ["0.9", "number, more than 0 and at most 1"])
        self.assertEqual(self.rows_of("Bidirectional")["merge_mode"], ["concat", "concat, sum, mul or ave; or null"])
        self.assertEqual(self.rows_of("LearningRateScheduler")["schedule"], ["(required)", "schedule"])
        self.assertEqual(rows["kernel_initializer"], ["GlorotUniform", "initializer"])
        self.assertEqual(rows["kernel_regularizer"], ["(none)", "regularizer"])
        self.assertEqual(self.rows_of("Dense")["quantization_config"], ["(none)", "only null"])
        self.assertEqual(self.rows_of("adam")["beta_2"], ["0.999", "number, at least 0 and less than 1"])
        self.assertEqual(self.rows_of("fit")["batch_size"][0], "32")

    def test_it_says_what_each_argument_does_below_its_row(self):
        self.assertRegex(self.lamina("help", "Dense").stdout, r"\nunits .*\n    The size of the output's last axis\.\n")
        self.assertRegex(self.lamina("help", "fit").stdout, r"\nepochs .*\n    The number of passes over the ")

    def test_long_texts_are_wrapped_to_a_narrow_terminal(self):
        for name in ([], ["TextVectorization"], ["Ftrl"], ["mape"], ["model"], ["source"], ["federated"]):
            self.assertLessEqual(max(map(len, self.lamina("help", *name).stdout.splitlines())), 80, name)
        source = json.loads(self.lamina("help", "--schema").stdout)["definitions"]["section.source"]
        words = " ".join(self.lamina("help", "source").stdout.split())
        for option in source["properties"].values():
            self.assertIn(option["description"], words)

    def test_a_name_of_two_families_shows_both(self):
        titles = re.findall(r"^MeanSquaredError \((\w+)\)", self.lamina("help", "mse").stdout, re.M)
        self.assertEqual(titles, ["loss", "metric"])

    def test_a_command_shows_its_flags(self):
        self.assertIn("--resume", self.lamina("help", "train").stdout)

    def test_the_index_lists_each_family(self):
        words = self.lamina("help").stdout.split()
        for name in ("federated", "LSTM", "gelu", "HeNormal", "L2", "NonNeg", "Lion", "CosineDecay", "AUC", "ops.Mean"):
            self.assertIn(name, words)

    def test_an_unknown_name_is_refused(self):
        self.refuses(["help", "Conv2E"], "there is no class, section or command 'Conv2E'. Did you mean 'Conv2D'?")
        self.refuses(["help", "Dense", "--schema"], "excludes")

    def test_it_knows_the_layers_of_a_plugin(self):
        plugin = PROGRAM.parent / "examples/snake.so"
        description = "How fast the ripple on top of x oscillates."
        text = self.lamina("help", "Snake", "--plugin", plugin).stdout
        self.assertIn("Snake (layer)", text)
        self.assertIn(description, text)
        snake = json.loads(self.lamina("help", "--schema", "--plugin", plugin).stdout)["definitions"]["layer.Snake"]
        self.assertEqual(snake["properties"]["frequency"]["description"], description)


class Schema(ProgramTest):
    def setUp(self):
        super().setUp()
        self.schema = json.loads(self.lamina("help", "--schema").stdout)
        self.validator = jsonschema.Draft7Validator(self.schema)

    def error_in(self, text):
        # Through JSON, which makes all keys text, as editors do.
        config = json.loads(json.dumps(YAML(typ="safe").load(text)))
        return jsonschema.exceptions.best_match(self.validator.iter_errors(config))

    def test_it_is_a_schema_whose_references_hold(self):
        jsonschema.Draft7Validator.check_schema(self.schema)
        named = set(re.findall(r'"#/definitions/([^"]+)"', json.dumps(self.schema)))
        self.assertEqual(named, set(self.schema["definitions"]))

    def test_each_option_has_a_known_type_that_its_default_fits(self):
        self.assertNotIn("its own type", json.dumps(self.schema))
        for name, definition in self.schema["definitions"].items():
            for key, option in definition.get("properties", {}).items():
                if "default" in option:
                    self.assertTrue(self.validator.evolve(schema=option).is_valid(option["default"]), f"{name}.{key}")

    def test_each_option_and_key_has_a_description(self):
        options = dict(options_in(self.schema))
        for place in ("seed", "section.fit.epochs", "layer.BatchNormalization.renorm_clipping.rmin"):
            self.assertIn(place, options)
        sentence = re.compile(r"\S.* .*\.")
        lacking = [place for place, option in options.items() if not sentence.fullmatch(option.get("description", ""))]
        self.assertEqual(lacking, [])

    def test_it_takes_the_examples_and_the_manual(self):
        files = [*CHECKOUT.glob("examples/**/*.yaml"), *CHECKOUT.glob("tools/bench/*/*.yaml")]
        texts = {str(path): path.read_text() for path in files if "runs" not in path.relative_to(CHECKOUT).parts}
        blocks = [block for page in pages.all_pages() for block in page.blocks() if block.language == "yaml"]
        texts |= {block.place: configs.whole_config(block) for block in blocks}
        self.assertGreater(len(texts), 30)
        for place, text in texts.items():
            if "Snake" not in text:
                self.assertIsNone(self.error_in(text), place)

    def test_it_takes_the_models_that_keras_has_saved(self):
        models = sorted(CHECKOUT.glob("tests/conformance/cases/*/*/model.*"))
        self.assertGreater(len(models), 200)
        for model in models:
            self.lamina("convert", model, "net.yaml", "--force")
            self.assertIsNone(self.error_in((self.folder / "net.yaml").read_text()), model)

    def test_it_agrees_with_lamina_on_odd_and_wrong_values(self):
        right = [
            MODEL % "Conv2D: {filters: 2, kernel_size: [1, 2], activation: {LeakyReLU: {negative_slope: 0.1}}}",
            MODEL % "Dense: {units: 2.0, activation: null, kernel_regularizer: l2, lora_rank: null}",
            MODEL % "Dense: {units: 2, bias_initializer: {Constant: {value: [1, 2]}}}",
            MODEL % "ZeroPadding2D: {padding: [[1, 0], 2]}, ReLU: null, Flatten: {name: null}",
            MODEL % "BatchNormalization: {name: a, call: {training: false}}, Reuse: {layer: a}, ops.Abs",
            MODEL % "Sequential: {layers: [Flatten], trainable: false}",
            FLAT + "compile: {optimizer: {SGD: {learning_rate: {PolynomialDecay: "
            "{initial_learning_rate: 1, decay_steps: 9}}}}, loss: [{Huber: {reduction: null}}], metrics: [[mae]]}",
            "x-wide: &wide {units: 9}\n" + MODEL % "Dense: *wide",
        ]
        wrong = [
            MODEL % "Dense",
            MODEL % "Dens: {units: 2}",
            MODEL % "Dense: {units: 0}",
            MODEL % "Dense: {units: 1.5}",
            MODEL % "Dense: {units: 2, use_bais: true}",
            MODEL % "Dense: {units: 2, activation: rellu}",
            MODEL % "Dense: {units: 2, quantization_config: 4}",
            MODEL % "Dense: {units: 2, kernel_initializer: {RandomNormal: {stddev: -1}}}",
            MODEL % "Conv2D: {filters: 2, kernel_size: [1, 0]}",
            MODEL % "Conv2D: {filters: 2, kernel_size: 1, padding: full}",
            MODEL % "Conv2D: {filters: 2, kernel_size: 1, padding: causal}",
            MODEL % "Dropout: {rate: 1.5}",
            MODEL % "{Flatten: {}, ReLU: {}}",
            FLAT + "compile: {optimizer: {Adam: {beta_1: 1}}, loss: mse}",
            FLAT + "compile: {optimizer: adam, loss: {Huber: {delta: big}}}",
            FLAT + "compile: {optimizer: adam, loss: mse, metrics: [acuracy]}",
            FLAT + "fti: {epochs: 1}",
        ]
        for text in right + wrong:
            with self.subTest(text):
                self.lamina("summary", self.write("net.yaml", text), status=0 if text in right else 2)
                self.assertEqual(self.error_in(text) is None, text in right)

    def test_its_sections_have_the_keys_that_their_readers_list(self):
        ready = FLAT + "compile: {optimizer: sgd, loss: mse}\n"
        odd = "qqqqqqqqqqqq: 1"
        self.lamina("convert", self.write("net.yaml", FLAT), "base.keras")
        sections = {
            "config": FLAT + odd,
            "section.model": f"model: {{input: {{shape: [4]}}, layers: [], {odd}}}",
            "section.saved_model": f"model: {{file: base.keras, {odd}}}",
            "entry.Model": MODEL % f"Model: {{file: base.keras, {odd}}}",
            "section.compile": FLAT + f"compile: {{{odd}}}",
            "section.data": ready + f"data: {{{odd}}}",
            "section.arrays": ready + f"data: {{train: {{{odd}}}}}",
            "section.federated": ready + f"federated: {{{odd}}}",
        }
        # Those that are taken out before, or are listed only as a hint.
        apart = {
            "section.model": {"weights"},
            "section.arrays": {"csv", "texts", "text_file", "images"},
            "entry.Model": {"inputs", "call", "model_inputs", "shared", "by_keyword", "specs"},
        }
        for name, text in sections.items():
            message = self.lamina("check", self.write("net.yaml", text), status=2).stderr
            listed = set(re.findall(r"\w+", message.partition("There are:")[2]))
            described = set(self.schema["definitions"].get(name, self.schema)["properties"])
            self.assertEqual(listed ^ described, apart.get(name, set()), message)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
