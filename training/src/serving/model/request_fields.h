#pragma once

// The names by which an instance gives its values: a model's inputs, or a table's columns.

#include <lamina/graph/shape.h>
#include <lamina/io/internal/requests.h>

#include <functional>
#include <unordered_map>

namespace lamina::detail {

/// One item of "instances", or one row of "inputs".
struct JsonInstance {
  /// Null if the instance is `members`.
  const io::JsonValue* unnamed = nullptr;
  std::vector<std::pair<std::string_view, const io::JsonValue*>> members = {};

  static JsonInstance of(const io::JsonValue& value);
};

/// A request's instances. Each is made in its turn, since together they may take more memory than their JSON.
struct JsonInstances {
  size_t count = 0;
  std::function<JsonInstance()> next;
};

struct RequestField {
  std::string name;
  /// With an axis of rows. The type does not count for text.
  Spec spec;
  bool is_text = false, is_optional = false;
  /// A second name, or nothing.
  std::string alias = {};
};

/// For each field, its value, or null.
using FieldValues = std::vector<const io::JsonValue*>;

class RequestFields {
 public:
  void add(RequestField field);
  const std::vector<RequestField>& all() const { return fields_; }

  /// A table's columns are found whatever their case and spaces, and the request may have others too.
  bool are_columns = false;
  /// Whether an instance that is no object is the value of the first field.
  bool takes_unnamed = false;

  FieldValues values_of(const JsonInstance& instance) const;

 private:
  [[noreturn]] void refuse_lack(const RequestField& field, const JsonInstance& instance) const;
  std::string listed() const;

  std::vector<RequestField> fields_;
  std::unordered_map<std::string, size_t> by_name_, by_folded_name_;
  size_t longest_name_ = 0;
};

}  // namespace lamina::detail
