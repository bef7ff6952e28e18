#pragma once

// The steps from a text to its words. Each is made from its part of tokenizer.json.

#include <lamina/graph/config.h>

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

using Normalizer = std::function<std::string(std::string_view text)>;
/// In the order in which they run. Those for a text that `continues` another neither add to its start nor strip it.
std::vector<Normalizer> normalizers_from(const Config& description, bool continues);
/// For a Replace step, which decoders have too.
Normalizer replacing(const Config& step);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

/// Gets each word in turn. The view lasts only for the call.
using WordSink = std::function<void(std::string_view word)>;
using PreTokenizer = std::function<void(std::string_view text, const WordSink& sink)>;
/// Added tokens cut a text into parts. A `continuing` part is the first of a text that goes on from another, and so
/// gets no space or mark in front.
enum class TextPart : uint8_t { first, later, continuing };
PreTokenizer pre_tokenizer_from(const Config& description, TextPart part);

/// SentencePiece's way with spaces: each becomes a mark, and another mark may go in front.
struct Metaspace {
  explicit Metaspace(const Config& step);

  std::string mark;
  /// Whether a mark goes in front of a text's first part, and of the parts that follow added tokens.
  bool marks_first, marks_others;
};

/// ByteLevel spells each byte as a visible character: as itself if it is one in Latin-1, else as the next from U+0100
/// on.
inline constexpr auto byte_characters = [] {
  std::array<int32_t, 256> all{};
  for (int32_t byte = 0, next = 0x100; byte < 256; ++byte)
    all[byte] = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : next++;
  return all;
}();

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
