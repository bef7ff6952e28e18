#include <lamina/io/internal/configs.h>

#include <cmath>

#include "helpers.h"

namespace lamina::io_test {

TEST_CASE("JSON keeps order, types and Python's NaN and infinities", "[io]") {
  const std::string text =
      R"({"z": [1, 1.0, 1e-07, true, null], "a": [NaN, null, Infinity, -Infinity], "NaN \"null\\": "\u00e9\n"})";
  const Config config = io::parse_json(text, "x.json");
  CHECK(std::isnan(config.at("a").items()[0].as_real()));
  CHECK(config.at("NaN \"null\\").as_text() == "é\n");
  CHECK(to_text(config.at("z").items()[0].where()) == "x.json");
  CHECK(io::to_json(config) == text);
}

TEST_CASE("bad JSON is refused with its line", "[io]") {
  const auto parse_refusal = [](const std::string& text) { return refusal([&] { io::parse_json(text, "x.json"); }); };
  CHECK_THAT(parse_refusal("{\"a\": NaN,\n\"b\" 1}"), Says("x.json:2: this is not valid JSON"));
  CHECK_THAT(parse_refusal(""), Says("x.json:1:"));
  CHECK_THAT(parse_refusal(std::string(100000, '[')), Says("nested more than"));
}

}  // namespace lamina::io_test
