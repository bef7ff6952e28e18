#pragma once

// The steps from a text to its words. Each is made from its part of tokenizer.json.

#include <lamina/graph/config.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

using Normalizer = std::function<std::string(std::string_view text)>;
/// In the order in which they run.
std::vector<Normalizer> normalizers_from(const Config& description);

/// Gets each word in turn. The view lasts only for the call.
using WordSink = std::function<void(std::string_view word)>;
using PreTokenizer = std::function<void(std::string_view text, const WordSink& sink)>;
PreTokenizer pre_tokenizer_from(const Config& description);

/// The step itself, or those in the list `key` of a Sequence, at any depth. None for null.
std::vector<const Config*> steps_in(const Config& description, std::string_view key);

/// An entry's value, or `otherwise` where it is absent or null.
inline bool flag_in(const Config& map, std::string_view key, bool otherwise) {
  const Config* value = map.find(key);
  return value != nullptr && !value->is_null() ? value->as_bool() : otherwise;
}
inline Config entry_in(const Config& map, std::string_view key, const Config& otherwise = {}) {
  const Config* value = map.find(key);
  return value != nullptr && !value->is_null() ? *value : otherwise;
}

}  // namespace lamina::io
