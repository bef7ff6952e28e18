#pragma once

// Messages from one rank to another. MPI's own waits spin and cannot be ended, so one thread polls, and sleeps the
// longer the less happens.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "distributed/mpi.h"

namespace lamina::detail {

class MessageLoop {
 public:
  /// Its methods are called on the loop's thread, so they must not wait. After `part` or `lose`, nothing more comes
  /// from that rank.
  class Listener {
   public:
    /// Receives a rank's messages, in the order in which they were sent.
    virtual void receive(int rank, const std::string& bytes) = 0;
    /// The rank has left. `farewell` is what it gave to its `close`, or empty if this one has closed first.
    virtual void part(int rank, const std::string& farewell) = 0;
    /// The rank has been silent for the whole time-out.
    virtual void lose(int rank) = 0;

   protected:
    ~Listener() = default;
  };

  /// All ranks make one, inside `together`. A process that is alone needs no MPI for it.
  explicit MessageLoop(std::chrono::milliseconds timeout);
  void open(Listener& listener);
  /// Queues a message, from any thread and without waiting. A message to a rank that is gone is dropped.
  void send(int rank, std::string bytes);
  /// Returns when each rank has had the farewell or is lost. Only the first call counts.
  void close(std::string farewell);

 private:
  using Clock = std::chrono::steady_clock;
  using Bytes = std::shared_ptr<std::string>;
  /// A long message goes in parts, and `message` is its last.
  enum class Tag : uint8_t { part, message, heartbeat, farewell };

  struct Transfer {
    Bytes bytes;
    Tag tag;
    mpi::Request request = nullptr;
  };
  struct Peer {
    std::deque<Transfer> sending, receiving;
    std::string earlier_parts;
    Clock::time_point last_heard, last_told;
    /// Each side sends one farewell, as its last message. So no message is left over at the end.
    bool has_our_farewell = false, has_parted = false, is_lost = false;

    bool is_settled() const { return is_lost || (has_parted && sending.empty()); }
  };

  void run();
  void transmit(int rank, Tag tag, const Bytes& bytes, size_t first, size_t size);
  void transmit_message(int rank, std::string bytes);
  void say_farewell(int rank, const std::string& farewell);
  bool start_receiving();
  bool finish_transfers(int rank);
  void deliver(int rank, const Transfer& transfer);
  void watch(int rank, Clock::time_point now);

  std::chrono::milliseconds timeout_;
  Listener* listener_ = nullptr;
  mpi::Comm comm_ = nullptr;
  /// Only the loop's thread uses the peers.
  std::vector<Peer> peers_;

  std::mutex mutex_;
  std::condition_variable outbox_changed_;
  std::vector<std::pair<int, std::string>> outbox_;
  std::optional<std::string> farewell_;

  std::mutex closing_;
  std::thread thread_;
};

}  // namespace lamina::detail
