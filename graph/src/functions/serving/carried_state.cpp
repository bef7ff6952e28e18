#include <sys/mman.h>

#include <cstring>

#include "functions/serving/serving.h"
#include "ir/placeholders.h"
#include "ir/storage.h"

namespace lamina::detail {
namespace {

Tensor untouched_memory(const Spec& spec) {
  Tensor memory = placeholder(spec);
  // A huge page for each head's first step would take all of the cache. It is only advice, so failure is fine.
  madvise(bytes_of(memory), spec.bytes(), MADV_NOHUGEPAGE);
  return memory;
}

void copy_values(const Tensor& to, const Tensor& from) {
  std::memcpy(bytes_of(to), bytes_of(from), from.spec().bytes());
}

}  // namespace

CarriedState::CarriedState(const FrozenGraph& graph) {
  for (size_t i = 0; i < graph.first_state().size(); ++i) {
    const Tensor& first = graph.first_state()[i];
    const Spec& spec = first.spec();
    if (graph.cache_counters()[i] && spec.bytes() > 0) {
      values_.push_back(bytes_of(caches_.emplace_back(untouched_memory(spec))));
    } else {
      kept_.push_back({first, allocate_tensor(spec), allocate_tensor(spec)});
      values_.push_back(bytes_of(kept_.back().now));
    }
  }
  reset();
}

void CarriedState::reset() {
  for (const Kept& kept : kept_) copy_values(kept.now, kept.first);
}

void CarriedState::run(const FrozenGraph::Planned& planned, std::span<void* const> inputs,
                       std::span<void* const> outputs) {
  // The caches need no copy, since a plan writes them after all that can fail.
  for (const Kept& kept : kept_) copy_values(kept.before_run, kept.now);
  try {
    planned.run(inputs, outputs);
  } catch (...) {
    for (const Kept& kept : kept_) copy_values(kept.now, kept.before_run);
    throw;
  }
}

}  // namespace lamina::detail
