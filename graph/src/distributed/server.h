#pragma once

// One rank's side of a `serve_requests`: it answers the requests that come, and matches answers to its own.

#include <atomic>
#include <list>

#include "distributed/message_loop.h"
#include "distributed/requests.h"

namespace lamina::detail {

struct Reply::State {
  int rank;
  int64_t id;
  /// A map with "result" or "error". The wait monitor guards it until it is set, and then it stays as it is.
  std::optional<Config> answer = {};
};

class Server final : private MessageLoop::Listener {
 public:
  /// All ranks make one, inside `together`.
  explicit Server(Serving serving);

  uint64_t session() const { return session_; }
  void open() { message_loop_.open(*this); }
  /// Tells all ranks that this one's work is done, and serves until each has said so or is gone.
  void wait_for_all();
  /// Takes leave of all ranks. Their requests then get `error`, if there is one.
  void leave(const std::exception_ptr& error);
  /// After `leave`: cancels the requests that still run, waits for them, and frees what the services hold.
  void end_services();
  /// Throws DeadlineExceededError if a rank has fallen silent.
  void require_none_lost();

  std::shared_ptr<Reply::State> ask(int rank, const std::string& service, Config request, Load load);
  void tell(int rank, const std::string& service, Config request);
  void cancel(const Reply::State& reply);
  [[noreturn]] void raise(const Config& error) const;
  /// Changes the count of threads that wait for an answer. Each makes room for one more heavy request, which may be
  /// what it waits for.
  void add_waiters(int count);

 private:
  struct Job {
    int caller;
    Config message;
    std::atomic<uint64_t> cancellations = 0;
    std::thread thread = {};
  };
  using Jobs = std::list<Job>;
  struct Peer {
    bool is_done = false;
    /// The error that requests get, once it is gone.
    std::optional<Config> end;
    std::map<int64_t, std::shared_ptr<Reply::State>> awaited;
  };

  void receive(int rank, const std::string& bytes) override;
  void part(int rank, const std::string& farewell) override;
  void lose(int rank) override;

  Config described(const std::exception_ptr& error, const std::string& context = "") const;
  void work_on(Jobs::iterator job);
  void answer(const Job& job, const char* key, Config value);
  void end_peer(int rank, const Config& error);
  // Both need `mutex_`.
  void start(Jobs::iterator job);
  void start_queued();

  Serving serving_;
  uint64_t session_;
  /// The device and container of the thread that serves, which requests run with too.
  std::string device_, container_;
  MessageLoop message_loop_;

  /// Guards the members below, and is taken before the wait monitor.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Peer> peers_;
  std::optional<Config> silence_;
  int64_t last_id_ = 0;
  Jobs queued_, running_;
  /// The thread of the job which has ended last. The next to end joins it.
  std::thread finished_;
  int room_for_heavy_;
};

}  // namespace lamina::detail
