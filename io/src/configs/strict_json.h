#pragma once

#include <lamina/graph/config.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

namespace lamina::io {

using Json = nlohmann::json;

/// Python writes NaN and Infinity, which JSON lacks. The parser is shown a null for each.
struct StrictJson {
  static constexpr std::array<std::string_view, 4> words = {"null", "NaN", "Infinity", "-Infinity"};

  std::string text;
  /// Which of the words each null in `text` stands for.
  std::vector<uint8_t> nulls;

  explicit StrictJson(std::string_view source) {
    text.reserve(source.size());
    bool in_string = false;
    size_t copied = 0;
    for (size_t at = 0; at < source.size(); ++at) {
      const char c = source[at];
      if (c == '"') in_string = !in_string;
      if (in_string && c == '\\') ++at;
      if (in_string || (c != 'n' && c != 'N' && c != 'I' && c != '-')) continue;
      const auto* word = std::ranges::find_if(words, [&](auto each) { return source.substr(at).starts_with(each); });
      if (word == words.end()) continue;
      text.append(source.substr(copied, at - copied)).append("null");
      nulls.push_back(static_cast<uint8_t>(word - words.begin()));
      copied = at + word->size();
      at = copied - 1;
    }
    text += source.substr(copied);
  }

  Config value_of_null(size_t index) const {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr std::array<double, 3> numbers = {std::numeric_limits<double>::quiet_NaN(), infinity, -infinity};
    return nulls.at(index) == 0 ? Config() : Config(numbers.at(nulls[index] - 1));
  }

  [[noreturn]] void refuse_syntax(size_t position, const Json::exception& error, const std::string& origin) const {
    const std::string_view before = std::string_view(text).substr(0, std::max<size_t>(position, 1) - 1);
    const int line = 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
    // The library's text is "[id] parse error at …: syntax error while … - cause; last read: …".
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(' ') + 1);
    refuse_at({origin, line}, "this is not valid JSON: {}.", cause.substr(0, 200));
  }
};

}  // namespace lamina::io
