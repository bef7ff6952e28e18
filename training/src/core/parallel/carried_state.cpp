#include "core/parallel/carried_state.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/base/numbered_arrays.h"
#include "core/parallel/strategy.h"

namespace lamina::detail {
namespace {

std::string key_of(size_t rank) { return format_text("run/ranks/{}", rank); }

}  // namespace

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

void gather_carried_state(const std::vector<Layer>& layers, io::ModelFile& checkpoint) {
  const Variables state = is_data_parallel() ? carried_state_of(layers) : Variables();
  if (state.empty()) return;
  const Tensors own(state.begin(), state.end());
  const std::vector<std::string> all = from_all_ranks(encoded(own));
  for (size_t rank = 1; rank < all.size(); ++rank) add_numbered(checkpoint, key_of(rank), decoded_tensors(all[rank]));
}

void add_own_carried_state(const std::vector<Layer>& layers, const io::ModelFile& checkpoint,
                           Restoration& restoration) {
  const Tensors saved = numbered_in(checkpoint, key_of(current_ranks().own));
  if (!saved.empty()) restoration.add(carried_state_of(layers), saved, "the carried state");
}

}  // namespace lamina::detail
