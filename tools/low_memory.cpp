#include "low_memory.h"

#include <malloc.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>
#include <string_view>

namespace lamina::program {
namespace {

int low_memory_status = 0;
std::terminate_handler usual_handler = nullptr;

/// Null for another cause.
const char* shortage_behind(const std::exception_ptr& cause) {
  try {
    if (cause) std::rethrow_exception(cause);
  } catch (const std::bad_alloc&) {
    return "lamina: there is not enough memory.\n";
  } catch (const std::exception& error) {
    // oneTBB's workers start each other.
    if (std::string_view(error.what()).starts_with("pthread_create"))
      return "lamina: there is not enough memory to start the threads. Give a lower --threads.\n";
  }
  return nullptr;
}

void on_terminate() {
  const char* message = shortage_behind(std::current_exception());
  if (message == nullptr) return usual_handler();
  // Several threads may come here at once, and the first ends the process.
  static std::mutex only_one;
  only_one.lock();
  std::fputs(message, stderr);
  std::_Exit(low_memory_status);
}

}  // namespace

void prepare_for_low_memory(int status) {
  low_memory_status = status;
  usual_handler = std::set_terminate(on_terminate);
#ifdef M_ARENA_MAX
  // glibc reserves 64 MiB for each thread's heap, so 64 threads would use up a cap of 4 GiB.
  if (rlimit cap = {}; getrlimit(RLIMIT_AS, &cap) == 0 && cap.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 2);
#endif
}

}  // namespace lamina::program
