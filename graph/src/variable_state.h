#pragma once

#include <lamina/graph/detail/storage.h>
#include <lamina/graph/detail/trace.h>
#include <lamina/graph/variable.h>

#include <mutex>

namespace lamina::detail {

struct VariableState {
  Spec spec;
  VariableOptions options;
  /// Compiled functions lock their variables in this order.
  uint64_t id = 0;
  TracedFlag frozen{false};

  /// Guards `buffer`. A compiled function holds it for its whole run if it writes, so that no update is lost.
  std::recursive_mutex mutex;
  /// Shared with snapshots: it is written in place only while nothing else holds it.
  Buffer buffer;
};

Tensor load_variable(const Variable& variable);
void store_variable(const Variable& variable, const Tensor& value);

}  // namespace lamina::detail
