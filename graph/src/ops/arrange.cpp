#include "ops/arrange.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <numeric>

#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace lamina::prim {
namespace {

/// The product of the known lengths, and the other lengths.
struct Factors {
  int64_t known;
  std::vector<int64_t> symbols;
};

Factors factors_of(const Shape& shape) {
  Shape known;
  std::vector<int64_t> symbols;
  for (const Dim dim : shape) {
    if (dim.known()) {
      known.push_back(dim);
    } else {
      symbols.push_back(dim.code());
    }
  }
  return {known.elements(), symbols};
}

/// Takes the symbols that both have out of both.
void cancel(Factors& a, Factors& b) {
  std::erase_if(a.symbols, [&](int64_t symbol) {
    const auto match = std::find(b.symbols.begin(), b.symbols.end(), symbol);
    if (match == b.symbols.end() || symbol == unknown.code()) return false;
    b.symbols.erase(match);
    return true;
  });
}

int64_t clamped_index(int64_t index, int64_t length) {
  return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length);
}

Shape sliced(Shape shape, const Range& range) {
  Dim& dim = shape[shape.axis(range.axis)];
  dim = dim.known() ? Dim(range.count(dim)) : unknown;
  return shape;
}

}  // namespace

Spec Reshape::infer(const Specs& inputs) const {
  const Spec& x = inputs.at(0);
  Shape result = shape, given = shape;
  const auto open_count = std::erase(given, unknown);
  require(open_count <= 1, "reshape can work out only one length, got {}.", shape);
  Factors from = factors_of(x.shape), to = factors_of(given);
  cancel(from, to);
  const bool is_settled = from.symbols.empty() && to.symbols.empty();
  const bool fits = open_count == 0 ? from.known == to.known : to.known > 0 && from.known % to.known == 0;
  require(!is_settled || fits, "cannot reshape {} to {}.", x.shape, shape);
  if (open_count == 1) {
    Dim& open = *std::find(result.begin(), result.end(), unknown);
    if (is_settled) open = from.known / to.known;
    if (from.symbols.size() == 1 && to.symbols.empty() && from.known == to.known) open = from.symbols[0];
  }
  return {result, x.dtype};
}
Tensors Reshape::vjp(const Backward& backward) { return {ops::reshape(backward.dy(), backward.x().shape())}; }

Spec Transpose::infer(const Specs& inputs) const {
  const Spec& x = inputs.at(0);
  Ints all(x.shape.size());
  std::iota(all.begin(), all.end(), 0);
  require(std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end()),
          "transpose needs each axis of {} once, got {}.", x.shape, axes);
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(x.shape[axis]);
  return {shape, x.dtype};
}
Tensors Transpose::vjp(const Backward& backward) const {
  Ints inverse(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) inverse[axes[i]] = static_cast<int64_t>(i);
  return {ops::transpose(backward.dy(), inverse)};
}

Spec BroadcastTo::infer(const Specs& inputs) const {
  const Spec& x = inputs.at(0);
  require(compatible(broadcast_shapes(x.shape, shape, name), shape), "cannot broadcast {} to {}.", x.shape, shape);
  return {shape, x.dtype};
}
Tensors BroadcastTo::vjp(const Backward& backward) { return {sum_to(backward.dy(), backward.x().shape())}; }

Spec Concatenate::infer(const Specs& inputs) const {
  Spec result = inputs.at(0);
  const int along = result.shape.axis(axis);
  for (size_t part = 1; part < inputs.size(); ++part) {
    const Spec& next = inputs[part];
    bool fits = next.rank() == result.rank() && next.dtype == result.dtype;
    for (int i = 0; fits && i < result.rank(); ++i) {
      Dim& dim = result.shape[i];
      fits = i == along || compatible(dim, next.shape[i]);
      const bool both_known = dim.known() && next.shape[i].known();
      dim = i != along ? merged(dim, next.shape[i]) : (both_known ? Dim(dim + next.shape[i]) : unknown);
    }
    require(fits, "concatenate needs tensors that differ only along axis {}, got {} and {}.", axis, inputs[0], next);
  }
  return result;
}
Tensors Concatenate::vjp(const Backward& backward) const {
  Shape lengths;
  for (const Tensor& part : backward.inputs) lengths.push_back(part.shape()[axis]);
  return record(Split{axis, lengths}, {backward.dy()});
}

Specs Split::infer(const Specs& inputs) const {
  Specs parts(lengths.size(), inputs.at(0));
  for (size_t i = 0; i < parts.size(); ++i) parts[i].shape[parts[i].shape.axis(axis)] = lengths[i];
  return parts;
}
Tensors Split::vjp(const Backward& backward) const {
  Tensors parts = backward.gradients;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined()) parts[i] = ops::zeros_like(backward.outputs[i]);
  }
  return {ops::concatenate(parts, axis)};
}
Tensors Split::decompose(const Tensors& inputs) const {
  Tensors parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    parts.push_back(ops::slice(inputs[0], {.axis = axis, .start = start, .stop = start + length}));
    start += length;
  }
  return parts;
}

int64_t Range::first(int64_t length) const { return clamped_index(start, length); }
int64_t Range::count(int64_t length) const {
  const int64_t span = clamped_index(stop, length) - first(length);
  return span <= 0 ? 0 : 1 + (span - 1) / step;
}

Spec Slice::infer(const Specs& inputs) const { return {sliced(inputs.at(0).shape, range), inputs[0].dtype}; }
Tensors Slice::vjp(const Backward& backward) const {
  return record(Unslice{range, backward.x().shape()}, {backward.dy()});
}

Spec Unslice::infer(const Specs& inputs) const {
  require(compatible(inputs.at(0).shape, sliced(shape, range)), "{} is no such slice of {}.", inputs[0].shape, shape);
  return {shape, inputs[0].dtype};
}
Tensors Unslice::vjp(const Backward& backward) const { return record(Slice{range}, {backward.dy()}); }

Spec Gather::infer(const Specs& inputs) {
  require(inputs.size() == 2 && inputs[0].rank() > 0 && inputs[1].dtype == DType::int32,
          "gather needs a tensor with rows, and integer indices, got {}.", inputs);
  Shape shape = inputs[1].shape;
  shape.insert(shape.end(), inputs[0].shape.begin() + 1, inputs[0].shape.end());
  return {shape, inputs[0].dtype};
}
Tensors Gather::vjp(const Backward& backward) {
  return record(ScatterAdd{backward.x().shape()}, {backward.dy(), backward.x(1)});
}

Spec ScatterAdd::infer(const Specs& inputs) const {
  require_count(inputs, 2, name);
  Spec result{shape, inputs[0].dtype};
  require(is_floating(result.dtype) && compatible(Gather::infer({result, inputs[1]}).shape, inputs[0].shape),
          "scatter_add needs a row of floats for each index into {}, got {}.", shape, inputs);
  return result;
}
Tensors ScatterAdd::vjp(const Backward& backward) { return {ops::gather(backward.dy(), backward.x(1))}; }

Spec Arange::infer(const Specs& /*inputs*/) const {
  require(shape.rank() == 1, "arange makes one axis, not {}.", shape);
  return {shape, DType::int32};
}
Tensors Arange::decompose(const Tensors& /*inputs*/) const {
  std::vector<int32_t> values(int64_t{shape[0]});
  std::iota(values.begin(), values.end(), 0);
  return {tensor(values, shape)};
}

Spec Size::infer(const Specs& inputs) const {
  for (const int64_t axis : axes) inputs.at(0).shape.axis(axis);
  return {{}, DType::int64};
}
Tensors Size::decompose(const Tensors& inputs) const {
  int64_t product = 1;
  for (const int64_t axis : axes) product *= inputs[0].shape()[axis];
  return {tensor(Ints{product}, {})};
}

void add_arrange_ops(Registry<OpPtr>& registry) {
  register_ops<Reshape, Transpose, BroadcastTo, Concatenate, Split, Slice, Unslice, Gather, ScatterAdd, Arange, Size>(
      registry);
}

}  // namespace lamina::prim
