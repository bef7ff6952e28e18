#include "distributed/mpi.h"

#include <dlfcn.h>
#include <lamina/graph/error.h>

#include <atomic>
#include <cstdlib>

#include "base/launch.h"
#include "base/machine.h"
#include "distributed/stuck_mpirun.h"
#include "distributed/team.h"

namespace lamina::mpi {
namespace {

constexpr auto library_file = "libmpi.so.40";
constexpr int thread_multiple = 3;

std::atomic<bool> has_given_up = false;

bool is_loaded() {
  // MPI's own plugins need its symbols.
  static void* const handle = dlopen(library_file, RTLD_NOW | RTLD_GLOBAL);
  return handle != nullptr;
}

template <class Pointer>
Pointer symbol(const char* name) {
  require(is_loaded(),
          "several processes need Open MPI, but {} cannot be loaded. Install it, or name its folder in "
          "LD_LIBRARY_PATH.",
          library_file);

  // A host program that links to MPI has its own copies of the predefined handles, and the library uses those.
  void* const found = dlsym(RTLD_DEFAULT, name);
  require(found != nullptr, "{} lacks {}. lamina needs Open MPI 3 or later.", library_file, name);
  return reinterpret_cast<Pointer>(found);
}

template <class Pointer>
void find(Pointer& member, const char* name) {
  member = symbol<Pointer>(name);
}

void start() {
  int was_started = 0, level = 0;
  symbol<int (*)(int*)>("MPI_Initialized")(&was_started);
  if (was_started != 0) {
    symbol<int (*)(int*)>("MPI_Query_thread")(&level);
  } else {
    symbol<int (*)(int*, char***, int, int*)>("MPI_Init_thread")(nullptr, nullptr, thread_multiple, &level);
    std::atexit([] {
      if (!has_given_up) symbol<int (*)()>("MPI_Finalize")();
    });
  }
  require(level == thread_multiple, "lamina needs MPI to be started with MPI_THREAD_MULTIPLE.");
}

/// A library that does not understand the launcher starts each process as a world of its own.
void require_same_as_launched(const Api& table) {
  const detail::Launch& launch = detail::launch();
  require(launch.count == 0 || (table.rank == launch.rank && table.size == launch.count),
          "this process was started as rank {} of {}, but {} makes it rank {} of {}, so the ranks cannot reach each "
          "other. Use the mpirun that belongs to that library, or name the right library's folder in LD_LIBRARY_PATH.",
          launch.rank, launch.count, library_file, table.rank, table.size);
}

Api load() {
  Api table = {};
  find(table.world, "ompi_mpi_comm_world");
  find(table.byte, "ompi_mpi_byte");
  find(table.int32, "ompi_mpi_int32_t");
  find(table.int64, "ompi_mpi_int64_t");
  find(table.float32, "ompi_mpi_float");
  find(table.float64, "ompi_mpi_double");
  find(table.sum, "ompi_mpi_op_sum");
  find(table.bitwise_or, "ompi_mpi_op_bor");
  find(table.comm_dup, "MPI_Comm_dup");
  find(table.comm_free, "MPI_Comm_free");
  find(table.comm_idup, "MPI_Comm_idup");
  find(table.get_count, "MPI_Get_count");
  find(table.iallgather, "MPI_Iallgather");
  find(table.iallreduce, "MPI_Iallreduce");
  find(table.ibcast, "MPI_Ibcast");
  find(table.iprobe, "MPI_Iprobe");
  find(table.irecv, "MPI_Irecv");
  find(table.isend, "MPI_Isend");
  find(table.recv, "MPI_Recv");
  find(table.test, "MPI_Test");
  start();
  symbol<int (*)(Comm, int*)>("MPI_Comm_rank")(table.world, &table.rank);
  symbol<int (*)(Comm, int*)>("MPI_Comm_size")(table.world, &table.size);
  require_same_as_launched(table);
  return table;
}

}  // namespace

const Api& api() {
  static const Api table = load();
  return table;
}

bool has_ended() {
  int ended = 0;
  symbol<int (*)(int*)>("MPI_Finalized")(&ended);
  return ended != 0;
}

void call_before_end(void (*action)()) {
  // The first thing that MPI_Finalize does is to delete the attributes of MPI_COMM_SELF.
  using Copy = int (*)(Comm, int, void*, void*, void*, int*);
  using Delete = int (*)(Comm, int, void*, void*);
  const Copy never_copy = [](Comm, int, void*, void*, void*, int* is_copied) { return *is_copied = 0; };
  const Delete call = [](Comm, int, void* value, void*) {
    reinterpret_cast<void (*)()>(value)();
    return 0;
  };
  int key = 0;
  symbol<int (*)(Copy, Delete, int*, void*)>("MPI_Comm_create_keyval")(never_copy, call, &key, nullptr);
  symbol<int (*)(Comm, int, void*)>("MPI_Comm_set_attr")(symbol<Comm>("ompi_mpi_comm_self"), key,
                                                         reinterpret_cast<void*>(action));
  std::atexit(action);
}

void give_up() {
  if (!has_given_up.exchange(true)) detail::end_mpirun_if_it_hangs();
}

}  // namespace lamina::mpi

bool lamina::detail::has_mpi() { return mpi::is_loaded(); }
