// Reading at indices: `take` and its relatives, and NumPy's `x[key]`.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/network_ops.h>

#include <algorithm>
#include <utility>

#include "ops/composed/calls.h"
#include "ops/places.h"

namespace lamina {
namespace {

using Key = std::vector<Subscript>;
using Kind = Subscript::Kind;

/// Moves the first `count` axes behind the `behind` axes that follow them.
Tensor with_first_axes_moved(const Tensor& x, int count, int behind) {
  Ints order = prim::axes_or_all(x.shape(), {});
  std::rotate(order.begin(), order.begin() + count, order.begin() + count + behind);
  return ops::transpose(x, order);
}

Tensor sliced_along(const Tensor& x, int axis, const Slice& range) {
  require(range.step != 0, "a slice cannot have a step of 0.");
  const int64_t end = ops::SliceOptions().stop;
  if (!range.start && !range.stop && range.step == 1) return x;
  if (range.step > 0) return ops::slice(x, {axis, range.start.value_or(0), range.stop.value_or(end), range.step});
  // Place i from the front is -1 - i of the reversed axis, and the other way round.
  return ops::slice(ops::flip(x, axis), {axis, range.start ? -1 - *range.start : 0, range.stop ? -1 - *range.stop : end,
                                         -std::max(range.step, -end)});
}

Tensor at_place(const Tensor& x, int axis, int64_t place) {
  const int64_t end = ops::SliceOptions().stop;
  return ops::squeeze(ops::slice(x, {axis, place, place == -1 || place == end ? end : place + 1}), axis);
}

int64_t count_of(const Key& key, Kind kind) { return std::ranges::count(key, kind, &Subscript::kind); }

int axes_named_by(const Key& key) {
  return static_cast<int>(std::ssize(key) - count_of(key, Kind::new_axis) - count_of(key, Kind::other_axes));
}

/// Applies all of the key but its tensors, whose axes stay whole.
Tensor sliced_by(const Tensor& whole, const Key& key) {
  Tensor x = whole;
  int axis = 0;
  for (const Subscript& item : key) {
    const int own_axis = whole.rank() - (x.rank() - axis);
    switch (item.kind) {
      case Kind::new_axis: x = ops::expand_dims(x, axis++); break;
      case Kind::other_axes: axis += whole.rank() - axes_named_by(key); break;
      case Kind::slice: x = sliced_along(x, axis++, item.slice); break;
      case Kind::tensor: ++axis; break;
      case Kind::integer:
        const Dim length = x.shape()[axis];
        require(!length.known() || (item.integer >= -length.code() && item.integer < length.code()),
                "index {} is out of range for axis {} of shape {}.", item.integer, own_axis, whole.shape());
        x = at_place(x, axis, item.integer);
    }
  }
  return x;
}

/// The key of Keras's GetItem, as a model's config has it.
Config key_config(const Key& key) {
  Config items = Config::list();
  for (const Subscript& item : key) {
    if (item.kind == Kind::slice) {
      const Slice& range = item.slice;
      items.push_back(
          Config::map({{"start", write_value(range.start)}, {"stop", write_value(range.stop)}, {"step", range.step}}));
    } else if (item.kind == Kind::integer) {
      items.push_back(item.integer);
    } else if (item.kind == Kind::tensor) {
      items.push_back(Config::map());
    } else {
      items.push_back(item.kind == Kind::other_axes ? Config("...") : Config());
    }
  }
  return items;
}

/// Picks one value, or block, for each place in the broadcast of `indices`, whose axes come first in the result.
Tensor picked_at(const Tensor& x, const Ints& axes, const Tensors& indices) {
  Ints order = axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  const Tensor in_front = ops::transpose(x, order);
  Tensors places;
  for (size_t i = 0; i < axes.size(); ++i) places.push_back(prim::checked_places(indices[i], in_front.shape()[i]));
  return ops::gather(detail::merge_axes(in_front, 0, static_cast<int>(axes.size())),
                     prim::flat_positions(in_front.shape(), places));
}

/// In NumPy, the axes of the tensors' broadcast take their place if no slice lies between them and the key's integers.
bool picks_in_place(const Key& key) {
  const auto picks = [](const Subscript& item) { return item.kind == Kind::tensor || item.kind == Kind::integer; };
  const auto end_of_first_run = std::find_if_not(std::ranges::find_if(key, picks), key.end(), picks);
  return std::none_of(end_of_first_run, key.end(), picks);
}

}  // namespace

Tensor ops::get_item(const Tensor& x, const Key& key) {
  require(axes_named_by(key) <= x.rank(), "there are more indices ({}) than shape {} has axes.", axes_named_by(key),
          x.shape());
  require(count_of(key, Kind::other_axes) <= 1, "a key can have one '...'.");
  Ints axes;
  Tensors indices;
  Key without_tensors = key;
  int axis = 0;
  for (Subscript& item : without_tensors) {
    if (item.kind == Kind::tensor) {
      axes.push_back(axis);
      indices.push_back(std::exchange(item.tensor, {}));
    }
    if (item.kind != Kind::integer) axis += item.kind == Kind::other_axes ? x.rank() - axes_named_by(key) : 1;
  }
  Tensor sliced = prim::unary_call("get_item", "GetItem", {{"key", key_config(key)}}, x,
                                   [=](const Tensor& v) { return sliced_by(v, without_tensors); });
  if (indices.empty()) return sliced;
  const int behind = picks_in_place(key) ? static_cast<int>(axes[0]) : 0;
  if (indices.size() == 1) return take(moveaxis(sliced, static_cast<int>(axes[0]), behind), indices[0], behind);
  indices.insert(indices.begin(), sliced);
  return prim::keras_call("indexing_by_several_tensors", nullptr, {}, indices, [=](const Tensors& inputs) {
    const Tensor picked = picked_at(inputs[0], axes, {inputs.begin() + 1, inputs.end()});
    return with_first_axes_moved(picked, picked.rank() - (inputs[0].rank() - static_cast<int>(axes.size())), behind);
  });
}

Tensor ops::take(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  return prim::keras_call("take", "Take", {{"axis", write_value(axis)}}, {x, indices}, [=](const Tensors& inputs) {
    const Tensor all = axis ? inputs[0] : prim::flattened(inputs[0]);
    const int along = all.shape().axis(axis.value_or(0));
    const Tensor rows = gather(moveaxis(all, along, 0), prim::from_front(inputs[1], all.shape()[along]));
    return with_first_axes_moved(rows, inputs[1].rank(), along);
  });
}

Tensor ops::take_along_axis(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  const auto picked = [=](const Tensors& inputs) {
    const Tensor all = axis ? inputs[0] : prim::flattened(inputs[0]);
    const Shape &shape = all.shape(), &wanted = inputs[1].shape();
    const int along = shape.axis(axis.value_or(0));
    bool fits = wanted.rank() == shape.rank();
    for (int i = 0; fits && i < shape.rank(); ++i)
      fits = i == along || compatible(shape[i], wanted[i]) || shape[i] == 1 || wanted[i] == 1;
    require(fits,
            "take_along_axis needs indices of shape {} but for axis {}, or of one that broadcasts with it, got {}.",
            shape, along, wanted);
    const Tensor places = prim::checked_places(inputs[1], shape[along]);
    return gather(prim::flattened(all), prim::positions_along(shape, places, along));
  };
  return prim::keras_call("take_along_axis", "TakeAlongAxis", {{"axis", write_value(axis)}}, {x, indices}, picked);
}

Tensor Tensor::operator[](const Subscript& index) const { return ops::get_item(*this, {index}); }
Tensor Tensor::operator[](std::initializer_list<Subscript> key) const { return ops::get_item(*this, key); }

}  // namespace lamina
