// Keras's ops that move or convert values.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/detail/precision.h>
#include <lamina/graph/internal/base.h>

#include <algorithm>

#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

Subscript subscript_of(const Config& item) {
  if (item.is_null()) return newaxis;
  if (item == "...") return ellipsis;
  if (!item.is_map()) return item.as_integer();
  item.allow_only({"start", "stop", "step"}, "a slice");
  const auto part = [&](const char* name) {
    const Config* given = item.find(name);
    return given == nullptr || given->is_null() ? std::nullopt : std::optional(given->as_integer());
  };
  return Slice{part("start"), part("stop"), part("step").value_or(1)};
}

Tensor get_item(const StoredCall& call) {
  std::vector<Subscript> key;
  for (const Config& item : call.at("key").is_null() ? std::vector<Config>(1) : call.at("key").one_or_more())
    key.push_back(subscript_of(item));
  return ops::get_item(call.x(), key);
}

/// In Keras's shapes, null is the input's own open length.
Tensor broadcast(const StoredCall& call) {
  Shape shape;
  read_value(call.at("shape"), shape);
  const Shape& from = call.x().shape();
  for (int back = 1; back <= std::min(shape.rank(), from.rank()); ++back) {
    if (shape.end()[-back] == unknown) shape.end()[-back] = from.end()[-back];
  }
  require(std::find(shape.begin(), shape.end(), unknown) == shape.end(), "cannot broadcast {} to {}.", from, shape);
  return ops::broadcast_to(call.x(), shape);
}

Tensor reshape(const StoredCall& call) {
  Shape shape;
  for (const Config& length : call.at("newshape").one_or_more()) {
    shape.push_back(length.is_null() ? unknown : Dim(length.as_integer()));
    require(shape.back().code() >= -1, "a length must be at least -1, got {}.", call.at("newshape"));
  }
  return ops::reshape(call.x(), shape);
}

Tensor expand_dims(const StoredCall& call) {
  std::vector<int> axes = call.axes("axis");
  for (int& axis : axes) axis += axis < 0 ? call.x().rank() + static_cast<int>(axes.size()) : 0;
  std::sort(axes.begin(), axes.end());
  Tensor x = call.x();
  for (const int axis : axes) x = ops::expand_dims(x, axis);
  return x;
}

Tensor squeeze(const StoredCall& call) {
  Tensor x = call.x();
  Ints axes = call.integers("axis");
  for (int64_t& axis : axes) axis = x.shape().axis(axis);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? x.shape()[axis] == 1 : std::count(axes.begin(), axes.end(), axis) > 0) x = ops::squeeze(x, axis);
  }
  return x;
}

Tensor flip(const StoredCall& call) {
  const std::vector<int> axes = call.axes("axis");
  return ops::flip(call.x(), Ints(axes.begin(), axes.end()));
}

Tensors split(const StoredCall& call) {
  const char* const cuts = "indices_or_sections";
  return call.at(cuts).is_list() ? ops::split(call.x(), call.integers(cuts), call.integer("axis"))
                                 : ops::split(call.x(), call.integer(cuts), call.integer("axis"));
}

/// With `num`, the axis may have an open length.
Tensors unstack(const StoredCall& call) {
  const int axis = call.x().shape().axis(call.integer("axis"));
  if (call.at("num").is_null()) return ops::unstack(call.x(), axis);
  std::vector<Subscript> key(axis + 1, Slice{});
  Tensors parts;
  for (int i = 0; i < call.integer("num"); ++i) {
    key.back() = i;
    parts.push_back(ops::get_item(call.x(), key));
  }
  return parts;
}

Tensor pad(const StoredCall& call) {
  const Config& given = call.at("pad_width");
  const bool is_nested = given.is_list() && !given.items().empty() && given.items()[0].is_list();
  std::vector<std::pair<int64_t, int64_t>> widths;
  for (const Config& item : is_nested ? given.items() : std::vector<Config>{given}) {
    Ints pair;
    read_value(item, pair);
    require(!pair.empty() && pair.size() <= 2, "cannot pad by {}.", given);
    widths.emplace_back(pair.front(), pair.back());
  }
  const double value = call.at("constant_values").is_null() ? 0 : call.real("constant_values");
  return ops::pad(call.x(), widths, {.mode = call.at("mode").as_text(), .constant_values = value});
}

/// Indices may be floats, which Keras cuts off.
Tensor indices_at(const StoredCall& call, size_t input) {
  return call.x(input).dtype() == DType::int64 ? call.x(input) : ops::cast(call.x(input), DType::int32);
}

Tensor scatter(const StoredCall& call) {
  Shape shape;
  read_value(call.at("shape"), shape);
  require(shape.known(), "it needs a 'shape' without open lengths, got {}.", shape);
  return ops::scatter(indices_at(call, 0), call.x(1), shape);
}

void add_indexing(KerasOps& table) {
  const Config::Entry axis = {"axis", {}};
  table["GetItem"] = {"numpy", 1, {{"key", {}}}, get_item};
  table["Scatter"] = {"core", 2, {{"shape", {}}}, scatter};
  table["ScatterUpdate"] = {
      "core",
      3,
      {{"reduction", {}}},
      [](const StoredCall& call) { return ops::scatter_update(call.x(), indices_at(call, 1), call.x(2)); },
      {"reduction"}};
  table["SliceUpdate"] = {"core", 3, {}, [](const StoredCall& call) {
                            return ops::slice_update(call.x(), indices_at(call, 1), call.x(2));
                          }};
  table["Take"] = {"numpy", 2, {axis}, [](const StoredCall& call) {
                     return ops::take(call.x(), indices_at(call, 1), call.optional_axis());
                   }};
  table["TakeAlongAxis"] = {"numpy", 2, {axis}, [](const StoredCall& call) {
                              return ops::take_along_axis(call.x(), indices_at(call, 1), call.optional_axis());
                            }};
  table["Tril"] = {
      "numpy", 1, {{"k", 0}}, [](const StoredCall& call) { return ops::tril(call.x(), call.integer("k")); }};
  table["Triu"] = {
      "numpy", 1, {{"k", 0}}, [](const StoredCall& call) { return ops::triu(call.x(), call.integer("k")); }};
}

void add_sorting(KerasOps& table) {
  const auto add = [&](const char* name, Tensor (*sort)(const Tensor&, int)) {
    table[name] = {"numpy", 1, {{"axis", -1}}, [=](const StoredCall& call) {
                     const std::optional<int> axis = call.optional_axis();
                     return sort(axis ? call.x() : ops::reshape(call.x(), {-1}), axis.value_or(0));
                   }};
  };
  add("Argsort", ops::argsort);
  add("Sort", ops::sort);
  table["TopK"] = {"math", 1, {{"k", {}}, {"sorted", true}}, [](const StoredCall& call) {
                     const ops::TopK top = ops::top_k(call.x(), call.integer("k"));
                     return Tensors{top.values, top.indices};
                   }};
}

/// Tensors of 16 bits are float32 with rounded values.
detail::Precision precision_of(const StoredCall& call) {
  if (call.at("dtype") == "float16") return detail::Precision::float16;
  return call.at("dtype") == "bfloat16" ? detail::Precision::bfloat16 : detail::Precision::full;
}

DType dtype_or(const StoredCall& call, DType otherwise) {
  if (precision_of(call) != detail::Precision::full) return DType::float32;
  return call.at("dtype").is_null() ? otherwise : detail::arithmetic_type_named(call.at("dtype").as_text());
}

void add_conversions(KerasOps& table) {
  const Config::Entry dtype = {"dtype", {}};
  const auto convert = [](const StoredCall& call) {
    return detail::rounded(ops::cast(call.x(), dtype_or(call, call.x().dtype())), precision_of(call));
  };
  table["Cast"] = {"core", 1, {dtype}, convert};
  table["ConvertToTensor"] = {"core", 1, {dtype, {"sparse", {}}, {"ragged", {}}}, convert};
  table["OnesLike"] = {"numpy", 1, {dtype}, [](const StoredCall& call) {
                         return ops::ones(call.x().shape(), dtype_or(call, call.x().dtype()));
                       }};
  table["ZerosLike"] = {"numpy", 1, {dtype}, [](const StoredCall& call) {
                          return ops::zeros(call.x().shape(), dtype_or(call, call.x().dtype()));
                        }};
  const auto one_hot = [](const StoredCall& call) {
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
  table["Concatenate"] = {"numpy", KerasOp::any_count, {first_axis}, [](const StoredCall& call) {
                            return ops::concatenate(call.inputs, call.integer("axis"));
                          }};
  table["ExpandDims"] = {"numpy", 1, {axis}, expand_dims};
  table["Flip"] = {"numpy", 1, {axis}, flip};
  table["Moveaxis"] = {"numpy", 1, {{"source", {}}, {"destination", {}}}, [](const StoredCall& call) {
                         const std::vector<int> from = call.axes("source"), to = call.axes("destination");
                         require(from.size() == 1 && to.size() == 1, "it is supported for one axis only.");
                         return ops::moveaxis(call.x(), from[0], to[0]);
                       }};
  table["Pad"] = {"numpy", 1, {{"pad_width", {}}, {"mode", "constant"}, {"constant_values", {}}}, pad};
  table["Repeat"] = {"numpy", 1, {{"repeats", {}}, axis}, [](const StoredCall& call) {
                       return ops::repeat(call.x(), call.integers("repeats"), call.optional_axis());
                     }};
  table["Reshape"] = {"numpy", 1, {{"newshape", {}}}, reshape};
  table["Roll"] = {"numpy", 1, {{"shift", {}}, axis}, [](const StoredCall& call) {
                     return ops::roll(call.x(), call.integers("shift"), call.integers("axis"));
                   }};
  table["Split"] = {"numpy", 1, {{"indices_or_sections", {}}, first_axis}, split};
  table["Squeeze"] = {"numpy", 1, {axis}, squeeze};
  table["Stack"] = {"numpy", KerasOp::any_count, {first_axis}, [](const StoredCall& call) {
                      return ops::stack(call.inputs, call.integer("axis"));
                    }};
  table["Swapaxes"] = {"numpy", 1, {{"axis1", {}}, {"axis2", {}}}, [](const StoredCall& call) {
                         return ops::swapaxes(call.x(), call.integer("axis1"), call.integer("axis2"));
                       }};
  table["Tile"] = {"numpy", 1, {{"repeats", {}}}, [](const StoredCall& call) {
                     return ops::tile(call.x(), call.integers("repeats"));
                   }};
  table["Transpose"] = {"numpy", 1, {{"axes", {}}}, [](const StoredCall& call) {
                          return ops::transpose(call.x(), call.integers("axes"));
                        }};
  table["Unstack"] = {"core", 1, {{"num", {}}, first_axis}, unstack};
  add_conversions(table);
  add_indexing(table);
  add_sorting(table);
}

}  // namespace lamina::detail
