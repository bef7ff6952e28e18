#include "distributed/stuck_mpirun.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string>

#include "base/launch.h"

namespace lamina::detail {
namespace {

// By itself mpirun takes about two seconds to end its ranks.
constexpr int mpirun_patience_seconds = 10;

/// Runs in a fork of a process with threads, so it makes only system calls. `folder` is mpirun's in /proc: it is empty
/// once mpirun has ended, even if another process has its number by then.
[[noreturn]] void watch_mpirun(pid_t rank, pid_t mpirun, int folder, int most_descriptors) {
  // mpirun kills a rank's whole process group, and waits until the rank's pipes are closed.
  setsid();
  for (int descriptor = 0; descriptor < most_descriptors; ++descriptor) {
    if (descriptor != folder) close(descriptor);
  }
  for (int waited = 0; faccessat(folder, "stat", F_OK, 0) == 0; sleep(1)) {
    if (getppid() == rank || ++waited <= mpirun_patience_seconds) continue;
    // It does not heed SIGTERM in that state.
    kill(mpirun, SIGKILL);
    break;
  }
  _exit(0);
}

}  // namespace

void end_mpirun_if_it_hangs() {
  const Launcher launcher = find_launcher();
  if (!launcher.is_mpirun || launch().count_on_machine >= launch().count) return;
  const int folder = open(("/proc/" + std::to_string(launcher.id)).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  const pid_t rank = getpid();
  const auto most_descriptors = static_cast<int>(std::clamp<int64_t>(sysconf(_SC_OPEN_MAX), 1024, 65536));
  if (fork() == 0) watch_mpirun(rank, launcher.id, folder, most_descriptors);
  close(folder);
}

}  // namespace lamina::detail
