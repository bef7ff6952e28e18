#include "distributed/shared_transfer.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <lamina/graph/processes.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <map>
#include <system_error>
#include <utility>

#include "compiler/accelerator.h"
#include "distributed/host_sums.h"
#include "distributed/machines.h"
#include "distributed/session.h"
#include "distributed/team.h"
#include "ir/storage.h"

namespace lamina::detail {
namespace {

/// A part of a rank's shared memory. Ranks trace their steps at different times, so transfers cannot agree on their
/// memory beforehand: each sum begins by sending these.
struct Extent {
  int64_t descriptor, offset, bytes;
};

/// Only the thread that is inside `together` uses it.
class SharedMemory {
 public:
  struct Outbox {
    Extent extent;
    std::byte* values;
    bool is_taken = false;
    /// The others may read it until this call is complete.
    CallNumber free_after = {};
  };

  static SharedMemory& get() {
    static auto* const memory = new SharedMemory;
    return *memory;
  }

  Outbox& take(int64_t bytes) {
    Outbox* best = nullptr;
    for (Outbox& outbox : outboxes_) {
      if (outbox.is_taken || outbox.extent.bytes < bytes || !is_complete(outbox.free_after)) continue;
      if (best == nullptr || outbox.extent.bytes < best->extent.bytes) best = &outbox;
    }
    if (best == nullptr) best = &add_outbox(bytes);
    best->is_taken = true;
    return *best;
  }

  static void release(Outbox& outbox) {
    outbox.is_taken = false;
    outbox.free_after = next_call();
  }

  std::byte* values_of(int rank, const Extent& extent) {
    std::byte*& values = mapped_[{rank, extent.offset}];
    if (values != nullptr) return values;
    const bool is_own = rank == process_rank();
    const int file = open(path_of_descriptor(rank, static_cast<int>(extent.descriptor)).c_str(),
                          (is_own ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (file < 0) fail();
    void* const found =
        mmap(nullptr, extent.bytes, is_own ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file, extent.offset);
    close(file);
    if (found == MAP_FAILED) fail();
    return values = static_cast<std::byte*>(found);
  }

 private:
  [[noreturn]] static void fail() {
    if (errno == ENOMEM) throw std::bad_alloc();
    throw Error("the ranks cannot share memory: " + std::generic_category().message(errno) + ".");
  }

  Outbox& add_outbox(int64_t bytes) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const Extent extent = {file_, file_bytes_, (bytes / page + 1) * page};
    if (ftruncate(file_, extent.offset + extent.bytes) != 0) fail();
    file_bytes_ += extent.bytes;
    return outboxes_.emplace_back(Outbox{extent, values_of(process_rank(), extent)});
  }

  /// Unlike /dev/shm, which is small in containers, this is bounded only by the memory.
  int file_ = memfd_create("lamina's sums", MFD_CLOEXEC);
  int64_t file_bytes_ = 0;
  std::list<Outbox> outboxes_;
  /// By rank and offset.
  std::map<std::pair<int, int64_t>, std::byte*> mapped_;
};

class SharedTransfer final : public Transfer {
 public:
  explicit SharedTransfer(Spec array) : array_(std::move(array)), outboxes_(process_count()) {}

  std::byte* outbox() override {
    // A session that failed has left it taken.
    if (outbox_ != nullptr) SharedMemory::release(*outbox_);
    outbox_ = nullptr;
    outbox_ = &SharedMemory::get().take(static_cast<int64_t>(array_.bytes()));
    return outbox_->values;
  }

  void start() override {
    // A session that failed may have kept the last one.
    if (extents_.use_count() != 1) extents_ = std::make_shared<std::vector<Extent>>(process_count());
    (*extents_)[process_rank()] = outbox_->extent;
    all_ready_.start(extents_, [&](mpi::Comm comm, mpi::Request* call) {
      mpi::api().iallgather(mpi::in_place, 3, mpi::api().int64, extents_->data(), 3, mpi::api().int64, comm, call);
    });
  }

  const std::byte* finish() override {
    if (sums_ == nullptr) sums_ = allocate_buffer(array_.bytes());
    void* const whole = sums_.get();
    finish_into(&whole, {{array_}, nullptr, {false}}, BackendMemory(nullptr));
    return sums_.get();
  }

  void start_with(const Terms& terms, const BackendMemory& /*memory*/) override {
    std::byte* place = outbox();
    for (size_t i = 0; i < terms.specs.size(); place += terms.specs[i++].bytes()) {
      if (terms.is_weighted[i]) {
        publish_weighted(reinterpret_cast<float*>(place), static_cast<const float*>(terms.values[i]),
                         terms.specs[i].shape.elements(), terms.share);
      } else {
        std::copy_n(static_cast<const std::byte*>(terms.values[i]), terms.specs[i].bytes(), place);
      }
    }
    start();
  }

  void finish_into(void* const* outputs, const Terms& terms, const BackendMemory& /*memory*/) override {
    all_ready_.wait();
    for (int rank = 0; rank < process_count(); ++rank)
      outboxes_[rank] = SharedMemory::get().values_of(rank, (*extents_)[rank]);
    // If each of N ranks adds up all, it reads N arrays. If each adds up a slice, it reads two, but waits once more.
    constexpr size_t bytes_worth_a_wait = 128 << 10;
    const bool is_sliced = (outboxes_.size() - 2) * array_.bytes() > bytes_worth_a_wait;
    if (is_sliced) add_own_slice();
    int64_t first = 0;
    for (size_t i = 0; i < terms.specs.size(); ++i) {
      const int64_t count = terms.specs[i].shape.elements();
      if (is_sliced) {
        copy_slices(first, count, outputs[i]);
      } else if (outboxes_.size() == 2 && terms.is_weighted[i] && terms.share > 0) {
        // The term is still in this core's cache, and the outbox is not.
        add_weighted(static_cast<float*>(outputs[i]), static_cast<const float*>(terms.values[i]), terms.share,
                     reinterpret_cast<const float*>(outboxes_[1 - process_rank()]) + first, count);
      } else {
        add_in_order(array_.dtype, outboxes_, first, count, outputs[i]);
      }
      first += count;
    }
    SharedMemory::release(*std::exchange(outbox_, nullptr));
  }

 private:
  int64_t elements() const { return array_.shape.elements(); }
  int64_t slice_length() const { return (elements() + process_count() - 1) / process_count(); }

  /// The sums replace this rank's own terms, which no other rank reads.
  void add_own_slice() {
    const int64_t first = std::min(process_rank() * slice_length(), elements());
    add_in_order(array_.dtype, outboxes_, first, std::min(slice_length(), elements() - first),
                 outbox_->values + first * size_of(array_.dtype));
    on_any_rank(0);
  }

  void copy_slices(int64_t first, int64_t count, void* output) const {
    const size_t bytes = size_of(array_.dtype);
    for (int64_t place = first, end = 0; place < first + count; place = end) {
      const int64_t rank = place / slice_length();
      end = std::min((rank + 1) * slice_length(), first + count);
      std::memcpy(static_cast<std::byte*>(output) + (place - first) * bytes, outboxes_[rank] + place * bytes,
                  (end - place) * bytes);
    }
  }

  Spec array_;
  SharedMemory::Outbox* outbox_ = nullptr;
  std::shared_ptr<std::vector<Extent>> extents_;
  Collective all_ready_;
  std::vector<std::byte*> outboxes_;
  Buffer sums_;
};

}  // namespace

bool can_share_memory() { return process_count() > 1 && std::ssize(ranks_sharing_files()) == process_count(); }

std::unique_ptr<Transfer> make_shared_transfer(const Spec& array) { return std::make_unique<SharedTransfer>(array); }

}  // namespace lamina::detail
