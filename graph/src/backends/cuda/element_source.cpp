#include "backends/cuda/element_source.h"

#include <algorithm>

#include "backends/cuda/fusible_ops.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "backends/cuda/window.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/random.h"

namespace lamina::cuda {
namespace {

using detail::Node;

size_t place_among(const Tensors& values, const Tensor& value) {
  return std::ranges::find(values, value.identity(), &Tensor::identity) - values.begin();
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

size_t Slots::of_extra(uint64_t value) {
  const size_t place = std::ranges::find(extras, value) - extras.begin();
  if (place == extras.size()) extras.push_back(value);
  return of_scratch() + 1 + place;
}

std::string ElementSource::named(const std::string& type, const std::string& formula) {
  const auto [entry, is_new] = formulas_.try_emplace(type + " " + formula);
  if (is_new) statements_ += format_text("    const {} {} = {};\n", type, entry->second = new_name(), formula);
  return entry->second;
}

std::string ElementSource::index(const std::string& formula) {
  const bool is_a_name = formula != "0" && formula.find(' ') == std::string::npos;
  return is_a_name ? formula : named("Index", formula);
}

std::string ElementSource::index(const Position& position) {
  return position.lane == 0 ? position.base : index(format_text("{} + {}", position.base, position.lane));
}

Position ElementSource::mapped(const Position& position, const Ints& lengths, const Ints& strides, int64_t start) {
  const auto moved = [&](const std::string& from) {
    return index(offset_text(from, lengths, strides) + (start != 0 ? format_text(" + {}", start) : ""));
  };
  const std::vector<AxisRun> runs = runs_of(lengths, strides);
  if (!position.is_packed || runs.empty() || runs[0].length % width_ != 0) return {moved(index(position))};
  const bool stays_packed =
      runs[0].stride == 1 && start % width_ == 0 &&
      std::all_of(runs.begin() + 1, runs.end(), [&](AxisRun run) { return run.stride % width_ == 0; });
  if (stays_packed) return {moved(position.base), position.lane, true};
  return {index(Position{moved(position.base), position.lane * runs[0].stride})};
}

Position ElementSource::in_row(const std::string& row, const Position& column, int64_t length) {
  return {index(format_text("{} * {} + {}", row, length, column.base)), column.lane,
          column.is_packed && length % width_ == 0};
}

std::vector<Position> ElementSource::lanes_with(const Position& position, bool can_share) const {
  if (!position.is_packed || !can_share) return {position};
  std::vector<Position> lanes;
  for (int64_t lane = 0; lane < width_; ++lane) lanes.push_back({position.base, lane, true});
  return lanes;
}

void ElementSource::in_scope(const std::function<void()>& write) {
  auto outer_scope = std::pair(formulas_, elements_);
  write();
  std::tie(formulas_, elements_) = std::move(outer_scope);
}

void ElementSource::define(const Tensor& value, const Position& position, const std::string& formula) {
  elements_[{value.identity(), position}] = formula;
}

std::string ElementSource::element(const Tensor& value, const Position& position) {
  const Tensor& source = expressions_.source_of(value);
  reach_ = std::max<int64_t>(reach_, source.shape().elements());
  if (Expressions::is_literal(source)) return named(type_name(source.dtype()), literal(source));
  if (const size_t slot = slots_.of_input(source); slot < slots_.inputs.size()) return loaded(source, slot, position);
  if (place_among(finished_, source) < finished_.size()) return loaded(source, slots_.of_output(source), position);
  if (const auto known = elements_.find({source.identity(), position}); known != elements_.end()) return known->second;
  std::string name = computed(*expressions_.find(source)->node, position);
  return elements_[{source.identity(), position}] = name;
}

std::string ElementSource::loaded(const Tensor& value, size_t slot, const Position& position) {
  const char* type = type_name(value.dtype());
  // A slice that a loop takes is aligned only as far as its size is.
  if (!position.is_packed || value.shape().elements() % width_ != 0)
    return named(type, format_text("at<{}>(p, {})[{}]", type, slot, index(position)));
  const std::string pack = named("auto", format_text("pack_at<{}, {}>(p, {}, {})", type, width_, slot, position.base));
  return format_text("{}.at[{}]", pack, position.lane);
}

std::string ElementSource::computed(const Node& node, const Position& position) {
  const Op& op = *node.op;
  const Tensor &x = node.inputs[0], &y = node.outputs[0];
  if (const auto* transpose = op.as<prim::Transpose>()) {
    Ints strides;
    for (const int64_t axis : transpose->axes) strides.push_back(strides_of(x.shape())[axis]);
    return element(x, mapped(position, lengths_of(y.shape()), strides));
  }
  if (const auto* slice = op.as<prim::Slice>()) {
    const int axis = slice->range.axis;
    Ints strides = strides_of(x.shape());
    const int64_t start = slice->range.first(x.shape()[axis]) * strides[axis];
    if (y.shape()[axis] != 1) strides[axis] *= slice->range.step;
    return element(x, mapped(position, lengths_of(y.shape()), strides, start));
  }
  if (const auto* unslice = op.as<prim::Unslice>()) {
    const prim::Range& range = unslice->range;
    return pieced(y, range.axis, {{x, range.first(y.shape()[range.axis]), x.shape()[range.axis] == 1 ? 1 : range.step}},
                  position);
  }
  if (const auto* concatenate = op.as<prim::Concatenate>()) {
    std::vector<Piece> pieces;
    int64_t first = 0;
    for (const Tensor& input : node.inputs) {
      if (input.shape()[concatenate->axis] != 0) pieces.push_back({input, first, 1});
      first += input.shape()[concatenate->axis];
    }
    return pieced(y, concatenate->axis, pieces, position);
  }
  if (op.as<prim::Gather>() != nullptr) return gathered(node, position);
  if (op.as<OverWindow>() != nullptr) return over_window(node, position);
  if (op.as<prim::RandomUniform>() != nullptr) {
    const std::string seed = element(x, {index("0")}), counter = element(x, {named("Index", "1")});
    return named("float", format_text("op::random_uniform({}, {}, {})", seed, counter, index(position)));
  }
  return elementwise(node, position);
}

std::string ElementSource::elementwise(const Node& node, const Position& position) {
  const Tensor& y = node.outputs[0];
  std::vector<std::string> operands;
  for (const Tensor& input : node.inputs) {
    const bool is_whole = input.shape().elements() == y.shape().elements();
    operands.push_back(element(
        input,
        is_whole ? position : mapped(position, lengths_of(y.shape()), broadcast_strides(input.shape(), y.shape()))));
  }
  if (node.op->as<prim::BroadcastTo>() != nullptr) return operands[0];
  if (node.op->as<prim::Cast>() != nullptr)
    return named(type_name(y.dtype()), cast_text(node.inputs[0].dtype(), y.dtype(), operands[0]));
  return named(type_name(y.dtype()), format_text("op::{}({})", node.op->name(), operands));
}

std::string ElementSource::gathered(const Node& node, const Position& position) {
  const Tensor& table = node.inputs[0];
  const int64_t rows = table.shape()[0], length = strides_of(table.shape())[0];
  const Ints lengths = {node.inputs[1].shape().elements(), length};
  const Position which = mapped(position, lengths, {1, 0});
  const std::string given = element(node.inputs[1], which);
  const size_t fault = slots_.of_extra(fault_address(Checked::row, rows));
  const std::string row =
      index(format_text("checked({}, {}, {}, at<Uint64>(p, {}))", given, rows, index(which), fault));
  if (rows == 0) return named(type_name(table.dtype()), "0");
  return element(table, in_row(row, mapped(position, lengths, {0, 1}), length));
}

std::string ElementSource::over_window(const Node& node, const Position& position) {
  const OverWindow& op = *node.op->as<OverWindow>();
  const Tensor& y = node.outputs[0];
  const int64_t channels = y.shape().back();
  const Ints lengths = {y.shape().elements() / channels, channels};
  const std::string type = type_name(node.inputs[0].dtype()), window = new_name(), other = new_name();
  reach_ = std::max(reach_, reach_of(op.window, op.input_shape));

  struct Lane {
    Position own, channel;
    std::string result, winner;
  };
  std::vector<Lane> lanes;
  for (const Position& own : lanes_with(position, channels % width_ == 0)) {
    lanes.push_back(
        {own, mapped(own, lengths, {0, 1}), new_name(), op.job == "select" ? element(node.inputs[1], own) : ""});
    statements_ +=
        format_text("    {} {}{{}};\n", op.job == "winner" ? "Winner<" + type + ">" : type, lanes.back().result);
  }
  const std::string pixel = index(mapped(position, lengths, {1, 0}));
  statements_ += format_text("    struct {} : Indexed {{ {} }};\n", window, window_members(op.window, op.input_shape));
  statements_ += format_text("    for_each_pixel<{}, {}>({}, [&](const Pixel<Index>& {}) {{\n", window,
                             op.is_backward(), pixel, other);
  in_scope([&] {
    for (const Lane& lane : lanes) {
      const Position there = in_row(other + ".index", lane.channel, channels);
      const std::string x = element(node.inputs[0], there);
      if (op.job == "winner") {
        statements_ += format_text("    {}.meet({}, {});\n", lane.result, other, x);
        continue;
      }
      std::string counts = other + ".exists", next = x;
      if (op.job == "select" || op.job == "route") {
        const std::string winner = op.job == "route" ? element(node.inputs[1], there) : lane.winner;
        counts += format_text(" & ({}.tap == {})", other, winner);
        if (op.job == "route") next = format_text("{} + {}", lane.result, x);
      } else {
        const std::string weight = element(node.inputs[1], in_row(other + ".tap", lane.channel, channels));
        next = format_text("op::multiply_add({}, {}, {})", x, weight, lane.result);
      }
      statements_ += format_text("    {0} = op::where({1}, {2}, {0});\n", lane.result, counts, next);
    }
  });
  statements_ += "    });\n";
  for (const Lane& lane : lanes)
    define(y, lane.own, op.job == "winner" ? named(type_name(y.dtype()), lane.result + ".tap") : lane.result);
  return elements_.at({y.identity(), position});
}

std::string ElementSource::pieced(const Tensor& output, int axis, const std::vector<Piece>& pieces,
                                  const Position& position) {
  const int64_t inner = strides_of(output.shape())[axis], length = output.shape()[axis];
  const auto holds_packs = [&](const Piece& piece) {
    return piece.step == 1 && piece.first * inner % width_ == 0 && piece.input.shape()[axis] * inner % width_ == 0;
  };
  const std::vector<Position> lanes = lanes_with(
      position, inner % width_ == 0 || (length * inner % width_ == 0 && std::ranges::all_of(pieces, holds_packs)));
  const std::string first = index(lanes[0]), along = index(format_text("{} / {} % {}", first, inner, length));
  std::vector<std::string> results;
  for (size_t i = 0; i < lanes.size(); ++i)
    statements_ += format_text("    {} {} = 0;\n", type_name(output.dtype()), results.emplace_back(new_name()));
  for (const Piece& piece : pieces) {
    const int64_t count = piece.input.shape()[axis];
    // Before the piece, this wraps around to a large number.
    const std::string place = index(format_text("{} - {}", along, piece.first));
    statements_ +=
        format_text("    if ({0} <= {1} && {0} % {2} == 0) {{\n", place, (count - 1) * piece.step, piece.step);
    in_scope([&] {
      const std::string base = index(format_text("({0} / {1} * {2} + {3} / {4}) * {5} + {0} % {5}", first,
                                                 inner * length, count, place, piece.step, inner));
      for (int64_t i = 0; i < std::ssize(lanes); ++i) {
        const std::string value = element(piece.input, {base, i, lanes.size() > 1});
        statements_ += format_text("    {} = {};\n", results[i], value);
      }
    });
    statements_ += "    }\n";
  }
  for (size_t i = 0; i < lanes.size(); ++i) define(output, lanes[i], results[i]);
  return elements_.at({output.identity(), position});
}

}  // namespace lamina::cuda
