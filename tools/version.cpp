#include "version.h"

#include <lamina/graph/device.h>
#include <lamina/graph/error.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/cpu.h>
#include <lamina/graph/internal/distributed.h>

namespace lamina::program {
namespace {

std::string cuda_status() {
  try {
    const DeviceScope gpu("cuda");
    return "found";
  } catch (const Error& error) {
    return error.cause();
  }
}

}  // namespace

std::string version_report() {
  return format_text("lamina {}\ncpu: {}, {} {}\ncuda: {}\nOpen MPI: {}", LAMINA_VERSION, detail::instruction_set(),
                     thread_count(), thread_count() == 1 ? "thread" : "threads", cuda_status(),
                     detail::has_mpi() ? "found" : "not found");
}

}  // namespace lamina::program
