#pragma once

#include "ir/graph.h"

namespace lamina::cuda {

/// The graph in which work whose result is not needed at once, such as a weight's gradient, runs beside what follows
/// it. The order of the nodes matters from here on.
detail::Graph overlapped(const detail::Graph& graph);

/// While one exists, such work goes to other streams. That pays only in a captured step. Its owner holds a
/// Device::Lock.
class OverlapScope {
 public:
  OverlapScope();
  ~OverlapScope();
  OverlapScope(const OverlapScope&) = delete;
  OverlapScope& operator=(const OverlapScope&) = delete;
};

}  // namespace lamina::cuda
