#pragma once

#include <lamina/graph/error.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lamina {

/// The one value tree that YAML, Keras's JSON and C++ options all turn into. Each value knows where it was written;
/// for a map's value that is the line of its key. Every accessor refuses the wrong kind of value, naming that place.
class Config {
 public:
  enum class Kind : uint8_t { null, boolean, integer, real, text, list, map, bytes };
  using Entry = std::pair<std::string, Config>;

  // These are not inline, since each source would then compile its own copies of them.
  Config();
  Config(const Config& other);
  Config(Config&& other) noexcept;
  Config& operator=(const Config& other);
  Config& operator=(Config&& other) noexcept;
  ~Config();

  Config(std::nullptr_t);
  template <std::integral Integer>
  Config(Integer value)
      : Config(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer, static_cast<int64_t>(value)) {}
  Config(double value);
  Config(std::string value);
  Config(const char* value);
  /// Raw bytes, such as a tensor's. JSON and YAML spell them in hexadecimal.
  static Config bytes(std::string value);
  static Config list(std::vector<Config> items = {});
  static Config map(const std::vector<Entry>& entries = {});
  /// `{class_name: arguments}`, marked as an object of a family ("layers", "losses", …) for formats that need to know.
  static Config object(std::string family, const std::string& class_name, Config arguments);

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::null; }
  bool is_text() const { return kind_ == Kind::text; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_map() const { return kind_ == Kind::map; }
  bool is_number() const { return kind_ == Kind::integer || kind_ == Kind::real; }

  bool as_bool() const;
  /// Also accepts a real number that is whole, such as 2.0 or 1e3.
  int64_t as_integer() const;
  double as_real() const;
  const std::string& as_text() const;
  /// Takes text that spells bytes in hexadecimal too.
  std::string as_bytes() const;
  /// Any single value as a name. A number keeps the spelling that its file gave it, such as 1.10 or 007.
  std::string spelling() const;
  /// Does nothing to text, bytes, a list or a map.
  Config& set_spelling(std::string text);

  /// A list's items.
  const std::vector<Config>& items() const;
  void push_back(Config item);
  /// A list's items; any other value alone.
  std::vector<Config> one_or_more() const;

  /// A map's keys, in the order written. Null counts as an empty map here and below.
  const std::vector<std::string>& keys() const;
  const Config* find(std::string_view key) const;
  Config* find(std::string_view key);
  /// Refuses a missing key.
  const Config& at(std::string_view key) const;
  /// Replaces the key's value, or adds it at the end.
  Config& set(const std::string& key, Config value);
  /// Removes the key and returns its value; null if it was absent.
  Config take(std::string_view key);
  /// Refuses any other key, as "`owner` has no `noun` 'key'", with the nearest known one.
  void allow_only(const std::vector<std::string>& known, std::string_view owner, std::string_view noun = "key") const;

  /// The parts of `Name` or `{Name: {argument: value}}`.
  const std::string& class_name() const;
  Config arguments() const;
  /// The family that `object` was given; empty for any other value.
  const std::string& family() const;

  const Location& where() const { return where_; }
  Config& set_where(Location where);

  /// Compares values, not places. 1 equals 1.0, bytes equal their spelling, and the order of keys counts.
  bool operator==(const Config& other) const;

 private:
  Config(Kind kind, int64_t integer);
  [[noreturn]] void refuse_kind(std::string_view expected) const;
  void require_map() const;

  Kind kind_ = Kind::null;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;  // also bytes, a map's family, and another value's spelling
  std::vector<std::string> keys_;
  std::vector<Config> items_;  // a map's values too
  Location where_;
};

/// The value on one line, in YAML's flow style.
std::string to_text(const Config& config);

}  // namespace lamina
