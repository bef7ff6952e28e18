#pragma once

#include <lamina/graph/container.h>
#include <lamina/graph/detail/precision.h>

#include <string>
#include <utility>

namespace lamina::detail {

enum class Replication : uint8_t {
  none,
  /// BatchNormalization normalizes by its rank's rows, and its moving statistics follow the whole batch.
  plain,
  /// Every BatchNormalization is synchronized.
  with_batch_norm,
  /// For the runs of lamina 0.1.0: the moving statistics follow the mean of the ranks' own.
  with_own_statistics,
};

/// This process's part in a data-parallel step.
struct Replica {
  Replication replication = Replication::none;
  int rank = 0;

  bool operator==(const Replica&) const = default;
};

/// A backend, by a name in storage that lasts.
struct DeviceChoice {
  /// Null stands for the device of the process, whichever that is.
  const std::string* chosen = nullptr;

  const std::string& name() const;
  bool operator==(const DeviceChoice& other) const { return name() == other.name(); }
};
void set_process_device(const std::string& lasting_name);

/// All the settings of a thread that change what its code records. A trace serves only an equal context, so a new
/// member needs no other change.
struct Context {
  DeviceChoice device;
  std::string container = default_container;
  /// Matrix products and convolutions round their operands and results to it.
  Precision precision = Precision::full;
  Replica replica;

  bool operator==(const Context&) const = default;
};

Context& thread_context();
/// A copy of the thread's context that keeps its device when the process gets another.
Context captured_context();
/// Names a setting in which two contexts differ, as the reason for a new trace.
const char* change_between(const Context& before, const Context& now);

/// Gives one member of the thread's context a value while it lives.
template <class Value, Value Context::*Member>
class ContextScope {
 public:
  explicit ContextScope(Value value) : outer_(std::exchange(thread_context().*Member, std::move(value))) {}
  ~ContextScope() { thread_context().*Member = std::move(outer_); }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Value outer_;
};
using PrecisionScope = ContextScope<Precision, &Context::precision>;

inline Precision current_precision() { return thread_context().precision; }
inline Replication current_replication() { return thread_context().replica.replication; }
/// Whether the ops that are recorded now are a replica's.
bool is_in_replica();

}  // namespace lamina::detail
