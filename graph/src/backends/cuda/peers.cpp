#include "backends/cuda/peers.h"

#include <lamina/graph/processes.h>

#include <algorithm>
#include <utility>

#include "backends/cuda/settings.h"
#include "distributed/heartbeats.h"
#include "distributed/session.h"
#include "distributed/team.h"
#include "distributed/transfer.h"

namespace lamina::cuda {
namespace {

using detail::Transfer;

Peers* connected_peers = nullptr;

struct Vote {
  uint64_t wants_calls = 0, wants_graph = 0, capture = 0, inverted_capture = 0, last_capture = 0;
};

/// The bits that are set on any rank.
Vote union_of(const Vote& own) {
  const auto all = std::make_shared<Vote>(own);
  detail::Collective voting;
  voting.start(all, [&](mpi::Comm comm, mpi::Request* call) {
    mpi::api().iallreduce(mpi::in_place, all.get(), sizeof(Vote), mpi::api().byte, mpi::api().bitwise_or, comm, call);
  });
  voting.wait();
  return *all;
}

/// Runs `action` on all ranks, and gives all of them the first one's error, if there is any.
std::string first_failure(const std::function<void()>& action) {
  std::string own;
  try {
    action();
  } catch (const Error& error) {
    own = format_text("on rank {}, {}", process_rank(), error.cause());
  }
  for (const std::string& failure : detail::from_all_ranks(own)) {
    if (!failure.empty()) return failure;
  }
  return "";
}

std::string shared_gpu() {
  const std::vector<std::string> gpus = detail::from_all_ranks(Device::get().identity());
  for (auto gpu = gpus.begin(); gpu != gpus.end(); ++gpu) {
    const auto first = std::find(gpus.begin(), gpu, *gpu);
    if (first != gpu) {
      return format_text("the ranks {} and {} share a GPU, which NCCL does not allow.", first - gpus.begin(),
                         gpu - gpus.begin());
    }
  }
  return "";
}

ncclComm* join_all() {
  if (detail::on_any_rank(settings().nccl ? 0 : 1) != 0) return nullptr;
  std::string id, obstacle = shared_gpu();
  ncclComm* ranks = nullptr;
  if (obstacle.empty())
    obstacle = first_failure([&] { process_rank() == 0 ? void(id = nccl::make_id()) : nccl::load(); });
  if (obstacle.empty()) {
    id = detail::from_first_rank(id);
    obstacle = first_failure([&] { ranks = nccl::join(id, process_rank(), process_count()); });
  }
  if (obstacle.empty()) return ranks;
  if (process_rank() == 0) warn("sums over the ranks go through the host, which is slower: " + obstacle);
  return nullptr;
}

class DirectTransfer final : public Transfer {
 public:
  DirectTransfer(Spec array, Peers& peers)
      : array_(std::move(array)), peers_(peers), values_(Device::get().allocate(array_.bytes())) {}
  ~DirectTransfer() override {
    try {
      if (is_unfinished_) finish();
    } catch (const Error&) {
      // The device has failed, so nothing writes to the values any more.
    }
  }
  DirectTransfer(const DirectTransfer&) = delete;
  DirectTransfer& operator=(const DirectTransfer&) = delete;

  std::byte* outbox() override {
    if (is_unfinished_) finish();
    return values_.get();
  }
  void start() override {
    const Device::Lock lock;
    filled_.record(Device::get().stream());
    filled_.hold_up(peers_.stream());
    peers_.sum(values_.get(), array_);
    summed_.record(peers_.stream());
    is_unfinished_ = !peers_.is_capturing();
  }
  const std::byte* finish() override {
    const Device::Lock lock;
    is_unfinished_ = false;
    summed_.hold_up(Device::get().stream());
    return values_.get();
  }

 private:
  Spec array_;
  Peers& peers_;
  detail::Buffer values_;
  Event filled_, summed_;
  /// A run that fails can leave a sum on its way.
  bool is_unfinished_ = false;
};

/// Ranks plan at different times, but they all come to their first transfer together. So the way is chosen there.
class ChosenTransfer final : public Transfer {
 public:
  explicit ChosenTransfer(Spec array) : array_(std::move(array)) {}

  std::byte* outbox() override {
    if (way_ == nullptr) {
      const Device::Lock lock;
      Peers* const peers = Peers::connect();
      way_ = peers != nullptr ? std::make_unique<DirectTransfer>(array_, *peers)
                              : detail::make_transfer_through_host(array_, Device::get());
    }
    return way_->outbox();
  }
  void start() override { way_->start(); }
  const std::byte* finish() override { return way_->finish(); }

 private:
  Spec array_;
  std::unique_ptr<Transfer> way_;
};

}  // namespace

Peers::Peers(ncclComm* ranks) : ranks_(ranks) {
  check(api().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "making a stream");
  // There is only one communicator, and it is never freed.
  static ncclComm* const watched = ranks;
  detail::watch_link([] { return nccl::failure_of(watched); });
}

Peers* Peers::connect() {
  static Peers* const peers = []() -> Peers* {
    ncclComm* const ranks = process_count() > 1 ? join_all() : nullptr;
    return ranks != nullptr ? new Peers(ranks) : nullptr;
  }();
  return connected_peers = peers;
}

Peers* Peers::connected() { return connected_peers; }

void Peers::sum(void* values, const Spec& array) {
  // A rank that wanted a graph gives way, and votes again when it has come here.
  while (!is_capturing_ && union_of({.wants_calls = 1}).wants_graph != 0) continue;
  nccl::sum(ranks_, values, array, stream_);
  ++sum_count_;
}

std::optional<uint64_t> Peers::agree_on_capture(uint64_t own) {
  const Vote all =
      union_of({.wants_graph = 1, .capture = own, .inverted_capture = ~own, .last_capture = last_capture_});
  if (all.wants_calls != 0) return std::nullopt;
  // Where two numbers differ, some bit is set in one and in the other's inverse.
  if (own != 0 && (all.capture & all.inverted_capture) == 0) return own;
  return last_capture_ = all.last_capture + 1;
}

void Peers::capture_together(const std::function<void()>& capture) {
  const std::unique_ptr<bool, void (*)(bool*)> capturing(&(is_capturing_ = true), [](bool* flag) { *flag = false; });
  capture();
  detail::on_any_rank(0);
}

std::unique_ptr<Transfer> make_transfer(const Spec& array) { return std::make_unique<ChosenTransfer>(array); }

}  // namespace lamina::cuda
