#include "data/shared_reading.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/ir.h>

#include "core/parallel/strategy.h"

namespace lamina::detail {
namespace {

thread_local bool reads_with_all_ranks = false;

}  // namespace

SharedReading::SharedReading(const Config& settings) : outer_(reads_with_all_ranks) {
  if (!is_data_parallel()) return;
  bool are_alike = false;
  together([&] {
    const std::string own = encoded(settings);
    are_alike = on_any_rank(from_first_rank(own) != own ? 1 : 0) == 0;
  });
  reads_with_all_ranks = are_alike;
}

SharedReading::~SharedReading() { reads_with_all_ranks = outer_; }

bool is_reading_shared() { return reads_with_all_ranks && is_data_parallel(); }

void among_readers(const std::function<void()>& work) { is_reading_shared() ? together(work) : work(); }

bool for_any_reader(bool holds) {
  if (is_reading_shared()) together([&] { holds = on_any_rank(holds ? 1 : 0) != 0; });
  return holds;
}

void require_same_data(uint32_t checksum, const std::string& path) {
  if (!is_reading_shared()) return;
  together([&] {
    if (from_first_rank(to_text(checksum)) == to_text(checksum)) return;
    refuse_at({path}, "all ranks must train alike, but the data{} is not that of rank 0{}. Copy it again.",
              on_machine_of(process_rank()), on_machine_of(0));
  });
}

}  // namespace lamina::detail
