#pragma once

namespace lamina::detail {

/// What mpirun tells its processes through the environment.
struct Launch {
  int rank = 0, count = 1;
  int rank_on_machine = 0, count_on_machine = 1;
  /// To some of the machine's cores.
  bool is_bound = false;
};
const Launch& launch();

}  // namespace lamina::detail
