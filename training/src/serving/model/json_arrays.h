#pragma once

#include <lamina/graph/tensor.h>
#include <lamina/io/internal/requests.h>

namespace lamina::detail {

/// Whether it is {"b64": TEXT}, which is how the protocol writes a file's bytes.
bool is_base64_object(const io::JsonValue& value);
std::string bytes_in_base64_object(const io::JsonValue& value);

/// Nested lists as one row of an input of this spec. With `needs_exact_ids`, a whole number that the input's type would
/// round is refused.
Tensor row_from_json(const io::JsonValue& value, const Spec& input, bool needs_exact_ids);

/// Appends a tensor's first row as nested lists. Its numbers read back exactly.
void append_row_as_json(std::string& json, const Tensor& rows);
std::string json_string(const std::string& text);

}  // namespace lamina::detail
