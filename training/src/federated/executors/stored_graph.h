#pragma once

#include <lamina/federated/computation.h>
#include <lamina/graph/concrete_function.h>

#include <mutex>

namespace lamina::federated {

/// The graph of a computation, as `ConcreteFunction::config` gives it.
class StoredGraph {
 public:
  explicit StoredGraph(Config config);

  const Config& config() const { return config_; }
  bool has_state() const { return has_state_; }
  /// For the current device, with its variables in the current container. Refuses a graph that is not of this type.
  ConcreteFunction load(const Type& type) const;

 private:
  Config config_;
  bool has_state_;
  /// Without state, one function and its plans serve all executors of a device.
  mutable std::map<std::string, ConcreteFunction> by_device_;
  mutable std::mutex mutex_;
};

Computation graph_computation(Config config, Type type);

}  // namespace lamina::federated
