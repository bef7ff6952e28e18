#pragma once

#include "core/datasets/dataset_state.h"

namespace lamina::detail {

/// A dataset whose batches go through `change` after they are read. Its identity gets the entry `name`, so that a
/// resumed run notices another `value`.
inline Dataset extended(const Dataset& dataset, const char* name, const Config& value,
                        std::function<void(const RowRequest& request, Data& batch)> change) {
  DatasetState state = dataset.state();
  state.read = [read = std::move(state.read), change = std::move(change)](const RowRequest& request, Data& batch) {
    // A reader may write into the tensors that it finds.
    batch = {};
    read(request, batch);
    change(request, batch);
  };
  state.identity = [identity = std::move(state.identity), name, value] {
    Config all = identity();
    all.set(name, value);
    return all;
  };
  state.arrays.reset();
  state.names.reset();
  return Dataset(std::move(state));
}

}  // namespace lamina::detail
