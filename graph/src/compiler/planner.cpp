#include <algorithm>
#include <unordered_map>

#include "compiler/arena_allocator.h"
#include "compiler/fallbacks.h"
#include "compiler/kernel_registry.h"
#include "compiler/plan.h"
#include "compiler/schedule.h"
#include "compiler/spare_buffers.h"
#include "ir/storage.h"
#include "ir/tensor_state.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

struct Copy {
  static constexpr auto name = "copy";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
};

/// What the planner knows of a value's memory.
struct Block {
  size_t producer = Schedule::never;
  /// The last step that touches it.
  size_t last_step = 0;
  bool is_read = false;
  /// Where the block lies. It is set from the start for inputs, results and constants.
  std::optional<Plan::Place> place = {};
  /// Whether the block is an output of the graph.
  bool is_claimed = false;
  bool holds_arena = false;
};

class Planner {
 public:
  Planner(const Graph& graph, const std::vector<size_t>& stores, const std::string& backend, const PlanOptions& options)
      : input_count_(graph.inputs.size()), result_count_(graph.outputs.size() - stores.size()) {
    plan_.accelerator = accelerator_of(backend);
    for (size_t i = 0; i < input_count_; ++i) fix_place(new_value(graph.inputs[i]), {1 + i, 0});
    for (const Node& node : graph.nodes) add_node(node, backend);
    std::vector<size_t> outputs;
    outputs.reserve(graph.outputs.size());
    for (const Tensor& output : graph.outputs) outputs.push_back(value_of(output));
    for (const size_t output : outputs) schedule_.values[output].is_temporary = false;
    for (size_t i = 0; i < stores.size(); ++i) schedule_.stores.push_back({stores[i], outputs[result_count_ + i]});

    if (plan_.accelerator == nullptr) update_early(schedule_, options.updates_early_above_bytes);
    if (const OperationCount operations = backend_named(backend).operation_count)
      recompute_cheap_values(schedule_, operations, options.recomputes_above_bytes);
    blocks_.resize(schedule_.values.size());
    for (size_t index = 0; index < schedule_.steps.size(); ++index) note_uses(index);

    // Every output gets a block of its own before any input is overwritten.
    for (size_t i = 0; i < result_count_; ++i) {
      const size_t result = claim(outputs[i]);
      blocks_[result].place = {1 + input_count_ + i, 0};
      plan_.results.push_back(graph.outputs[i].spec());
    }
    for (auto& [old, next] : schedule_.stores) {
      if (next == old) blocks_[old].is_read = true;
      if (next != old) next = claim(next);
    }
    for (const auto [old, next] : schedule_.stores) {
      if (next != old) store(next, old);
    }
  }

  Plan finish() && {
    for (size_t i = 0; i < input_count_; ++i) plan_.reads_input.push_back(blocks_[i].is_read);
    ArenaAllocator arena;
    for (size_t index = 0; index < schedule_.steps.size(); ++index) lay_out(index, arena);
    plan_.serial = next_serial();
    plan_.table_offset = arena.size();
    const size_t base_count = 1 + input_count_ + result_count_ + plan_.constants.size();
    plan_.arena_bytes = arena.size() + (plan_.places.size() + base_count) * sizeof(void*);
    return std::move(plan_);
  }

 private:
  size_t new_value(const Spec& spec) {
    schedule_.values.push_back({spec});
    blocks_.emplace_back();
    return blocks_.size() - 1;
  }
  size_t new_value(const Tensor& tensor) { return values_[tensor.identity()] = new_value(tensor.spec()); }

  void fix_place(size_t value, Plan::Place place) {
    blocks_[value].place = place;
    schedule_.values[value].is_temporary = false;
  }

  size_t value_of(const Tensor& tensor) {
    if (const auto found = values_.find(tensor.identity()); found != values_.end()) return found->second;
    const size_t value = new_value(tensor);
    fix_place(value, {1 + input_count_ + result_count_ + plan_.constants.size(), 0});
    Accelerator* const device = plan_.accelerator;
    plan_.constants.push_back(device != nullptr ? device->uploaded(bytes_of(tensor), tensor.spec().bytes())
                                                : buffer_of(tensor));
    return value;
  }

  void add_node(const Node& node, const std::string& backend) {
    if (prim::is_alias(*node.op)) {
      const size_t value = value_of(node.inputs[0]);
      values_[node.outputs[0].identity()] = value;
      return;
    }
    const Specs inputs = specs_of(node.inputs), outputs = specs_of(node.outputs);
    const KernelRequest request{*node.op, inputs, outputs, backend, node.inputs};
    std::optional<Kernel> kernel =
        does_nothing(*node.op, outputs) ? Kernel{[](const KernelArgs&) {}} : plan_kernel(request);
    const bool is_fallback = !kernel;
    if (!kernel) {
      FallbackKernel fallback = plan_fallback_kernel(request);
      FallbackLog::note({std::string(node.op->name()), backend, fallback.backend, inputs, node.origin});
      kernel = std::move(fallback.kernel);
    }
    Schedule::Step step{std::move(*kernel), {}, {}, node.op, node.origin, inputs, outputs, is_fallback};
    for (const Tensor& input : node.inputs) step.inputs.push_back(value_of(input));
    for (const Tensor& output : node.outputs) step.outputs.push_back(new_value(output));
    schedule_.steps.push_back(std::move(step));
  }

  void note_uses(size_t index) {
    for (const size_t input : schedule_.steps[index].inputs) {
      blocks_[input].last_step = index;
      blocks_[input].is_read = true;
    }
    for (const size_t output : schedule_.steps[index].outputs)
      blocks_[output].producer = blocks_[output].last_step = index;
  }

  size_t add_copy(size_t from) {
    const Spec spec = schedule_.values[from].spec;
    const size_t to = new_value(spec), producer = blocks_[from].producer;
    Kernel kernel{[memory = BackendMemory(plan_.accelerator), bytes = spec.bytes()](const KernelArgs& args) {
      memory.copy(args.outputs[0], args.inputs[0], bytes);
    }};
    const OriginPtr origin = producer != Schedule::never ? schedule_.steps[producer].origin : nullptr;
    schedule_.steps.push_back(
        {std::move(kernel), {from}, {to}, std::make_shared<OpOf<Copy>>(Copy{}), origin, {spec}, {spec}});
    note_uses(schedule_.steps.size() - 1);
    return to;
  }

  size_t claim(size_t value) {
    if (blocks_[value].producer == Schedule::never || blocks_[value].is_claimed) value = add_copy(value);
    blocks_[value].is_claimed = true;
    return value;
  }

  /// Whether the step may write `output` over `input`.
  bool can_overwrite(size_t index, size_t input, size_t output) const {
    const Schedule::Step& step = schedule_.steps[index];
    if (blocks_[input].last_step != index || schedule_.values[input].bytes != schedule_.values[output].bytes)
      return false;
    if (std::ranges::count(step.inputs, input) != 1) return false;
    return std::ranges::any_of(step.kernel.in_place, [&](const Kernel::InPlace& pair) {
      return step.inputs.at(pair.input) == input && step.outputs.at(pair.output) == output;
    });
  }

  /// The producer writes straight into the input's memory if nothing needs the old value by then.
  void store(size_t value, size_t input) {
    const size_t producer = blocks_[value].producer;
    const bool is_free =
        !blocks_[input].is_read || blocks_[input].last_step < producer || can_overwrite(producer, input, value);
    const size_t stored = is_free ? value : add_copy(value);
    blocks_[stored].place = blocks_[input].place;
  }

  void lay_out(size_t index, ArenaAllocator& arena) {
    Schedule::Step& step = schedule_.steps[index];
    for (const size_t output : step.outputs) {
      if (blocks_[output].place) continue;
      const auto reusable = std::ranges::find_if(
          step.inputs, [&](size_t input) { return blocks_[input].holds_arena && can_overwrite(index, input, output); });
      if (reusable != step.inputs.end()) blocks_[*reusable].holds_arena = false;
      blocks_[output].place = reusable != step.inputs.end()
                                  ? blocks_[*reusable].place
                                  : Plan::Place{0, arena.allocate(schedule_.values[output].bytes)};
      blocks_[output].holds_arena = true;
    }
    size_t scratch_offset = 0;
    if (step.kernel.scratch_bytes > 0) {
      scratch_offset = arena.allocate(step.kernel.scratch_bytes);
      arena.release(scratch_offset, step.kernel.scratch_bytes);
    }
    plan_.steps.push_back({std::move(step.kernel), plan_.places.size(), step.inputs.size(), scratch_offset, step.op,
                           step.origin, std::move(step.input_specs), std::move(step.output_specs)});
    for (const auto* values : {&step.inputs, &step.outputs}) {
      for (const size_t value : *values) {
        Block& block = blocks_[value];
        plan_.places.push_back(*block.place);
        if (block.last_step == index && std::exchange(block.holds_arena, false))
          arena.release(block.place->offset, schedule_.values[value].bytes);
      }
    }
  }

  size_t input_count_, result_count_;
  Schedule schedule_;
  /// One for each of the schedule's values, of which the graph's inputs are the first.
  std::vector<Block> blocks_;
  std::unordered_map<const TensorState*, size_t> values_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Graph& graph, const std::vector<size_t>& stores, const std::string& backend,
               const PlanOptions& options) {
  // A plan has an arena of its own, beside which the spares would only raise the peak.
  release_spare_buffers();
  return Planner(graph, stores, backend, options).finish();
}

}  // namespace lamina::detail
