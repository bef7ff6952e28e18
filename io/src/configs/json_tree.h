#pragma once

// JSON with millions of numbers, for which a Config would take more than ten times the memory.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

/// A value in a JsonTree, where its items follow it. So it is used only by reference.
struct JsonValue {
  /// A `long_integer` is too large for int64, and is held as its digits.
  enum class Kind : uint8_t { null, boolean, integer, real, long_integer, text, list, object };

  Kind kind = Kind::null;
  /// The number of bytes of a text, of items of a list, or of members of an object.
  uint32_t size = 0;
  union {
    /// Also 0 or 1 for a boolean.
    int64_t integer = 0;
    double real;
    const char* letters;
    /// The number of values inside a list or an object, at all depths and with the keys.
    size_t inner_values;
  };

  bool is_list() const { return kind == Kind::list; }
  bool is_object() const { return kind == Kind::object; }
  bool is_text() const { return kind == Kind::text; }
  bool is_number() const { return kind == Kind::integer || kind == Kind::real || kind == Kind::long_integer; }
  std::string_view text() const { return {letters, size}; }
  double number() const;

  /// The first item of a list, or the first key of an object. A key's `next` is its value.
  const JsonValue* first() const { return this + 1; }
  const JsonValue* next() const { return this + 1 + (is_list() || is_object() ? inner_values : 0); }
  std::vector<const JsonValue*> items() const;
  std::vector<std::pair<std::string_view, const JsonValue*>> members() const;
  /// "a list of 3 items", "the text 'x'" or "null", for a message.
  std::string description() const;
};

/// It reads NaN and Infinity too.
class JsonTree {
 public:
  /// An upper bound on the memory that the tree of this text takes.
  static size_t bytes_for(std::string_view json);
  explicit JsonTree(std::string_view json);
  JsonTree(const JsonTree&) = delete;
  JsonTree& operator=(const JsonTree&) = delete;

  const JsonValue& root() const { return values_.front(); }

 private:
  std::vector<JsonValue> values_;
  std::vector<char> letters_;
};

}  // namespace lamina::io
