#pragma once

#include <lamina/graph/container.h>

#include <mutex>
#include <optional>

namespace lamina::detail {

/// A piece of state in a container. Its handles share it, and outlive a reset, which frees only what it holds.
struct Resource {
  virtual ~Resource() = default;
  virtual void release() = 0;

  /// The kind of state: "variable", "queue" or "iterator".
  const char* kind = "";
  std::string name, container;
  /// Grows with each resource. Whoever takes several `writer` locks takes them in this order.
  uint64_t id = 0;
  /// Held for as long as a change takes, which is a compiled function's whole run, so that no update is lost.
  std::recursive_timed_mutex writer;

  /// Names it for an error: "the queue 'q' in the container 'default'".
  std::string description() const;
  [[noreturn]] void throw_not_initialized() const;
};

struct Placement {
  const char* kind;
  std::string name;
  std::optional<std::string> container;
  bool is_shared;
};

/// Puts `fresh` into its container. For a shared one, gives the one of that kind and name instead, if there is one.
std::shared_ptr<Resource> place(std::shared_ptr<Resource> fresh, const Placement& placement);

/// Frees the containers' state, or nothing if some of it is still being written at the deadline.
bool release_containers(const std::vector<std::string>& containers, std::chrono::steady_clock::time_point deadline);

}  // namespace lamina::detail
