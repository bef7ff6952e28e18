#pragma once

// Ranks that answer each other's requests, for remote runners and executors.

#include <lamina/graph/config.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>

namespace lamina::detail {

/// A longer time-out would overflow the clock.
inline constexpr std::chrono::milliseconds longest_wait = std::chrono::years(10);

/// Lets an error that is thrown on one rank be thrown again on another, in the same class.
struct ErrorClass {
  bool (*holds)(const std::exception& error);
  void (*raise)(const std::string& cause, const Location& where);

  template <class Class>
  static ErrorClass of() {
    return {[](const std::exception& error) { return dynamic_cast<const Class*>(&error) != nullptr; },
            [](const std::string& cause, [[maybe_unused]] const Location& where) {
              if constexpr (std::derived_from<Class, Error>) {
                throw Class(cause, where);
              } else if constexpr (std::constructible_from<Class, std::string>) {
                throw Class(cause);
              } else {
                throw Class();
              }
            }};
  }
};

/// Each request has a thread of its own, so it may wait, and a later one may overtake it. Texts may hold any bytes.
using Service = std::function<Config(int caller, const Config& request)>;

struct Serving {
  std::map<std::string, Service> services;
  /// The error classes that can cross ranks, beside those of error.h and the standard library. All ranks list the same.
  std::vector<ErrorClass> errors;
  /// How long a rank may be silent before it counts as lost.
  std::chrono::milliseconds timeout;
};

/// A `together` in which each rank runs its `work`, and answers requests, a runner's too, until all have done so.
void serve_requests(Serving serving, const std::function<void()>& work);

class Server;

/// A handle to an answer that is under way. A rank that fails, ends or falls silent answers with an error.
class Reply {
 public:
  using Clock = std::chrono::steady_clock;

  /// Waits, and throws what the service threw. If this thread's call is cancelled, so is the service's.
  const Config& get() const;
  /// Whether the answer has come.
  bool wait_until(Clock::time_point deadline) const;
  void wait() const;

  struct State;

 private:
  friend class Connection;
  Reply(std::shared_ptr<Server> server, std::shared_ptr<State> state)
      : server_(std::move(server)), state_(std::move(state)) {}

  std::shared_ptr<Server> server_;
  std::shared_ptr<State> state_;
};

enum class Load : uint8_t {
  light,
  /// It keeps a core busy and takes working memory, so a rank runs only about as many at once as it has threads.
  heavy,
};

/// The way to one rank, which may be this one, for as long as the present `serve_requests` lasts. Any thread may use
/// it.
class Connection {
 public:
  /// Throws NotFoundError if there is no such rank, or the ranks do not serve.
  explicit Connection(int rank);

  int rank() const { return rank_; }
  /// Tells the calls of `serve_requests` apart.
  uint64_t session() const;

  Reply ask(const std::string& service, Config request, Load load = Load::light) const;
  /// Sends a request that gets no answer. It does nothing once the rank is gone.
  void tell(const std::string& service, Config request) const;

 private:
  std::shared_ptr<Server> server_;
  int rank_;
};

}  // namespace lamina::detail
