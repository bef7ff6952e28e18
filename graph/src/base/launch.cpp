#include "base/launch.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/machine.h"

namespace lamina {
namespace {

int number_in(const char* variable, int least) {
  int number = least;
  if (const char* text = std::getenv(variable)) std::from_chars(text, text + std::strlen(text), number);
  return std::max(number, least);
}

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

/// Slurm lists the tasks of each node, as in "4(x2),3" for 4, 4 and 3.
int slurm_tasks_on_node() {
  const char* list = std::getenv("SLURM_STEP_TASKS_PER_NODE");
  std::istringstream entries(list != nullptr ? list : "");
  int nodes_before = number_in("SLURM_NODEID", 0);
  for (std::string entry; std::getline(entries, entry, ',');) {
    int tasks = 1, nodes = 1;
    std::sscanf(entry.c_str(), "%9d(x%9d)", &tasks, &nodes);
    nodes_before -= nodes;
    if (nodes_before < 0) return std::max(tasks, 1);
  }
  return 1;
}

int cores_allowed_to(pid_t process) {
  cpu_set_t cores;
  return sched_getaffinity(process, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

/// Open MPI 4 says so in a variable. Version 5 does not, but its launcher keeps all cores for itself.
bool is_bound_by_open_mpi() {
  if (number_in("OMPI_MCA_orte_bound_at_launch", 0) != 0) return true;
  const pid_t launcher = detail::find_launcher().id;
  return launcher != 0 && cores_allowed_to(getpid()) < cores_allowed_to(launcher);
}

/// A batch script has Slurm's variables too, so they do not show who has started a process.
bool has_pmix_of_srun() {
  const char* name = std::getenv("PMIX_NAMESPACE");
  return name != nullptr && std::string_view(name).starts_with("slurm.");
}

detail::Launch launch_in_environment() {
  // mpirun comes first, since it may run inside a step of Slurm.
  if (is_set("OMPI_COMM_WORLD_SIZE")) {
    return {.rank = number_in("OMPI_COMM_WORLD_RANK", 0),
            .count = number_in("OMPI_COMM_WORLD_SIZE", 1),
            .rank_on_machine = number_in("OMPI_COMM_WORLD_LOCAL_RANK", 0),
            .count_on_machine = number_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1),
            .is_bound = is_bound_by_open_mpi()};
  }
  // A batch script has SLURM_NTASKS too, but only srun's tasks have this.
  if (const int tasks = number_in("SLURM_STEP_NUM_TASKS", 1); tasks > 1) {
    return {.rank = number_in("SLURM_PROCID", 0),
            .count = tasks,
            .rank_on_machine = number_in("SLURM_LOCALID", 0),
            .count_on_machine = slurm_tasks_on_node(),
            .is_bound = is_set("SLURM_CPU_BIND_LIST"),
            .obstacle = is_set("PMIX_RANK")
                            ? nullptr
                            : "srun has started these tasks without PMIx, so they cannot reach each other. Use `srun "
                              "--mpi=pmix` or mpirun. For tasks that are to work alone, unset SLURM_STEP_NUM_TASKS."};
  }
  if (number_in("PMI_SIZE", 1) > 1) {
    return {.obstacle =
                "these processes were started by another MPI, as PMI_SIZE shows. lamina needs Open MPI's mpirun."};
  }
  // Any other launcher that speaks PMIx.
  return {.count = is_set("PMIX_RANK") && !has_pmix_of_srun() ? 0 : 1};
}

}  // namespace

const detail::Launch& detail::launch() {
  static const Launch found = launch_in_environment();
  return found;
}

detail::Launcher detail::find_launcher() {
  for (pid_t process = getppid(); process > 1;) {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
    // The line is "ID (NAME) STATE PARENT …".
    const size_t open = status.find('('), close = status.rfind(')');
    if (open == std::string::npos || close == std::string::npos) break;
    const std::string name = status.substr(open + 1, close - open - 1), stem = name.substr(0, name.find('.'));
    if (stem == "mpirun" || stem == "mpiexec" || stem == "orterun" || stem == "prterun") return {process, true};
    if (stem == "orted" || stem == "prted" || stem == "prte") return {process, false};
    char state = 0;
    if (!(std::istringstream(status.substr(close + 1)) >> state >> process)) break;
  }
  return {};
}

int detail::rank_on_machine() { return launch().rank_on_machine; }
int detail::ranks_on_machine() { return launch().count_on_machine; }

}  // namespace lamina
