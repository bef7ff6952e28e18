#include <algorithm>
#include <deque>
#include <unordered_map>

#include "compiler/arena_allocator.h"
#include "compiler/fallbacks.h"
#include "compiler/kernel_registry.h"
#include "compiler/plan.h"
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

constexpr size_t never = SIZE_MAX;

/// The memory of one value, and of its reshapes.
struct Block {
  Spec spec;
  size_t bytes = spec.bytes();
  size_t producer = never;
  /// The last step that touches it.
  size_t last_step = 0;
  bool is_read = false;
  /// Where the block lies. It is set from the start for inputs, results and constants.
  std::optional<Plan::Place> place = {};
  /// Whether the block is an output of the graph.
  bool is_claimed = false;
  bool holds_arena = false;
};

struct Step {
  Kernel kernel;
  std::vector<Block*> inputs, outputs;
  OpPtr op;
  OriginPtr origin;
  Specs input_specs, output_specs;
};

class Planner {
 public:
  Planner(const Graph& graph, const std::vector<size_t>& stores, const std::string& backend)
      : input_count_(graph.inputs.size()), result_count_(graph.outputs.size() - stores.size()) {
    plan_.accelerator = accelerator_of(backend);
    for (size_t i = 0; i < input_count_; ++i) new_block(graph.inputs[i])->place = {1 + i, 0};
    for (const Node& node : graph.nodes) add_node(node, backend);

    // Every output gets a block of its own before any input is overwritten.
    std::vector<Block*> outputs;
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      Block* block = block_of(graph.outputs[i]);
      const bool is_unchanged = i >= result_count_ && block == block_of(graph.inputs[stores[i - result_count_]]);
      if (is_unchanged) block->is_read = true;
      outputs.push_back(is_unchanged ? nullptr : claim(block));
    }
    for (size_t i = 0; i < result_count_; ++i) {
      outputs[i]->place = {1 + input_count_ + i, 0};
      plan_.results.push_back(graph.outputs[i].spec());
    }
    for (size_t i = 0; i < stores.size(); ++i) {
      if (outputs[result_count_ + i] != nullptr) store(outputs[result_count_ + i], block_of(graph.inputs[stores[i]]));
    }
  }

  Plan finish() && {
    for (size_t i = 0; i < input_count_; ++i) plan_.reads_input.push_back(blocks_[i].is_read);
    ArenaAllocator arena;
    for (size_t index = 0; index < steps_.size(); ++index) lay_out(index, arena);
    plan_.serial = next_serial();
    plan_.table_offset = arena.size();
    const size_t base_count = 1 + input_count_ + result_count_ + plan_.constants.size();
    plan_.arena_bytes = arena.size() + (plan_.places.size() + base_count) * sizeof(void*);
    return std::move(plan_);
  }

 private:
  Block* new_block(const Tensor& value) {
    return blocks_by_value_[value.identity()] = &blocks_.emplace_back(Block{.spec = value.spec()});
  }

  Block* block_of(const Tensor& value) {
    if (const auto found = blocks_by_value_.find(value.identity()); found != blocks_by_value_.end())
      return found->second;
    Block* block = new_block(value);
    block->place = {1 + input_count_ + result_count_ + plan_.constants.size(), 0};
    Accelerator* const device = plan_.accelerator;
    plan_.constants.push_back(device != nullptr ? device->uploaded(bytes_of(value), block->bytes) : buffer_of(value));
    return block;
  }

  void add_step(Step step) {
    for (Block* input : step.inputs) {
      input->last_step = steps_.size();
      input->is_read = true;
    }
    for (Block* output : step.outputs) output->producer = output->last_step = steps_.size();
    steps_.push_back(std::move(step));
  }

  void add_node(const Node& node, const std::string& backend) {
    if (prim::is_alias(*node.op)) {
      Block* block = block_of(node.inputs[0]);
      blocks_by_value_[node.outputs[0].identity()] = block;
      return;
    }
    const Specs inputs = specs_of(node.inputs), outputs = specs_of(node.outputs);
    const KernelRequest request{*node.op, inputs, outputs, backend, node.inputs};
    std::optional<Kernel> kernel =
        does_nothing(*node.op, outputs) ? Kernel{[](const KernelArgs&) {}} : plan_kernel(request);
    if (!kernel) {
      FallbackKernel fallback = plan_fallback_kernel(request);
      FallbackLog::note({std::string(node.op->name()), backend, fallback.backend, inputs, node.origin});
      kernel = std::move(fallback.kernel);
    }
    Step step{std::move(*kernel), {}, {}, node.op, node.origin, inputs, outputs};
    for (const Tensor& input : node.inputs) step.inputs.push_back(block_of(input));
    for (const Tensor& output : node.outputs) step.outputs.push_back(new_block(output));
    add_step(std::move(step));
  }

  Block* add_copy(Block* from) {
    Block* to = &blocks_.emplace_back(Block{.spec = from->spec});
    Kernel kernel{[memory = BackendMemory(plan_.accelerator), bytes = from->bytes](const KernelArgs& args) {
      memory.copy(args.outputs[0], args.inputs[0], bytes);
    }};
    const OriginPtr origin = from->producer != never ? steps_[from->producer].origin : nullptr;
    add_step({std::move(kernel), {from}, {to}, std::make_shared<OpOf<Copy>>(Copy{}), origin, {to->spec}, {to->spec}});
    return to;
  }

  Block* claim(Block* block) {
    if (block->producer == never || block->is_claimed) block = add_copy(block);
    block->is_claimed = true;
    return block;
  }

  /// Whether the step may write `output` over `input`.
  bool can_overwrite(size_t index, const Block* input, const Block* output) const {
    const Step& step = steps_[index];
    if (input->last_step != index || input->bytes != output->bytes) return false;
    if (std::count(step.inputs.begin(), step.inputs.end(), input) != 1) return false;
    return std::any_of(step.kernel.in_place.begin(), step.kernel.in_place.end(), [&](const Kernel::InPlace& pair) {
      return step.inputs.at(pair.input) == input && step.outputs.at(pair.output) == output;
    });
  }

  /// The producer writes straight into the input's memory if nothing needs the old value by then.
  void store(Block* value, const Block* input) {
    const bool is_free =
        !input->is_read || input->last_step < value->producer || can_overwrite(value->producer, input, value);
    (is_free ? value : add_copy(value))->place = input->place;
  }

  void lay_out(size_t index, ArenaAllocator& arena) {
    Step& step = steps_[index];
    for (Block* output : step.outputs) {
      if (output->place) continue;
      const auto reusable = std::find_if(step.inputs.begin(), step.inputs.end(), [&](const Block* input) {
        return input->holds_arena && can_overwrite(index, input, output);
      });
      if (reusable != step.inputs.end()) (*reusable)->holds_arena = false;
      output->place =
          reusable != step.inputs.end() ? (*reusable)->place : Plan::Place{0, arena.allocate(output->bytes)};
      output->holds_arena = true;
    }
    size_t scratch_offset = 0;
    if (step.kernel.scratch_bytes > 0) {
      scratch_offset = arena.allocate(step.kernel.scratch_bytes);
      arena.release(scratch_offset, step.kernel.scratch_bytes);
    }
    plan_.steps.push_back({std::move(step.kernel), plan_.places.size(), step.inputs.size(), scratch_offset, step.op,
                           step.origin, std::move(step.input_specs), std::move(step.output_specs)});
    for (const auto* blocks : {&step.inputs, &step.outputs}) {
      for (Block* block : *blocks) {
        plan_.places.push_back(*block->place);
        if (block->last_step == index && std::exchange(block->holds_arena, false))
          arena.release(block->place->offset, block->bytes);
      }
    }
  }

  size_t input_count_, result_count_;
  std::deque<Block> blocks_;
  std::unordered_map<const TensorState*, Block*> blocks_by_value_;
  std::vector<Step> steps_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Graph& graph, const std::vector<size_t>& stores, const std::string& backend) {
  return Planner(graph, stores, backend).finish();
}

}  // namespace lamina::detail
