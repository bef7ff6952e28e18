#pragma once

// All state lives in named containers on a target, so that it can be freed by name.

#include <lamina/graph/error.h>

#include <chrono>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace lamina {

inline constexpr auto default_container = "default";
/// The target that is this process.
inline constexpr auto local_target = "local";
/// "rank:N", the process of that rank while it is inside `federated::serve`.
std::string rank_target(int rank);

class ConcreteFunction;
template <class Signature>
class Function;

namespace detail {
template <class Callable>
inline constexpr bool is_compiled = std::is_same_v<Callable, ConcreteFunction>;
template <class Signature>
inline constexpr bool is_compiled<Function<Signature>> = true;
}  // namespace detail

/// Where this thread's new state goes, unless its options name a container.
const std::string& current_container();

/// Sets the current container while it lives.
class ContainerScope {
 public:
  explicit ContainerScope(std::string name);
  ~ContainerScope();
  ContainerScope(const ContainerScope&) = delete;
  ContainerScope& operator=(const ContainerScope&) = delete;

 private:
  std::string outer_;
};

/// A handle to a connection to a target, which holds state and runs functions. The state outlives it.
class Runner {
 public:
  /// Throws NotFoundError for an unknown target.
  explicit Runner(const std::string& target = local_target);

  /// Calls `function(arguments…)` on the target. Throws AbortedError if the runner is closed, before the call or during
  /// it. A rank runs only compiled functions. Their shared variables are the rank's, and the others stay the caller's.
  template <class Callable, class... Arguments>
  decltype(auto) run(const Callable& function, const Arguments&... arguments) const {
    const std::shared_ptr<void> call = begin_call(detail::is_compiled<Callable>);
    return function(arguments...);
  }

  /// Ends its calls and refuses new ones. A reset of its target does this too.
  void close() const;
  bool is_open() const;

  struct State;

 private:
  std::shared_ptr<void> begin_call(bool is_compiled) const;

  std::shared_ptr<State> state_;
};

/// Closes all the target's runners, waits for their calls to end, and frees the state in these containers. A container
/// that does not exist is no error. Throws NotFoundError for an unknown target, and DeadlineExceededError, with nothing
/// freed, if calls that use the state go on for longer than `timeout`, or if the target does not answer.
void reset(const std::string& target, const std::vector<std::string>& containers,
           std::chrono::milliseconds timeout = std::chrono::seconds(60));

}  // namespace lamina
