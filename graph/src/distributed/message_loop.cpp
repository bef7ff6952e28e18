#include "distributed/message_loop.h"

#include <lamina/graph/processes.h>

#include <algorithm>
#include <functional>
#include <list>
#include <utility>

#include "distributed/session.h"

namespace lamina::detail {
namespace {

using namespace std::chrono_literals;

// MPI counts in an int. And each part that arrives shows that polling pays, and that the sender lives.
constexpr size_t most_part_bytes = size_t{1} << 20;
constexpr auto longest_sleep = 2ms;
constexpr int heartbeats_in_timeout = 4;

bool is_done(mpi::Request& request) {
  int done = 0;
  mpi::api().test(&request, &done, nullptr);
  return done != 0;
}

}  // namespace

MessageLoop::MessageLoop(std::chrono::milliseconds timeout) : timeout_(timeout), peers_(process_count()) {
  if (process_count() == 1) return;
  const auto fresh = std::make_shared<mpi::Comm>();
  run_collective(fresh, [&](mpi::Comm comm, mpi::Request* call) { mpi::api().comm_idup(comm, fresh.get(), call); });
  comm_ = *fresh;
}

void MessageLoop::open(Listener& listener) {
  listener_ = &listener;
  for (Peer& peer : peers_) peer.last_heard = peer.last_told = Clock::now();
  thread_ = std::thread([this] { run(); });
}

void MessageLoop::send(int rank, std::string bytes) {
  const std::lock_guard lock(mutex_);
  if (farewell_) return;
  outbox_.emplace_back(rank, std::move(bytes));
  outbox_changed_.notify_one();
}

void MessageLoop::close(std::string farewell) {
  const std::lock_guard once(closing_);
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    farewell_ = std::move(farewell);
    outbox_changed_.notify_one();
  }
  thread_.join();
  if (std::any_of(peers_.begin(), peers_.end(), std::mem_fn(&Peer::is_lost))) {
    // MPI goes on with their transfers if a lost rank wakes up.
    static auto* const abandoned = new std::list<std::vector<Peer>>;
    abandoned->push_back(std::move(peers_));
  } else if (comm_ != nullptr) {
    mpi::api().comm_free(&comm_);
  }
}

void MessageLoop::run() {
  const int own = process_rank(), count = process_count();
  std::optional<std::string> farewell;
  Clock::time_point last_work = Clock::now(), last_round = last_work;
  while (!std::all_of(peers_.begin(), peers_.end(), std::mem_fn(&Peer::is_settled))) {
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return !outbox_.empty() || (farewell_ && !farewell); };
    if (count == 1) outbox_changed_.wait(lock, has_news);
    outbox_changed_.wait_for(lock, std::min<Clock::duration>((last_round - last_work) / 8, longest_sleep), has_news);
    bool has_worked = has_news();
    auto mail = std::exchange(outbox_, {});
    if (!farewell) farewell = farewell_;
    lock.unlock();

    for (auto& [rank, bytes] : mail)
      rank == own ? listener_->receive(own, bytes) : transmit_message(rank, std::move(bytes));
    if (farewell && !std::exchange(peers_[own].has_parted, true)) listener_->part(own, "");
    has_worked |= count > 1 && start_receiving();
    const Clock::time_point now = Clock::now();
    for (int rank = 0; rank < count; ++rank) {
      if (rank == own) continue;
      if (farewell) say_farewell(rank, *farewell);
      has_worked |= finish_transfers(rank);
      // This process was stopped, as by Ctrl-Z. The others may have been too.
      if (now - last_round > timeout_ / 2) peers_[rank].last_heard = now;
      watch(rank, now);
    }
    last_round = now;
    if (has_worked) last_work = now;
  }
}

void MessageLoop::transmit(int rank, Tag tag, const Bytes& bytes, size_t first, size_t size) {
  Peer& peer = peers_[rank];
  if (peer.has_our_farewell) return;
  mpi::api().isend(bytes->data() + first, static_cast<int>(size), mpi::api().byte, rank, static_cast<int>(tag), comm_,
                   &peer.sending.emplace_back(Transfer{bytes, tag}).request);
  peer.last_told = Clock::now();
}

void MessageLoop::transmit_message(int rank, std::string bytes) {
  const Bytes whole = std::make_shared<std::string>(std::move(bytes));
  size_t first = 0;
  for (; whole->size() - first > most_part_bytes; first += most_part_bytes)
    transmit(rank, Tag::part, whole, first, most_part_bytes);
  transmit(rank, Tag::message, whole, first, whole->size() - first);
}

void MessageLoop::say_farewell(int rank, const std::string& farewell) {
  if (peers_[rank].has_our_farewell) return;
  transmit(rank, Tag::farewell, std::make_shared<std::string>(farewell), 0, farewell.size());
  peers_[rank].has_our_farewell = true;
}

bool MessageLoop::start_receiving() {
  for (bool has_any = false;; has_any = true) {
    int found = 0, size = 0;
    mpi::Status status = {};
    mpi::api().iprobe(mpi::any_source, mpi::any_tag, comm_, &found, &status);
    if (found == 0) return has_any;
    mpi::api().get_count(&status, mpi::api().byte, &size);
    Transfer& transfer = peers_[status.source].receiving.emplace_back(
        Transfer{std::make_shared<std::string>(size, '\0'), static_cast<Tag>(status.tag)});
    mpi::api().irecv(transfer.bytes->data(), size, mpi::api().byte, status.source, status.tag, comm_,
                     &transfer.request);
  }
}

bool MessageLoop::finish_transfers(int rank) {
  Peer& peer = peers_[rank];
  bool has_any = false;
  for (; !peer.sending.empty() && is_done(peer.sending.front().request); has_any = true) peer.sending.pop_front();
  for (; !peer.receiving.empty() && is_done(peer.receiving.front().request); has_any = true) {
    if (!peer.is_lost) deliver(rank, peer.receiving.front());
    peer.receiving.pop_front();
  }
  // A rank that has parted sends no heartbeats, but it still takes what is on its way.
  if (has_any && peer.has_parted) peer.last_heard = Clock::now();
  return has_any;
}

void MessageLoop::deliver(int rank, const Transfer& transfer) {
  Peer& peer = peers_[rank];
  peer.last_heard = Clock::now();
  switch (transfer.tag) {
    case Tag::part: peer.earlier_parts += *transfer.bytes; break;
    case Tag::message: listener_->receive(rank, std::exchange(peer.earlier_parts, {}) + *transfer.bytes); break;
    case Tag::heartbeat: break;
    case Tag::farewell:
      peer.has_parted = true;
      say_farewell(rank, "");
      listener_->part(rank, *transfer.bytes);
  }
}

void MessageLoop::watch(int rank, Clock::time_point now) {
  Peer& peer = peers_[rank];
  if (peer.is_settled()) return;
  if (now - peer.last_heard > timeout_) {
    peer.is_lost = true;
    say_farewell(rank, "");
    mpi::give_up();
    if (!peer.has_parted) listener_->lose(rank);
  } else if (now - peer.last_told > timeout_ / heartbeats_in_timeout) {
    transmit(rank, Tag::heartbeat, std::make_shared<std::string>(), 0, 0);
  }
}

}  // namespace lamina::detail
