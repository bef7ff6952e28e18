"""The record of the public API refuses each kind of loss and takes each kind of addition, on made-up APIs."""

import io
import json
import sys
import tempfile
import unittest
from contextlib import redirect_stdout
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools/api"))

from command_facts import command_facts
from cpp_facts import cpp_facts
from record import check
from schema_facts import schema_facts

# A change is (old text, new text). A loss also has a part of the line that must be named.

HEADERS = """
//// lamina.h
#include <lamina/net.h>
//// extra.h
//// detail/hidden.h
namespace lamina { void hidden(); }
//// net.h
#pragma once
#include <lamina/detail/hidden.h>
#define LAMINA_MEMBER(type, name, init) type name = init;
#define LAMINA_OPTIONS(row) LAMINA_MEMBER row
extern "C" void plug();
namespace lamina {
namespace detail {
struct State {};
template <class Kind> struct Named { using Rate = int; void apply(Rate rate); };
void helper();
}
using Penalty = detail::Named<int>;
using Count = int;
template <class T> using Pointer = T*;
template <class T> concept Small = sizeof(T) < 4;
template <class T> requires(sizeof(T) > 1) T twice(T x);
template <class T> struct Box { T open(); };
enum class Mode { fast, exact };
inline constexpr int limit = 3;
struct Options { int units = 1; bool bias = true; int seed; LAMINA_OPTIONS((double, rate, 0.9)) };
int fit(int rows, int epochs = 1);
void stop();
class Body {
 public:
  virtual void call(int x) = 0;
  virtual void build() {}
  virtual int size() const;
 protected:
  void add_weight();
 private:
  int secret_;
};
struct Half : Body { void call(int x) override; void build() override; };
class Layer {
 public:
  Layer(int units);
  explicit Layer(double rate);
  int rank() const;
  int count();
  static Layer load();
  operator bool() const;
  friend bool operator<(Layer, Layer);
  detail::State& state();
  struct Node;
  Node& node();
};
struct Dense : Layer { using Layer::Layer; };
}
"""
HEADER_LOSSES = [
    ("//// extra.h\n", "", "<lamina/extra.h>"),
    ("#include <lamina/net.h>", "", "<lamina/net.h>: header; in <lamina/lamina.h>"),
    ("LAMINA_OPTIONS", "LAMINA_ROWS", "LAMINA_OPTIONS: macro (row)"),
    ('extern "C" ', "", "plug()"),
    ("void stop();", "", "lamina::stop()"),
    ("void stop();", "void stop() = delete;", "lamina::stop()"),
    ("void stop();", "void stop(int code);", "lamina::stop()"),
    ("void stop();", "namespace detail { void stop(); }", "lamina::stop()"),
    ("int fit(", "void fit(", "fit(int): gives int"),
    ("int rows", "char rows", "fit(int, int)"),
    ("epochs = 1", "epochs", "fit(int):"),
    ("epochs = 1", "epochs = 2", "last = 1"),
    ("rank() const", "rank()", "rank(): const"),
    ("static Layer", "Layer", "load(): static"),
    ("  Layer(int", "  explicit Layer(int", "Layer(int)"),
    ("operator bool", "explicit operator bool", "operator bool()"),
    ("friend bool operator<(Layer, Layer);", "", "operator<"),
    ("int count();", "protected: int count(); public:", "count()"),
    ("protected:", "private:", "add_weight()"),
    ("virtual int size", "int size", "size()"),
    ("size() const", "size(int axis = 0) const", "size(): const; gives int; virtual"),
    ("size() const;", "size() const = 0;", "lamina::Body: asks"),
    ("size() const;", "size() const final;", "lamina::Body: asks"),
    ("int secret_;", "virtual void step() = 0;", "lamina::Body: asks"),
    ("void call(int x) override;", "", "lamina::Half: asks nothing"),
    ("struct Half", "struct Half final", "lamina::Half: asks nothing"),
    ("void build() override;", "Half(int);", "Half::Half()"),
    ("int count();", "int count(); Layer(const Layer&) = delete;", "lamina::Layer: asks nothing"),
    ("Dense : Layer", "Dense : private Layer", "public base Layer"),
    ("using Layer::Layer;", "", "using Layer::Layer"),
    ("struct Dense : Layer { using Layer::Layer; };", "struct Dense;", "lamina::Dense: class"),
    ("int seed;", "", "Options::seed"),
    ("int seed;", "char seed;", "Options::seed"),
    ("units = 1", "units = 2", "units: member int; = 1"),
    ("0.9", "0.99", "rate: member double; = 0.9"),
    ("int units = 1; bool bias = true;", "bool bias = true; int units = 1;", "aggregate of; units; bias"),
    ("int seed;", "int seed; Options();", "aggregate of"),
    ("int seed;", "int seed; private: int cache_; public:", "aggregate of"),
    ("fast, exact", "fast", "Mode::exact"),
    ("fast, exact", "exact, fast", "Mode::fast"),
    ("limit = 3", "limit = 4", "lamina::limit"),
    ("Count = int", "Count = char", "lamina::Count"),
    ("= T*", "= const T*", "lamina::Pointer"),
    ("< 4", "< 2", "lamina::Small"),
    ("> 1)", "> 2)", "lamina::twice(T)"),
    ("T open();", "", "Box::open()"),
    ("<class T> struct Box", "<class T, class U> struct Box", "lamina::Box: template"),
    ("void apply(Rate rate);", "", "Penalty::apply("),
]
HEADER_ADDITIONS = [
    ("//// extra.h\n", "//// extra.h\n//// more.h\n"),
    ("#include <lamina/net.h>", "#include <lamina/extra.h>\n#include <lamina/net.h>"),
    ("void stop();", "void stop(); void stop(int code);"),
    ("void stop();", "void stop(int code = 0);"),
    ("void stop();", "void stop() noexcept;"),
    ("void stop();", "void stop(); struct Hook { virtual void run() = 0; };"),
    ("epochs = 1", "epochs = 1, bool verbose = true"),
    ("int rows", "int rows = 0"),
    ("int count();", "int count() const;"),
    ("explicit Layer", "Layer"),
    ("virtual void build() {}", "virtual void build() {} virtual void reset() {}"),
    ("call(int x) = 0;", "call(int x);"),
    ("bool bias", "int axis = 0; bool bias"),
    ("int seed;", "int seed = 0;"),
    ("fast, exact", "fast, exact, safe"),
]
HEADER_REWORDINGS = [
    ("int rows", "int samples"),
    ("void stop();", "inline void stop() {}"),
    ("int secret_;", "char other_;"),
    ("void hidden();", ""),
    ("void helper();", ""),
    ("int count();", "int count(); ~Layer();"),
    ("detail::State& state();", ""),
    ("struct Node;\n  Node& node();", ""),
    ("void build() override;", ""),
    ("LAMINA_MEMBER", "LAMINA_FIELD"),
]

PROGRAM = """#!/bin/sh
[ "$1" = --help ] && exec echo 'Usage: lamina [OPTIONS] [SUBCOMMAND]

Subcommands:
  train                       Train
  check                       Check'
echo 'Usage: lamina COMMAND [OPTIONS] CONFIG

Positionals:
  CONFIG TEXT REQUIRED        The config

Options:
  -q,--quiet                  Show no progress
  --x TEXT REQUIRED           The inputs
  --batch-size INT:INT in [1 - 9]=4
  --set TEXT ... Excludes: --x
                              a.b=VALUE changes a value'
"""
PROGRAM_LOSSES = [
    ("  train ", "  fit   ", "lamina train:"),
    ("--quiet", "--silent", "train --quiet"),
    ("-q,", "", "train -q"),
    ("--quiet     ", "--quiet INT ", "--quiet: takes no value"),
    ("]=4", "]=8", "default 4"),
    ("]=4", "]=4 REQUIRED", "train: asks"),
    ("TEXT ...", "TEXT", "repeats"),
    ("The config", "The config\n  OUT TEXT REQUIRED", "train: asks"),
    ("CONFIG TEXT REQUIRED", "", "argument 1: takes TEXT"),
]
PROGRAM_ADDITIONS = [
    ("Train\n", "Train\n  serve\n"),
    ("The inputs", "The inputs\n  --y TEXT"),
    ("--x TEXT REQUIRED", "--x TEXT"),
    ("--x TEXT", "--x TEXT ..."),
    ("The config", "The config\n  OUT TEXT"),
]
PROGRAM_REWORDINGS = [("CONFIG", "FILE"), ("a.b=VALUE changes", "KEY=VALUE sets")]

SCHEMA = """{
  "title": "Config", "type": "object", "required": ["model"], "additionalProperties": false,
  "properties": {
    "model": {"type": "array", "items": {"$ref": "#/definitions/layer"}},
    "title": {"type": ["string", "null"], "description": "A name"},
    "weights": {"type": "object", "additionalProperties": {"type": "number"}},
    "rate": {"type": "number", "minimum": 0, "exclusiveMaximum": 1, "default": 0.5},
    "seed": {"allOf": [{"type": "integer"}, {"maximum": 9}]},
    "mode": {"type": "string", "enum": ["min", "max"]}
  },
  "definitions": {
    "layer": {"anyOf": [{"const": "ReLU"}, {"type": "object", "properties": {"units": {"exclusiveMinimum": 0}}}]},
    "size": {"oneOf": [{"type": "boolean"}, {"type": "array"}]}
  }
}"""
SCHEMA_LOSSES = [
    ('"title": {', '"name": {', "config.title"),
    ('"units"', '"width"', "#(layer).units"),
    ('["string", "null"]', '"string"', 'config.title: asks type "null"'),
    ('"type": "number", "min', '"type": "integer", "min', "config.rate"),
    ('{"type": "number"}', '{"type": "string"}', "config.weights.*"),
    ('["min", "max"]', '["min"]', 'const "max"'),
    ('"description": "A name"', '"enum": ["a"]', "config.title"),
    ('"description": "A name"', '"pattern": "^a"', 'config.title: asks type "string"'),
    ('{"const": "ReLU"}, ', "", 'const "ReLU"'),
    ('{"type": "boolean"}, ', "", "#(size)"),
    ("0.5", "0.1", "default 0.5"),
    ("#/definitions/layer", "#/definitions/size", "config.model[]"),
    ('["model"]', '["model", "rate"]', "config: asks"),
    ('"object", "properties": {"units"', '"object", "required": ["units"], "properties": {"units"', "#(layer): asks"),
    ('"minimum": 0', '"minimum": 0.1', "minimum 0"),
    ('"minimum": 0', '"exclusiveMinimum": 0', "minimum 0"),
    ('"exclusiveMaximum": 1', '"exclusiveMaximum": 0.9', "exclusiveMaximum 1"),
    ('"maximum": 9', '"maximum": 8', "maximum 9"),
    ('{"maximum": 9}', '{"maximum": 9}, {"minimum": 0}', "config.seed"),
    ('{"type": "array"}', '{"type": "array", "minItems": 1}', "#(size)"),
]
SCHEMA_ADDITIONS = [
    ('"mode": {', '"more": {"type": "object", "required": ["x"]}, "mode": {'),
    ('"max"]', '"max", "auto"]'),
    (', "enum": ["min", "max"]', ""),
    ('{"const": "ReLU"}', '{"type": "string"}'),
    ('"null"]', '"null", "array"], "minItems": 1'),
    ('{"const": "ReLU"}', '{"const": "ELU"}, {"const": "ReLU"}'),
    ('"integer"', '"number"'),
    ('"required": ["model"], ', ""),
    ('"minimum": 0', '"minimum": -1'),
    ('"minimum": 0, ', ""),
    ('"exclusiveMaximum": 1', '"maximum": 1'),
    ('"exclusiveMinimum": 0', '"minimum": 0'),
    ('"description": "A name"', '"default": "a"'),
]
SCHEMA_REWORDINGS = [
    ("A name", "Its name"),
    ('"Config"', '"A run"'),
    ('"minimum": 0', '"minimum": 0.0'),
    ('{"type": "boolean"}, {"type": "array"}', '{"type": "array"}, {"type": "boolean"}'),
]


class Changes:
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.record = self.folder / "record.txt"

    def check(self, text, add=False):
        with redirect_stdout(io.StringIO()) as output:
            passed = check(self.record, self.facts(text), add)
        return passed, output.getvalue()

    def changed(self, old, new):
        """Also makes the record of the text before the change."""
        self.record.unlink(missing_ok=True)
        self.assertTrue(self.check(self.text, add=True)[0])
        self.assertIn(old, self.text)
        return self.text.replace(old, new)

    def test_a_loss_fails_by_name_and_cannot_be_recorded(self):
        for old, new, named in self.losses:
            with self.subTest(old=old, new=new):
                text = self.changed(old, new)
                before = self.record.read_text()
                for add in (False, True):
                    passed, output = self.check(text, add)
                    self.assertFalse(passed)
                    self.assertIn(named, "\n".join(line for line in output.splitlines() if ": lost: " in line))
                self.assertEqual(self.record.read_text(), before)

    def test_an_addition_passes_once_it_is_recorded_and_must_then_stay(self):
        for old, new in self.additions:
            with self.subTest(old=old, new=new):
                text = self.changed(old, new)
                before = set(self.record.read_text().splitlines())
                passed, output = self.check(text)
                self.assertFalse(passed)
                self.assertNotIn(": lost: ", output)
                self.assertIn("record.py --add", output)
                self.assertTrue(self.check(text, add=True)[0])
                self.assertLess(before, set(self.record.read_text().splitlines()))
                self.assertEqual(self.check(text), (True, ""))
                self.assertIn(": lost: ", self.check(self.text)[1])

    def test_what_users_cannot_see_is_free_to_change(self):
        for old, new in self.rewordings:
            with self.subTest(old=old, new=new):
                self.assertEqual(self.check(self.changed(old, new)), (True, ""))


class Headers(Changes, unittest.TestCase):
    text, losses, additions, rewordings = HEADERS, HEADER_LOSSES, HEADER_ADDITIONS, HEADER_REWORDINGS

    def facts(self, text):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        (root / "lamina/detail").mkdir(parents=True)
        for file in text.split("//// ")[1:]:
            name, _, code = file.partition("\n")
            (root / "lamina" / name).write_text(code)
        return cpp_facts([root])

    def test_headers_that_do_not_compile_are_refused(self):
        with self.assertRaisesRegex(SystemExit, "net.h.*Missing"):
            self.check(self.changed("void stop", "Missing stop"))


class Program(Changes, unittest.TestCase):
    text, losses, additions, rewordings = PROGRAM, PROGRAM_LOSSES, PROGRAM_ADDITIONS, PROGRAM_REWORDINGS

    def facts(self, text):
        program = self.folder / "lamina"
        program.write_text(text)
        program.chmod(0o755)
        return command_facts(program)


class Schema(Changes, unittest.TestCase):
    text, losses, additions, rewordings = SCHEMA, SCHEMA_LOSSES, SCHEMA_ADDITIONS, SCHEMA_REWORDINGS

    def facts(self, text):
        return schema_facts(json.loads(text))


if __name__ == "__main__":
    unittest.main()
