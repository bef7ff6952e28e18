#include "processes/launch.h"

#include <lamina/graph/detail/team.h>
#include <lamina/graph/error.h>
#include <lamina/graph/processes.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace lamina {
namespace {

thread_local bool thread_follows = false;

int number_in(const char* variable, int least) {
  int number = least;
  if (const char* text = std::getenv(variable)) std::from_chars(text, text + std::strlen(text), number);
  return std::max(number, least);
}

}  // namespace

const detail::Launch& detail::launch() {
  static const Launch found = {.rank = number_in("OMPI_COMM_WORLD_RANK", 0),
                               .count = number_in("OMPI_COMM_WORLD_SIZE", 1),
                               .rank_on_machine = number_in("OMPI_COMM_WORLD_LOCAL_RANK", 0),
                               .count_on_machine = number_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1),
                               .is_bound = number_in("OMPI_MCA_orte_bound_at_launch", 0) != 0};
  return found;
}

int process_rank() { return detail::launch().rank; }

int process_count() {
  // Each of them would take itself for the only one.
  static const bool is_of_other_mpi = detail::launch().count == 1 && number_in("PMI_SIZE", 1) > 1;
  require(!is_of_other_mpi,
          "these processes were started by another MPI, as PMI_SIZE shows. lamina needs Open MPI's mpirun.");
  return detail::launch().count;
}

int detail::rank_on_machine() { return launch().rank_on_machine; }
int detail::ranks_on_machine() { return launch().count_on_machine; }

bool detail::is_follower() { return thread_follows; }
void detail::set_follower(bool follows) { thread_follows = follows; }

}  // namespace lamina
