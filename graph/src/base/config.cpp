#include <lamina/graph/config.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace lamina {
namespace {

/// Describes a value for "expected …, got …".
std::string described(const Config& config) {
  if (config.is_null()) return "nothing";
  if (config.is_list()) return "a list";
  if (config.is_map()) return "a map";
  return to_text(config);
}

/// Whether the value would be a number or a truth value without its quotes.
bool is_text_only_by_quotes(const Config& config) {
  if (!config.is_text()) return false;
  const std::string& text = config.as_text();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return text == "true" || text == "false" ||
         (error == std::errc() && end == text.data() + text.size() && std::isfinite(number));
}

std::string in_hexadecimal(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const char byte : bytes) {
    text += digits[static_cast<uint8_t>(byte) / 16];
    text += digits[static_cast<uint8_t>(byte) % 16];
  }
  return text;
}

}  // namespace

Config::Config() = default;
Config::Config(const Config& other) = default;
Config::Config(Config&& other) noexcept = default;
Config& Config::operator=(const Config& other) = default;
Config& Config::operator=(Config&& other) noexcept = default;
Config::~Config() = default;

Config::Config(std::nullptr_t) {}
Config::Config(Kind kind, int64_t integer) : kind_(kind), integer_(integer) {}
Config::Config(double value) : kind_(Kind::real), real_(value) {}
Config::Config(std::string value) : kind_(Kind::text), text_(std::move(value)) {}
Config::Config(const char* value) : Config(std::string(value)) {}

Config Config::bytes(std::string value) {
  Config config(std::move(value));
  config.kind_ = Kind::bytes;
  return config;
}

Config Config::list(std::vector<Config> items) {
  Config config;
  config.kind_ = Kind::list;
  config.items_ = std::move(items);
  return config;
}

Config Config::map(const std::vector<Entry>& entries) {
  Config config;
  config.kind_ = Kind::map;
  for (const auto& [key, value] : entries) config.set(key, value);
  return config;
}

Config Config::object(std::string family, const std::string& class_name, Config arguments) {
  Config config = map();
  config.text_ = std::move(family);
  config.set(class_name, std::move(arguments));
  return config;
}

void Config::refuse_kind(std::string_view expected) const {
  refuse_at(where_, "expected {}, got {}.{}", expected, described(*this),
            is_text_only_by_quotes(*this) ? " In quotes, it is text." : "");
}

void Config::require_map() const {
  if (is_map() || is_null()) return;
  refuse_kind(keys_.empty() ? "a map of keys and values" : format_text("a map of keys and values for '{}'", keys_[0]));
}

bool Config::as_bool() const {
  if (kind_ != Kind::boolean) refuse_kind("true or false");
  return integer_ != 0;
}

int64_t Config::as_integer() const {
  if (kind_ == Kind::integer) return integer_;
  if (kind_ != Kind::real || real_ != std::trunc(real_) || std::abs(real_) >= 0x1p63) refuse_kind("a whole number");
  return static_cast<int64_t>(real_);
}

double Config::as_real() const {
  if (!is_number()) refuse_kind("a number");
  return kind_ == Kind::integer ? static_cast<double>(integer_) : real_;
}

const std::string& Config::as_text() const {
  if (!is_text()) refuse_kind("text");
  return text_;
}

std::string Config::as_bytes() const {
  if (kind_ == Kind::bytes) return text_;
  const std::string& digits = as_text();
  if (digits.size() % 2 != 0) refuse_at(where_, "bytes are spelled with an odd number of digits, {}.", digits.size());
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* pair = digits.data() + 2 * i;
    uint8_t byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2)
      refuse_at(where_, "bytes are spelled with '{}' as a byte.", std::string_view(pair, 2));
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

std::string Config::spelling() const {
  if (kind_ == Kind::bytes) return in_hexadecimal(text_);
  if (is_list() || is_map() || (is_null() && text_.empty())) refuse_kind("text");
  return is_text() || !text_.empty() ? text_ : to_text(*this);
}

Config& Config::set_spelling(std::string text) {
  if (!is_text() && kind_ != Kind::bytes && !is_list() && !is_map()) text_ = std::move(text);
  return *this;
}

const std::vector<Config>& Config::items() const {
  if (!is_list()) refuse_kind("a list");
  return items_;
}

void Config::push_back(Config item) {
  if (!is_list()) refuse_kind("a list");
  items_.push_back(std::move(item));
}

std::vector<Config> Config::one_or_more() const { return is_list() ? items_ : std::vector<Config>(1, *this); }

const std::vector<std::string>& Config::keys() const {
  require_map();
  return keys_;
}

const Config* Config::find(std::string_view key) const {
  require_map();
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  return found == keys_.end() ? nullptr : &items_[found - keys_.begin()];
}

Config* Config::find(std::string_view key) { return const_cast<Config*>(std::as_const(*this).find(key)); }

const Config& Config::at(std::string_view key) const {
  const Config* value = find(key);
  if (value == nullptr) refuse_at(where_, "'{}' is missing.", key);
  return *value;
}

Config& Config::set(const std::string& key, Config value) {
  // A value that has no keys of its own keeps the one that it stands under, for `require_map` to name.
  if (!value.is_map() && !value.is_null()) value.keys_ = {key};
  if (Config* present = find(key)) return *present = std::move(value);
  if (is_null()) text_.clear();
  kind_ = Kind::map;
  keys_.push_back(key);
  return items_.emplace_back(std::move(value));
}

Config Config::take(std::string_view key) {
  Config* present = find(key);
  if (present == nullptr) return {};
  Config value = std::move(*present);
  const auto index = present - items_.data();
  items_.erase(items_.begin() + index);
  keys_.erase(keys_.begin() + index);
  return value;
}

void Config::allow_only(const std::vector<std::string>& known, std::string_view owner, std::string_view noun) const {
  for (const std::string& key : keys()) {
    if (std::find(known.begin(), known.end(), key) != known.end()) continue;
    refuse_at(at(key).where(), "{} has no {} '{}'.{}", owner, noun, key, suggest(key, known));
  }
}

const std::string& Config::class_name() const {
  if (is_text()) return text_;
  if (is_map() && keys_.size() > 1) {
    refuse_at(items_[1].where_, "'{}' stands beside '{}'. If it is an argument, write {{{}: {{{}: …}}}}.", keys_[1],
              keys_[0], keys_[0], keys_[1]);
  }
  if (!is_map() || keys_.empty()) refuse_kind("`Name` or `{Name: {argument: value}}`");
  return keys_[0];
}

Config Config::arguments() const {
  const std::string& name = class_name();
  if (is_text() || items_[0].is_null()) return map().set_where(where_);
  if (!items_[0].is_map()) items_[0].refuse_kind("the arguments of " + name + " as {argument: value}");
  return items_[0];
}

const std::string& Config::family() const {
  static const std::string none;
  return is_map() ? text_ : none;
}

Config& Config::set_where(Location where) {
  where_ = std::move(where);
  return *this;
}

bool Config::operator==(const Config& other) const {
  if (kind_ == Kind::bytes && other.kind_ == Kind::bytes) return text_ == other.text_;
  if (kind_ == Kind::bytes) return other.is_text() && spelling() == other.text_;
  if (other.kind_ == Kind::bytes) return other == *this;
  if (kind_ != other.kind_) return is_number() && other.is_number() && as_real() == other.as_real();
  return integer_ == other.integer_ && real_ == other.real_ && (!is_text() || text_ == other.text_) &&
         (!is_map() || keys_ == other.keys_) && items_ == other.items_;
}

std::string to_text(const Config& config) {
  switch (config.kind()) {
    case Config::Kind::null: return "null";
    case Config::Kind::boolean: return to_text(config.as_bool());
    case Config::Kind::integer: return to_text(config.as_integer());
    case Config::Kind::real: return to_text(config.as_real());
    case Config::Kind::text:
    case Config::Kind::bytes: return "'" + config.spelling() + "'";
    case Config::Kind::list: return "[" + to_text(config.items()) + "]";
    default: break;
  }
  std::vector<std::string> entries;
  for (const std::string& key : config.keys()) entries.push_back(key + ": " + to_text(config.at(key)));
  return "{" + to_text(entries) + "}";
}

}  // namespace lamina
