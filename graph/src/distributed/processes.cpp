#include <lamina/graph/error.h>
#include <lamina/graph/processes.h>

#include "base/launch.h"
#include "distributed/mpi.h"

namespace lamina {

// The launcher's numbers serve until MPI starts, which refuses any that are not its own. So a host program can ask for
// them, and still start MPI itself.
int process_rank() { return detail::launch().count > 0 ? detail::launch().rank : mpi::api().rank; }

int process_count() {
  const detail::Launch& launch = detail::launch();
  if (launch.obstacle != nullptr) refuse("{}", launch.obstacle);
  return launch.count > 0 ? launch.count : mpi::api().size;
}

}  // namespace lamina
