#include "distributed/machines.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <lamina/graph/processes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "distributed/session.h"
#include "distributed/team.h"

namespace lamina::detail {
namespace {

struct Whereabouts {
  std::array<char, 72> host = {}, boot = {};
  /// A process's number holds only within its namespace.
  uint64_t namespace_of_processes = 0;
  int process = 0;
  /// A file that the others try to open.
  int probe = -1;

  bool is_beside(const Whereabouts& other) const {
    return host == other.host && boot == other.boot && namespace_of_processes == other.namespace_of_processes;
  }
};

struct Machines {
  std::vector<Whereabouts> ranks;
  std::vector<int> sharing_files = {process_rank()};
};

// The heartbeats' thread reads it until the process exits.
Machines& machines() {
  static auto* const all = new Machines;
  return *all;
}

Whereabouts own_whereabouts() {
  Whereabouts own = {.process = getpid(), .probe = memfd_create("lamina", MFD_CLOEXEC)};
  gethostname(own.host.data(), own.host.size() - 1);
  std::ifstream("/proc/sys/kernel/random/boot_id").read(own.boot.data(), std::ssize(own.boot) - 1);
  if (struct stat facts = {}; stat("/proc/self/ns/pid", &facts) == 0) own.namespace_of_processes = facts.st_ino;
  return own;
}

bool can_open_probe_of(int rank) {
  const int opened = open(path_of_descriptor(rank, machines().ranks[rank].probe).c_str(), O_RDWR | O_CLOEXEC);
  if (opened >= 0) close(opened);
  return opened >= 0;
}

}  // namespace

void find_machines() {
  const Whereabouts own = own_whereabouts();
  const auto all = std::make_shared<std::vector<Whereabouts>>(process_count(), own);
  run_collective(all, [&](mpi::Comm comm, mpi::Request* call) {
    mpi::api().iallgather(mpi::in_place, sizeof own, mpi::api().byte, all->data(), sizeof own, mpi::api().byte, comm,
                          call);
  });
  machines().ranks = *all;
  std::vector<int> beside;
  for (int rank = 0; rank < process_count(); ++rank) {
    if (own.is_beside((*all)[rank])) beside.push_back(rank);
  }
  // A sandbox may forbid it. The ranks must agree, so then none of them shares files.
  const bool can_open_all = own.namespace_of_processes != 0 && std::ranges::all_of(beside, can_open_probe_of);
  if (on_any_rank(can_open_all ? 0 : 1) == 0) machines().sharing_files = std::move(beside);
  if (own.probe >= 0) close(own.probe);
}

std::string on_machine_of(int rank) {
  const std::vector<Whereabouts>& all = machines().ranks;
  if (std::ranges::all_of(all, [&](const Whereabouts& each) { return each.host == all[0].host; })) return "";
  return format_text(" on '{}'", std::string(all.at(rank).host.data()));
}

const std::vector<int>& ranks_sharing_files() { return machines().sharing_files; }

std::string path_of_descriptor(int rank, int descriptor) {
  const std::string process = rank == process_rank() ? "self" : to_text(machines().ranks.at(rank).process);
  return format_text("/proc/{}/fd/{}", process, descriptor);
}

}  // namespace lamina::detail
