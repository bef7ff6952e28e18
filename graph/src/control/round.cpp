#include "control/round.h"

#include <cstring>
#include <numeric>

#include "compiler/compile.h"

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

Round::Pointers Round::pointers(std::byte* scratch) const {
  void** const table = reinterpret_cast<void**>(scratch);
  return {{table, input_count_}, {table + input_count_, plan_.results.size()}};
}

void Round::run(std::byte* scratch) const {
  const Pointers values = pointers(scratch);
  plan_.run(values.inputs, values.results, scratch + table_bytes_);
}

std::vector<size_t> bytes_of_each(const Specs& specs) {
  std::vector<size_t> bytes;
  bytes.reserve(specs.size());
  for (const Spec& spec : specs) bytes.push_back(spec.bytes());
  return bytes;
}

void take_over(void* to, const void* from, size_t bytes) {
  if (to != from) std::memcpy(to, from, bytes);
}

}  // namespace lamina::detail
