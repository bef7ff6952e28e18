#include "backends/cuda/fused_source.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/element_source.h"
#include "backends/cuda/fused_calls.h"
#include "backends/cuda/fusible_ops.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "backends/cuda/terms.h"
#include "base/lists.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

using detail::Node;

// Below this, a tensor has too few packs to keep the GPU's threads busy.
constexpr int64_t least_packed_elements = 1 << 14;
// The bytes that a thread should have asked for before it waits for any. More take too many registers.
constexpr int64_t bytes_in_flight = 96;

std::string reducer_of(const Node& node) {
  if (node.op->as<ChannelMoment>() != nullptr) return "MomentsOf";
  const char* family = node.op->as<prim::Sum>() ? "SumOf" : (node.op->as<prim::Max>() ? "MaxOf" : "ArgMaxOf");
  return format_text("{}<{}>", family, type_name(node.inputs[0].dtype()));
}

/// The reducer's `Item` for one term, which is the `place`-th of its result.
std::string item_of(const Node& reduction, const std::string& term, const std::string& place) {
  if (reduction.op->as<ChannelMoment>() != nullptr) return format_text("Reducer::Item{{1, {}, 0, 0}}", term);
  if (reduction.op->as<prim::ArgMax>() == nullptr) return term;
  return format_text("Reducer::Item{{{}, static_cast<int>({})}}", term, place);
}

std::string result_of(const Node& reduction, const std::string& item) {
  if (const auto* moment = reduction.op->as<ChannelMoment>())
    return moment->is_variance ? format_text("({0}.squares / {0}.count)", item)
                               : format_text("({0}.pivot + {0}.offset)", item);
  return reduction.op->as<prim::ArgMax>() != nullptr ? item + ".index" : item;
}

std::vector<const Node*> nodes_of(const Pass& pass) {
  return detail::joined(detail::joined(pass.reductions, pass.elementwise), pass.epilogue);
}

/// The sizes of one element of each large tensor that the pass reads.
Ints sizes_read_by(const Pass& pass) {
  Ints sizes;
  for (const Leaf& leaf : pass.leaves) {
    if (4 * leaf.value.shape().elements() >= pass.elements)
      sizes.push_back(static_cast<int64_t>(size_of(leaf.value.dtype())));
  }
  return sizes;
}

/// How many neighbouring elements a thread takes: 16 bytes of the widest large tensor, if they divide `length`.
int64_t width_for(std::span<const Pass> passes, int64_t length) {
  if (passes[0].elements < least_packed_elements) return 1;
  Ints sizes = {2};
  for (const Pass& pass : passes) {
    // Each vector that repeats along the rows takes a register for each lane.
    const auto repeats = [](const Leaf& leaf) { return leaf.access.starts_with("i % "); };
    if (std::ranges::count_if(pass.leaves, repeats) >= 4) sizes.push_back(4);
    sizes = detail::joined(sizes, sizes_read_by(pass));
    for (const Node* node : pass.elementwise) sizes.push_back(static_cast<int64_t>(size_of(node->outputs[0].dtype())));
  }
  return std::gcd(16 / std::ranges::max(sizes), length);
}

/// How many packs a thread reads at a time.
int64_t turns_for(const Pass& pass, int64_t width, const Expressions& expressions) {
  const Ints sizes = sizes_read_by(pass);
  int cost = 0;
  for (const Node* node : detail::joined(pass.reductions, pass.elementwise))
    cost += expressions.find(node->outputs[0])->cost;
  const int64_t bytes = width * std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  // A thread's values must fit its registers too.
  if (cost * width > 600) return 1;
  return 4 * bytes <= bytes_in_flight && cost * width <= 300 ? 4 : 2;
}

/// Writes a pass as a `Part` of kernels/loop.h or, if it has `terms`, of kernels/reduce.h.
class PartSource {
 public:
  PartSource(const Pass& pass, const Terms* terms, int64_t width, const Expressions& expressions, Slots& slots,
             const Tensors& finished)
      : pass_(pass),
        terms_(terms),
        width_(width),
        slots_(slots),
        of_terms_(expressions, slots, width, finished),
        of_results_(expressions, slots, 1, finished) {}

  std::string text(const std::string& name) && {
    for (const Node* node : pass_.reductions) add_total(*node);
    for (const Node* node : pass_.elementwise) add_value(node->outputs[0]);
    const std::string members = pass_.reductions.empty() ? "" : reduction_members();
    const std::string place = terms_ != nullptr ? "Index pack, Index turn" : "Index turn", start = first_position();
    return format_text("struct {} {{\n  using Index = {};\n  struct Indexed {{ using Index = {}::Index; }};\n{}", name,
                       index_type(std::max(of_terms_.reach(), of_results_.reach())), name, members) +
           format_text("  struct Values {{{} }};\n  static Values compute(Pointers p, {}) {{\n", fields_, place) +
           format_text("{}{}    Values values;\n{}    return values;\n  }}\n", start, of_terms_.statements(),
                       results_) +
           format_text("  static void store(Pointers p, {}, const Values& values) {{\n{}{}  }}\n}};\n", place, start,
                       stores_);
  }

 private:
  Position lane(int64_t number) const { return {"i", number, width_ > 1}; }

  std::string first_position() const {
    if (terms_ == nullptr) return format_text("    const Index i = turn * {};\n", width_);
    return format_text("    const Index kept = pack * {}, reduced = turn * {}, i = {};\n",
                       terms_->is_kept_fast() ? width_ : 1, terms_->is_kept_fast() ? 1 : width_, terms_->position());
  }

  /// A mean and a variance share their total.
  size_t total_for(const Node& reduction) const {
    return std::ranges::find(summed_, reduction.inputs[0].identity(), &Tensor::identity) - summed_.begin();
  }

  void add_total(const Node& reduction) {
    const size_t total = total_for(reduction);
    if (total < summed_.size()) return;
    summed_.push_back(reduction.inputs[0]);
    std::vector<std::string> items;
    for (int64_t n = 0; n < width_; ++n) {
      const std::string place = terms_->is_kept_fast() ? "reduced" : format_text("reduced + {}", n);
      items.push_back(item_of(reduction, of_terms_.element(reduction.inputs[0], lane(n)), place));
    }
    // A pack along the reduced axis goes into one result.
    for (size_t half = items.size() / 2; half > 0 && !terms_->is_kept_fast(); items.resize(half), half /= 2) {
      for (size_t n = 0; n < half; ++n) items[n] = format_text("Reducer::combine({}, {})", items[n], items[n + half]);
    }
    for (size_t n = 0; n < items.size(); ++n)
      results_ += format_text("    values.items[{}] = {};\n", total * items.size() + n, items[n]);
  }

  void add_value(const Tensor& value) {
    const size_t slot = slots_.of_output(value);
    fields_ += format_text(" Pack<{}, {}> value{};", type_name(value.dtype()), width_, slot);
    for (int64_t n = 0; n < width_; ++n)
      results_ += format_text("    values.value{}.at[{}] = {};\n", slot, n, of_terms_.element(value, lane(n)));
    stores_ +=
        format_text("    pack_at<{}, {}>(p, {}, i) = values.value{};\n", type_name(value.dtype()), width_, slot, slot);
  }

  /// The members that only a `Part` with totals has.
  std::string reduction_members() {
    fields_ += format_text(" Reducer::Item items[count * {}];", terms_->is_kept_fast() ? width_ : 1);
    for (const Node* node : pass_.reductions)
      of_results_.define(node->outputs[0], {"kept"}, result_of(*node, format_text("totals[{}]", total_for(*node))));
    std::string stores;
    for (const Node* node : detail::joined(pass_.reductions, pass_.epilogue)) {
      const Tensor& value = node->outputs[0];
      stores += format_text("    at<{}>(p, {})[kept] = {};\n", type_name(value.dtype()), slots_.of_output(value),
                            of_results_.element(value, {"kept"}));
    }
    return format_text("  using Reducer = {};\n  static constexpr int count = {};\n", reducer_of(*pass_.reductions[0]),
                       summed_.size()) +
           format_text("  static void finish(Pointers p, Index kept, const Reducer::Item* totals) {{\n{}{}  }}\n",
                       of_results_.statements(), stores);
  }

  const Pass& pass_;
  const Terms* terms_;
  int64_t width_;
  Slots& slots_;
  ElementSource of_terms_, of_results_;
  Tensors summed_;
  std::string fields_, results_, stores_;
};

Launches side_by_side(const std::vector<Pass>& passes, const Expressions& expressions, Slots& slots) {
  std::string definitions;
  std::vector<Loop> loops;
  for (const Pass& pass : passes) {
    const int64_t width = width_for({&pass, 1}, pass.elements);
    loops.push_back({format_text("Part{}", loops.size()), pass.elements / width, turns_for(pass, width, expressions)});
    definitions += PartSource(pass, nullptr, width, expressions, slots, {}).text(loops.back().part);
  }
  return {{loop_launch(definitions, loops, slots.of_scratch() + 1, slots.extras)}};
}

Launches in_turn(const std::vector<Pass>& passes, const Expressions& expressions, Slots& slots) {
  const Terms terms(*passes[0].reductions[0]);
  // The shared memory of each pass's reducer grows with the results that a thread holds.
  const int64_t most_width = passes.size() > 1 && terms.is_kept_fast() ? 4 : 8;
  const int64_t width = std::min(most_width, width_for(passes, terms.fast_length()));
  const Layout layout = terms.layout(width, passes.size() == 1);
  std::string definitions, calls;
  Tensors finished;
  for (const Pass& pass : passes) {
    const std::string part = format_text("Part{}", &pass - passes.data());
    definitions += PartSource(pass, &terms, width, expressions, slots, finished).text(part);
    const int64_t each = turns_for(pass, width, expressions);
    if (passes.size() == 1)
      return reduction(definitions, part, layout, pass.reductions.size(), slots.of_scratch(), slots.extras, each);
    if (!calls.empty()) calls += "(p); barrier(); ";
    calls += pass.reductions.empty() ? format_text("sweep<{}, {}, {}>", part, layout.text(), each)
                                     : format_text("reduce<{}, {}, 0, {}>", part, layout.text(), each);
    for (const Node* node : nodes_of(pass)) finished.push_back(node->outputs[0]);
  }
  return {{layout.launch(definitions, calls, slots.extras)}};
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
      if (input == slots.inputs.size() || readers[input] > 1 || !leaf.is_aligned()) continue;
      for (const Node* node : pass.elementwise)
        pairs.push_back({slots.of_output(node->outputs[0]) - slots.inputs.size(), input});
    }
  }
  return pairs;
}

}  // namespace

bool reduce_alike(const Node& a, const Node& b) { return reducer_of(a) == reducer_of(b); }

Node fusion_of(const std::vector<Pass>& passes, const Expressions& expressions) {
  Slots slots;
  Config made = Config::list();
  detail::OriginPtr origin;
  for (const Pass& pass : passes) {
    for (const Node* node : nodes_of(pass)) {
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

  Launches launches = (passes[0].reductions.empty() ? side_by_side : in_turn)(passes, expressions, slots);
  launches.in_place = in_place_pairs(passes, slots);
  const auto plan = [launches](const KernelRequest& request) { return launching(launches, request); };
  return {std::make_shared<PlannedOp>("fusion", Config::map({{"ends_in", made}}), specs_of(slots.outputs), plan,
                                      fused_calls(slots.inputs, slots.outputs, expressions)),
          slots.inputs, slots.outputs, origin};
}

}  // namespace lamina::cuda
