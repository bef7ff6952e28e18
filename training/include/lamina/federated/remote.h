#pragma once

// Executors in other processes of the same mpirun.

#include <lamina/federated/executor.h>

#include <chrono>

namespace lamina::federated {

struct ServeOptions {
  /// A rank that gives no sign of life for so long counts as dead. A long computation is no silence.
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
};

/// All ranks call it. Each runs its `work`, if it has any, and serves `executors` by their names until the work of all
/// ranks has returned. So long, the rank is also the target `rank_target(rank)` of runners and of `reset`.
/// If the work throws on one rank, or a process ends, it throws on all.
void serve(const std::map<std::string, Executor>& executors, const std::function<void()>& work = {},
           const ServeOptions& options = {});

/// Forwards to the executor that `rank`, which may be this one, serves as `name`. Make it inside `serve`: it and its
/// values end with that call.
Executor remote_executor(int rank, std::string name);

}  // namespace lamina::federated
