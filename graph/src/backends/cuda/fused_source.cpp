#include "backends/cuda/fused_source.h"

#include "backends/cuda/element_source.h"
#include "backends/cuda/fused_calls.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "base/lists.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

using detail::Node;

/// Where the terms of a reduction lie.
struct Terms {
  /// The lengths and strides of the kept axes, and then of the reduced ones.
  std::array<Ints, 2> lengths, strides;
  std::array<int64_t, 2> counts = {1, 1};
  bool is_kept_fast = false;

  explicit Terms(const Node& node) {
    const Shape& shape = node.inputs[0].shape();
    Ints axes = {shape.rank() - 1};
    if (const auto* sum = node.op->as<prim::Sum>()) axes = sum->axes;
    if (const auto* max = node.op->as<prim::Max>()) axes = max->axes;
    const Ints all_strides = strides_of(shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      const size_t side = std::ranges::count(axes, axis);
      lengths[side].push_back(shape[axis]);
      strides[side].push_back(all_strides[axis]);
      counts[side] *= shape[axis];
      is_kept_fast = side == 0;
    }
  }
  std::string position() const {
    return offset_text("kept", lengths[0], strides[0]) + " + " + offset_text("reduced", lengths[1], strides[1]);
  }
};

std::string reducer_of(const Node& node) {
  const char* family = node.op->as<prim::Sum>() ? "SumOf" : (node.op->as<prim::Max>() ? "MaxOf" : "ArgMaxOf");
  return format_text("{}<{}>", family, type_name(node.inputs[0].dtype()));
}

/// The members that only a `Part` of kernels/reduce.h has.
std::string reduction_members(const Pass& pass, const Slots& slots) {
  const bool gives_index = pass.reductions[0]->op->as<prim::ArgMax>() != nullptr;
  std::string text = format_text("  using Reducer = {};\n  static constexpr int count = {};\n",
                                 reducer_of(*pass.reductions[0]), pass.reductions.size());
  text += "  static void finish(Pointers p, Index kept, const Reducer::Item* totals) {\n";
  for (size_t i = 0; i < pass.reductions.size(); ++i) {
    const Tensor& result = pass.reductions[i]->outputs[0];
    text += format_text("    at<{}>(p, {})[kept] = totals[{}]{};\n", type_name(result.dtype()), slots.of_output(result),
                        i, gives_index ? ".index" : "");
  }
  return text + "  }\n";
}

/// The pass as a `Part` of kernels/loop.h or kernels/reduce.h.
std::string part_text(const std::string& name, const Pass& pass, const Expressions& expressions, Slots& slots) {
  const bool reduces = !pass.reductions.empty();
  ElementSource source(expressions, slots);
  std::string fields = reduces ? " Reducer::Item items[count];" : "", results, stores;
  for (size_t i = 0; i < pass.reductions.size(); ++i) {
    const std::string term = source.element(pass.reductions[i]->inputs[0], "i");
    const bool with_index = pass.reductions[i]->op->as<prim::ArgMax>() != nullptr;
    results +=
        format_text("    values.items[{}] = {};\n", i, with_index ? "{" + term + ", static_cast<int>(reduced)}" : term);
  }
  for (size_t i = 0; i < pass.elementwise.size(); ++i) {
    const Tensor& value = pass.elementwise[i]->outputs[0];
    fields += format_text(" {} value{};", type_name(value.dtype()), i);
    results += format_text("    values.value{} = {};\n", i, source.element(value, "i"));
    stores +=
        format_text("    at<{}>(p, {})[i] = values.value{};\n", type_name(value.dtype()), slots.of_output(value), i);
  }
  const std::string place = reduces ? "Index kept, Index reduced" : "Index i";
  const std::string start =
      reduces ? format_text("    const Index i = {};\n", Terms(*pass.reductions[0]).position()) : "";
  return format_text("struct {} {{\n  using Index = {};\n{}  struct Values {{{} }};\n", name,
                     index_type(source.reach()), reduces ? reduction_members(pass, slots) : "", fields) +
         format_text("  static Values compute(Pointers p, {}) {{\n{}{}    Values values;\n{}    return values;\n  }}\n",
                     place, start, source.statements(), results) +
         format_text("  static void store(Pointers p, {}, const Values& values) {{\n{}{}  }}\n}};\n", place, start,
                     stores);
}

/// An output may take the memory of an input of which only its own pass reads, and only the element that it replaces.
std::vector<Kernel::InPlace> in_place_pairs(const std::vector<Pass>& passes, const Slots& slots) {
  std::vector<int> readers(slots.inputs.size() + 1);
  for (const Pass& pass : passes) {
    for (const Leaf& leaf : pass.leaves) ++readers[slots.of_input(leaf.value)];
  }
  std::vector<Kernel::InPlace> pairs;
  for (const Pass& pass : passes) {
    for (const Leaf& leaf : pass.leaves) {
      const size_t input = slots.of_input(leaf.value);
      if (input == slots.inputs.size() || readers[input] > 1 || !leaf.is_aligned) continue;
      for (const Node* node : pass.elementwise)
        pairs.push_back({slots.of_output(node->outputs[0]) - slots.inputs.size(), input});
    }
  }
  return pairs;
}

}  // namespace

bool reduce_alike(const Node& a, const Node& b) {
  const Terms first(a), second(b);
  return reducer_of(a) == reducer_of(b) && first.counts == second.counts && first.position() == second.position();
}

Node fusion_of(const std::vector<Pass>& passes, const Expressions& expressions) {
  Slots slots;
  Config made = Config::list();
  detail::OriginPtr origin;
  for (const Pass& pass : passes) {
    for (const Node* node : detail::joined(pass.reductions, pass.elementwise)) {
      if (slots.outputs.empty()) origin = node->origin;
      slots.outputs.push_back(node->outputs[0]);
      made.push_back(std::string(node->op->name()));
    }
  }
  for (const Pass& pass : passes) {
    for (const Leaf& leaf : pass.leaves) {
      const bool is_own = std::ranges::count(slots.outputs, leaf.value.identity(), &Tensor::identity) > 0;
      if (!is_own && slots.of_input(leaf.value) == slots.inputs.size()) slots.inputs.push_back(leaf.value);
    }
  }

  std::string definitions;
  std::vector<Loop> loops;
  for (const Pass& pass : passes) {
    loops.push_back({format_text("Part{}", loops.size()), pass.elements, true});
    definitions += part_text(loops.back().part, pass, expressions, slots);
  }
  Launches launches;
  if (const Pass& pass = passes[0]; pass.reductions.empty()) {
    launches.steps = {loop_launch(definitions, loops, slots.of_scratch() + 1, slots.extras)};
  } else {
    const Terms terms(*pass.reductions[0]);
    launches = reduction(definitions, loops[0].part, Layout(terms.counts[0], terms.counts[1], terms.is_kept_fast, true),
                         pass.reductions.size(), slots.of_scratch(), slots.extras);
  }
  launches.in_place = in_place_pairs(passes, slots);
  const auto plan = [launches](const KernelRequest& request) { return launching(launches, request); };
  return {std::make_shared<PlannedOp>("fusion", Config::map({{"ends_in", made}}), specs_of(slots.outputs), plan,
                                      fused_calls(slots.outputs, expressions)),
          slots.inputs, slots.outputs, origin};
}

}  // namespace lamina::cuda
