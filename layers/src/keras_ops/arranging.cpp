// Keras's ops that move or convert values.

#include <lamina/graph/detail/precision.h>
#include <lamina/graph/internal/base.h>

#include <algorithm>
#include <numeric>

#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  const int from = x.shape().axis(axis), count = indices.rank();
  const Tensor rows = ops::gather(ops::moveaxis(x, from, 0), indices);
  Ints order(rows.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + count, order.begin() + count + from);
  return ops::transpose(rows, order);
}

Tensor reversed(const Tensor& x, int axis) {
  return take(x, ops::size(x, axis, DType::int32) - 1 - ops::arange(x.shape()[x.shape().axis(axis)]), axis);
}

Tensor sliced(const Tensor& x, int axis, const Config& range) {
  range.allow_only({"start", "stop", "step"}, "a slice");
  const auto part = [&](const char* name) {
    const Config* given = range.find(name);
    return given == nullptr || given->is_null() ? std::nullopt : std::optional(given->as_integer());
  };
  const auto start = part("start"), stop = part("stop");
  const int64_t step = part("step").value_or(1), end = ops::SliceOptions().stop;
  if (!start && !stop && step == 1) return x;
  if (step >= 0) return ops::slice(x, {axis, start.value_or(0), stop.value_or(end), step});
  // Position i from the front is -1 - i of the reversed axis, and the other way round.
  return ops::slice(reversed(x, axis), {axis, start ? -1 - *start : 0, stop ? -1 - *stop : end, -step});
}

Tensor indexed(const Tensor& x, int axis, int64_t index) {
  const Dim length = x.shape()[axis];
  require(!length.known() || (index >= -length.code() && index < length.code()),
          "index {} is out of range for axis {} of shape {}.", index, axis, x.shape());
  return ops::squeeze(ops::slice(x, {axis, index, index == -1 ? ops::SliceOptions().stop : index + 1}), axis);
}

Tensor get_item(const OpCall& call) {
  const std::vector<Config> key = call.at("key").is_null() ? std::vector<Config>(1) : call.at("key").one_or_more();
  const auto used =
      std::count_if(key.begin(), key.end(), [](const Config& item) { return item.is_number() || item.is_map(); });
  require(used <= call.x().rank(), "it has {} indices for shape {}.", used, call.x().shape());
  require(std::count_if(key.begin(), key.end(), std::mem_fn(&Config::is_text)) <= 1, "a key can have one '...'.");
  Tensor x = call.x();
  int axis = 0;
  for (const Config& item : key) {
    if (item.is_null()) {
      x = ops::expand_dims(x, axis++);
    } else if (item == "...") {
      axis += call.x().rank() - static_cast<int>(used);
    } else if (item.is_map()) {
      x = sliced(x, axis++, item);
    } else {
      x = indexed(x, axis, item.as_integer());
    }
  }
  return x;
}

/// In Keras's shapes, null is the input's own open length.
Tensor broadcast(const OpCall& call) {
  Shape shape;
  read_value(call.at("shape"), shape);
  const Shape& from = call.x().shape();
  for (int back = 1; back <= std::min(shape.rank(), from.rank()); ++back) {
    if (shape.end()[-back] == unknown) shape.end()[-back] = from.end()[-back];
  }
  require(std::find(shape.begin(), shape.end(), unknown) == shape.end(), "cannot broadcast {} to {}.", from, shape);
  return ops::broadcast_to(call.x(), shape);
}

Tensor reshape(const OpCall& call) {
  Shape shape;
  for (const Config& length : call.at("newshape").one_or_more()) {
    shape.push_back(length.is_null() ? unknown : Dim(length.as_integer()));
    require(shape.back().code() >= -1, "a length must be at least -1, got {}.", call.at("newshape"));
  }
  return ops::reshape(call.x(), shape);
}

Tensor expand_dims(const OpCall& call) {
  std::vector<int> axes = call.axes("axis");
  for (int& axis : axes) axis += axis < 0 ? call.x().rank() + static_cast<int>(axes.size()) : 0;
  std::sort(axes.begin(), axes.end());
  Tensor x = call.x();
  for (const int axis : axes) x = ops::expand_dims(x, axis);
  return x;
}

Tensor squeeze(const OpCall& call) {
  Tensor x = call.x();
  Ints axes = call.integers("axis");
  for (int64_t& axis : axes) axis = x.shape().axis(axis);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? x.shape()[axis] == 1 : std::count(axes.begin(), axes.end(), axis) > 0) x = ops::squeeze(x, axis);
  }
  return x;
}

Tensor swap_axes(const OpCall& call) {
  const Shape& shape = call.x().shape();
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[shape.axis(call.integer("axis1"))], order[shape.axis(call.integer("axis2"))]);
  return ops::transpose(call.x(), order);
}

Tensors split(const OpCall& call) {
  const int axis = call.x().shape().axis(call.integer("axis"));
  Ints cuts = call.integers("indices_or_sections");
  if (!call.at("indices_or_sections").is_list()) {
    const int64_t length = call.x().shape()[axis], count = call.integer("indices_or_sections");
    require(count > 0 && length % count == 0, "cannot split a length of {} into {} equal parts.", length, count);
    cuts.clear();
    for (int64_t i = 1; i < count; ++i) cuts.push_back(i * length / count);
  }
  cuts.push_back(ops::SliceOptions().stop);
  Tensors parts;
  int64_t start = 0;
  for (const int64_t stop : cuts) parts.push_back(ops::slice(call.x(), {axis, std::exchange(start, stop), stop}));
  return parts;
}

Tensors unstack(const OpCall& call) {
  const int axis = call.x().shape().axis(call.integer("axis"));
  const int64_t count = call.at("num").is_null() ? int64_t{call.x().shape()[axis]} : call.integer("num");
  Tensors parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(indexed(call.x(), axis, i));
  return parts;
}

/// Repeats each value along an axis, or else the whole axis.
Tensor repeated(const Tensor& x, int axis, int64_t times, bool each_value) {
  require(times > 0, "it needs positive repeats, got {}.", times);
  if (times == 1) return x;
  const int copies = each_value ? axis + 1 : axis;
  const Tensor expanded = ops::expand_dims(x, copies);
  Shape wide = expanded.shape(), merged = x.shape();
  wide[copies] = times;
  merged[axis] = merged[axis].known() ? Dim(merged[axis] * times) : unknown;
  return ops::reshape(ops::broadcast_to(expanded, wide), merged);
}

Tensor tile(const OpCall& call) {
  const Ints repeats = call.integers("repeats");
  Tensor x = call.x();
  while (x.rank() < std::ssize(repeats)) x = ops::expand_dims(x, 0);
  int axis = x.rank() - static_cast<int>(repeats.size());
  for (const int64_t times : repeats) x = repeated(x, axis++, times, false);
  return x;
}

Tensor flip(const OpCall& call) {
  std::vector<int> axes = call.axes("axis");
  if (axes.empty()) {
    axes.resize(call.x().shape().size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  Tensor x = call.x();
  for (const int axis : axes) x = reversed(x, axis);
  return x;
}

Tensor roll(const OpCall& call) {
  const Ints shifts = call.integers("shift"), axes = call.integers("axis");
  require(shifts.size() == axes.size(), "it needs an axis for each shift.");
  Tensor x = call.x();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.shape().axis(axes[i]);
    const int64_t length = std::max<int64_t>(x.shape()[axis], 1), cut = (-shifts[i] % length + length) % length;
    if (cut > 0) x = ops::concatenate({ops::slice(x, {axis, cut}), ops::slice(x, {axis, 0, cut})}, axis);
  }
  return x;
}

/// What `pad` puts before or after an axis.
Tensor border(const OpCall& call, const Tensor& x, int axis, int64_t width, bool is_before) {
  const std::string& mode = call.at("mode").as_text();
  if (mode == "constant") {
    Shape shape = x.shape();
    shape[axis] = width;
    return ops::full(shape, call.at("constant_values").is_null() ? 0 : call.real("constant_values"), x.dtype());
  }
  require(mode == "reflect" || mode == "symmetric", "its 'mode' must be constant, reflect or symmetric, got '{}'.",
          mode);
  const int64_t edge = mode == "reflect" ? 1 : 0;
  require(!x.shape()[axis].known() || width + edge <= x.shape()[axis], "it cannot mirror {} values of shape {}.", width,
          x.shape());
  return is_before ? reversed(ops::slice(x, {axis, edge, edge + width}), axis)
                   : ops::slice(reversed(x, axis), {axis, edge, edge + width});
}

Tensor pad(const OpCall& call) {
  Tensor x = call.x();
  const Config& given = call.at("pad_width");
  const bool is_nested = given.is_list() && !given.items().empty() && given.items()[0].is_list();
  const std::vector<Config> widths = is_nested ? given.items() : std::vector<Config>{given};
  require(widths.size() == 1 || widths.size() == x.shape().size(), "it needs widths for each axis of {}.", x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    Ints pair;
    read_value(widths[widths.size() == 1 ? 0 : axis], pair);
    require(!pair.empty() && pair.size() <= 2 && pair.front() >= 0 && pair.back() >= 0, "cannot pad by {}.", given);
    Tensors parts = {x};
    if (pair.front() > 0) parts.insert(parts.begin(), border(call, x, axis, pair.front(), true));
    if (pair.back() > 0) parts.push_back(border(call, x, axis, pair.back(), false));
    if (parts.size() > 1) x = ops::concatenate(parts, axis);
  }
  return x;
}

Tensor take_op(const OpCall& call) {
  const bool is_flat = call.at("axis").is_null();
  const Tensor x = is_flat ? ops::reshape(call.x(), {-1}) : call.x(), indices = ops::cast(call.x(1), DType::int32);
  const int axis = is_flat ? 0 : call.integer("axis");
  return take(x, ops::where(indices < 0, indices + ops::size(x, axis, DType::int32), indices), axis);
}

/// Tensors of 16 bits are float32 with rounded values.
detail::Precision precision_of(const OpCall& call) {
  if (call.at("dtype") == "float16") return detail::Precision::float16;
  return call.at("dtype") == "bfloat16" ? detail::Precision::bfloat16 : detail::Precision::full;
}

DType dtype_or(const OpCall& call, DType otherwise) {
  if (precision_of(call) != detail::Precision::full) return DType::float32;
  return call.at("dtype").is_null() ? otherwise : detail::arithmetic_type_named(call.at("dtype").as_text());
}

void add_conversions(KerasOps& table) {
  const Config::Entry dtype = {"dtype", {}};
  const auto convert = [](const OpCall& call) {
    return detail::rounded(ops::cast(call.x(), dtype_or(call, call.x().dtype())), precision_of(call));
  };
  table["Cast"] = {"core", 1, {dtype}, convert};
  table["ConvertToTensor"] = {"core", 1, {dtype, {"sparse", {}}, {"ragged", {}}}, convert};
  table["OnesLike"] = {"numpy", 1, {dtype}, [](const OpCall& call) {
                         return ops::ones(call.x().shape(), dtype_or(call, call.x().dtype()));
                       }};
  table["ZerosLike"] = {"numpy", 1, {dtype}, [](const OpCall& call) {
                          return ops::zeros(call.x().shape(), dtype_or(call, call.x().dtype()));
                        }};
  const auto one_hot = [](const OpCall& call) {
    require(call.integer("num_classes") > 0, "it needs a positive 'num_classes'.");
    const Tensor hot = ops::one_hot(call.x(), call.integer("num_classes"), dtype_or(call, DType::float32));
    return ops::moveaxis(hot, -1, call.integer("axis"));
  };
  table["OneHot"] = {"nn", 1, {{"num_classes", {}}, {"axis", -1}, dtype, {"sparse", false}}, one_hot, {"sparse"}};
}

}  // namespace

void add_arranging_ops(KerasOps& table) {
  const Config::Entry axis = {"axis", {}}, first_axis = {"axis", 0};
  table["BroadcastTo"] = {"numpy", 1, {{"shape", {}}}, broadcast};
  table["Concatenate"] = {"numpy", KerasOp::any_count, {first_axis}, [](const OpCall& call) {
                            return ops::concatenate(call.inputs, call.integer("axis"));
                          }};
  table["ExpandDims"] = {"numpy", 1, {axis}, expand_dims};
  table["Flip"] = {"numpy", 1, {axis}, flip};
  table["GetItem"] = {"numpy", 1, {{"key", {}}}, get_item};
  table["Moveaxis"] = {"numpy", 1, {{"source", {}}, {"destination", {}}}, [](const OpCall& call) {
                         const std::vector<int> from = call.axes("source"), to = call.axes("destination");
                         require(from.size() == 1 && to.size() == 1, "it is supported for one axis only.");
                         return ops::moveaxis(call.x(), from[0], to[0]);
                       }};
  table["Pad"] = {"numpy", 1, {{"pad_width", {}}, {"mode", "constant"}, {"constant_values", {}}}, pad};
  table["Repeat"] = {"numpy", 1, {{"repeats", {}}, axis}, [](const OpCall& call) {
                       return repeated(call.x(), call.x().shape().axis(call.integer("axis")), call.integer("repeats"),
                                       true);
                     }};
  table["Reshape"] = {"numpy", 1, {{"newshape", {}}}, reshape};
  table["Roll"] = {"numpy", 1, {{"shift", {}}, axis}, roll};
  table["Split"] = {"numpy", 1, {{"indices_or_sections", {}}, first_axis}, split};
  table["Squeeze"] = {"numpy", 1, {axis}, squeeze};
  table["Stack"] = {"numpy", KerasOp::any_count, {first_axis}, [](const OpCall& call) {
                      return ops::stack(call.inputs, call.integer("axis"));
                    }};
  table["Swapaxes"] = {"numpy", 1, {{"axis1", {}}, {"axis2", {}}}, swap_axes};
  table["Take"] = {"numpy", 2, {axis}, take_op};
  table["Tile"] = {"numpy", 1, {{"repeats", {}}}, tile};
  table["Transpose"] = {
      "numpy", 1, {{"axes", {}}}, [](const OpCall& call) { return ops::transpose(call.x(), call.integers("axes")); }};
  table["Unstack"] = {"core", 1, {{"num", {}}, first_axis}, unstack};
  add_conversions(table);
}

}  // namespace lamina::detail
