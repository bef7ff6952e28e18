#include "distributed/heartbeats.h"

#include <lamina/graph/error.h>
#include <lamina/graph/processes.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "distributed/machines.h"
#include "distributed/session.h"
#include "distributed/team.h"

namespace lamina::detail {
namespace {

// Time is counted in the thread's own ticks, so it stands still while the job is suspended. MPI moves data only when it
// is called, and a heartbeat may come behind much of it, so ticks are more frequent than heartbeats.
constexpr int ticks_a_second = 20, ticks_a_heartbeat = 5;
constexpr int default_timeout_seconds = 60;
/// The time that a rank has to come to its next wait, and to finish a checkpoint.
constexpr int seconds_to_exit = 5;

std::atomic<Silence> meaning_of_silence = Silence::is_ignored;
/// It is set once, and never freed.
std::atomic<const std::string*> loss_message = nullptr;
std::atomic<std::string (*)()> link_failure = nullptr;

int timeout_in(const std::string& setting) {
  if (setting.empty()) return default_timeout_seconds;
  int seconds = 0;
  const auto [end, error] = std::from_chars(setting.data(), setting.data() + setting.size(), seconds);
  if (error != std::errc() || *end != '\0' || seconds < 0)
    refuse_at({"LAMINA_RANK_TIMEOUT"}, "expected a whole number of seconds, or 0 for no limit; got '{}'.", setting);
  return seconds;
}

/// A rank tells the ranks 1, 2, 4, … places after it. That costs little in a large job, and however the job is split,
/// each part has a rank that misses a heartbeat.
class Heartbeats {
 public:
  explicit Heartbeats(int timeout_seconds) : timeout_seconds_(timeout_seconds) {
    const auto fresh = std::make_shared<mpi::Comm>();
    run_collective(fresh, [&](mpi::Comm comm, mpi::Request* call) { mpi::api().comm_idup(comm, fresh.get(), call); });
    comm_ = *fresh;
    const int own = process_rank(), count = process_count();
    for (int distance = 1; distance < count; distance *= 2) {
      listeners_[(own + distance) % count] = nullptr;
      last_heard_[(own + count - distance) % count] = 0;
    }
    thread_ = std::thread([this] { run(); });
  }

  void stop() {
    if (!thread_.joinable() || getpid() != process_) return;
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    stopping_.notify_one();
    thread_.join();
    if (has_lost_rank()) return;
    // A rank that exits is not silent: its notice says why it is gone.
    for (const auto& [rank, request] : listeners_) send(rank, Tag::farewell);
  }

 private:
  enum class Tag : uint8_t { heartbeat, farewell, loss };

  void run() {
    constexpr auto tick = std::chrono::milliseconds(1000 / ticks_a_second);
    std::unique_lock lock(mutex_);
    for (int ticks_after_loss = 0; !stopping_.wait_for(lock, tick, [&] { return is_stopping_; }); ++now_) {
      const bool ends_job = meaning_of_silence == Silence::ends_job;
      receive();
      if (has_lost_rank()) {
        ticks_after_loss = ends_job ? ticks_after_loss + 1 : 0;
        if (ticks_after_loss > seconds_to_exit * ticks_a_second) std::_Exit(1);
        continue;
      }
      if (now_ % ticks_a_heartbeat == 0) beat();
      if (const std::string cause = ends_job ? failure() : ""; !cause.empty()) report_loss(cause);
    }
  }

  mpi::Request send(int rank, Tag tag, const std::string* text = nullptr) const {
    mpi::Request request = nullptr;
    mpi::api().isend(text != nullptr ? text->data() : nullptr, text != nullptr ? static_cast<int>(text->size()) : 0,
                     mpi::api().byte, rank, static_cast<int>(tag), comm_, &request);
    return request;
  }

  void beat() {
    for (auto& [rank, request] : listeners_) {
      int has_left = 1;
      if (request != nullptr) mpi::api().test(&request, &has_left, nullptr);
      if (has_left != 0) request = send(rank, Tag::heartbeat);
    }
  }

  void receive() {
    // A probe that finds nothing may itself bring the next message in.
    for (int misses = 0; misses < 2;) {
      int found = 0, size = 0;
      mpi::Status status = {};
      mpi::api().iprobe(mpi::any_source, mpi::any_tag, comm_, &found, &status);
      misses = found == 0 ? misses + 1 : 0;
      if (found == 0) continue;
      mpi::api().get_count(&status, mpi::api().byte, &size);
      std::string text(size, '\0');
      mpi::api().recv(text.data(), size, mpi::api().byte, status.source, status.tag, comm_, nullptr);
      switch (static_cast<Tag>(status.tag)) {
        case Tag::heartbeat: last_heard_[status.source] = now_; break;
        case Tag::farewell: last_heard_.erase(status.source); break;
        case Tag::loss: give_up(std::move(text));
      }
    }
  }

  /// Empty while all is well.
  std::string failure() const {
    for (const auto& [rank, heard] : last_heard_) {
      if (now_ - heard <= int64_t{timeout_seconds_} * ticks_a_second) continue;
      return format_text(
          "rank {}{} has given no sign of life to rank {} for {} s: its machine or the network has failed.", rank,
          on_machine_of(rank), process_rank(), timeout_seconds_);
    }
    const auto ask_link = link_failure.load();
    const std::string cause = ask_link != nullptr ? ask_link() : "";
    return cause.empty() ? "" : format_text("rank {}{}: {}", process_rank(), on_machine_of(process_rank()), cause);
  }

  /// The rank that notices it prints it, since the first rank may be the one that is lost.
  void report_loss(const std::string& cause) {
    const auto* text = new std::string(cause + " The job ends, and a run can be resumed from its last checkpoint.");
    std::fputs((*text + "\n").c_str(), stderr);
    for (int rank = 0; rank < process_count(); ++rank) {
      if (rank != process_rank()) send(rank, Tag::loss, text);
    }
    mpi::give_up();
    loss_message = text;
  }

  static void give_up(std::string text) {
    if (has_lost_rank()) return;
    mpi::give_up();
    loss_message = new std::string(std::move(text));
  }

  const int timeout_seconds_;
  /// A fork inherits the handlers of `atexit`, but not the thread.
  const pid_t process_ = getpid();
  mpi::Comm comm_ = nullptr;
  int64_t now_ = 0;
  /// The ranks that this one tells, each with the latest heartbeat for it.
  std::map<int, mpi::Request> listeners_;
  /// The ranks that tell this one, each with the tick of its latest heartbeat.
  std::map<int, int64_t> last_heard_;

  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace

void start_heartbeats() {
  // mpirun passes a variable on to other machines only when it is told to.
  const char* setting = std::getenv("LAMINA_RANK_TIMEOUT");
  const int seconds = timeout_in(from_first_rank(setting != nullptr ? setting : ""));
  if (seconds == 0) return;
  static auto* const heartbeats = new Heartbeats(seconds);
  mpi::call_before_end([] { heartbeats->stop(); });
}

void watch_link(std::string (*failure)()) { link_failure = failure; }

bool has_lost_rank() { return loss_message != nullptr; }

void require_no_rank_lost() {
  if (const std::string* message = loss_message) throw DeadlineExceededError(*message);
}

SilenceScope::SilenceScope(Silence meaning) : outer_(meaning_of_silence.exchange(meaning)) {}
SilenceScope::~SilenceScope() { meaning_of_silence = outer_; }

}  // namespace lamina::detail
