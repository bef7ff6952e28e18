"""Installs a build, moves the prefix, and uses it from outside the checkout: installed.py CHECKOUT BUILD IS_PLAIN."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import h5py
import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "manual"))
from pages import page_named, squeezed  # noqa: E402

checkout, build = (Path(argument).resolve() for argument in sys.argv[1:3])
compiler = shlex.split(os.environ.get("CXX", "c++"))
keras_case = checkout / "tests/conformance/cases/core/convnet"
C_CONFIGS = {
    "sizes": """{seed: 1, data: {train: {csv: rows.csv, target: kind}}, fit: {epochs: 20},
        model: {layers: [Dense: {units: 1, activation: sigmoid}]},
        compile: {optimizer: {SGD: {learning_rate: 1}}, loss: binary_crossentropy}}""",
    "sums": """model: {input: {shape: [3, 1]},
        layers: [SimpleRNN: {units: 1, activation: linear, kernel_initializer: ones, recurrent_initializer: ones}]}""",
    "words": """{seed: 1, data: {train: {csv: rows.csv, text: kind, length: 16}}, fit: {epochs: 20},
        model: {layers: [Embedding: {input_dim: 256, output_dim: 256}]},
        compile: {optimizer: {Adam: {learning_rate: 0.5}}}}""",
}


def output_of(*command, cwd=None, env=None, given=None):
    return subprocess.run(command, cwd=cwd, env=env, input=given, check=True, stdout=subprocess.PIPE, text=True).stdout


def symbols(*arguments):
    return set(output_of("nm", "--demangle", "--format=just-symbols", *arguments).splitlines())


def loaded_by(program):
    return output_of("ldd", program, env={})


def install(destination):
    # `ninja uninstall` goes by this log, which may be that of a real installation.
    log = build / "meson-logs/install-log.txt"
    before = log.read_bytes() if log.exists() else b""
    try:
        output_of("meson", "install", "-C", build, "--no-rebuild", "--destdir", destination)
    finally:
        log.write_bytes(before)


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        install(cls.scratch / "first place")
        cls.root = (cls.scratch / "first place").rename(cls.scratch / "moved")
        (cls.program,) = (path for path in cls.root.rglob("bin/lamina"))
        (cls.libdir,) = (path.parent for path in cls.root.rglob("liblamina.a"))
        (cls.includedir,) = (path.parents[1] for path in cls.root.rglob("lamina/lamina.h"))
        (cls.examples,) = cls.root.rglob("doc/lamina/examples")

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=self.scratch))

    def environment(self):
        return os.environ | {"PKG_CONFIG_LIBDIR": str(self.libdir / "pkgconfig"), "PKG_CONFIG_PATH": ""}

    def flags(self, *options, package="lamina"):
        return shlex.split(output_of("pkg-config", *options, package, env=self.environment()))

    def compile(self, source, output, *flags):
        output_of(*compiler, shutil.copy(source, self.folder), "-o", output, *flags, cwd=self.folder)
        return self.folder / output

    def check_example(self, program):
        self.assertIn(str(self.root), loaded_by(program))
        output_of(sys.executable, checkout / "tests/examples/check.py", self.program, program, env={})

    def check_static_predict(self, program):
        self.assertNotRegex(loaded_by(program), "lamina|libcu(da|blas|dnn)|libnv|libmpi")
        self.assertLess(program.stat().st_size, 100e6)
        output_of(program, keras_case / "model.keras", f"{keras_case}/case.h5:/x_0", self.folder / "y.npy", env={})
        with h5py.File(keras_case / "case.h5") as case:
            np.testing.assert_allclose(np.load(self.folder / "y.npy"), case["output_0"], rtol=0, atol=1e-5)

    def test_pkg_config_builds_the_examples(self):
        for name in ("digits", "custom_layer"):
            self.check_example(self.compile(self.examples / f"{name}.cpp", name, *self.flags("--cflags", "--libs")))

    def test_pkg_config_links_statically(self):
        flags = ["-l:liblamina.a", "-Wl,--as-needed", *self.flags("--cflags", "--libs", "--static")]
        self.check_static_predict(self.compile(checkout / "tests/package/predict.cpp", "predict", *flags))

    def test_cmake_builds_against_both_libraries(self):
        for name in ("digits.cpp", "custom_layer.cpp"):
            shutil.copy(self.examples / name, self.folder)
        for name in ("CMakeLists.txt", "predict.cpp"):
            shutil.copy(checkout / "tests/package" / name, self.folder)
        output_of("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={self.program.parents[1]}", cwd=self.folder)
        output_of("cmake", "--build", "build", "-j1", cwd=self.folder)
        self.check_example(self.folder / "build/digits")
        self.check_example(self.folder / "build/custom_layer")
        self.check_static_predict(self.folder / "build/predict")

    def c_examples(self):
        return shutil.copytree(self.examples, self.folder / "examples") / "c_api"

    def check_the_guide_with_go(self, has_go=True):
        """`.ci/full go` runs this whole, since Go is a large package."""
        blocks = [block for block in page_named("other-languages").blocks() if block.setting == "tested"]
        blocks = blocks if has_go else blocks[:-2]
        script = "".join(block.text for block in blocks[::2])
        output = output_of("bash", "-ec", script, cwd=self.c_examples(), env=self.environment())
        shown = squeezed("".join(block.text for block in blocks[1::2]))
        self.assertRegex(squeezed(output), ".*".join(map(re.escape, shown.split("…"))))

    def test_the_guide_to_other_languages_holds(self):
        self.check_the_guide_with_go(has_go=False)

    def test_the_c_examples_are_c99_and_link_through_cmake_and_statically(self):
        folder, strict = self.c_examples(), "-std=c99 -pedantic -Wall -Wextra -Wstrict-prototypes -Werror"
        prefix = f"-DCMAKE_PREFIX_PATH={self.program.parents[1]}"
        output_of(
            "cmake", "-GNinja", "-B.", prefix, f"-DCMAKE_C_FLAGS={strict}", "-DCMAKE_C_EXTENSIONS=OFF", cwd=folder
        )
        output_of("ninja", "-j1", cwd=folder)
        flags = ["-l:liblamina.a", "-Wl,--as-needed", *self.flags("--cflags", "--libs", "--static", package="lamina-c")]
        output_of("cc", *strict.split(), "stream.c", "-o", "stream_static", *flags, cwd=folder)

        def printed(program, *words):
            self.assertEqual(str(self.root) in loaded_by(folder / program), "static" not in program)
            return output_of(folder / program, *words, cwd=folder, env={})

        (folder / "rows.csv").write_text("size,kind\n" + "1,small\n9,large\n" * 8)
        for name, text in C_CONFIGS.items():
            (folder / f"{name}.yaml").write_text(text)
        self.assertIn("class 1: small", printed("train", "sizes.yaml", "sizes"))
        for program in ("predict", "predict_static"):
            self.assertEqual(printed(program, "sizes/model.keras", "size\n8\n2"), "large\nsmall\n")
        output_of(self.program, "convert", "sums.yaml", "sums.keras", cwd=folder)
        for program in ("stream", "stream_static"):
            self.assertEqual(printed(program, "sums.keras", "1", "2", "3"), "1\n3\n6\n")
        printed("train", "words.yaml", "words")
        self.assertEqual(printed("generate", "words/model.keras", "lar"), "ge")

    def test_a_plugin_loads_with_or_without_the_library(self):
        code = self.compile(self.examples / "plugin/snake.cpp", "snake.o", "-c", "-fPIC", *self.flags("--cflags"))
        np.save(self.folder / "x.npy", np.array([[0.5, -2]]))
        (self.folder / "snake.yaml").write_text("model: {input: {shape: [2]}, layers: [Snake]}")
        for libraries in ([], self.flags("--libs")):
            output_of(*compiler, "-shared", code, "-o", "snake.so", *libraries, cwd=self.folder)
            for command in ("convert snake.yaml snake.keras", "predict snake.keras --x x.npy --output y.npy"):
                output_of(self.program, *command.split(), "--plugin", "snake.so", "--quiet", cwd=self.folder, env={})
            x = np.load(self.folder / "x.npy")
            np.testing.assert_allclose(np.load(self.folder / "y.npy"), x + np.sin(x) ** 2, rtol=1e-6)
            for name in ("snake.keras", "y.npy"):
                (self.folder / name).unlink()

    def completions(self, *words):
        (script,) = self.root.rglob("completions/lamina")
        ask = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _lamina; echo "${COMPREPLY[*]}"'
        return output_of("bash", "-c", ask, script, self.program, *words).split()

    def test_the_man_page_has_the_commands_and_flags_that_the_shell_completes(self):
        self.assertEqual(self.completions("c"), ["check", "convert"])
        self.assertEqual(self.completions("train", "net.yaml", "--res"), ["--resume"])
        self.assertEqual(self.completions("train", "--device", "=", "c"), ["cpu", "cuda"])
        self.assertEqual(self.completions("train", "net"), [])
        (page,) = (path.read_text().replace("\\-", "-") for path in self.root.rglob("man1/lamina.1"))
        commands = self.completions("")
        self.assertEqual(set(re.findall(r"^\.BI (\w+) ", page, re.M)), set(commands))
        flags = {flag for words in [[], *zip(commands, strict=True)] for flag in self.completions(*words, "--")}
        self.assertEqual(set(re.findall(r"--[a-z-]+", page)), flags)

    def test_the_schema_is_the_one_that_the_program_prints(self):
        (schema,) = self.root.rglob("share/lamina/config.schema.json")
        self.assertEqual(schema.read_text().strip(), output_of(self.program, "help", "--schema").strip())

    def test_the_version_names_the_instruction_set_and_the_backends(self):
        report = output_of(self.program, "--version", env={})
        self.assertRegex(report, r"^lamina [\d.]+\ncpu: (AVX2|AVX-512|NEON|EMU128|SCALAR), \d+ threads?\ncuda: .+\n")
        self.assertIn("Open MPI: found", report)

    def test_the_libraries_export_only_what_the_headers_name(self):
        exported = symbols("--defined-only", "--dynamic", self.libdir / "liblamina.so")
        self.assertEqual(symbols("--defined-only", "--extern-only", self.libdir / "liblamina.a"), exported)
        code = "".join(re.sub("//.*", "", path.read_text()) for path in self.includedir.rglob("*.h"))
        words = set(re.findall(r"\w+", code))
        for symbol in exported:
            found = re.match(r"(?:[\w -]+ (?:for|to) )?(lamina::[\w:~]+|lamina_\w+$)", symbol)
            self.assertTrue(found, f"{symbol} is not lamina's")
            self.assertLessEqual(set(re.findall(r"\w+", found[1])), words, f"{symbol} is private")

    def test_the_libraries_export_all_that_the_examples_use(self):
        objects = list((build / "examples").rglob("*.cpp.o"))
        self.assertTrue(objects)
        used = {symbol for symbol in symbols("--undefined-only", *objects) if "lamina::" in symbol}
        self.assertEqual(used - symbols("--defined-only", "--dynamic", self.libdir / "liblamina.so"), set())

    def test_the_libraries_export_all_of_the_c_api(self):
        declared = set(re.findall(r"\b(lamina_\w+)\(", (self.includedir / "lamina/lamina_c.h").read_text()))
        exported = symbols("--defined-only", "--dynamic", self.libdir / "liblamina.so")
        self.assertIn("lamina_version", declared)
        self.assertEqual({symbol for symbol in exported if symbol.startswith("lamina_")}, declared)

    def test_the_headers_include_only_each_other_and_the_standard_library(self):
        installed = {str(path.relative_to(self.includedir)) for path in self.includedir.rglob("*.h")}
        written = {str(path).split("/include/")[-1] for path in checkout.glob("*/include/lamina/**/*.h")}
        self.assertLessEqual({name for name in written if not re.search("/(detail|internal)/", name)}, installed)
        for name in installed:
            for included in re.findall(r'#\s*include\s*[<"](.*)[>"]', (self.includedir / name).read_text()):
                self.assertTrue(
                    included in installed or re.fullmatch(r"[a-z_]+|std(def|int)\.h", included), f"{name}: {included}"
                )

    def test_nothing_installed_names_the_checkout_or_the_prefix(self):
        options = json.loads(output_of("meson", "introspect", "--buildoptions", build))
        (prefix,) = (option["value"] for option in options if option["name"] == "prefix")
        for path in [*self.libdir.glob("pkgconfig/*"), *self.libdir.glob("cmake/lamina/*")]:
            self.assertNotIn(f"{prefix}/include", path.read_text())
            self.assertNotIn(str(checkout), path.read_text())
        for path in (self.program, self.libdir / "liblamina.so"):
            self.assertNotIn(str(checkout), loaded_by(path))


if __name__ == "__main__":
    if sys.argv[3] != "true":
        print("a build with sanitizers or b_lto installs no libraries")
        sys.exit(77)
    result = unittest.main(argv=[sys.argv[0], *sys.argv[4:]], exit=False).result
    failed = len(result.failures) + len(result.errors)
    print(f"{max(result.testsRun - failed, 0)} passed, {failed} failed")
    sys.exit(not result.wasSuccessful())
