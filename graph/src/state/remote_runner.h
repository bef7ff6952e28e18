#pragma once

// A serving rank as the target of runners and of `reset`.

#include <lamina/graph/detail/requests.h>

#include "function/body.h"

namespace lamina::detail {

inline constexpr auto runner_service = "runner";
/// The target's side.
Service make_runner_service();

/// The caller's side of a runner that the target keeps.
class RemoteRunner {
 public:
  explicit RemoteRunner(Connection target);
  ~RemoteRunner();
  RemoteRunner(const RemoteRunner&) = delete;
  RemoteRunner& operator=(const RemoteRunner&) = delete;

  /// As `call_function`.
  Tensors call(const BodyPtr& body, const Tensors& arguments) const;
  bool is_open() const;

  /// Sends this thread's next call of a compiled function to `runner`; null takes that back.
  static void divert_next_call(const RemoteRunner* runner);
  /// Usually null. It is asked before tracing, which may call other functions.
  static const RemoteRunner* take_for_call();

 private:
  Connection target_;
  int64_t id_;
};

/// False if calls still run at the end of `timeout`. Throws DeadlineExceededError if the rank does not answer.
bool reset_remotely(const Connection& target, const std::vector<std::string>& containers,
                    std::chrono::milliseconds timeout);

}  // namespace lamina::detail
