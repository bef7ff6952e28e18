#pragma once

// A serving rank as the target of runners and of `reset`.

#include "distributed/requests.h"
#include "functions/call_target.h"

namespace lamina::detail {

inline constexpr auto runner_service = "runner";
/// The service that runs on the target, and answers its remote runners.
Service make_runner_service();

/// The caller's side of a runner that the target keeps.
class RemoteRunner final : public CallTarget {
 public:
  explicit RemoteRunner(Connection target);
  ~RemoteRunner();
  RemoteRunner(const RemoteRunner&) = delete;
  RemoteRunner& operator=(const RemoteRunner&) = delete;

  Tensors call(const BodyPtr& body, const Tensors& arguments) const override;
  bool is_open() const;

 private:
  Connection target_;
  int64_t id_;
};

/// Resets containers on another rank. Gives false if calls still run at the end of `timeout`. Throws
/// DeadlineExceededError if the rank does not answer.
bool reset_remotely(const Connection& target, const std::vector<std::string>& containers,
                    std::chrono::milliseconds timeout);

}  // namespace lamina::detail
