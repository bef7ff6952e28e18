#include <lamina/io/internal/configs.h>
#include <lamina/io/yaml.h>

#include <algorithm>
#include <cmath>
#include <locale>

#include "helpers.h"

namespace lamina::io_test {
namespace {

std::string yaml_refusal(const std::string& text) {
  return refusal([&] { parse_yaml(text, "x.yaml"); });
}

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
};

}  // namespace

TEST_CASE("YAML scalars are typed by the core schema", "[io]") {
  for (const char* number : {"1e-3", "1E-3", "1.e-3", "0.001", "+.001"}) CHECK(parse_yaml(number) == Config(0.001));
  for (const char* text : {"1e-3x", "'1'", "\"true\"", "!!str 1", "yes", "nan", "inf", "1_000", "1e", "0x", "+-1"}) {
    INFO(text);
    CHECK(parse_yaml(text).is_text());
  }
  CHECK(io::to_json(parse_yaml("[-7, 010, 0x1f, 0o17, 2., True, ~, null, 'null', -.inf, .nan]")) ==
        R"([-7, 10, 31, 15, 2.0, true, null, null, "null", -Infinity, NaN])");
  CHECK(parse_yaml("{0: a, true: b}").keys() == std::vector<std::string>{"0", "true"});
  CHECK(parse_yaml("# nothing\n").is_null());
}

TEST_CASE("numbers in YAML and JSON do not follow the host's locale", "[io]") {
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  const std::string json = io::to_json(Config::list({parse_yaml("0.5"), io::parse_json("1234.5", "x")}));
  std::locale::global(before);
  CHECK(json == "[0.5, 1234.5]");
}

TEST_CASE("a map's value is located at its key, also with a BOM and CRLF", "[io]") {
  const Folder folder;
  const std::string path = folder.add("größe:1.yaml",
                                      "\xEF\xBB\xBF"
                                      "seed: 7\r\nlayers:\r\n\r\n  - ReLU\r\n  - Dense:\r\n      units: 3\r\n");
  const Config config = read_yaml(path);
  CHECK(config == parse_yaml("{seed: 7, layers: [ReLU, {Dense: {units: 3}}]}"));
  CHECK(to_text(config.at("layers").where()) == path + ":2");
  CHECK(config.at("layers").items()[0].where().line == 4);
  CHECK(config.at("layers").items()[1].at("Dense").at("units").where().line == 6);
  CHECK(refusal([] { read_yaml("absent.yaml"); }) == "absent.yaml: there is no such file.");
}

TEST_CASE("lines may end as on any system", "[io]") {
  const std::string end = GENERATE("\n", "\r\n", "\r");
  const Config config = parse_yaml("# net" + end + "seed: 7" + end + end + "fit:" + end + "  epochs: 2" + end);
  CHECK(config == parse_yaml("{seed: 7, fit: {epochs: 2}}"));
  CHECK(config.at("fit").at("epochs").where().line == 5);
}

TEST_CASE("what pasting or a failed export leaves in a config is named", "[io]") {
  for (const char* line : {"b:\u00a02", "b: \u00a02", "\u00a0\u00a0b: 2", "b: [1,\u00a02]", "-\u00a0ReLU"}) {
    CHECK_THAT(yaml_refusal(format_text("a:\n{}\nc: 3\n", line)), Says("x.yaml:2: this line has a no-break space"));
  }
  CHECK_THAT(yaml_refusal("a:\n\u3000b: 2\n"), Says("x.yaml:2: this line has a full-width space"));
  CHECK(parse_yaml("a: 9\u202fAM.npy  # note:\u00a0x").at("a") == Config("9\u202fAM.npy"));
  CHECK(parse_yaml("a: 'b:\u00a0c'").at("a") == Config("b:\u00a0c"));

  CHECK_THAT(yaml_refusal("a: 1\n\ufeffb: 2\n"), Says("x.yaml:2: this line has a byte order mark"));
  CHECK_THAT(yaml_refusal("a: 1\n\x1a"), Says("x.yaml:2: this line has the control character 26"));
  CHECK_THAT(yaml_refusal("```yaml\na: 1\n```\n"), Says("x.yaml:1: ``` is Markdown's code fence"));
  CHECK_THAT(refusal([] { parse_yaml("'1e-3'").as_real(); }), Says("got '1e-3'. In quotes, it is text."));
  CHECK_THAT(refusal([] { parse_yaml("'true'").as_bool(); }), Says("got 'true'. In quotes, it is text."));
  CHECK_THAT(refusal([] { parse_yaml("1e-3x").as_real(); }), !Says("quotes"));
  const Folder folder;
  CHECK_THAT(refusal([&] { read_yaml(folder.add("x.yaml", "")); }), Says("x.yaml: the file is empty."));
}

TEST_CASE("tabs are taken unless their width would decide the meaning", "[io]") {
  const Config expected = parse_yaml("{a: [{b: {c: 1}}, {d: 2, e: 3}]}");
  for (const char* text : {"a:\n\t- b:\n\t\t\tc: 1\n\t- d: 2\n\t\te: 3\n", "a:\n\t- b:\n\t\tc: 1\n\t- d: 2\n\t  e: 3\n",
                           "a:\t\n\t\n  -\tb:\n\t# note\n      c:\t1\t# note\n  -\td: 2\n    e: 3\n"}) {
    INFO(text);
    CHECK(parse_yaml(text) == expected);
    CHECK(parse_yaml(text).at("a").items()[1].at("e").where().line == std::ranges::count(std::string(text), '\n'));
  }
  for (const char* text : {"a:\n\tb: 1\n  c: 2\n", "a:\n  \tb: 1\n", "a:\n\t- b\nc:\n  d: 1\n"})
    CHECK_THAT(yaml_refusal(text), Says("x.yaml:2: this line is indented with a tab, and others with spaces"));
  CHECK_THAT(yaml_refusal("a:\n\tb: 1\n\tb: 2\n"), Says("x.yaml:3: the key 'b' is repeated"));
  CHECK(parse_yaml("a: |\n  \tb\n  -\tc\n").at("a") == Config("\tb\n-\tc\n"));
}

TEST_CASE("anchors and merge keys are expanded", "[io]") {
  const Config config = parse_yaml("a: &a {x: 1, y: 2}\nb: &b {x: 3, z: 4}\nc: {<<: [*a, *b], y: 5}\nd: *a\n");
  CHECK(config.at("c") == parse_yaml("{x: 1, y: 5, z: 4}"));
  CHECK(config.at("d") == config.at("a"));
  CHECK(config.at("d").where().line == 4);
}

TEST_CASE("YAML that expands or nests without bound is refused", "[io]") {
  std::string laughs = "a0: &a0 " + std::string(10000, 'x') + "\n";
  for (int i = 1; i < 40; ++i) laughs += format_text("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  CHECK_THAT(yaml_refusal(laughs), Says("aliases expand"));
  CHECK_THAT(yaml_refusal("&a [*a]"), Says("inside the value that it names"));
  CHECK_THAT(yaml_refusal(std::string(300, '[') + std::string(300, ']')), Says("nested more than"));
}

TEST_CASE("mistakes in YAML are refused with line and cause", "[io]") {
  CHECK_THAT(yaml_refusal("fit:\n  epochs: 1\n  shuffle: true\n  epochs: 2\n"),
             Says("x.yaml:4: the key 'epochs' is repeated: it is on line 2 and on line 4."));
  CHECK_THAT(yaml_refusal("---\na: 1\n---\nb: 2\n"), Says("x.yaml:3: a second YAML document"));
  CHECK_THAT(yaml_refusal("a: 1\n  b: 2\n"), Says("x.yaml:2: a key cannot start here"));
  CHECK_THAT(yaml_refusal("a: 1\nb: [1, 2\nc: 3\nd: 4\n"), Says("x.yaml:2: this '[' is not closed"));
  CHECK_THAT(yaml_refusal("a: 1\nb: {x: 1\nc: 3\nd: 4\n"), Says("x.yaml:2: this '{' is not closed"));
  CHECK_THAT(yaml_refusal("a: \"open\nb: 2\n"), Says("x.yaml:1: the closing quote is missing"));
  CHECK_THAT(yaml_refusal("a:\n  b: 1\n c: 2\n"), Says("x.yaml:3: expected `key: value`"));
  CHECK_THAT(refusal([] { read_yaml(fixture("arrays.npz")); }), Says("not text"));
  CHECK_THAT(yaml_refusal("a: *absent\n"), Says("x.yaml:1:"));
  CHECK_THAT(yaml_refusal("a: !!python/tuple [1]\n"), Says("tag"));
  CHECK_THAT(yaml_refusal("a: 1e999\n"), Says("x.yaml:1: the number 1e999 is out of range"));
  CHECK_THAT(yaml_refusal(","), Says("x.yaml:1:"));
}

TEST_CASE("an override changes one value and keeps those beside it", "[io]") {
  Config config = parse_yaml("optimizer: {Adam: {beta_1: 0.8}}\nlayers: [ReLU, Dense]\nother: sgd\n", "x.yaml");
  io::apply_override(config, "optimizer.Adam.learning_rate=1e-3");
  io::apply_override(config, "layers.1.Dense.units=4");
  io::apply_override(config, "other.SGD.momentum=0.9");
  io::apply_override(config, "fit.metrics=[a=b]");
  CHECK(config == parse_yaml("{optimizer: {Adam: {beta_1: 0.8, learning_rate: 0.001}},"
                             " layers: [ReLU, {Dense: {units: 4}}], other: {SGD: {momentum: 0.9}},"
                             " fit: {metrics: [a=b]}}"));
  CHECK(to_text(config.at("fit").where()) == "--set fit.metrics=[a=b]");
  CHECK(to_text(config.at("fit").at("metrics").items()[0].where()) == "--set fit.metrics=[a=b]");
  CHECK(to_text(config.at("layers").where()) == "x.yaml:2");
}

TEST_CASE("a bad override is refused and changes nothing", "[io]") {
  const Config original = parse_yaml("{seed: 1, optimizer: adam, layers: [ReLU]}");
  for (const std::string assignment :
       {"seed", "=1", "a..b=1", "seed.x=1", "layers.1=ReLU", "layers.x=1", "optimizer.learning_rate=1", "seed=[1"}) {
    Config config = original;
    CHECK_THAT(refusal([&] { io::apply_override(config, assignment); }), Says("--set " + assignment + ": "));
    CHECK(config == original);
  }
}

}  // namespace lamina::io_test
