#pragma once

// The pretended GPU: its memory, and streams whose work runs as late as CUDA allows.

#include <cuda.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "controls.h"

namespace lamina::gpu_double {

Options& options();
Counts& counts();

/// What a real GPU refuses, or answers with wrong numbers.
struct Misuse : std::runtime_error {
  using std::runtime_error::runtime_error;
};
void expect(bool holds, const char* rule);
void report(const Misuse& misuse);

std::recursive_mutex& machine_mutex();

/// Runs the body of an exported function. A misuse is printed, and gives `failure`.
template <class Status, class Body>
Status guarded(Status failure, const Body& body) {
  const std::lock_guard lock(machine_mutex());
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status{};
    } else {
      return body();
    }
  } catch (const Misuse& misuse) {
    report(misuse);
    return failure;
  }
}

/// A function of one of NVIDIA's own libraries, found by the system's search.
void* real_function(const char* library, const char* name);
#define LAMINA_REAL(library, function) \
  reinterpret_cast<decltype(&::function)>(::lamina::gpu_double::real_function(library, #function))

/// Calls into NVIDIA's libraries, which leak where they find no GPU.
template <class Call>
auto forgiving_leaks(const Call& call) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler unchecked;
#endif
  return call();
}

/// That of this thread's context.
CUdevice current_device();

/// Set in device addresses, so that the host crashes if it follows one.
constexpr uint64_t device_tag = uint64_t{1} << 62;

/// Full of NaN.
CUdeviceptr allocate(size_t bytes);
void release(CUdeviceptr address);
size_t size_of_allocation(CUdeviceptr address);
/// Where the host finds these bytes, which must lie in one allocation.
std::byte* reach(CUdeviceptr address, size_t bytes);
inline std::byte* reach(const void* address, size_t bytes) {
  return reach(reinterpret_cast<CUdeviceptr>(address), bytes);
}

void* allocate_pinned(size_t bytes);
void release_pinned(void* memory);
bool is_pinned(uint64_t address, size_t bytes);

struct Work {
  std::string name;
  std::function<void()> run;
  /// Another process may wait for it while this host waits for that process, so it runs as soon as it is queued.
  bool is_urgent = false;
};

class Stream {
 public:
  static Stream& of(CUstream handle);
  static CUstream create();
  static void finish_all();
  /// Refuses `call` if this thread is capturing.
  static void forbid_in_capture(const char* call);

  void add(Work work);
  /// As `add`, and counted unless it is captured.
  void launch(int64_t& count, Work work);
  uint64_t added() const { return started_ + queue_.size(); }
  void run_until(uint64_t count);
  void finish() { run_until(added()); }

  bool is_capturing() const { return captured_.has_value(); }
  void begin_capture();
  /// Nothing if a forbidden call has spoiled it, or if a stream that it has drawn in has not joined it again.
  std::optional<std::vector<Work>> end_capture();

  /// What an event holds.
  struct Mark {
    Stream* stream = nullptr;
    uint64_t count = 0;
    /// 0 outside a capture.
    uint64_t capture = 0;

    void reach() const;
    bool is_reached() const { return stream != nullptr && stream->started_ >= count; }
  };
  Mark mark();
  void wait_for(const Mark& mark);

 private:
  std::deque<Work> queue_;
  uint64_t started_ = 0;
  std::optional<std::vector<Work>> captured_;
  /// Of a stream that was drawn in, so much of `captured_` has gone into the first stream's.
  size_t joined_ = 0;
  bool is_spoiled_ = false;
};

void run(const Work& work);

}  // namespace lamina::gpu_double
