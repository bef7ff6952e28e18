#include "configs/json.h"

#include <cmath>

#include "configs/limits.h"
#include "configs/strict_json.h"

namespace lamina::io {
namespace {

class ConfigBuilder : public Json::json_sax_t {
 public:
  ConfigBuilder(const StrictJson& json, const std::string& origin, size_t most_values, const JsonTaker& taker)
      : json_(json), taker_(taker), where_{origin}, most_values_(most_values) {}

  Config take_result() { return std::move(result_); }

  bool null() override { return add(json_.value_of_null(nulls_seen_++)); }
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
    keys_.back() = key;
    return true;
  }
  bool end_object() override { return close(); }
  bool start_array(size_t /*size*/) override { return open(Config::list()); }
  bool end_array() override { return close(); }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) override {
    json_.refuse_syntax(position, error, where_.file);
  }

 private:
  bool add(Config value) {
    if (++values_ > most_values_) refuse_at(where_, "the JSON has more values than the limit of {}.", most_values_);
    value.set_where(where_);
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (taker_ && taker_(keys_, value)) {
      return true;
    } else if (open_.back().is_list()) {
      open_.back().push_back(std::move(value));
    } else {
      open_.back().set(keys_.back(), std::move(value));
      require_few_keys(open_.back(), where_);
    }
    return true;
  }
  bool open(Config collection) {
    if (open_.size() == deepest_nesting) refuse_at(where_, "the JSON is nested more than {} deep.", deepest_nesting);
    open_.push_back(std::move(collection));
    keys_.emplace_back();
    return true;
  }
  bool close() {
    Config value = std::move(open_.back());
    open_.pop_back();
    keys_.pop_back();
    return add(std::move(value));
  }

  const StrictJson& json_;
  const JsonTaker& taker_;
  Location where_;
  size_t most_values_;
  /// The lists and maps that have begun, and the latest key of each.
  std::vector<Config> open_;
  std::vector<std::string> keys_;
  size_t nulls_seen_ = 0, values_ = 0;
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
  } else if (config.kind() == Config::Kind::bytes) {
    json += '"' + config.spelling() + '"';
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

Config parse_json(std::string_view text, const std::string& origin, size_t most_values, const JsonTaker& taker) {
  const StrictJson json(text);
  ConfigBuilder builder(json, origin, most_values, taker);
  Json::sax_parse(json.text, &builder);
  return builder.take_result();
}

}  // namespace lamina::io
