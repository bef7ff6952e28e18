#include "backends/cuda/element_source.h"

#include <algorithm>

#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/random.h"

namespace lamina::cuda {
namespace {

using detail::Node;

size_t place_among(const Tensors& values, const Tensor& value) {
  return std::ranges::find(values, value.identity(), &Tensor::identity) - values.begin();
}

std::string broadcast_offset(const std::string& index, const Shape& from, const Shape& to) {
  Ints strides = strides_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return offset_text(index, lengths_of(to), strides);
}

std::string cast_text(DType from, DType to, const std::string& x) {
  if (is_half(from)) return cast_text(DType::float32, to, format_text("op::unpack_{}({})", from, x));
  if (is_half(to)) return format_text("op::pack_{}(static_cast<float>({}))", to, x);
  const bool truncates = is_floating(from) && !is_floating(to) && to != DType::boolean;
  if (truncates && size_of(to) == 1) return format_text("op::truncate_to_byte<{}>({})", type_name(to), x);
  return format_text("{}<{}>({})", truncates ? "op::truncate" : "static_cast", type_name(to), x);
}

}  // namespace

size_t Slots::of_input(const Tensor& value) const { return place_among(inputs, value); }
size_t Slots::of_output(const Tensor& value) const { return inputs.size() + place_among(outputs, value); }

size_t Slots::add_extra(uint64_t value) {
  extras.push_back(value);
  return of_scratch() + extras.size();
}

std::string ElementSource::named(const std::string& type, const std::string& formula) {
  const auto [entry, is_new] = formulas_.try_emplace(type + " " + formula, format_text("v{}", name_count_));
  name_count_ += is_new ? 1 : 0;
  if (is_new) statements_ += format_text("    const {} {} = {};\n", type, entry->second, formula);
  return entry->second;
}

std::string ElementSource::position(const std::string& formula) {
  const bool is_a_name = formula != "0" && formula.find(' ') == std::string::npos;
  return is_a_name ? formula : named("Index", formula);
}

std::string ElementSource::element(const Tensor& value, const std::string& index) {
  const Tensor& source = expressions_.source_of(value);
  reach_ = std::max<int64_t>(reach_, source.shape().elements());
  if (Expressions::is_literal(source)) return named(type_name(source.dtype()), literal(source));
  if (const size_t slot = slots_.of_input(source); slot < slots_.inputs.size())
    return named(type_name(source.dtype()), format_text("at<{}>(p, {})[{}]", type_name(source.dtype()), slot, index));
  if (const auto known = elements_.find({source.identity(), index}); known != elements_.end()) return known->second;
  std::string name = computed(*expressions_.find(source)->node, index);
  return elements_[{source.identity(), index}] = name;
}

std::string ElementSource::computed(const Node& node, const std::string& index) {
  const Op& op = *node.op;
  const Tensor &x = node.inputs[0], &y = node.outputs[0];
  if (const auto* transpose = op.as<prim::Transpose>()) {
    Ints strides;
    for (const int64_t axis : transpose->axes) strides.push_back(strides_of(x.shape())[axis]);
    return element(x, position(offset_text(index, lengths_of(y.shape()), strides)));
  }
  if (const auto* slice = op.as<prim::Slice>()) {
    const int axis = slice->range.axis;
    Ints strides = strides_of(x.shape());
    const int64_t start = slice->range.first(x.shape()[axis]) * strides[axis];
    if (y.shape()[axis] != 1) strides[axis] *= slice->range.step;
    return element(x, position(format_text("{} + {}", offset_text(index, lengths_of(y.shape()), strides), start)));
  }
  if (const auto* unslice = op.as<prim::Unslice>()) {
    const prim::Range& range = unslice->range;
    return pieced(y, range.axis, {{x, range.first(y.shape()[range.axis]), x.shape()[range.axis] == 1 ? 1 : range.step}},
                  index);
  }
  if (const auto* concatenate = op.as<prim::Concatenate>()) {
    std::vector<Piece> pieces;
    int64_t first = 0;
    for (const Tensor& input : node.inputs) {
      if (input.shape()[concatenate->axis] != 0) pieces.push_back({input, first, 1});
      first += input.shape()[concatenate->axis];
    }
    return pieced(y, concatenate->axis, pieces, index);
  }
  if (op.as<prim::Gather>() != nullptr) return gathered(node, index);
  if (op.as<prim::RandomUniform>() != nullptr) {
    const std::string seed = element(x, position("0")), counter = element(x, named("Index", "1"));
    return named("float", format_text("op::random_uniform({}, {}, {})", seed, counter, index));
  }
  return elementwise(node, index);
}

std::string ElementSource::elementwise(const Node& node, const std::string& index) {
  const Tensor& y = node.outputs[0];
  std::vector<std::string> operands;
  for (const Tensor& input : node.inputs)
    operands.push_back(element(input, position(broadcast_offset(index, input.shape(), y.shape()))));
  if (node.op->as<prim::BroadcastTo>() != nullptr) return operands[0];
  if (node.op->as<prim::Cast>() != nullptr)
    return named(type_name(y.dtype()), cast_text(node.inputs[0].dtype(), y.dtype(), operands[0]));
  return named(type_name(y.dtype()), format_text("op::{}({})", node.op->name(), operands));
}

std::string ElementSource::gathered(const Node& node, const std::string& index) {
  const Tensor& table = node.inputs[0];
  const int64_t rows = table.shape()[0], width = strides_of(table.shape())[0];
  const std::string which = position(format_text("{} / {}", index, width)), given = element(node.inputs[1], which);
  const size_t fault = slots_.add_extra(fault_address(Checked::row, rows));
  const std::string row = position(format_text("checked({}, {}, {}, at<Uint64>(p, {}))", given, rows, which, fault));
  if (rows == 0) return named(type_name(table.dtype()), "0");
  return element(table, position(format_text("{} * {} + {} % {}", row, width, index, width)));
}

std::string ElementSource::pieced(const Tensor& output, int axis, const std::vector<Piece>& pieces,
                                  const std::string& index) {
  const int64_t inner = strides_of(output.shape())[axis], length = output.shape()[axis];
  const std::string along = position(format_text("{} / {} % {}", index, inner, length));
  std::string result = format_text("v{}", name_count_++);
  statements_ += format_text("    {} {} = 0;\n", type_name(output.dtype()), result);
  for (const Piece& piece : pieces) {
    const int64_t count = piece.input.shape()[axis];
    // Before the piece, this wraps around to a large number.
    const std::string place = position(format_text("{} - {}", along, piece.first));
    statements_ +=
        format_text("    if ({0} <= {1} && {0} % {2} == 0) {{\n", place, (count - 1) * piece.step, piece.step);
    auto outer_scope = std::pair(formulas_, elements_);
    const std::string value =
        element(piece.input, position(format_text("({0} / {1} * {2} + {3} / {4}) * {5} + {0} % {5}", index,
                                                  inner * length, count, place, piece.step, inner)));
    statements_ += format_text("    {} = {};\n    }}\n", result, value);
    std::tie(formulas_, elements_) = std::move(outer_scope);
  }
  return result;
}

}  // namespace lamina::cuda
