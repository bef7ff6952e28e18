#include "report/layer_facts.h"

#include <set>

namespace lamina::detail {

std::vector<ListedWrite> listed_writes(const Network& model) {
  std::vector<ListedWrite> writes;
  for (const Update& update : model.writes()) {
    for (const Variable& variable : update.variables) {
      if (variable.role() != Role::rng && variable.role() != Role::metric)
        writes.push_back({update.layer, variable.name(), update.kind});
    }
  }
  return writes;
}

std::vector<int64_t> params_of(const std::vector<CallSummary>& calls) {
  std::set<const VariableState*> counted;
  std::vector<int64_t> counts;
  for (const CallSummary& call : calls) {
    int64_t& count = counts.emplace_back(0);
    for (const Variable& weight : call.layer ? call.layer->weights() : Variables()) {
      if (counted.insert(weight.identity()).second) count += weight.shape().elements();
    }
  }
  return counts;
}

int64_t trainable_params(const Layer& layer) {
  int64_t count = 0;
  for (const Variable& weight : layer.trainable_weights()) count += weight.shape().elements();
  return count;
}

std::string output_shapes(const CallSummary& call) {
  std::vector<Shape> shapes;
  shapes.reserve(call.outputs.size());
  for (const Spec& output : call.outputs) shapes.push_back(output.shape);
  return to_text(shapes);
}

}  // namespace lamina::detail
