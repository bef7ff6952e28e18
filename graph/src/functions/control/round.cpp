#include "functions/control/round.h"

#include <numeric>

#include "compiler/lower.h"

namespace lamina::detail {

Round::Round(const Graph& graph, const Specs& inputs, size_t carry_count, const std::string& backend)
    : input_count_(inputs.size()) {
  Graph lowered = lower(graph, inputs, backend);
  Tensors& outputs = lowered.outputs;
  std::rotate(outputs.begin(), outputs.begin() + static_cast<std::ptrdiff_t>(carry_count), outputs.end());
  std::vector<size_t> stores(carry_count);
  std::iota(stores.begin(), stores.end(), 0);
  plan_ = make_plan(lowered, stores, backend);
  table_bytes_ = aligned((input_count_ + plan_.results.size()) * sizeof(void*));
}

Round::Frame::Frame(const Round& round, std::byte* scratch) : round_(round), arena_(scratch + round.table_bytes_) {
  const size_t result_count = round.plan_.results.size();
  if (round.plan_.accelerator != nullptr) table_.resize(round.input_count_ + result_count);
  void** const table = round.plan_.accelerator != nullptr ? table_.data() : reinterpret_cast<void**>(scratch);
  inputs = {table, round.input_count_};
  results = {table + round.input_count_, result_count};
}

std::vector<size_t> bytes_of_each(const Specs& specs) {
  std::vector<size_t> bytes;
  bytes.reserve(specs.size());
  for (const Spec& spec : specs) bytes.push_back(spec.bytes());
  return bytes;
}

}  // namespace lamina::detail
