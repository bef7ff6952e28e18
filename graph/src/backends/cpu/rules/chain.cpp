#include "backends/cpu/rules/chain.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <unordered_map>

#include "backends/cpu/simd/elementwise.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"

namespace lamina::cpu {
namespace {

using detail::GraphEditor;
using detail::Node;

/// Smaller arrays stay in L1 anyway.
constexpr int64_t min_elements = 1024;
constexpr size_t max_steps = 32, max_repeated_steps = 4;

DType float_type(const Specs& inputs) {
  const auto found =
      std::find_if(inputs.begin(), inputs.end(), [](const Spec& spec) { return is_floating(spec.dtype); });
  return found != inputs.end() ? found->dtype : DType::float32;
}

int64_t elements_of(const Tensor& value) { return value.shape().elements(); }

bool can_join(const Node& node) {
  if (node.op->as<Chain>() != nullptr) return true;
  const auto has_place = [](const Tensor& value) {
    return value.dtype() == DType::float32 || value.dtype() == DType::boolean;
  };
  if (node.outputs.size() != 1 || !has_place(node.outputs[0])) return false;
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), has_place)) return false;
  if (node.op->as<prim::Cast>() != nullptr)
    return node.inputs[0].dtype() == DType::boolean && node.outputs[0].dtype() == DType::float32;
  return node.op->as<prim::BroadcastTo>() != nullptr || vector_function(node.op->name()).run != nullptr;
}

size_t steps_of(const Node& node) {
  const auto* chain = node.op->as<Chain>();
  return chain != nullptr ? chain->ops.size() : 1;
}

/// The nodes that become one chain. It grows from its last node towards the inputs.
class Group {
 public:
  Group(const GraphEditor& editor, const Node& last) : editor_(editor), nodes_{&last}, steps_(steps_of(last)) {
    for (size_t size = 0; size != nodes_.size();) {
      size = nodes_.size();
      for (const Tensor& input : inputs()) try_to_take(input);
    }
  }

  size_t size() const { return nodes_.size(); }

  /// Records the group as one Chain. Gives an undefined tensor if the group has nothing but broadcasts.
  Tensor record_chain() {
    const Tensors arguments = inputs();
    const Tensor& result = nodes_[0]->outputs[0];
    chain_ = {.shape = result.shape(), .gives_bool = result.dtype() == DType::boolean};
    for (const Tensor& input : arguments) numbers_.emplace(input.identity(), next_number_++);
    number_of(result);
    return chain_.ops.empty() ? Tensor() : Tensor(record(chain_, arguments));
  }

 private:
  bool has(const Node* node) const { return std::find(nodes_.begin(), nodes_.end(), node) != nodes_.end(); }

  Tensors inputs() const {
    Tensors found;
    for (const Node* node : nodes_) {
      for (const Tensor& input : node->inputs) {
        const auto is_input = [&](const Tensor& known) { return known.identity() == input.identity(); };
        if (!has(editor_.producer(input)) && std::none_of(found.begin(), found.end(), is_input)) found.push_back(input);
      }
    }
    return found;
  }

  /// Whether computing it in each of its readers costs less than storing it: it is cheap and reads one large array.
  static bool is_worth_repeating(const Node& node) {
    const auto is_large = [&](const Tensor& input) { return elements_of(input) == elements_of(node.outputs[0]); };
    const auto is_cheap = [](std::string_view op) { return vector_function(op).cycles <= cheap_vector_cycles; };
    if (std::count_if(node.inputs.begin(), node.inputs.end(), is_large) > 1) return false;
    const auto* chain = node.op->as<Chain>();
    if (chain == nullptr) return is_cheap(node.op->name());
    return chain->ops.size() <= max_repeated_steps && std::all_of(chain->ops.begin(), chain->ops.end(), is_cheap);
  }

  void try_to_take(const Tensor& value) {
    const Node* node = editor_.producer(value);
    if (node == nullptr || !can_join(*node) || elements_of(value) != elements_of(nodes_[0]->outputs[0])) return;
    if (steps_ + steps_of(*node) > max_steps || inputs().size() + node->inputs.size() - 1 > Chain::max_inputs) return;
    const std::vector<const Node*> readers = editor_.readers(value);
    if (readers.size() != editor_.use_count(value)) return;
    const bool repeats = is_worth_repeating(*node);
    const auto can_do_without = [&](const Node* reader) { return has(reader) || (repeats && can_join(*reader)); };
    if (!std::all_of(readers.begin(), readers.end(), can_do_without)) return;
    nodes_.push_back(node);
    steps_ += steps_of(*node);
  }

  /// A step that the chain has already is not added again.
  int64_t add_step(std::string_view op, Ints operands) {
    operands.resize(Chain::max_operands, -1);
    const int64_t first_number = next_number_ - std::ssize(chain_.ops);
    for (int64_t step = 0; step < std::ssize(chain_.ops); ++step) {
      const auto known = chain_.operands.begin() + step * std::ssize(operands);
      if (chain_.ops[step] == op && std::equal(operands.begin(), operands.end(), known)) return first_number + step;
    }
    chain_.ops.emplace_back(op);
    chain_.operands.insert(chain_.operands.end(), operands.begin(), operands.end());
    return next_number_++;
  }

  int64_t number_of(const Tensor& value) {
    if (const auto found = numbers_.find(value.identity()); found != numbers_.end()) return found->second;
    const Node& node = *editor_.producer(value);
    Ints numbers;
    for (const Tensor& input : node.inputs) numbers.push_back(number_of(input));
    if (const auto* inner = node.op->as<Chain>()) {
      for (size_t step = 0; step < inner->ops.size(); ++step) {
        Ints operands = inner->operands_of(step);
        for (int64_t& operand : operands) operand = numbers[operand];
        numbers.push_back(add_step(inner->ops[step], operands));
      }
    } else if (node.op->as<prim::BroadcastTo>() == nullptr) {
      numbers.push_back(add_step(node.op->name(), numbers));
    }
    return numbers_[value.identity()] = numbers.back();
  }

  const GraphEditor& editor_;
  std::vector<const Node*> nodes_;
  size_t steps_;
  Chain chain_;
  std::unordered_map<const detail::TensorState*, int64_t> numbers_;
  int64_t next_number_ = 0;
};

}  // namespace

Ints Chain::operands_of(size_t step) const {
  Ints found;
  for (size_t i = step * max_operands; i < (step + 1) * max_operands && operands[i] >= 0; ++i)
    found.push_back(operands[i]);
  return found;
}

Spec Chain::infer(const Specs& inputs) const { return {shape, gives_bool ? DType::boolean : float_type(inputs)}; }

Tensors Chain::decompose(const Tensors& inputs) const {
  Tensors values = inputs;
  for (size_t step = 0; step < ops.size(); ++step) {
    Tensors arguments;
    for (const int64_t number : operands_of(step)) arguments.push_back(values[number]);
    values.push_back(ops[step] == prim::Cast::name ? ops::cast(arguments[0], float_type(specs_of(inputs)))
                                                   : Tensor(record_op(op_registry().make(ops[step]), arguments)));
  }
  return {ops::broadcast_to(values.back(), shape)};
}

void fuse_elementwise(GraphEditor& editor, const Node& node) {
  if (!can_join(node) || elements_of(node.outputs[0]) < min_elements) return;
  Group group(editor, node);
  // The chain's `where` is the vectorized one.
  if (group.size() == 1 && node.op->as<prim::Where>() == nullptr) return;
  if (const Tensor chain = group.record_chain(); chain.defined()) editor.replace(node.outputs[0], chain);
}

}  // namespace lamina::cpu
