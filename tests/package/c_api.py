"""Calls the C API as another language does, in the shared library: c_api.py LAMINA LIBRARY."""

import csv
import io
import json
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import (
    CFUNCTYPE,
    POINTER,
    byref,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_void_p,
    create_string_buffer,
    string_at,
)
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path += [str(CHECKOUT / "tests/files"), str(CHECKOUT / "examples/c_api")]
sys.dont_write_bytecode = True
from predict import Lamina, LaminaError, Tensor  # noqa: E402

from harness import ProgramTest, main  # noqa: E402

API = Lamina(sys.argv.pop(2))
FAILED, BAD_INPUT, STOPPED = 1, 2, 4
DTYPES = ["float32", "float64", "int32", "int64", "bool", "uint8"]
OnProgress = CFUNCTYPE(
    c_int32, c_int32, c_int32, c_int64, c_int64, POINTER(c_char_p), POINTER(c_double), c_size_t, c_void_p
)
OnWarning = CFUNCTYPE(None, c_char_p, c_void_p)
CONVNET = CHECKOUT / "tests/conformance/cases/core/convnet"
TABLE = """
seed: 3
model: {layers: [Dense: {units: 4}, Dropout: {rate: 0.2}, Dense: {units: 1}]}
compile: {optimizer: adam, loss: {BinaryCrossentropy: {from_logits: true}}}
data: {train: {csv: houses.csv, target: kind}}
fit: {epochs: 3, batch_size: 8, validation_split: 0.2, callbacks: [EarlyStopping: {patience: 9}]}
"""
SUMS = """
model:
  input: {shape: [3, 1]}
  layers: [SimpleRNN: {units: 1, activation: linear, kernel_initializer: ones, recurrent_initializer: ones}]
"""


def loaded(path):
    return API.handle("model", "model_load", bytes(path))


def predictor_of(model, options=""):
    return API.handle("predictor", "predictor_new", model, options.encode())


def set_input(predictor, array, index=0, shape=None):
    shape = array.shape if shape is None else shape
    layout = (DTYPES.index(array.dtype.name), (c_int64 * len(shape))(*shape), len(shape))
    API.call("predictor_set_input", predictor, c_size_t(index), *layout, array.tobytes(), c_size_t(array.nbytes))


def set_request(predictor, content):
    API.call("predictor_set_request", predictor, content, c_size_t(len(content)))


def run(predictor):
    return [
        np.frombuffer(string_at(output.data, output.bytes), DTYPES[output.dtype]).reshape(output.shape[: output.rank])
        for output in API.list_from("predictor_run", Tensor, predictor)
    ]


def labels(predictor, output=0):
    return [label.decode() for label in API.list_from("predictor_labels", c_char_p, predictor, c_size_t(output))]


def caught_signals():
    return int(re.search(r"SigCgt:\s*(\w+)", Path("/proc/self/status").read_text())[1], 16)


class CApi(ProgramTest):
    def setUp(self):
        super().setUp()
        API.call("set_thread_count", 1)
        rows = (f"{20 + 7 * i % 200},{['Bern', 'Zürich'][i % 3 % 2]},{['flat', 'villa'][i % 2]}" for i in range(40))
        self.write("houses.csv", "\n".join(["size,town,kind", *rows]))
        self.write("table.yaml", TABLE)

    @contextmanager
    def fails(self, cause, code=BAD_INPUT):
        with self.assertRaises(LaminaError) as caught:
            yield
        self.assertIn(cause, str(caught.exception))
        self.assertEqual(caught.exception.code, code)

    def trained(self, output, options="", on_step=None, config="table.yaml"):
        def on_progress(epoch, epochs, step, steps, names, values, count, user):
            return bool(on_step(epoch, epochs, step, steps, {names[i].decode(): values[i] for i in range(count)}))

        paths = (bytes(self.folder / config), bytes(self.folder / output))
        return API.handle("model", "train", *paths, options.encode(), on_step and OnProgress(on_progress), None)

    def converted(self, config):
        self.lamina("convert", self.write("made.yaml", config), "made.keras", "--force")
        return loaded(self.folder / "made.keras")

    def test_buffers_give_the_numbers_of_keras_from_bytes_that_are_gone(self):
        content = (CONVNET / "model.keras").read_bytes()
        file = create_string_buffer(content)
        with API.handle("model", "model_load_bytes", file, c_size_t(len(content))) as model:
            file[:] = bytes(len(file))
            with h5py.File(CONVNET / "case.h5") as case, predictor_of(model) as predictor:
                x, y = case["x_0"][()], case["output_0"][()]
                for name, array in [("model_inputs", x), ("model_outputs", y)]:
                    (view,) = API.list_from(name, Tensor, model)
                    self.assertEqual((view.dtype, view.shape[: view.rank]), (0, [-1, *array.shape[1:]]))
                for rows in (len(x), 1):
                    set_input(predictor, x[:rows])
                    np.testing.assert_allclose(run(predictor)[0], y[:rows], atol=1e-5)
            API.call("model_save", model, bytes(self.folder / "copy.keras"))
        self.check_outputs("copy.keras", x, y)

    def test_several_inputs_and_outputs_keep_their_names_and_order(self):
        config = """model:
          inputs: {left: {shape: [null]}, right: {shape: [null]}}
          layers: [Subtract: {inputs: [left, right], name: less}, Add: {inputs: [left, right], name: more}]
          outputs: [more, less]"""
        with self.converted(config) as model, predictor_of(model) as predictor:
            views = API.list_from("model_inputs", Tensor, model) + API.list_from("model_outputs", Tensor, model)
            self.assertEqual([view.name for view in views], [b"left", b"right", b"more", b"less"])
            set_input(predictor, np.float32([[5, 7]]))
            with self.fails("the input 'right' has not been set"):
                run(predictor)
            set_input(predictor, np.float32([[1, 2]]), 1)
            np.testing.assert_array_equal(run(predictor), [[[6, 9]], [[4, 5]]])

    def test_a_table_gets_the_answers_of_the_program_on_many_threads(self):
        request = (self.folder / "houses.csv").read_bytes()

        def answer(_):
            with predictor_of(model) as predictor:
                set_request(predictor, request)
                return run(predictor)[0], labels(predictor)

        with self.trained("run") as model, ThreadPoolExecutor(4) as pool:
            self.assertEqual(API.list_from("model_class_names", c_char_p, model), [b"flat", b"villa"])
            answers = list(pool.map(answer, range(8)))
        predict = ["predict", "run/model.keras", "--x", "houses.csv", "--output", "-"]
        for scores, found in answers[:1]:
            np.testing.assert_allclose(scores[:, 0], np.float32(self.lamina(*predict).stdout.split()[1:]), atol=1e-5)
            self.assertEqual(found, self.lamina(*predict, "--labels").stdout.split()[1:])
            self.assertEqual(set(found), {"flat", "villa"})
        for scores, found in answers:
            self.assertEqual((scores.tolist(), found), (answers[0][0].tolist(), answers[0][1]))

    def test_a_picture_and_a_text_are_requests_too(self):
        for name, shade, text in [("dark", 10, "night falls"), ("light", 240, "day breaks")]:
            for kind in ("images", "texts"):
                (self.folder / kind / name).mkdir(parents=True)
            Image.new("RGB", (4, 4), (shade,) * 3).save(self.folder / f"images/{name}/1.png")
            self.write(f"texts/{name}/1.txt", text)
        jpeg = io.BytesIO()
        Image.new("RGB", (9, 7), (230,) * 3).save(jpeg, "JPEG")
        words = "TextVectorization: {output_mode: multi_hot}"
        for source, first, request in [
            ("images: images, size: [2, 2]", "Rescaling: {scale: 0.01, offset: -1}, Flatten", jpeg.getvalue()),
            ("texts: texts", words, b"The day!"),
        ]:
            config = f"""{{seed: 1, data: {{train: {{{source}}}}}, fit: {{epochs: 20}},
                model: {{layers: [{first}, Dense: {{units: 2, activation: softmax}}]}},
                compile: {{optimizer: {{SGD: {{learning_rate: 1}}}}, loss: sparse_categorical_crossentropy}}}}"""
            with (
                self.trained(f"run-{source[:4]}", config=self.write("net.yaml", config)) as model,
                predictor_of(model) as predictor,
            ):
                set_request(predictor, request)
                run(predictor)
                self.assertEqual(labels(predictor), ["light"])

    def test_a_text_from_a_table_needs_its_header(self):
        self.write("notes.csv", "note,y\n" + "night falls,dark\nday breaks,light\n" * 10)
        config = self.write("net.yaml", "data: {train: {csv: notes.csv, text: note, target: y}}\nfit: {epochs: 1}")
        with self.trained("run", config=config) as model, predictor_of(model) as predictor:
            for text in (b"day breaks", b"day\nbreaks"):
                with self.fails("send even one text as CSV, in the column 'note'"):
                    set_request(predictor, text)

    def test_a_stopped_run_resumes_to_the_same_weights_here_and_in_the_program(self):
        seen = []
        with self.trained("whole", on_step=lambda *progress: seen.append(progress)):
            self.assertEqual([each[:4] for each in seen], [(e, 3, s, 4) for e in range(3) for s in (1, 2, 3, 4)])
        with open(self.folder / "whole/history.csv") as file:
            for row, (*_, logs) in zip(csv.DictReader(file), seen[3::4], strict=True):
                self.assertEqual(set(logs), {"loss", "val_loss"})
                self.assertAlmostEqual(float(row["val_loss"]), logs["val_loss"], 5)
        for output, last in [("within", (1, 2)), ("between", (0, 4)), ("end", (2, 4))]:
            with (
                self.fails("it is saved", STOPPED),
                self.trained(output, on_step=lambda *at, last=last: at[:3:2] == last),
            ):
                pass
            with self.fails("holds a run"), self.trained(output):
                pass
            if output == "between":
                self.lamina("train", "table.yaml", "--output", output, "--resume")
            else:
                with self.trained(output, json.dumps({"resume": True})):
                    pass
            np.testing.assert_equal(
                *(list(self.weights_of(f"{name}/model.keras").values()) for name in (output, "whole"))
            )

    def test_training_leaves_the_signals_to_the_host(self):
        mask, seen = 1 << signal.SIGINT - 1 | 1 << signal.SIGTERM - 1, set()
        before = caught_signals() & mask
        with self.trained("run", "{overrides: [fit.epochs=1]}", lambda *at: seen.add((at[1], caught_signals() & mask))):
            self.assertEqual(seen, {(1, before)})

    def test_warnings_go_to_the_callback(self):
        messages = []
        on_warning = OnWarning(lambda message, _: messages.append(message.decode()))
        with self.trained("run") as model, predictor_of(model) as predictor:
            API.call("set_warning_callback", on_warning, None)
            self.addCleanup(API.call, "set_warning_callback", None, None)
            set_request(predictor, b"size,town\n30,Genf\n")
        self.assertIn("Genf", "".join(messages))

    def test_each_stream_has_its_own_state_and_outlives_the_model(self):
        def fed(stream, value):
            set_input(stream, np.float32([[[value]]]))
            return run(stream)[0].item()

        options, first = "{stateful: true, input_shapes: [[1, 1, 1]]}", c_void_p()
        with self.converted(SUMS) as model:
            API.call("predictor_new", model, options.encode(), byref(first))
            self.assertEqual(fed(first, 1), 1)
            with predictor_of(model, options) as second:
                self.assertEqual([fed(second, 10), fed(first, 2), fed(second, 20)], [10, 3, 30])
        self.assertEqual(fed(first, 3), 6)
        API.call("predictor_reset", first)
        self.assertEqual(fed(first, 4), 4)
        API.library.lamina_predictor_free(first)

    def test_the_name_says_what_is_saved(self):
        with self.trained("run") as model:
            for name, start in [("a.keras", b"PK"), ("a.weights.h5", b"\x89HDF"), ("a.onnx", b"\x08")]:
                API.call("model_save", model, bytes(self.folder / name))
                self.assertTrue((self.folder / name).read_bytes().startswith(start), name)
            with self.fails("must end with .keras"):
                API.call("model_save", model, bytes(self.folder / "a.pt"))

    def test_bad_input_is_an_error_and_leaves_no_stale_answer(self):
        with self.fails("no\ufffd.keras"), API.handle("model", "model_load", b"no\xff.keras"):
            pass
        for size in (0, 100):
            content = (CONVNET / "model.keras").read_bytes()
            with self.fails("the model's bytes"), API.handle("model", "model_load_bytes", content, c_size_t(size)):
                pass
        with (
            self.fails("NaN", FAILED),
            self.trained("nan", "{overrides: ['compile={optimizer: {SGD: {learning_rate: 1e38}}, loss: mse}']}"),
        ):
            pass
        with self.trained("run") as model, predictor_of(model) as predictor:
            for options, cause in [("{statefull: true}", "'stateful'"), ("{", "options:1"), ("[1]", "options:1")]:
                with self.fails(cause), predictor_of(model, options):
                    pass
            with self.fails("cannot generate"):
                API.call("generate", model, b"a", b"", None, None, byref(c_void_p()))
            row = np.float32([[0, 1, 0]])
            for cause, refused in [
                ("'big'", lambda: set_request(predictor, b"size,town\nbig,Bern\n")),
                ("the content", lambda: set_request(predictor, b"")),
                ("got float64", lambda: set_input(predictor, np.float64(row))),
                ("takes 24 bytes, got 12", lambda: set_input(predictor, row, shape=[2, 3])),
                ("got -1", lambda: set_input(predictor, row, shape=[-1, 3])),
                ("too many values", lambda: set_input(predictor, row, shape=[2**62 + 1, 3])),
                ("got 1 axes", lambda: set_input(predictor, row[0])),
                ("(3, 1)", lambda: set_input(predictor, row.T)),
            ]:
                set_input(predictor, row)
                run(predictor)
                with self.fails(cause):
                    refused()
                with self.fails("has not been set"):
                    run(predictor)
                with self.fails("no labels"):
                    labels(predictor)
            with self.fails("no input 1"):
                set_input(predictor, row, 1)
        with self.converted(SUMS + "compile: {loss: mse}") as model, predictor_of(model) as predictor:
            set_input(predictor, np.ones((1, 3, 1), "f4"))
            run(predictor)
            with self.fails("this one has numbers"):
                labels(predictor)

    def test_each_null_pointer_is_an_error_that_names_it(self):
        header = (CHECKOUT / "training/include/lamina/lamina_c.h").read_text()
        functions = re.findall(r"^lamina_error\* lamina_(\w+)\((.*?)\);", header, re.M | re.S)
        self.assertGreater(len(functions), 15)
        with self.converted(SUMS) as model, predictor_of(model) as predictor:
            values = {"const lamina_model*": model, "lamina_predictor*": predictor, "const char*": b"", "void*": None}
            values |= {"const void*": bytes(12), "const int64_t*": (c_int64 * 3)(1, 3, 1), "rank": 3, "dtype": 0}
            values |= {"bytes": c_size_t(12), "size_t": c_size_t(0), "int32_t": 0}
            for function, text in functions:
                parameters = [part.strip().rsplit(" ", 1) for part in text.split(",")]
                for place, (kind, name) in enumerate(parameters):
                    if not kind.endswith("*") or name == "user":
                        continue
                    results = {i: c_void_p(1) for i, (each, _) in enumerate(parameters) if each.endswith("**")}
                    arguments = [
                        None
                        if "callback" in each
                        else values.get(word, values.get(each, byref(results.get(i, c_void_p()))))
                        for i, (each, word) in enumerate(parameters)
                    ]
                    arguments[place] = None
                    with self.subTest(function), self.fails(f"the argument '{name}' is null"):
                        API.call(function, *arguments)
                    if name != "count":
                        self.assertFalse(any(result.value for i, result in results.items() if i != place), function)
        for kind in ("error", "model", "predictor", "text"):
            getattr(API.library, f"lamina_{kind}_free")(None)


if __name__ == "__main__":
    main()
