#include "data/working_copy.h"

#include <fcntl.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <unistd.h>

#include <numeric>
#include <system_error>

#include "data/shared_reading.h"

namespace lamina::detail {
namespace {

/// Bounds the memory that writing takes.
constexpr size_t copied_part_bytes = size_t{1} << 20;

class RowsInCopy final : public io::ArrayRows {
 public:
  RowsInCopy(Spec array, const RowMaker& make) : array_(std::move(array)) {
    const int64_t all = array_.shape[0], part = std::max<int64_t>(1, copied_part_bytes / row_bytes());
    for (int64_t first = 0; first < all; first += part) {
      if (!copy_.is_own(first / part)) continue;
      Ints rows(std::min(part, all - first));
      std::iota(rows.begin(), rows.end(), first);
      copy_.write(first * row_bytes(), bytes_of(make(rows)), rows.size() * row_bytes());
    }
    WorkingCopy::wait_for_writers();
  }

  const Shape& shape() const override { return array_.shape; }

  Tensor read(std::span<const int64_t> rows) const override {
    Spec spec = array_;
    spec.shape[0] = std::ssize(rows);
    Tensor batch = allocate_tensor(std::move(spec));
    const size_t bytes = row_bytes();
    for (size_t begin = 0, end = 1; begin < rows.size(); begin = end++) {
      while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
      copy_.read(rows[begin] * bytes, bytes_of(batch) + begin * bytes, (end - begin) * bytes);
    }
    return batch;
  }

 private:
  size_t row_bytes() const { return array_.bytes() / array_.shape[0]; }

  Spec array_;
  WorkingCopy copy_;
};

}  // namespace

bool needs_working_copy(uint64_t bytes) {
  // A rank takes several times this much before it has read anything.
  constexpr uint64_t most_held_by_each = uint64_t{8} << 20;
  return is_reading_shared() && for_any_reader(bytes > io::chosen_largest_loaded().value_or(most_held_by_each));
}

WorkingCopy::WorkingCopy() {
  const std::vector<int>& ranks = ranks_sharing_files();
  place_ = static_cast<int>(std::ranges::find(ranks, process_rank()) - ranks.begin());
  writers_ = static_cast<int>(ranks.size());
  together([&] {
    if (place_ == 0) file_ = std::make_unique<io::PlainFile>();
    const std::vector<std::string> descriptors = from_all_ranks(place_ == 0 ? to_text(file_->descriptor()) : "");
    if (place_ == 0) return;
    const int opened = open(path_of_descriptor(ranks[0], std::stoi(descriptors[ranks[0]])).c_str(), O_RDWR | O_CLOEXEC);
    if (opened < 0) {
      throw Error(format_text("the working copy of rank {} cannot be opened: {}.", ranks[0],
                              std::generic_category().message(errno)));
    }
    file_ = std::make_unique<io::PlainFile>(opened);
    close(opened);
  });
}

void WorkingCopy::wait_for_writers() {
  together([] { on_any_rank(0); });
}

std::shared_ptr<const WorkingCopy> copy_of_own(std::span<const std::byte> bytes) {
  std::shared_ptr<const WorkingCopy> copy;
  together([&] {
    copy = std::make_shared<const WorkingCopy>();
    if (copy->is_own(0)) copy->write(0, bytes.data(), bytes.size());
    WorkingCopy::wait_for_writers();
  });
  return copy;
}

std::shared_ptr<const WorkingCopy> copy_of_first_rank(std::span<const std::byte> bytes, size_t size) {
  std::shared_ptr<const WorkingCopy> copy;
  together([&] {
    copy = std::make_shared<const WorkingCopy>();
    const std::string_view own(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    for (size_t first = 0; first < size; first += copied_part_bytes) {
      const std::string part =
          from_first_rank(process_rank() == 0 ? std::string(own.substr(first, copied_part_bytes)) : "");
      if (copy->is_own(static_cast<int64_t>(first / copied_part_bytes))) copy->write(first, part.data(), part.size());
    }
    WorkingCopy::wait_for_writers();
  });
  return copy;
}

std::shared_ptr<const io::ArrayRows> rows_in_working_copy(const Spec& array, const RowMaker& make) {
  std::shared_ptr<const io::ArrayRows> rows;
  together([&] { rows = std::make_shared<RowsInCopy>(array, make); });
  return rows;
}

}  // namespace lamina::detail
