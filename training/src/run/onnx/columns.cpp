#include "run/onnx/columns.h"

#include <lamina/graph/math_ops.h>
#include <lamina/io/internal/cells.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>

#include "data/feature_rows.h"
#include "data/model_data.h"
#include "data/series_rows.h"
#include "data/sparse_features.h"
#include "run/onnx/failing.h"
#include "run/onnx/slots.h"
#include "run/onnx/strings.h"

namespace lamina::detail {
namespace {

constexpr auto gap_cause = "a value is missing";

/// The numbers among `na`, such as -999.
std::vector<double> gap_markers(const Source& source) {
  std::vector<double> markers;
  for (const std::string& word : source.na.value_or(Names())) {
    if (const std::optional<io::Number> number = io::parse_number(word, '.')) markers.push_back(number->value);
  }
  return markers;
}

/// Gives each gap the nearest value before it on the last axis, or else after it if `backwards`. Each round doubles the
/// distance that is bridged.
Tensor with_gaps_bridged(Tensor x, bool backwards) {
  const int64_t length = x.shape().back();
  for (int64_t distance = 1; distance < length; distance *= 2) {
    const Tensor head = ops::slice(x, {.axis = -1, .stop = backwards ? length - distance : distance});
    const Tensor tail = ops::slice(x, {.axis = -1, .start = head.shape().back()});
    const Tensor& target = backwards ? head : tail;
    const int64_t first = backwards ? distance : 0;
    const Tensor source = ops::slice(x, {.axis = -1, .start = first, .stop = first + length - distance});
    const Tensor filled = ops::where(ops::isnan(target), source, target);
    x = ops::concatenate({backwards ? filled : head, backwards ? tail : filled}, -1);
  }
  return x;
}

/// A mask for the columns of numbers and dates.
template <class Test>
Tensor numbers_that(const Encoding& encoding, const Tensor& like, const Test& test) {
  std::vector<double> flags;
  for (const ColumnEncoding& column : encoding.features) {
    if (!column.is_category()) flags.push_back(test(column) ? 1 : 0);
  }
  return by_column(flags, like, DType::boolean);
}

bool holds_only_ids(const Encoding& encoding) {
  return std::ranges::all_of(encoding.features,
                             [](const auto& column) { return column.is_whole && column.width() == 1; });
}

}  // namespace

OnnxColumns::OnnxColumns(const Model& model, const Encoding& encoding, Spec input)
    : model_(model),
      encoding_(encoding),
      input_(std::move(input)),
      takes_ids_(takes_ids(model, input_.dtype)),
      takes_only_ids_(takes_ids_ && holds_only_ids(encoding) && encoding.source.missing != "previous" &&
                      (!is_floating(input_.dtype) || encoding.features.size() == 1)) {}

OnnxInput OnnxColumns::input_of(const ColumnEncoding& column) const {
  if (column.is_category()) return {column.name, "Categories.", category_strings(column, encoding_)};
  if (takes_only_ids_) return {column.name, "Whole numbers."};
  if (column.kind == "date") return {column.name, "Dates, as seconds since 1970 in UTC."};
  const std::string unit = column.spelling.unit.value_or("");
  if (unit == "h:mm") return {column.name, "Times of day, in hours."};
  if (unit == "%") return {column.name, "Percentages, as fractions: 12% is 0.12."};
  return {column.name, unit.empty() ? "Numbers." : format_text("Numbers, without their unit {}.", io::excerpt(unit))};
}

Spec OnnxColumns::spec_of(const ColumnEncoding& column) const {
  Shape shape = {input_.shape.at(0)};
  if (const std::optional<WindowOptions>& window = encoding_.source.window) shape.push_back(reach_of(*window) + 1);
  return {shape, column.is_category() ? DType::int32 : (takes_only_ids_ ? DType::int64 : DType::float64)};
}

Tensor OnnxColumns::sampled(const Tensor& columns) const {
  const int rate = encoding_.source.window ? encoding_.source.window->sampling_rate : 1;
  return rate > 1 ? ops::slice(columns, {.axis = -1, .step = rate}) : columns;
}

Tensor OnnxColumns::encoded_ids(const Tensors& raw) const {
  Tensor ids = sampled(ops::stack(raw));
  for (const double marker : gap_markers(encoding_.source)) {
    if (marker == std::trunc(marker)) ids = failing_where(ops::equal(ids, marker), gap_cause, ids);
  }
  if (input_.dtype != DType::int64) {
    const Tensor is_changed = ops::not_equal(ops::cast(ops::cast(ids, input_.dtype), DType::int64), ids);
    ids = failing_where(is_changed, format_text("an id is too large for {}", input_.dtype), ids);
  }
  return ops::moveaxis(ids, 0, -1);
}

/// Beside other columns, a small number need not be an id.
Tensor OnnxColumns::checked_ids(const Tensor& numbers) const {
  Tensor is_changed = ops::abs(numbers) > most_float32_ids;
  if (!is_floating(input_.dtype) || encoding_.features.size() == 1)
    is_changed = ops::logical_or(is_changed, ops::not_equal(numbers, ops::floor(numbers)));
  const Tensor is_id = numbers_that(encoding_, numbers, std::mem_fn(&ColumnEncoding::is_whole));
  return failing_where(ops::logical_and(is_id, is_changed), "an id is missing, a fraction or too large", numbers);
}

Tensor OnnxColumns::read_numbers(const Tensors& raw) const {
  const Source& source = encoding_.source;
  Tensor numbers = ops::stack(raw);
  const Tensor has_markers = numbers_that(encoding_, numbers, [](const auto& column) { return column.kind != "date"; });
  for (const double marker : gap_markers(source))
    numbers = ops::where(ops::logical_and(has_markers, ops::equal(numbers, marker)), NAN, numbers);
  if (source.window && source.missing == "previous") {
    numbers = with_gaps_bridged(numbers, false);
    const Tensor is_target = numbers_that(encoding_, numbers, [&](const ColumnEncoding& column) {
      return std::ranges::count(encoding_.targets, column.name, &ColumnEncoding::name) > 0;
    });
    numbers = ops::where(is_target, with_gaps_bridged(numbers, true), numbers);
  }
  if (refuses_gaps(encoding_)) numbers = failing_where(ops::isnan(numbers), gap_cause, numbers);
  return sampled(takes_ids_ ? checked_ids(numbers) : numbers);
}

Tensor OnnxColumns::encoded(const Tensors& raw) const {
  const OriginScope origin(Origin::Kind::function, "encoding");
  Tensor input;
  if (takes_only_ids_) {
    input = encoded_ids(raw);
  } else {
    Tensors numbers, strings;
    for (size_t i = 0; i < raw.size(); ++i) (encoding_.features[i].is_category() ? strings : numbers).push_back(raw[i]);
    Tensor categories;
    if (!strings.empty()) {
      categories = ops::stack(strings);
      if (refuses_gaps(encoding_))
        categories = failing_where(ops::equal(categories, refused_string), gap_cause, categories);
      categories = sampled(categories);
    }
    Examples none;
    std::vector<std::string> notes;
    add_feature_rows(none, features_of(encoding_.features, {}, {}, notes));
    const EncodedSlots slots(encoding_.features, numbers.empty() ? Tensor() : read_numbers(numbers), categories);
    if (!encoding_.has_pictures && pays_to_be_sparse(model_, encoding_, none)) return slots.sparse();
    input = slots.dense();
  }
  // A model may take the same numbers in another shape.
  Shape shape = input_.shape;
  if (!Shape(shape.begin() + 1, shape.end()).known()) shape = input.shape();
  return ops::reshape(ops::cast(input, input_.dtype), shape);
}

}  // namespace lamina::detail
