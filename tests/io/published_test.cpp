// safetensors, and folders in the hub's layout. Downloads are in tests/files/downloads.py.

#include <lamina/graph/ops.h>
#include <lamina/io/internal/hub.h>

#include <map>

#include "helpers.h"

namespace lamina::io_test {
namespace {

using io::PublishedFiles;
using io::PublishedWeights;

template <class Number>
std::string stored_bytes(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return stored_bytes<uint64_t>({header.size()}) + header + data;
}

/// A file with the one tensor `name`.
std::string one_tensor(const std::string& dtype, const std::string& shape, const std::string& data,
                       const std::string& name = "w", size_t padding = 0) {
  return safetensors("{\"" + name + R"(": {"dtype": ")" + dtype + R"(", "shape": )" + shape +
                         R"(, "data_offsets": [0, )" + std::to_string(data.size()) + "]}}" + std::string(padding, ' '),
                     data);
}

Tensor read_from(const std::string& file) {
  const Folder folder;
  folder.add("model.safetensors", file);
  return PublishedWeights(PublishedFiles(folder / "")).read("w");
}

std::string refusal_of_file(const std::string& file) {
  return refusal([&] { read_from(file); });
}

std::string refusal_of_weights(const Folder& folder) {
  return refusal([&] { PublishedWeights(PublishedFiles(folder / "")); });
}

io::PublishedContents small_model() {
  return {.weights = {{"b", tensor({1, 2, 3}, DType::float64)}, {"a", tensor({{1.5, -2}})}},
          .files = {{"config.json", "{}"}, {"1_Pooling/config.json", "[]"}, {"vocab.txt", "new"}}};
}

TEST_CASE("safetensors give BF16 as it is and other floats as float32, at any alignment", "[io][safetensors]") {
  const Tensor expected = tensor({{1, -2.5}, {0.15625, 0x1p-24}});
  const std::map<std::string, std::string> forms = {{"F64", stored_bytes<double>({1, -2.5, 0.15625, 0x1p-24})},
                                                    {"F32", stored_bytes<float>({1, -2.5, 0.15625, 0x1p-24})},
                                                    {"F16", stored_bytes<uint16_t>({0x3C00, 0xC100, 0x3100, 0x0001})},
                                                    {"BF16", stored_bytes<uint16_t>({0x3F80, 0xC020, 0x3E20, 0x3380})}};
  for (const auto& [dtype, data] : forms) {
    for (size_t padding = 0; padding < 8; ++padding) {
      CAPTURE(dtype, padding);
      CHECK(same_array(read_from(one_tensor(dtype, "[2, 2]", data, "w", padding)),
                       ops::cast(expected, dtype == "BF16" ? DType::bfloat16 : DType::float32)));
    }
  }
}

TEST_CASE("a long bfloat16 tensor is read whole", "[io][safetensors]") {
  std::vector<uint16_t> stored;
  std::vector<float> expected;
  for (int i = 0; i < 300'000; ++i) {
    // Between 128 and 256, a step of the fraction is 1.
    stored.push_back(0x4300 + i % 127);
    expected.push_back(static_cast<float>(128 + i % 127));
  }
  CHECK((read_from(one_tensor("BF16", "[300000]", stored_bytes(stored))).to_vector<float>() == expected));
}

TEST_CASE("safetensors give integer buffers, scalars and empty tensors", "[io][safetensors]") {
  CHECK(read_from(one_tensor("I64", "[]", stored_bytes<int64_t>({(1LL << 60) + 1}))).item<int64_t>() ==
        (1LL << 60) + 1);
  CHECK(same_array(read_from(one_tensor("I8", "[2]", "\xFF\x02")), tensor({-1, 2}, DType::int32)));
  CHECK(same_array(read_from(one_tensor("U8", "[2]", "\xFF\x02")), tensor({255, 2}, DType::int32)));
  CHECK(same_array(read_from(one_tensor("BOOL", "[2]", {'\1', '\0'})), tensor({1, 0}, DType::boolean)));
  CHECK(read_from(one_tensor("F32", "[0, 3]", "")).shape() == Shape{0, 3});
}

TEST_CASE("damaged safetensors are refused with the file and the cause", "[io][safetensors]") {
  const std::string data(8, '\0'), good = one_tensor("F32", "[2]", data);
  for (size_t size = 0; size < good.size(); ++size)
    CHECK_THAT(refusal_of_file(good.substr(0, size)), Says("/model.safetensors: "));
  CHECK_THAT(refusal_of_file(good.substr(0, good.size() - 1)), Says("tensor 'w': the file is cut short"));
  CHECK_THAT(refusal_of_file(good + "x"), Says("more data than its header says"));
  CHECK_THAT(refusal_of_file(one_tensor("F32", "[3]", data)), Says("takes 12 bytes, but the header gives it 8"));
  CHECK_THAT(refusal_of_file(one_tensor("F32", "[-1, -2]", data)), Says("not negative"));
  CHECK_THAT(refusal_of_file(one_tensor("F32", "[4294967296, 4294967296]", "")), Says("larger than any file"));
  CHECK_THAT(refusal_of_file(one_tensor("F8_E4M3", "[8]", data)), Says("its type is 'F8_E4M3'"));
  CHECK_THAT(refusal_of_file(one_tensor("F32", "[2]", data, "other")), Says("lack the tensor 'w'"));
  CHECK_THAT(refusal_of_file(stored_bytes<uint64_t>({1ULL << 63}) + "{}"), Says("limit of 16 MiB"));
  CHECK_THAT(refusal_of_file("version https://git-lfs.github.com/spec/v1\n"), Says("git lfs pull"));
  CHECK_THAT(refusal_of_file("<!DOCTYPE html><html>"), Says("not a safetensors file"));
  const std::string entry = R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 8]})";
  CHECK_THAT(refusal_of_file(safetensors("{\"w\": " + entry + ", \"v\": " + entry + "}", data)), Says("overlap"));
}

TEST_CASE("shards are found through their index, which cannot lead outside the folder", "[io][safetensors]") {
  const Folder folder, outside;
  folder.add("one.safetensors", one_tensor("F32", "[1]", stored_bytes<float>({1}), "a"));
  folder.add("two.safetensors", one_tensor("F16", "[1]", stored_bytes<uint16_t>({0x4000}), "b"));
  const auto list_b_in = [&](const std::string& shard) {
    folder.add("model.safetensors.index.json", R"({"weight_map": {"a": "one.safetensors", "b": ")" + shard + "\"}}");
  };
  list_b_in("two.safetensors");
  const PublishedWeights weights{PublishedFiles(folder / "")};
  CHECK(weights.names() == std::vector<std::string>{"a", "b"});
  CHECK(weights.read("a").item<float>() == 1);
  CHECK(weights.read("b").item<float>() == 2);

  const fs::path other = outside.add("two.safetensors", content_of(folder / "two.safetensors"));
  for (const fs::path& name : {other, other.lexically_relative(folder / "")}) {
    list_b_in(name);
    CHECK_THAT(refusal_of_weights(folder), Says("index.json: ") && Says("inside the model's folder"));
  }
  list_b_in("three.safetensors");
  CHECK_THAT(refusal_of_weights(folder), Says("the shard 'three.safetensors', which the model lacks"));
  list_b_in("one.safetensors");
  CHECK_THAT(refusal_of_weights(folder), Says("holds the tensor 'b', but that is not there"));
}

TEST_CASE("weights in another format are refused by their name", "[io][safetensors]") {
  for (const std::string name : {"pytorch_model.bin", "model.pt", "tf_model.h5"}) {
    const Folder folder;
    CHECK_THAT(refusal_of_weights(folder), Says("neither model.safetensors nor"));
    folder.add(name, "any");
    CHECK_THAT(refusal_of_weights(folder), Says("its weights are in " + name + ", but lamina reads only"));
  }
}

TEST_CASE("a folder's missing file is an ordinary answer, and its broken link is not", "[io][published]") {
  const Folder folder;
  folder.add("config.json", "\xEF\xBB\xBF{\"a\": 1}\r\n");
  const PublishedFiles files(folder / "");
  CHECK(files.read_json("config.json") == Config::map({{"a", 1}}));
  CHECK(!files.read_json("1_Pooling/config.json"));
  CHECK(files.commit().empty());
  fs::create_symlink("gone", folder / "modules.json");
  CHECK_THAT(refusal([&] { files.has("modules.json"); }), Says("modules.json: ") && Says("broken link"));
}

TEST_CASE("a written folder holds aligned float32 and the other files", "[io][published]") {
  const Folder parent;
  io::write_published_folder(parent / "model/", small_model(), false);
  const std::string header = R"({"__metadata__": {"format": "pt"}, )"
                             R"("a": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]}, )"
                             R"("b": {"dtype": "F32", "shape": [3], "data_offsets": [8, 20]}})";
  CHECK(content_of(parent / "model/model.safetensors") ==
        safetensors(header + std::string((8 - header.size() % 8) % 8, ' '), stored_bytes<float>({1.5, -2, 1, 2, 3})));
  CHECK(content_of(parent / "model/1_Pooling/config.json") == "[]");
  CHECK(io::is_published_model(parent / "model"));
}

TEST_CASE("a folder that holds anything needs force, which replaces only the model's files", "[io][published]") {
  const Folder folder;
  for (const char* name : {"vocab.txt", "tokenizer.json", "notes.txt"}) folder.add(name, "old");
  CHECK_THAT(refusal([&] { io::write_published_folder(folder / "", small_model(), false); }), Says("--force"));
  CHECK(folder.file_count() == 3);
  CHECK(content_of(folder / "vocab.txt") == "old");

  io::write_published_folder(folder / "", small_model(), true);
  CHECK(content_of(folder / "vocab.txt") == "new");
  CHECK(content_of(folder / "notes.txt") == "old");
  CHECK(!fs::exists(folder / "tokenizer.json"));
}

TEST_CASE("what a killed conversion has left is cleared without force", "[io][published]") {
  const Folder folder;
  fs::create_directory(folder / "1_Pooling");
  const std::string left = folder.add("1_Pooling/.lamina-999999999-0.tmp", "half");
  io::write_published_folder(folder / "", small_model(), false);
  CHECK(!fs::exists(left));
  CHECK(content_of(folder / "config.json") == "{}");
}

TEST_CASE("a folder that cannot be written whole stays as it was", "[io][published]") {
  const Folder folder, cache;
  folder.add("vocab.txt", "old");
  fs::create_symlink(cache.add("blob", "shared"), folder / "model.safetensors");
  CHECK_THAT(refusal([&] { io::write_published_folder(folder / "", small_model(), true); }), Says("is a link"));
  CHECK(content_of(cache / "blob") == "shared");
  CHECK(content_of(folder / "vocab.txt") == "old");
  CHECK(folder.file_count() == 2);

  io::PublishedContents leaving = small_model();
  leaving.files["x/../../y"] = "";
  CHECK_THAT(refusal([&] { io::write_published_folder(cache / "new/", leaving, false); }), Says("inside"));
  CHECK(cache.file_count() == 1);
}

}  // namespace
}  // namespace lamina::io_test
