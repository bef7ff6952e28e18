#pragma once

#include <sys/types.h>

namespace lamina::detail {

/// What mpirun or srun tells its processes through the environment.
struct Launch {
  /// `count` is 0 where only MPI knows it.
  int rank = 0, count = 1;
  int rank_on_machine = 0, count_on_machine = 1;
  /// Whether the launcher has bound this process to some of the machine's cores.
  bool is_bound = false;
  /// Why these processes cannot reach each other, if that shows before MPI is started.
  const char* obstacle = nullptr;
};
const Launch& launch();

/// The process of Open MPI that has started this one, perhaps through scripts.
struct Launcher {
  /// 0 if there is none.
  pid_t id = 0;
  /// Whether it is mpirun itself, and not its daemon on another machine.
  bool is_mpirun = false;
};
Launcher find_launcher();

}  // namespace lamina::detail
