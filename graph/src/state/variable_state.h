#pragma once

#include <lamina/graph/detail/storage.h>
#include <lamina/graph/detail/trace.h>
#include <lamina/graph/variable.h>

#include "state/resource.h"

namespace lamina::detail {

struct VariableState : Resource {
  Spec spec;
  VariableOptions options;
  /// Empty outside layers.
  std::string path;
  TracedFlag frozen{false};

  /// Guards `buffer`, and is taken after `writer`. A run that writes in place holds it throughout.
  std::recursive_mutex mutex;
  /// Shared with snapshots: it is written in place only while nothing else holds it. Null after a reset.
  Buffer buffer;

  void release() override { store(nullptr); }
  Buffer load();
  void store(Buffer value);
};

}  // namespace lamina::detail
