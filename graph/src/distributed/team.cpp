#include "distributed/team.h"

#include <lamina/graph/processes.h>

#include "distributed/session.h"
#include "ops/seeds.h"

namespace lamina::detail {
namespace {

// MPI counts in an int, and heartbeats must not queue for long behind one message.
constexpr size_t most_bytes_a_call = size_t{16} << 20;

std::vector<int64_t> sizes_of(const std::string& bytes) {
  const auto sizes = std::make_shared<std::vector<int64_t>>(process_count(), std::ssize(bytes));
  run_collective(sizes, [&](mpi::Comm comm, mpi::Request* call) {
    mpi::api().iallgather(mpi::in_place, 1, mpi::api().int64, sizes->data(), 1, mpi::api().int64, comm, call);
  });
  return *sizes;
}

std::string from_rank(int rank, const std::string& own, size_t size) {
  const auto bytes = std::make_shared<std::string>(rank == process_rank() ? own : std::string(size, '\0'));
  for (size_t first = 0; first < size; first += most_bytes_a_call) {
    const int count = static_cast<int>(std::min(most_bytes_a_call, size - first));
    run_collective(bytes, [&](mpi::Comm comm, mpi::Request* call) {
      mpi::api().ibcast(bytes->data() + first, count, mpi::api().byte, rank, comm, call);
    });
  }
  return std::move(*bytes);
}

}  // namespace

std::string from_first_rank(const std::string& bytes) {
  return process_count() == 1 ? bytes : from_rank(0, bytes, sizes_of(bytes)[0]);
}

std::vector<std::string> from_all_ranks(const std::string& bytes) {
  if (process_count() == 1) return {bytes};
  std::vector<std::string> all;
  for (const int64_t size : sizes_of(bytes)) all.push_back(from_rank(static_cast<int>(all.size()), bytes, size));
  return all;
}

void share_random_seed() {
  change_seed_sequence([](uint64_t own) -> uint64_t { return std::stoull(from_first_rank(std::to_string(own))); });
}

unsigned on_any_rank(unsigned bits) {
  if (process_count() == 1) return bits;
  static std::shared_ptr<unsigned> word;
  // A session that failed may have kept the last one.
  if (word.use_count() != 1) word = std::make_shared<unsigned>();
  *word = bits;
  run_collective(word, [&](mpi::Comm comm, mpi::Request* call) {
    mpi::api().iallreduce(mpi::in_place, word.get(), 1, mpi::api().int32, mpi::api().bitwise_or, comm, call);
  });
  return *word;
}

}  // namespace lamina::detail
