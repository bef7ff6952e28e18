// Functions that make, cut, pad and repeat tensors.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/arrange.h"
#include "ops/composed/calls.h"
#include "ops/places.h"

namespace lamina::ops {
namespace {

using Widths = std::vector<std::pair<int64_t, int64_t>>;

Tensor triangle_of(const Tensor& x, int64_t k, bool is_lower) {
  require(x.rank() >= 2, "{} needs a matrix, or a stack of them, got shape {}.", is_lower ? "tril" : "triu", x.shape());
  const Tensor diagonals = arange(x.shape().back()) - expand_dims(arange(x.shape()[x.rank() - 2]), -1);
  const auto edge = static_cast<double>(k);
  return cast(where(is_lower ? diagonals <= edge : diagonals >= edge, x, tensor(0, x.dtype())), x.dtype());
}

Tensors cut_at(const Tensor& x, Ints cuts, int axis) {
  cuts.push_back(SliceOptions().stop);
  Tensors parts;
  int64_t start = 0;
  for (const int64_t stop : cuts) parts.push_back(slice(x, {axis, std::exchange(start, stop), stop}));
  return parts;
}

int64_t known_length(const Tensor& x, int axis, const char* function) {
  const Dim length = x.shape()[x.shape().axis(axis)];
  require(length.known(), "{} needs a known length along axis {}, got shape {}.", function, axis, x.shape());
  return length;
}

/// `concatenate` widens storage types, which a function that only moves values keeps.
Tensor joined_in_own_type(const Tensors& parts, int axis) {
  return parts.size() == 1 ? parts[0] : cast(concatenate(parts, axis), parts[0].dtype());
}

Tensor reversed_along(const Tensor& x, int axis) {
  return take(x, size(x, axis, DType::int32) - 1 - arange(x.shape()[axis]), axis);
}

/// A mirrored axis repeats itself, so a border may be longer than the axis.
Tensor mirrored_border(const Tensor& x, int axis, int64_t width, bool is_before, bool repeats_edge) {
  require(x.shape()[axis] != 0, "cannot mirror an axis without values, got shape {}.", x.shape());
  const Tensor length = size(x, axis, DType::int32);
  const Tensor period = repeats_edge ? length * 2 : maximum(length * 2 - 2, 1);
  const Tensor places = mod(is_before ? arange(width) - static_cast<double>(width) : arange(width) + length, period);
  return take(x, where(places < length, places, period - places - (repeats_edge ? 1 : 0)), axis);
}

Tensor padded(Tensor x, const Widths& widths, const PadOptions& options) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto border = [&](int64_t width, bool is_before) {
      if (options.mode != "constant") return mirrored_border(x, axis, width, is_before, options.mode == "symmetric");
      Shape shape = x.shape();
      shape[axis] = width;
      return full(shape, options.constant_values, x.dtype());
    };
    const auto [before, after] = widths[axis];
    Tensors parts = {x};
    if (before > 0) parts.insert(parts.begin(), border(before, true));
    if (after > 0) parts.push_back(border(after, false));
    x = joined_in_own_type(parts, axis);
  }
  return x;
}

/// Repeats each value along an axis, or else the whole axis.
Tensor repeated_along(const Tensor& x, int axis, int64_t times, bool each_value) {
  if (times == 1) return x;
  const int copies = each_value ? axis + 1 : axis;
  const Tensor expanded = expand_dims(x, copies);
  Shape wide = expanded.shape(), merged = x.shape();
  wide[copies] = times;
  merged[axis] = times == 0 ? Dim(0) : Shape{merged[axis], times}.elements();
  return reshape(broadcast_to(expanded, wide), merged);
}

Tensor repeated_by_counts(const Tensor& x, const Ints& counts, int axis) {
  require(known_length(x, axis, "repeat") == std::ssize(counts),
          "repeat needs one count, or one for each value along axis {} of {}, got {}.", axis, x.shape(), counts.size());
  Ints places;
  for (int64_t place = 0; place < std::ssize(counts); ++place) places.insert(places.end(), counts[place], place);
  return take(x, tensor(places, {places.size()}), axis);
}

void require_counts(const Ints& counts, const char* function) {
  require(!counts.empty() && std::ranges::min(counts) >= 0 && std::ranges::max(counts) <= INT32_MAX,
          "{} needs repeats from 0 to {}, got {}.", function, INT32_MAX, counts);
}

Tensor rolled_along(const Tensor& x, int64_t shift, int axis) {
  const Dim length = x.shape()[axis];
  if (!length.known()) {
    const Tensor count = maximum(size(x, axis), 1);
    return take(x, arange(length) - mod(tensor(Ints{shift}, {}), count), axis);
  }
  const int64_t cut = length == 0 ? 0 : (length - shift % length) % length;
  return cut == 0 ? x : joined_in_own_type({slice(x, {axis, cut}), slice(x, {axis, 0, cut})}, axis);
}

}  // namespace

using prim::keras_call;
using prim::unary_call;

Tensor linspace(double start, double stop, int64_t num, bool endpoint) {
  require(num >= 0 && num <= INT32_MAX, "linspace needs a number of values from 0 to {}, got {}.", INT32_MAX, num);
  const auto steps = static_cast<double>(std::max<int64_t>(endpoint ? num - 1 : num, 1));
  std::vector<float> values(num);
  for (int64_t i = 0; i < num; ++i)
    values[i] = static_cast<float>(std::lerp(start, stop, static_cast<double>(i) / steps));
  return tensor(values, {num});
}

Tensor eye(Dim n, DType dtype) { return one_hot(arange(n), n, dtype); }

Tensor tril(const Tensor& x, int64_t k) {
  return unary_call("tril", "Tril", {{"k", k}}, x, [=](const Tensor& v) { return triangle_of(v, k, true); });
}

Tensor triu(const Tensor& x, int64_t k) {
  return unary_call("triu", "Triu", {{"k", k}}, x, [=](const Tensor& v) { return triangle_of(v, k, false); });
}

Tensor swapaxes(const Tensor& x, int axis1, int axis2) {
  Ints order = prim::axes_or_all(x.shape(), {});
  const int first = x.shape().axis(axis1), second = x.shape().axis(axis2);
  std::swap(order[first], order[second]);
  return transpose(x, order);
}

Tensors split(const Tensor& x, int64_t sections, int axis) {
  return keras_call("split", "Split", {{"indices_or_sections", sections}, {"axis", axis}}, {x}, [=](const Tensors& in) {
    const int64_t length = known_length(in[0], axis, "a split into equal parts");
    require(sections > 0 && length % sections == 0, "cannot split a length of {} into {} equal parts.", length,
            sections);
    return record(prim::Split{in[0].shape().axis(axis), Shape(sections, Dim(length / sections))}, in);
  });
}

Tensors split(const Tensor& x, const Ints& indices, int axis) {
  return keras_call("split", "Split", {{"indices_or_sections", write_value(indices)}, {"axis", axis}}, {x},
                    [=](const Tensors& in) { return cut_at(in[0], indices, axis); });
}

Tensors split(const Tensor& x, std::initializer_list<int64_t> indices, int axis) {
  return split(x, Ints(indices), axis);
}

Tensors unstack(const Tensor& x, int axis) {
  const int64_t count = known_length(x, axis, "unstack");
  if (count == 0) return {};
  return keras_call("unstack", "Unstack", {{"axis", axis}}, {x}, [=](const Tensors& in) {
    Tensors parts = split(in[0], count, axis);
    for (Tensor& part : parts) part = squeeze(part, axis);
    return parts;
  });
}

Tensor pad(const Tensor& x, const Widths& pad_width, const PadOptions& options) {
  require(options.mode == "constant" || options.mode == "reflect" || options.mode == "symmetric",
          "pad's 'mode' must be constant, reflect or symmetric, got '{}'.", options.mode);
  require(pad_width.size() == 1 || pad_width.size() == x.shape().size(),
          "pad needs one pair of widths, or one for each axis of {}, got {}.", x.shape(), pad_width.size());
  const Widths widths = pad_width.size() == 1 ? Widths(x.shape().size(), pad_width[0]) : pad_width;
  Config pairs = Config::list();
  for (const auto& [before, after] : widths) {
    require(std::min(before, after) >= 0 && std::max(before, after) <= INT32_MAX, "cannot pad by {} and {}.", before,
            after);
    pairs.push_back(Config::list({before, after}));
  }
  const Config value = options.mode == "constant" ? Config(options.constant_values) : Config();
  return unary_call("pad", "Pad", {{"pad_width", pairs}, {"mode", options.mode}, {"constant_values", value}}, x,
                    [=](const Tensor& v) { return padded(v, widths, options); });
}

Tensor tile(const Tensor& x, const IntList& repeats) {
  require_counts(repeats, "tile");
  return unary_call("tile", "Tile", {{"repeats", write_value(Ints(repeats))}}, x, [=](Tensor v) {
    while (v.rank() < std::ssize(repeats)) v = expand_dims(v, 0);
    int axis = v.rank() - static_cast<int>(repeats.size());
    for (const int64_t times : repeats) v = repeated_along(v, axis++, times, false);
    return v;
  });
}

Tensor repeat(const Tensor& x, const IntList& repeats, std::optional<int> axis) {
  require_counts(repeats, "repeat");
  const auto rows_of = [axis](const Tensor& v) { return axis ? v : prim::flattened(v); };
  // Keras on JAX cannot run a file's Repeat with several counts, so that is saved as a Take.
  if (repeats.size() > 1) return repeated_by_counts(rows_of(x), repeats, axis.value_or(0));
  return unary_call("repeat", "Repeat", {{"repeats", repeats[0]}, {"axis", write_value(axis)}}, x,
                    [=](const Tensor& v) {
                      const Tensor rows = rows_of(v);
                      return repeated_along(rows, rows.shape().axis(axis.value_or(0)), repeats[0], true);
                    });
}

Tensor flip(const Tensor& x, const IntList& axis) {
  return unary_call("flip", "Flip", {{"axis", prim::one_or_several(axis)}}, x, [=](Tensor v) {
    for (const int64_t each : prim::axes_or_all(v.shape(), axis)) v = reversed_along(v, static_cast<int>(each));
    return v;
  });
}

Tensor roll(const Tensor& x, const IntList& shift, const IntList& axis) {
  require(!shift.empty() && (shift.size() == 1 || axis.size() <= 1 || shift.size() == axis.size()),
          "roll needs one shift, or one for each of the axes {}, got {}.", Ints(axis), Ints(shift));
  return unary_call("roll", "Roll", {{"shift", prim::one_or_several(shift)}, {"axis", prim::one_or_several(axis)}}, x,
                    [=](const Tensor& given) {
                      Tensor v = axis.empty() ? prim::flattened(given) : given;
                      for (size_t i = 0; i < std::max(shift.size(), axis.size()); ++i)
                        v = rolled_along(v, shift[i % shift.size()],
                                         v.shape().axis(axis.empty() ? 0 : axis[i % axis.size()]));
                      return reshape(v, given.shape());
                    });
}

}  // namespace lamina::ops
