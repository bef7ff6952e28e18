#pragma once

// Rows that stay on the disk, once for all the ranks of a machine. All the ranks that read together make the same calls
// of what is here, apart from reading and writing.

#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/containers.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace lamina::detail {

/// Whether ranks read together, and an array of this size is too large for each of them to hold.
bool needs_working_copy(uint64_t bytes);

/// A file without a name that the ranks of a machine all have open. Any thread may read and write it.
class WorkingCopy {
 public:
  WorkingCopy();

  int writers() const { return writers_; }
  /// Deals the parts out: each is to be written by one rank of the machine.
  bool is_own(int64_t part) const { return part % writers_ == place_; }
  void write(uint64_t offset, const void* source, size_t bytes) const { file_->write(offset, source, bytes); }
  static void wait_for_writers();
  void read(uint64_t offset, void* destination, size_t bytes) const { file_->read(offset, destination, bytes); }

 private:
  std::unique_ptr<io::PlainFile> file_;
  int place_ = 0, writers_ = 1;
};

/// A copy of bytes that all ranks have.
std::shared_ptr<const WorkingCopy> copy_of_own(std::span<const std::byte> bytes);
/// A copy of the first rank's bytes, of which there are `size`.
std::shared_ptr<const WorkingCopy> copy_of_first_rank(std::span<const std::byte> bytes, size_t size);

using RowMaker = std::function<Tensor(std::span<const int64_t> rows)>;
/// An array of which each rank of a machine makes its share of the rows.
std::shared_ptr<const io::ArrayRows> rows_in_working_copy(const Spec& array, const RowMaker& make);

/// A list of values, in memory or in a working copy.
template <class Value>
class HeldValues {
 public:
  HeldValues() = default;
  explicit HeldValues(std::vector<Value> values) : values_(std::move(values)), size_(values_.size()) {}
  HeldValues(std::shared_ptr<const WorkingCopy> copy, size_t size) : copy_(std::move(copy)), size_(size) {}

  size_t size() const { return size_; }

  /// The result lasts until this thread's next read of any list.
  std::span<const Value> read(size_t first, size_t count) const {
    if (copy_ == nullptr) return std::span(values_).subspan(first, count);
    thread_local std::vector<Value> part;
    part.resize(count);
    copy_->read(first * sizeof(Value), part.data(), count * sizeof(Value));
    return part;
  }

  void for_each_piece(const std::function<void(size_t first, std::span<const Value> piece)>& use) const {
    constexpr size_t piece = 1 << 16;
    for (size_t first = 0; first < size_; first += piece) use(first, read(first, std::min(piece, size_ - first)));
  }

  /// Moves values that all ranks have to a working copy, if they need one.
  void share() {
    if (needs_working_copy(size_ * sizeof(Value))) *this = {copy_of_own(std::as_bytes(std::span(values_))), size_};
  }

 private:
  std::vector<Value> values_;
  std::shared_ptr<const WorkingCopy> copy_;
  size_t size_ = 0;
};

}  // namespace lamina::detail
