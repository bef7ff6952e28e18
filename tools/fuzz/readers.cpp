// libFuzzer's entry to the readers that lamina implements itself. $LAMINA_READER picks one. A reader may refuse its
// input with an InputError; any other exception, a sanitizer's report or a broken round trip is a finding.

#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/tables.h>
#include <lamina/io/internal/text.h>
#include <lamina/io/internal/tokenizers.h>
#include <lamina/io/yaml.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <random>
#include <stdexcept>

#include "arrays/formats.h"
#include "hub/names.h"
#include "hub/safetensors.h"
#include "keras/legacy/legacy.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_size);

namespace lamina::io {
namespace {

void expect(bool holds, const std::string& claim) {
  if (!holds) throw std::logic_error("expected that " + claim);
}

class MemorySource : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : rest_(bytes), size_(bytes.size()) {}
  uint64_t most_bytes() const override { return size_; }

 private:
  size_t read_some(void* destination, size_t bytes) override {
    const size_t count = rest_.copy(static_cast<char*>(destination), bytes);
    rest_.remove_prefix(count);
    return count;
  }

  std::string_view rest_;
  size_t size_;
};

/// The first byte picks the type to convert to.
template <class ReadHeader>
void read_array(std::string_view bytes, const ReadHeader& read_header) {
  MemorySource source(bytes);
  uint8_t choice = 0;
  Magic magic = {};
  source.read(&choice, 1);
  source.read(magic.data(), magic.size());
  const std::array<std::optional<DType>, 6> dtypes = {std::nullopt, DType::float32, DType::float64,
                                                      DType::int32, DType::int64,   DType::boolean};
  const ArrayLayout layout = read_header(magic, source);
  const Tensor array = read_elements(source, layout, dtypes.at(choice % dtypes.size()));
  expect(array.shape() == layout.shape, "the array has its header's shape");
}

void read_npy(const std::string& bytes) {
  read_array(bytes, [](const Magic& /*magic*/, ByteSource& source) { return read_npy_header(source); });
}

void read_idx(const std::string& bytes) {
  read_array(bytes, [](const Magic& magic, ByteSource& source) {
    require(is_idx(magic), "this is not IDX.");
    return read_idx_header(magic, source);
  });
}

/// An input that begins with `{` is a header, a line break and data. It gets the length that changes would else spoil.
void read_safetensors(const std::string& bytes) {
  std::string content = bytes;
  if (const uint64_t length = bytes.find('\n'); bytes.starts_with('{') && length != std::string::npos)
    content.erase(length, 1).insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
  const auto read = [&](uint64_t offset, void* destination, size_t count) {
    expect(offset <= content.size() && count <= content.size() - offset, "a read stays within the file");
    content.copy(static_cast<char*>(destination), count, offset);
  };
  const SafetensorsFile file({content.size(), read}, "input");
  for (const auto& [name, entry] : file.entries())
    expect(file.read(name).shape() == entry.shape, "a tensor has its header's shape");
}

/// The input is tried as a file's name, as in an index of shards, and as what follows hf://.
void read_hub_name(const std::string& text) {
  const auto expect_inside = [](const std::string& name) {
    const std::string path = (std::filesystem::path("/cache") / name).lexically_normal();
    expect(path == "/cache/" + name && name.find('\0') == std::string::npos, "a name stays inside its folder");
  };
  if (stays_inside(text)) expect_inside(text);
  const HubName name = parse_hub_name(std::string(hub_scheme) + text);
  expect_inside(name.repository);
  expect_inside(name.revision);
}

/// Compares as JSON, where NaN equals itself.
template <class Read>
void expect_round_trip(const Config& config, const std::string& written, const Read& read) {
  std::string again;
  try {
    again = to_json(read(written, "again"));
  } catch (const InputError& error) {
    again = error.what();
  }
  expect(again == to_json(config), format_text("{} is read back, got {}", written, again));
}

void read_yaml_text(const std::string& bytes) {
  const Config config = parse_yaml(decoded_text(bytes));
  expect_round_trip(config, to_yaml(config), parse_yaml);
}

void read_json(const std::string& bytes) {
  const Config config = parse_json(bytes, "input");
  expect_round_trip(config, to_json(config),
                    [](const std::string& text, const char* name) { return parse_json(text, name); });
}

/// The fuzzer has no registry of layers. Parts of a name pick the traits, so that inputs reach all their combinations.
LayerClass fuzzed_class(const std::string& name) {
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return {.takes_list = has("Add"),
          .takes_query_and_value = has("Head"),
          .is_recurrent = has("LSTM"),
          .makes_mask = has("Mask"),
          .tensor_keywords = {"attention_mask"},
          .list_keywords = {"initial_state"}};
}

void read_keras3(const std::string& bytes) { from_keras_config(parse_json(bytes, "input"), fuzzed_class); }

void read_keras2(const std::string& bytes) {
  const Config json = parse_json(bytes, "input");
  LayerNames names(json);
  from_keras_config(upgraded_model(json, {"2.2.4", "tensorflow"}, names, fuzzed_class), fuzzed_class);
}

void read_override(const std::string& assignment) {
  static const Config original = parse_yaml("{seed: 1, a: adam, b: [ReLU, {Dense: {units: 2}}, [1]], c: {d: null}}");
  Config config = original;
  try {
    io::apply_override(config, assignment);
  } catch (const InputError&) {
    expect(config == original, "a refused override changes nothing");
  }
}

void read_csv(const std::string& bytes) {
  const Table table = parse_table(bytes, "input", {.wanted = std::vector<std::string>(bytes.size() % 2, "a")});
  const Columns columns(table, {});
  for (size_t column = 0; column < table.names().size(); ++column) {
    const ColumnKind kind = columns.kind_of(column);
    if (kind == ColumnKind::text) continue;
    const std::vector<double> values =
        (kind == ColumnKind::numbers ? columns.numbers(column) : columns.dates(column)).values;
    expect(std::ssize(values) == table.rows(), "a column has a value for each row");
  }
}

/// The input is JSON: `files` has each file as text or as JSON, and `texts` what to encode.
void read_tokenizer(const std::string& bytes) {
  const Config input = parse_json(bytes, "input"), &files = input.at("files");
  TokenizerSource source = {.model_type = input.at("model_type").as_text(), .most_tokens = 64};
  for (const std::string& name : files.keys())
    source.files[name] = files.at(name).is_text() ? files.at(name).as_text() : to_json(files.at(name));
  const Tokenizer tokenizer(std::move(source), "input");
  for (const Config& text : input.at("texts").items()) {
    for (const auto& ids : {tokenizer.encode(text.as_text()), tokenizer.encode(text.as_text(), text.as_text())}) {
      expect(std::ssize(ids) <= tokenizer.max_length(), "a text is cut to the limit");
      for (const int32_t id : ids) expect(id >= 0 && id < tokenizer.id_count(), "an id is below the count");
    }
  }
  expect(tokenizer.pad_id() < tokenizer.id_count(), "the pad id is below the count");
}

/// Any bytes, as a text for tokenizers that have all the steps between them.
void read_tokenized_text(const std::string& bytes) {
  const auto tokenizer_with = [](const std::string& steps) {
    const std::string added = R"("added_tokens": [{"id": 7, "content": "<m>", "lstrip": true, "rstrip": true},
        {"id": 8, "content": "é", "single_word": true, "normalized": false}])";
    return Tokenizer({.files = {{"tokenizer.json", "{" + steps + ", " + added + "}"}}}, "input");
  };
  static const Tokenizer pieces = tokenizer_with(R"("normalizer": {"type": "BertNormalizer"},
      "pre_tokenizer": {"type": "BertPreTokenizer"},
      "model": {"type": "WordPiece", "vocab": {"[UNK]": 0, "a": 1, "##a": 2, "ab": 3, "##ß": 4}})");
  static const Tokenizer pairs = tokenizer_with(R"("normalizer": {"type": "Sequence",
        "normalizers": [{"type": "NFKC"}, {"type": "StripAccents"}, {"type": "Strip"}]},
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
      "model": {"vocab": {"a": 0, "b": 1, "aa": 2, "aab": 3, "Ġ": 4, "Ġa": 5}, "merges": ["a a", "aa b", "Ġ a"]})");
  for (const Tokenizer* tokenizer : {&pieces, &pairs}) {
    for (const int32_t id : tokenizer->encode(bytes)) expect(id >= 0 && id < 9, "an id is below the count");
  }
}

using Reader = void (*)(const std::string&);

Reader chosen_reader() {
  static const Reader reader = [] {
    const std::map<std::string, Reader> readers = {{"csv", read_csv},
                                                   {"hub_name", read_hub_name},
                                                   {"idx", read_idx},
                                                   {"json", read_json},
                                                   {"keras2", read_keras2},
                                                   {"keras3", read_keras3},
                                                   {"npy", read_npy},
                                                   {"override", read_override},
                                                   {"safetensors", read_safetensors},
                                                   {"texts", read_tokenized_text},
                                                   {"tokenizer", read_tokenizer},
                                                   {"yaml", read_yaml_text}};
    const char* name = std::getenv("LAMINA_READER");
    return readers.at(name != nullptr ? name : "");
  }();
  return reader;
}

/// Changes one value of a tree. Changed bytes would seldom get past the JSON parser to what reads Keras's configs.
class TreeMutator {
 public:
  TreeMutator(const Config& root, unsigned seed) : random_(seed) { collect(root); }

  Config mutated() {
    target_ = any_value();
    return copy_of(*values_.front());
  }

 private:
  void collect(const Config& value) {
    values_.push_back(&value);
    if (value.is_list()) {
      for (const Config& item : value.items()) collect(item);
    } else if (value.is_map()) {
      for (const std::string& key : value.keys()) collect(value.at(key));
    }
  }

  const Config* any_value() { return values_[random_() % values_.size()]; }

  /// The target is left out, repeated, or replaced by another value of the tree or by an extreme one.
  std::vector<Config> in_place_of(const Config& value) {
    if (&value != target_) return {copy_of(value)};
    static const Config extremes =
        parse_yaml("[null, true, 0, 1, -1, 2.5, 9223372036854775807, -9223372036854775808, 1e300, '', [], {}, [[]]]");
    switch (random_() % 4) {
      case 0: return {};
      case 1: return {value, value};
      case 2: return {*any_value()};
      default: return {extremes.items()[random_() % extremes.items().size()]};
    }
  }

  Config copy_of(const Config& value) {
    if (!value.is_list() && !value.is_map()) return value;
    Config copy = value.is_list() ? Config::list() : Config::map();
    for (size_t i = 0; i < (value.is_list() ? value.items().size() : value.keys().size()); ++i) {
      for (Config& item : in_place_of(value.is_list() ? value.items()[i] : value.at(value.keys()[i]))) {
        value.is_list() ? copy.push_back(std::move(item)) : void(copy.set(value.keys()[i], std::move(item)));
      }
    }
    return copy;
  }

  std::mt19937 random_;
  std::vector<const Config*> values_;
  const Config* target_ = nullptr;
};

}  // namespace
}  // namespace lamina::io

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    lamina::io::chosen_reader()(std::string(data, data + size));
  } catch (const lamina::InputError&) {
    return 0;
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_size, unsigned seed) {
  using namespace lamina::io;
  const bool reads_trees =
      chosen_reader() == read_keras2 || chosen_reader() == read_keras3 || chosen_reader() == read_tokenizer;
  if (!reads_trees || seed % 8 == 0) return LLVMFuzzerMutate(data, size, most_size);
  try {
    const lamina::Config tree = parse_json(std::string(data, data + size), "input");
    return to_json(TreeMutator(tree, seed).mutated()).copy(reinterpret_cast<char*>(data), most_size);
  } catch (const lamina::InputError&) {
    return LLVMFuzzerMutate(data, size, most_size);
  }
}

// NOLINTEND(readability-identifier-naming)
