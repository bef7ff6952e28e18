#include "core/encoding/tokenizers.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/configs.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>

#include <algorithm>

namespace lamina::detail {
namespace {

constexpr auto tokenizer_options_name = "options";

/// What a model file holds of a tokenizer besides its files.
struct StoredTokenizer {
  LAMINA_OPTIONS((std::string, model_type, {}), (int, most_tokens, 1, positive), (std::optional<int>, max_length, {}),
                 (bool, lower_case, false), (std::optional<int>, begin_id, {}, non_negative),
                 (std::vector<int>, end_ids, {}, non_negative))
};

std::string tokenizer_key(const std::string& path, std::string_view name) {
  return format_text("{}/tokenizer/{}", path, name);
}

struct FileTokenizer final : TextTokenizer {
  explicit FileTokenizer(SharedTokenizer given) : tokenizer(std::move(given)) {}

  std::vector<int32_t> ids(std::string_view text, std::optional<std::string_view> second) const override {
    return tokenizer->encode(text, second, /*marks_separators=*/true);
  }
  int32_t pad_id() const override { return tokenizer->pad_id(); }
  int max_length() const override { return tokenizer->max_length(); }
  bool is_like(const TextTokenizer& other) const override {
    const io::TokenizerSource &own = tokenizer->source(),
                              &theirs = dynamic_cast<const FileTokenizer&>(other).tokenizer->source();
    return &own == &theirs || (own.files == theirs.files && own.lower_case == theirs.lower_case);
  }

  SharedTokenizer tokenizer;
};

SharedTokenizer file_tokenizer_in(const std::shared_ptr<const TextTokenizer>& held) {
  return held != nullptr ? dynamic_cast<const FileTokenizer&>(*held).tokenizer : nullptr;
}

}  // namespace

void set_tokenizer(const Layer& embedding, SharedTokenizer tokenizer) {
  heritage_of(embedding).tokenizer =
      tokenizer != nullptr ? std::make_shared<FileTokenizer>(std::move(tokenizer)) : nullptr;
}

SharedTokenizer own_tokenizer(const Layer& layer) { return file_tokenizer_in(heritage_of(layer).tokenizer); }

SharedTokenizer tokenizer_of(const Network& model, size_t input) {
  return file_tokenizer_in(input_tokenizer_of(model, input));
}

void set_max_length(const Layer& model, int max_length) {
  bool has_any = false;
  for (const LayerVariables& each : variables_by_path(model)) {
    const SharedTokenizer tokenizer = own_tokenizer(each.layer);
    if (tokenizer == nullptr) continue;
    has_any = true;
    io::TokenizerSource source = tokenizer->source();
    source.max_length = max_length;
    set_tokenizer(each.layer, std::make_shared<const io::Tokenizer>(std::move(source), "tokenizer"));
  }
  require(has_any, "'max_length' cuts texts, but this model has no tokenizer.");
}

void add_tokenizers_to(io::ModelFile& file, const Layer& model, const std::string& folder) {
  for (const LayerVariables& each : variables_by_path(model)) {
    const SharedTokenizer tokenizer = own_tokenizer(each.layer);
    if (tokenizer == nullptr) continue;
    const auto add = [&](std::string_view name, const std::string& bytes) {
      file.extra_arrays[tokenizer_key(folder + each.path, name)] =
          tensor_from_bytes({{bytes.size()}, DType::uint8}, bytes.data(), bytes.size());
    };
    const io::TokenizerSource& source = tokenizer->source();
    for (const auto& [name, bytes] : source.files) add(name, bytes);
    add(tokenizer_options_name,
        io::to_json(write_options(StoredTokenizer{source.model_type, source.most_tokens, source.max_length,
                                                  source.lower_case, source.begin_id, source.end_ids})));
  }
}

SharedTokenizer tokenizer_in(const io::ModelFile& file, const std::string& path) {
  const auto bytes_in = [&](std::string_view name) -> std::optional<std::string> {
    const auto found = file.extra_arrays.find(tokenizer_key(path, name));
    if (found == file.extra_arrays.end()) return {};
    const Tensor bytes = converted(found->second, DType::uint8);
    return std::string(elements_of<char>(bytes), bytes.spec().bytes());
  };
  const std::optional<std::string> options = bytes_in(tokenizer_options_name);
  if (!options) return nullptr;
  try {
    const auto stored = read_options<StoredTokenizer>(io::parse_json(*options, "tokenizer/options"), "the tokenizer");
    io::TokenizerSource source = {{},
                                  stored.model_type,
                                  stored.most_tokens,
                                  stored.max_length,
                                  stored.lower_case,
                                  stored.begin_id,
                                  stored.end_ids};
    for (const char* name : io::tokenizer_file_names) {
      if (std::optional<std::string> bytes = bytes_in(name)) source.files[name] = std::move(*bytes);
    }
    return std::make_shared<const io::Tokenizer>(std::move(source), "tokenizer");
  } catch (const InputError& error) {
    refuse("its tokenizer cannot be read: {}", error.what());
  }
}

bool has_tokenizer(const io::ModelFile& file) {
  const std::string ending = tokenizer_key("", tokenizer_options_name);
  return std::ranges::any_of(file.extra_arrays, [&](const auto& entry) { return entry.first.ends_with(ending); });
}

}  // namespace lamina::detail
