#pragma once

// The time and the memory that one request to the server may take.

#include <lamina/graph/error.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

namespace lamina::detail {

enum class HttpStatus : uint16_t {
  ok = 200,
  bad_request = 400,
  not_found = 404,
  timeout = 408,
  too_large = 413,
  unsupported_media = 415,
  headers_too_large = 431,
  internal_error = 500,
  unavailable = 503,
};

/// Ends a request with this status. An InputError ends it with 400.
class StatusError : public Error {
 public:
  StatusError(HttpStatus code, std::string cause) : Error(std::move(cause)), status(code) {}

  HttpStatus status;
};

template <class... Values>
[[noreturn]] void refuse_with(HttpStatus status, std::string_view pattern, const Values&... values) {
  throw StatusError(status, format_text(pattern, values...));
}

using ServerClock = std::chrono::steady_clock;
ServerClock::time_point seconds_from_now(double seconds);

inline constexpr double bytes_per_mib = 1 << 20;

/// What all requests of a server share. Its limits are in bytes, and count bodies, inputs and answers.
struct RequestMemory {
  explicit RequestMemory(int64_t largest_body);

  int64_t most_for_each, most_for_all;
  std::atomic<int64_t> used = 0;
};

/// One request's share. Its time runs from now, and its memory goes back when it ends.
class Allowance {
 public:
  Allowance(RequestMemory& memory, double seconds, int64_t most_rows)
      : memory_(memory), seconds_(seconds), deadline_(seconds_from_now(seconds)), most_rows_(most_rows) {}
  ~Allowance() { memory_.used -= bytes_; }
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;

  /// Call it before allocating. It gives 413 past the request's own limit, and 503 past that of all requests.
  void take_bytes(double bytes, std::string_view what);
  void take_rows(int64_t rows);
  int64_t most_bytes() const { return memory_.most_for_each; }

  double seconds() const { return seconds_; }
  ServerClock::time_point deadline() const { return deadline_; }
  [[noreturn]] void time_out(std::string_view what) const;
  void check_time() const;

 private:
  RequestMemory& memory_;
  double seconds_;
  ServerClock::time_point deadline_;
  int64_t most_rows_, rows_ = 0, bytes_ = 0;
};

/// Lets only some requests at a time into a step that takes much memory. The std::counting_semaphore of g++ 12 can miss
/// a release.
class Turnstile {
 public:
  explicit Turnstile(int places) : free_places_(places) {}

  /// Waits for a free place until the request's time is up, and keeps it while `step` runs.
  void pass(const Allowance& allowance, const std::function<void()>& step);

 private:
  std::mutex mutex_;
  std::condition_variable has_place_;
  int free_places_;
};

}  // namespace lamina::detail
