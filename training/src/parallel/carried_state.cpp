#include "parallel/carried_state.h"

#include <lamina/graph/detail/team.h>
#include <lamina/layers/detail/inspect.h>

#include <algorithm>

#include "parallel/strategy.h"

namespace lamina::detail {
namespace {

Variables carried_state_of(const std::vector<Layer>& layers) {
  Variables state;
  for (const Layer& root : layers) {
    for (const LayerVariables& each : variables_by_path(root)) {
      std::ranges::copy_if(each.unsaved, std::back_inserter(state),
                           [](const Variable& variable) { return variable.role() == Role::carried_state; });
    }
  }
  return state;
}

std::string key_of(size_t rank, size_t variable) { return format_text("run/ranks/{}/{}", rank, variable); }

}  // namespace

void gather_carried_state(const std::vector<Layer>& layers, io::ModelFile& checkpoint) {
  const Variables state = is_data_parallel() ? carried_state_of(layers) : Variables();
  if (state.empty()) return;
  const Tensors own(state.begin(), state.end());
  const std::vector<std::string> all = from_all_ranks(packed(own));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    const Tensors values = unpacked(all[rank], specs_of(own));
    for (size_t i = 0; i < values.size(); ++i) checkpoint.extra_arrays[key_of(rank, i)] = values[i];
  }
}

void add_own_carried_state(const std::vector<Layer>& layers, const io::ModelFile& checkpoint,
                           Restoration& restoration) {
  const Variables state = carried_state_of(layers);
  for (size_t i = 0; i < state.size(); ++i) {
    const auto saved = checkpoint.extra_arrays.find(key_of(current_ranks().own, i));
    if (saved != checkpoint.extra_arrays.end()) restoration.add({state[i]}, {saved->second}, "the carried state");
  }
}

}  // namespace lamina::detail
