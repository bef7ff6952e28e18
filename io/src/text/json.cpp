#include <lamina/io/detail/json.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "text/placed.h"

namespace lamina::io {
namespace {

using Json = nlohmann::json;

/// Python writes NaN and Infinity, which JSON lacks. The parser is shown a null for each.
struct StrictJson {
  std::string text;
  /// What each null in `text` stands for.
  std::vector<Config> nulls;

  explicit StrictJson(std::string_view source) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const std::array<std::pair<std::string_view, Config>, 4> words = {
        {{"null", {}}, {"NaN", std::nan("")}, {"Infinity", infinity}, {"-Infinity", -infinity}}};
    text.reserve(source.size());
    bool in_string = false;
    while (!source.empty()) {
      const auto starts_here = [&](const auto& word) { return source.starts_with(word.first); };
      const auto* word = in_string ? words.end() : std::find_if(words.begin(), words.end(), starts_here);
      if (word != words.end()) {
        text += "null";
        nulls.push_back(word->second);
        source.remove_prefix(word->first.size());
        continue;
      }
      if (source.front() == '"') in_string = !in_string;
      const std::string_view piece = source.substr(0, in_string && source.front() == '\\' ? 2 : 1);
      text += piece;
      source.remove_prefix(piece.size());
    }
  }
};

class ConfigBuilder : public Json::json_sax_t {
 public:
  ConfigBuilder(const StrictJson& json, const std::string& origin) : json_(json), where_{origin} {}

  Config take_result() { return std::move(result_); }

  bool null() override { return add(json_.nulls.at(nulls_seen_++)); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override {
    return add(value > INT64_MAX ? Config(static_cast<double>(value)) : Config(value));
  }
  bool number_float(number_float_t value, const string_t& /*digits*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }  // JSON text has none
  bool start_object(size_t /*size*/) override { return open(Config::map()); }
  bool key(string_t& key) override {
    open_.back().key = key;
    return true;
  }
  bool end_object() override { return close(); }
  bool start_array(size_t /*size*/) override { return open(Config::list()); }
  bool end_array() override { return close(); }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view before = std::string_view(json_.text).substr(0, std::max<size_t>(position, 1) - 1);
    const int line = 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
    // The library's text is "[id] parse error at …: syntax error while … - cause; last read: …".
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(' ') + 1);
    refuse_at({where_.file, line}, "this is not valid JSON: {}.", cause.substr(0, 200));
  }

 private:
  struct Collection {
    Config value;
    std::string key = {};
  };

  bool add(Config value) {
    value.set_where(where_);
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (open_.back().value.is_list()) {
      open_.back().value.push_back(std::move(value));
    } else {
      open_.back().value.set(open_.back().key, std::move(value));
    }
    return true;
  }
  bool open(Config collection) {
    if (open_.size() == deepest_nesting) refuse_at(where_, "the JSON is nested more than {} deep.", deepest_nesting);
    open_.push_back({std::move(collection)});
    return true;
  }
  bool close() {
    Config value = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(value));
  }

  const StrictJson& json_;
  Location where_;
  std::vector<Collection> open_;
  size_t nulls_seen_ = 0;
  Config result_;
};

std::string quoted_text(const std::string& text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string real_text(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  // Keras checks for floats by type, so 1.0 must not come back as 1.
  const std::string text = to_text(number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

void append_json(std::string& json, const Config& config) {
  const char* separator = "";
  if (config.is_list()) {
    json += '[';
    for (const Config& item : config.items()) {
      json += std::exchange(separator, ", ");
      append_json(json, item);
    }
    json += ']';
  } else if (config.is_map()) {
    json += '{';
    for (const std::string& key : config.keys()) {
      json.append(std::exchange(separator, ", ")).append(quoted_text(key)).append(": ");
      append_json(json, config.at(key));
    }
    json += '}';
  } else if (config.is_text()) {
    json += quoted_text(config.as_text());
  } else {
    json += config.kind() == Config::Kind::real ? real_text(config.as_real()) : to_text(config);
  }
}

}  // namespace

std::string to_json(const Config& config) {
  std::string json;
  append_json(json, config);
  return json;
}

Config parse_json(std::string_view text, const std::string& origin) {
  const StrictJson json(text);
  ConfigBuilder builder(json, origin);
  Json::sax_parse(json.text, &builder);
  return builder.take_result();
}

}  // namespace lamina::io
