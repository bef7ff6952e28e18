"""What passes a limit of docs/reference/limits.md is refused with one message, also in 4 GiB of address space."""

import io
import json
import resource
import struct
import subprocess
import unittest
import zipfile

import h5py
import numpy as np

from harness import PROGRAM, ProgramTest, main

# AddressSanitizer reserves terabytes.
CAN_BE_CAPPED = b"__asan_init" not in PROGRAM.read_bytes()
needs_a_cap = unittest.skipUnless(CAN_BE_CAPPED, "the sanitizer needs more address space")


def nested(levels: int, template: str, layers: str = "ReLU: {name: m}") -> str:
    for _ in range(levels):
        layers = template.replace("INNER", layers)
    return layers


class Limits(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        np.save(self.folder / "x.npy", np.ones((64, 4), "f4"))

    def capped(self, *words: str, mib: int = 4096) -> subprocess.CompletedProcess[str]:
        def cap() -> None:
            if CAN_BE_CAPPED:
                resource.setrlimit(resource.RLIMIT_AS, (mib << 20, mib << 20))

        command = [PROGRAM, *words, "--quiet"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, preexec_fn=cap)

    def is_refused(self, words: list[str], cause: str, mib: int = 4096) -> None:
        done = self.capped(*words, mib=mib)
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn(cause, done.stderr)
        self.assertEqual(done.stderr.count("\n"), 1, done.stderr)
        self.assertLess(len(done.stderr), 20_000)

    def config(self, layers: str, shape: str = "[4]") -> str:
        model = f"model: {{input: {{shape: {shape}}}, layers: [{layers}]}}\n"
        return self.write(
            "net.yaml", model + "compile: {optimizer: adam, loss: mse}\ndata: {train: {x: x.npy, y: x.npy}}"
        )

    def archive(self, config: str | None = None, weights_mib: int = 0) -> str:
        """A model whose config.json is replaced, or whose weights are followed by zeros."""
        self.lamina("convert", self.config("Dense: {units: 4}"), "good.keras", "--force")
        with (
            zipfile.ZipFile(self.folder / "good.keras") as good,
            zipfile.ZipFile(self.folder / "net.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr("config.json", config or good.read("config.json"))
            with archive.open("model.weights.h5", "w") as weights:
                weights.write(good.read("model.weights.h5"))
                for _ in range(weights_mib):
                    weights.write(bytes(1 << 20))
        return "net.keras"

    def test_yaml(self) -> None:
        laughs = "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30))
        cases = {
            "#" * (17 << 20): "net.yaml: the file is larger than the limit of 16 MiB",
            "[" + "0," * 1_000_001: "net.yaml: the YAML has more lines or values than the limit of 1000000",
            "- 0\n" * 1_000_001: "more lines or values",
            "a: " + "[" * 10_000: "net.yaml:1: lists and maps are nested more than 200 deep",
            "- " * 100_000: "nested more than 200 deep",
            f"a0: &a0 {'x' * 10_000}\n" + laughs: "the aliases expand to more than 128 MiB",
            "".join(f"{i}: 1\n" for i in range(25_001)): "net.yaml:1: a map has more keys than the limit of 25000",
            "x" * 100_000 + "\n": "a config is a map",
        }
        for text, cause in cases.items():
            with self.subTest(cause):
                self.is_refused(["train", self.write("net.yaml", text)], cause)
        self.is_refused(["train", self.config("x" * 100_000)], "there is no layer 'xxx")
        self.is_refused(["train", self.config("ReLU"), "--set", "a." * 300 + "a=1"], "more than 200 keys")

    def test_models(self) -> None:
        once = "Sequential: {name: m, layers: [INNER]}"
        twice = "Functional: {name: m, input: {shape: [4]}, layers: [INNER, Reuse: {layer: m}]}"
        cases = [
            (nested(51, once), "[4]", "nested deeper than the limit of 50"),
            (nested(40, twice), "[4]", "more layer calls than the limit of 100000"),
            (nested(24, "TimeDistributed: {layer: {INNER}}"), str([1] * 25), "more layer calls"),
            ("ReLU", str([1] * 33), "an input has more axes than the limit of 32"),
            (f"Reshape: {{target_shape: {[4] + [1] * 32}}}", "[4]", "more axes than the limit of 32"),
            ("SpectralNormalization: {layer: {Dense: {units: 4}}, power_iterations: 2e9}", "[4]", "limit of 1000"),
            ("Dense: {units: 1e12}", "[4]", "Dense's 'units': 1000000000000 is too large"),
            ("Embedding: {input_dim: 2e9, output_dim: 2e9}", "[4]", "(2000000000, 2000000000) is too large"),
            ("Dense: {units: 2e9}", "[4000]", "Dense 'dense': there is not enough memory for an array of"),
        ]
        for layers, shape, cause in cases:
            with self.subTest(cause):
                self.is_refused(["train", self.config(layers, shape)], "net.yaml:1: ")
                self.is_refused(["summary", "net.yaml"], cause)

    def test_metrics(self) -> None:
        for metric in "MeanIoU: {num_classes: 2e9}", "PrecisionAtRecall: {recall: 0.5, num_thresholds: 2e9}":
            self.is_refused(["check", self.config("ReLU"), f"--set=compile.metrics=[{metric}]"], "limit of 16777216")

    def test_the_deepest_model_can_be_saved_and_loaded(self) -> None:
        deepest = nested(50, "Functional: {name: m, input: {shape: [4]}, layers: [INNER]}", "Dense: {units: 4}")
        self.lamina("train", self.config(deepest), "--output", "run")
        for file in "model.keras", "checkpoint.weights.h5":
            self.assertEqual(json.loads(self.lamina("summary", f"run/{file}", "--json").stdout)["params"], 20)

    def test_a_plan_beyond_the_memory_is_refused_before_anything_is_written(self) -> None:
        config = self.config("RepeatVector: {n: 1e9}, Dense: {units: 400}, Dense: {units: 4}, GlobalAveragePooling1D")
        for command in "check", "train":
            self.refuses([command, config], "net.yaml:1: there is not enough memory for a step's plan", "batch_size")
        self.assertFalse((self.folder / "runs").exists())
        self.lamina("train", self.config("Dense: {units: 4}"), "--set", "fit.batch_size=2e9")

    def test_json_and_archives(self) -> None:
        cases = {
            "[" * 100_000: "nested more than 200 deep",
            "[" + "0," * 4_000_001: "more values than the limit of 4000000",
            " " * (257 << 20): "'config.json' is larger than the limit of 256 MiB",
        }
        for config, cause in cases.items():
            with self.subTest(cause):
                self.is_refused(["summary", self.archive(config)], cause)
        self.lamina("summary", self.archive(weights_mib=10))
        self.is_refused(
            ["summary", self.archive(weights_mib=257)], "'model.weights.h5' unpacks to 257 MiB, but the limit"
        )

    def test_arrays(self) -> None:
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 4)})
        (self.folder / "claims.npy").write_bytes(header.getvalue())
        with zipfile.ZipFile(self.folder / "claims.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", header.getvalue())
        with h5py.File(self.folder / "claims.h5", "w") as file:
            file.create_dataset("x", (10**12, 4), "f4", chunks=(1000, 4))
        (self.folder / "axes.idx").write_bytes(b"\0\0\x08\x21" + struct.pack(">I", 1) * 33 + b"\0")
        cases = dict.fromkeys(["claims.npy", "claims.npz:x", "claims.h5:/x"], "more than the file holds")
        for source, cause in (cases | {"axes.idx": "33 axes, more than the limit of 32"}).items():
            with self.subTest(source):
                self.is_refused(["train", self.config("Dense: {units: 4}"), f"--set=data.train.x={source}"], cause)

    @needs_a_cap
    def test_running_out_of_address_space_is_one_message(self) -> None:
        self.is_refused(["check", self.config("Dense: {units: 4e8}")], "not enough memory for an array of 6103 MiB")
        plan = self.config("RepeatVector: {n: 1e7}, Dense: {units: 4, activation: tanh}, GlobalAveragePooling1D")
        self.is_refused(["check", plan], "not enough memory for a step's plan")
        self.is_refused(["summary", self.archive("[" + "0," * 3_000_000)], "net.keras: there is not enough memory", 400)
        wide = self.config("Dense: {units: 1000}, Dense: {units: 1000}, Dense: {units: 4}")
        done = self.capped("train", wide, "--threads", "64")
        self.assertEqual((done.returncode, done.stderr), (0, ""))


if __name__ == "__main__":
    main()
