#include "serving/model/json_arrays.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/configs.h>

#include <array>
#include <charconv>
#include <cmath>

namespace lamina::detail {
namespace {

using JsonKind = io::JsonValue::Kind;

template <class Take>
void for_each_element(const io::JsonValue& value, std::span<const Dim> shape, const Take& take) {
  if (shape.empty()) return take(value);
  if (!value.is_list() || shape[0] != value.size)
    refuse("its lists differ in length: expected a list of {}, like the first, got {}.", shape[0], value.description());
  for (const io::JsonValue* item = value.first(); item != value.next(); item = item->next())
    for_each_element(*item, shape.subspan(1), take);
}

double real_of(const io::JsonValue& value, DType dtype, bool needs_exact_ids) {
  if (!value.is_number()) refuse("expected a number, got {}.", value.description());
  const double number = value.number();
  if (needs_exact_ids && value.kind != JsonKind::real) {
    const double held = dtype == DType::float64 ? number : static_cast<float>(number);
    require(value.kind == JsonKind::integer && held < 0x1p63 && static_cast<int64_t>(held) == value.integer,
            "the id {} would not reach the model's {} input unchanged.", value.description(), dtype);
  }
  return number;
}

std::pair<int64_t, int64_t> range_of_integers(DType dtype) {
  switch (dtype) {
    case DType::boolean: return {0, 1};
    case DType::uint8: return {0, UINT8_MAX};
    case DType::int8: return {INT8_MIN, INT8_MAX};
    case DType::int32: return {INT32_MIN, INT32_MAX};
    default: return {INT64_MIN, INT64_MAX};
  }
}

int64_t integer_of(const io::JsonValue& value, DType dtype) {
  const bool is_whole_real =
      value.kind == JsonKind::real && std::abs(value.real) < 0x1p53 && value.real == std::trunc(value.real);
  const bool is_integer =
      value.kind == JsonKind::integer || (value.kind == JsonKind::boolean && dtype == DType::boolean);
  const int64_t number = is_integer ? value.integer : (is_whole_real ? static_cast<int64_t>(value.real) : 0);
  const auto [lowest, highest] = range_of_integers(dtype);
  if ((is_integer || is_whole_real) && number >= lowest && number <= highest) return number;
  if (dtype == DType::boolean) refuse("expected true or false, got {}.", value.description());
  refuse("expected a whole number that {} holds, got {}.", dtype, value.description());
}

template <class Element, class Read>
Tensor row_of_elements(const io::JsonValue& value, const Shape& given, const Spec& row, const Read& read) {
  std::vector<Element> elements;
  for_each_element(value, given, [&](const io::JsonValue& element) { elements.push_back(read(element)); });
  Tensor result = allocate_tensor(row);
  convert_elements(elements.data(), dtype_of<Element>(), bytes_of(result), row.dtype, elements.size());
  return result;
}

template <class Element>
void append_element(std::string& json, Element value) {
  if constexpr (std::same_as<Element, bool>) {
    json += value ? "true" : "false";
  } else if (!std::isfinite(value)) {
    json += std::isnan(value) ? "NaN" : (value > 0 ? "Infinity" : "-Infinity");
  } else {
    std::array<char, 32> room = {};
    const std::string_view digits(room.data(), std::to_chars(room.data(), room.data() + room.size(), value).ptr);
    json += digits;
    // A client would take 1 for an integer.
    if (std::floating_point<Element> && digits.find_first_of(".e") == digits.npos) json += ".0";
  }
}

template <class Element>
void append_lists(std::string& json, std::span<const Dim> shape, const Element*& next) {
  if (shape.empty()) return append_element(json, *next++);
  json += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) json += ',';
    append_lists(json, shape.subspan(1), next);
  }
  json += ']';
}

}  // namespace

bool is_base64_object(const io::JsonValue& value) {
  return value.is_object() && value.size == 1 && value.first()->text() == "b64" && value.first()->next()->is_text();
}

std::string bytes_in_base64_object(const io::JsonValue& value) {
  constexpr std::string_view url_mark = ";base64,";
  std::string_view text = value.first()->next()->text();
  // A browser's FileReader and canvas give a data URL.
  if (const size_t mark = text.starts_with("data:") ? text.find(url_mark) : text.npos; mark != text.npos)
    text.remove_prefix(mark + url_mark.size());
  return io::decode_base64(text);
}

Tensor row_from_json(const io::JsonValue& value, const Spec& input, bool needs_exact_ids) {
  const Shape wanted(input.shape.begin() + 1, input.shape.end());
  if (!value.is_list() && !value.is_number() && wanted.rank() > 0 && wanted != Shape{1})
    refuse("expected lists of shape {}, got {}.", wanted, value.description());
  Shape given;
  for (const io::JsonValue* list = &value; list->is_list(); list = list->first()) {
    require(list->size > 0, "a list is empty.");
    given.push_back(list->size);
  }
  Shape shape = given;
  // As in Keras, a last axis of length 1 may be left out.
  if (shape.rank() + 1 == wanted.rank() && wanted.back() == 1) shape.push_back(1);
  require(compatible(shape, wanted), "expected the shape {}, got {}.", wanted, given);
  shape.insert(shape.begin(), 1);
  const DType dtype = input.dtype;
  if (!is_floating(dtype)) {
    return row_of_elements<int64_t>(value, given, {shape, dtype},
                                    [&](const io::JsonValue& element) { return integer_of(element, dtype); });
  }
  return row_of_elements<double>(value, given, {shape, dtype}, [&](const io::JsonValue& element) {
    return real_of(element, dtype, needs_exact_ids);
  });
}

void append_row_as_json(std::string& json, const Tensor& rows) {
  const Tensor values = widened(rows);
  with_element_type(values.dtype(), [&]<class Element>(Element /*zero*/) {
    const Element* next = elements_of<Element>(values);
    append_lists(json, std::span(values.shape()).subspan(1), next);
  });
}

std::string json_string(const std::string& text) { return io::to_json(Config(text)); }

}  // namespace lamina::detail
