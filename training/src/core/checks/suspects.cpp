#include "core/checks/suspects.h"

#include <lamina/graph/internal/ir.h>

#include <cmath>

#include "core/losses/targets.h"
#include "core/model/flat_trace.h"

namespace lamina::detail {
namespace {

template <class Element>
bool are_all_inside(const void* data, int64_t count, const Limits& bounds) {
  const auto low = static_cast<Element>(bounds.low), high = static_cast<Element>(bounds.high);
  const auto is_inside = [&](Element value) {
    return static_cast<int>(value >= low) & static_cast<int>(value <= high);
  };
  const auto* values = static_cast<const Element*>(data);
  // This pass sees all data. g++ -O2 vectorizes only a loop of a fixed length that has no branch.
  constexpr int64_t block = 64;
  int are_inside = 1;
  int64_t done = 0;
  for (; done + block <= count; done += block) {
    for (int64_t i = 0; i < block; ++i) are_inside &= is_inside(values[done + i]);
  }
  for (; done < count; ++done) are_inside &= is_inside(values[done]);
  return are_inside != 0;
}

bool has_suspects(const void* data, int64_t count, DType dtype, const Limits& bounds) {
  if (dtype == DType::float32) return !are_all_inside<float>(data, count, bounds);
  return dtype == DType::float64 && !are_all_inside<double>(data, count, bounds);
}

/// Their places among the array's elements.
Ints suspects_in(const Tensor& array, const Limits& bounds) {
  if (!has_suspects(bytes_of(array), array.shape().elements(), array.dtype(), bounds)) return {};
  const std::vector<double> values = array.to_vector<double>();
  Ints places;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (!bounds.hold(values[i])) places.push_back(i);
  }
  return places;
}

/// With NaN for the first `count` suspects, and 0 for the others.
Tensor with_marks(const Tensor& array, const Ints& suspects, size_t count) {
  if (suspects.empty()) return array;
  std::vector<double> values = array.to_vector<double>();
  for (size_t i = 0; i < suspects.size(); ++i) values[suspects[i]] = i < count ? NAN : 0;
  return converted(tensor(values, array.shape()), array.dtype());
}

Suspect suspect_at(const Tensor& array, int64_t element) {
  const double value = array.to_vector<double>()[element];
  std::string text = array.dtype() == DType::float32 ? to_text(static_cast<float>(value)) : to_text(value);
  const Shape& shape = array.shape();
  Ints index(shape.size() - 1);
  for (size_t axis = index.size(); axis > 0; --axis) {
    index[axis - 1] = element % shape[axis];
    element /= shape[axis];
  }
  if (shape.elements() != shape[0]) text += format_text(" at [{}]", index);
  return {element, value, text};
}

}  // namespace

Limits Limits::of(DType dtype) { return {-largest_squarable(dtype), largest_squarable(dtype)}; }

Ints rows_with_suspects(const Tensor& array, const Limits& bounds) {
  const int64_t elements = array.shape().elements(), count = array.shape()[0];
  if (!has_suspects(bytes_of(array), elements, array.dtype(), bounds)) return {};
  const size_t row_bytes = array.spec().bytes() / count;
  Ints rows;
  for (int64_t row = 0; row < count; ++row) {
    if (has_suspects(bytes_of(array) + row * row_bytes, elements / count, array.dtype(), bounds)) rows.push_back(row);
  }
  return rows;
}

std::optional<Suspect> first_to_arrive(const Graph& graph, const Tensors& inputs, const std::vector<Limits>& bounds,
                                       size_t index, const TaintRules& rules) {
  std::vector<Ints> suspects;
  Tensors marked;
  for (size_t i = 0; i < inputs.size(); ++i)
    marked.push_back(with_marks(inputs[i], suspects.emplace_back(suspects_in(inputs[i], bounds[i])), 0));
  const auto arrives = [&](size_t count) {
    marked[index] = with_marks(inputs[index], suspects[index], count);
    return taint_reaches_outputs(graph, inputs, marked, rules);
  };
  // A bisection: so many of the first suspects are known to do no harm, and so many to do some.
  size_t harmless = 0, harmful = suspects[index].size();
  if (harmful == 0 || !arrives(harmful)) return {};
  while (harmful - harmless > 1) {
    const size_t middle = (harmless + harmful) / 2;
    (arrives(middle) ? harmful : harmless) = middle;
  }
  return suspect_at(inputs[index], suspects[index][harmless]);
}

std::string harm_of(const Suspect& suspect, bool is_target) {
  return format_text("which {}would reach {}. Replace it, leave the row out, or {}.",
                     std::isfinite(suspect.value) ? "is too large to square, like a no-data marker, and " : "",
                     is_target ? "the loss" : "the model's output",
                     is_target ? "give it a sample weight of 0" : "mask it in the model");
}

void require_no_suspects(const Graph& graph, const std::vector<std::string>& names, std::span<const Shape> shapes,
                         std::span<void* const> inputs) {
  for (size_t index = 0; index < names.size(); ++index) {
    const DType dtype = graph.inputs[index].dtype();
    if (!has_suspects(inputs[index], shapes[index].elements(), dtype, Limits::of(dtype))) continue;
    Tensors arrays;
    std::vector<Limits> bounds;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Spec spec = {i < names.size() ? shapes[i] : graph.inputs[i].shape(), graph.inputs[i].dtype()};
      arrays.push_back(tensor_from_bytes(spec, inputs[i], spec.bytes()));
      bounds.push_back(Limits::of(spec.dtype));
    }
    if (const std::optional found =
            first_to_arrive(without_calls(graph), arrays, bounds, index, {.stops_at_bounds = true}))
      refuse("row {} of the input '{}' holds {}, {}", found->row, names[index], found->text, harm_of(*found, false));
  }
}

}  // namespace lamina::detail
