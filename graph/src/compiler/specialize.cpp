#include "compiler/specialize.h"

#include <algorithm>

#include "compiler/eager.h"
#include "ir/host_kernel.h"
#include "ir/replay.h"
#include "ir/storage.h"
#include "ir/trace.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

// A larger constant, such as a broadcast one, would cost more memory traffic than computing it saves.
constexpr size_t most_folded_bytes = 16 << 10;
// Up to this size, constants of equal content are one value, so that their readers can be common subexpressions.
constexpr size_t most_merged_bytes = 16;

class Specializer {
 public:
  Specializer(const KeepsWhole& keeps_whole, Decompose preferred) : keeps_whole_(keeps_whole), preferred_(preferred) {}

  Graph run(const Graph& graph, const Specs& inputs) {
    Replay replay;
    replay.bind(graph.inputs, trace_.add_inputs(inputs));
    Graph result = trace_.finish(emit_all(graph, replay));
    prune(result);
    return result;
  }

 private:
  Tensors emit_all(const Graph& graph, Replay& replay) {
    for (const Node& node : graph.nodes) {
      const OriginScope origin(node.origin);
      replay.bind(node.outputs, emit(replay.dims.resolve(node.op), replay.values(node.inputs)));
    }
    return replay.values(graph.outputs);
  }

  Tensors emit(const OpPtr& op, Tensors inputs) {
    const Specs input_specs = specs_of(inputs);
    Specs outputs = infer(*op, input_specs);
    if (op->as<prim::Reshape>() != nullptr && outputs[0] == input_specs[0]) return inputs;
    if (!keeps_whole_(*op, input_specs, outputs)) {
      if (const std::optional<Graph> parts = decomposed(*op, inputs)) {
        Replay replay;
        return emit_all(*parts, replay);
      }
    }
    if (op->effect() != Effect::pure) return trace_.append(op, std::move(inputs), std::move(outputs));
    if (std::optional<Tensors> constants = folded(*op, inputs, outputs)) return *constants;

    std::string key(op->name());
    for (Tensor& input : inputs) {
      input = merged_constant(input);
      key += '/' + std::to_string(reinterpret_cast<uintptr_t>(input.identity()));
    }
    std::vector<size_t>& candidates = pure_nodes_[key];
    for (const size_t index : candidates) {
      if (op->same_as(*trace_.nodes()[index].op)) return trace_.nodes()[index].outputs;
    }
    candidates.push_back(trace_.nodes().size());
    return trace_.append(op, std::move(inputs), std::move(outputs));
  }

  static Specs infer(const Op& op, const Specs& inputs) {
    try {
      Specs outputs = op.infer(inputs);
      for (const Spec& output : outputs) {
        require(output.shape.known(), "its output's shape, {}, does not follow from the inputs' shapes.", output.shape);
      }
      return outputs;
    } catch (Error& error) {
      add_node_context(error, op, current_origin());
      throw;
    }
  }

  std::optional<Graph> decomposed(const Op& op, const Tensors& inputs) const {
    Trace parts(Trace::Kind::compiler);
    std::optional<Tensors> outputs = preferred_ != nullptr ? preferred_(op, inputs) : std::nullopt;
    if (!outputs) outputs = op.decompose(inputs);
    return outputs ? std::optional(parts.finish(std::move(*outputs))) : std::nullopt;
  }

  static std::optional<Tensors> folded(const Op& op, const Tensors& inputs, const Specs& outputs) {
    if (!std::all_of(inputs.begin(), inputs.end(), std::mem_fn(&Tensor::concrete))) return {};
    const auto is_small = [](const Spec& spec) { return spec.bytes() <= most_folded_bytes; };
    // A loop may never end, and cannot be cancelled here.
    if (host_kernel_of(op) != nullptr) return {};
    if (!prim::is_alias(op) && !std::all_of(outputs.begin(), outputs.end(), is_small)) return {};
    try {
      return run_now(op, inputs, outputs);
    } catch (const InputError&) {
      return {};  // It fails when it runs, if it ever does.
    }
  }

  Tensor merged_constant(const Tensor& value) {
    if (!value.concrete() || value.spec().bytes() > most_merged_bytes) return value;
    std::string content = to_text(value.spec());
    content.append(reinterpret_cast<const char*>(bytes_of(value)), value.spec().bytes());
    return constants_.try_emplace(std::move(content), value).first->second;
  }

  const KeepsWhole& keeps_whole_;
  Decompose preferred_;
  Trace trace_{Trace::Kind::compiler};
  std::unordered_map<std::string, std::vector<size_t>> pure_nodes_;
  std::unordered_map<std::string, Tensor> constants_;
};

}  // namespace

Graph specialize(const Graph& graph, const Specs& inputs, const KeepsWhole& keeps_whole, Decompose preferred) {
  return Specializer(keeps_whole, preferred).run(graph, inputs);
}

}  // namespace lamina::detail
