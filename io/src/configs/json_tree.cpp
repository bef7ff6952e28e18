#include "configs/json_tree.h"

#include <algorithm>
#include <charconv>

#include "configs/limits.h"
#include "configs/strict_json.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// Each value but the first follows one of these marks.
size_t most_values_in(std::string_view json) {
  return 1 + std::ranges::count_if(json, [](char c) { return c == ',' || c == ':' || c == '[' || c == '{'; });
}

class TreeBuilder final : public Json::json_sax_t {
 public:
  using Kind = JsonValue::Kind;

  /// `letters` has room for all texts, so that they do not move.
  TreeBuilder(const StrictJson& json, std::vector<JsonValue>& values, std::vector<char>& letters)
      : json_(json), values_(values), letters_(letters) {}

  bool null() override {
    const Config word = json_.value_of_null(nulls_seen_++);
    if (!word.is_null()) return add_real(word.as_real());
    add(Kind::null);
    return true;
  }
  bool boolean(bool value) override { return add_integer(Kind::boolean, value ? 1 : 0); }
  bool number_integer(number_integer_t value) override { return add_integer(Kind::integer, value); }
  bool number_unsigned(number_unsigned_t value) override {
    return value > INT64_MAX ? add_text(Kind::long_integer, std::to_string(value))
                             : add_integer(Kind::integer, static_cast<int64_t>(value));
  }
  bool number_float(number_float_t value, const string_t& digits) override {
    const bool is_long = std::abs(value) >= 0x1p63 && digits.find_first_not_of("-0123456789") == digits.npos;
    return is_long ? add_text(Kind::long_integer, digits) : add_real(value);
  }
  bool string(string_t& value) override { return add_text(Kind::text, value); }
  bool binary(binary_t& /*value*/) override { return false; }  // JSON text has none
  bool start_object(size_t /*size*/) override { return open(Kind::object); }
  bool key(string_t& key) override { return add_text(Kind::text, key); }
  bool end_object() override {
    values_[open_.back()].size /= 2;
    return end_array();
  }
  bool start_array(size_t /*size*/) override { return open(Kind::list); }
  bool end_array() override {
    values_[open_.back()].inner_values = values_.size() - open_.back() - 1;
    open_.pop_back();
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) override {
    try {
      json_.refuse_syntax(position, error, "");
    } catch (Error& refusal) {
      // A request is mostly one line, so a line's number would not show the place.
      constexpr size_t most_shown = 24;
      const std::string_view read = std::string_view(json_.text).substr(0, position);
      const std::string_view last = read.substr(read.size() - std::min(read.size(), most_shown));
      refusal.add_context(format_text("at the end of {}: ", excerpt(last)));
      throw;
    }
  }

 private:
  JsonValue& add(Kind kind) {
    if (!open_.empty()) ++values_[open_.back()].size;
    values_.emplace_back().kind = kind;
    return values_.back();
  }
  bool add_integer(Kind kind, int64_t value) {
    add(kind).integer = value;
    return true;
  }
  bool add_real(double value) {
    add(Kind::real).real = value;
    return true;
  }
  bool add_text(Kind kind, const std::string& text) {
    JsonValue& value = add(kind);
    value.size = static_cast<uint32_t>(text.size());
    value.letters = letters_.data() + letters_.size();
    letters_.insert(letters_.end(), text.begin(), text.end());
    return true;
  }
  bool open(Kind kind) {
    if (open_.size() == deepest_nesting) refuse("the JSON is nested more than {} deep.", deepest_nesting);
    add(kind);
    open_.push_back(values_.size() - 1);
    return true;
  }

  const StrictJson& json_;
  std::vector<JsonValue>& values_;
  std::vector<char>& letters_;
  /// The places of the lists and objects that have begun.
  std::vector<size_t> open_;
  size_t nulls_seen_ = 0;
};

}  // namespace

double JsonValue::number() const {
  if (kind != Kind::long_integer) return kind == Kind::real ? real : static_cast<double>(integer);
  double value = 0;
  std::from_chars(letters, letters + size, value);
  return value;
}

std::vector<const JsonValue*> JsonValue::items() const {
  std::vector<const JsonValue*> all;
  for (const JsonValue* item = first(); item != next(); item = item->next()) all.push_back(item);
  return all;
}

std::vector<std::pair<std::string_view, const JsonValue*>> JsonValue::members() const {
  std::vector<std::pair<std::string_view, const JsonValue*>> all;
  for (const JsonValue* key = first(); key != next(); key = key->next()->next())
    all.emplace_back(key->text(), key->next());
  return all;
}

std::string JsonValue::description() const {
  switch (kind) {
    case Kind::null: return "null";
    case Kind::boolean: return integer != 0 ? "true" : "false";
    case Kind::integer: return to_text(integer);
    case Kind::text: return "the text " + excerpt(text());
    case Kind::list: return format_text("a list of {} {}", size, size == 1 ? "item" : "items");
    case Kind::object: return "an object";
    default: return to_text(number());
  }
}

size_t JsonTree::bytes_for(std::string_view json) { return most_values_in(json) * sizeof(JsonValue) + json.size(); }

JsonTree::JsonTree(std::string_view json) {
  require(json.size() <= UINT32_MAX, "the JSON is larger than the limit of 4 GiB.");
  values_.reserve(most_values_in(json));
  letters_.reserve(json.size());
  const StrictJson strict(json);
  TreeBuilder builder(strict, values_, letters_);
  Json::sax_parse(strict.text, &builder);
}

}  // namespace lamina::io
