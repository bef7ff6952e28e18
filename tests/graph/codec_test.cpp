#include <lamina/graph/internal/ir.h>
#include <lamina/graph/ops.h>
#include <lamina/io/internal/configs.h>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using namespace std::string_literals;

TEST_CASE("a config comes back from its bytes, with text and bytes told apart", "[codec]") {
  const Config config =
      Config::map({{"list", Config::list({nullptr, true, -3, 0.1, "face"})}, {"raw", Config::bytes("\0\xfa\xce"s)}});
  const std::string bytes = detail::encoded(config);
  const Config read = detail::decoded_config(bytes);
  CHECK(read == config);
  CHECK(read.at("list").items()[4].as_text() == "face");
  CHECK(read.at("raw").kind() == Config::Kind::bytes);
  for (size_t size = 0; size < bytes.size(); ++size)
    CHECK_THROWS_WITH(detail::decoded_config(bytes.substr(0, size)), Says("end too early"));
}

TEST_CASE("tensors of every dtype come back from their bytes", "[codec]") {
  Tensors tensors = {ops::zeros({0, 3})};
  for (const char* name : {"float32", "float64", "int32", "int64", "bool", "uint8", "int8", "float16", "bfloat16"})
    tensors.push_back(ops::cast(seeded({2, 3}, 1, -200, 200), dtype_named(name)));
  CHECK(mismatch(detail::decoded_tensors(detail::encoded(tensors)), tensors) == "");
}

TEST_CASE("a config that is nested without end is refused", "[codec]") {
  std::string lists;
  for (int i = 0; i < 100000; ++i) lists += "\5\1";
  CHECK_THROWS_WITH(detail::decoded_config(lists), Says("nested"));
}

TEST_CASE("JSON spells bytes in hexadecimal, which are read as bytes again", "[codec]") {
  const Config read = io::parse_json(io::to_json(Config::list({Config::bytes("\0\xfa"s)})), "text").items().at(0);
  CHECK(read.as_text() == "00fa");
  CHECK(read.as_bytes() == "\0\xfa"s);
  CHECK_THROWS_WITH(Config("0").as_bytes(), Says("odd number"));
  CHECK_THROWS_WITH(Config("0g").as_bytes(), Says("'0g'"));
}

}  // namespace
}  // namespace lamina::test
