// Preloaded into the lamina program, to make the file system fail as the environment says.

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

namespace {

int fail_with(int code) {
  errno = code;
  return -1;
}

}  // namespace

extern "C" int flock(int descriptor, int operation) {
  return std::getenv("NO_LOCKS") != nullptr ? fail_with(ENOLCK) : syscall(SYS_flock, descriptor, operation);
}

/// Where the disk turns out to be full only now, as on a network file system.
extern "C" int fsync(int descriptor) {
  static std::atomic<long> calls = 0;
  const char* allowed = std::getenv("FULL_AFTER_SYNCS");
  if (allowed != nullptr && calls++ >= std::strtol(allowed, nullptr, 10)) return fail_with(ENOSPC);
  return syscall(SYS_fsync, descriptor);
}
