#include "distributed/server.h"

#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/processes.h>

#include <algorithm>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/cancellation.h"
#include "ir/codec.h"

namespace lamina::detail {
namespace {

std::atomic<uint64_t> last_session = 0;

/// Each error class must come before its base classes.
template <class... Classes>
void add_classes(std::vector<ErrorClass>& classes) {
  (classes.push_back(ErrorClass::of<Classes>()), ...);
}

void settle(Reply::State& reply, Config answer) {
  const std::lock_guard lock(WaitMonitor::get().mutex);
  reply.answer = std::move(answer);
  WaitMonitor::get().changed.notify_all();
}

/// Encodes a request. One with the `id` 0 gets no answer.
std::string request_message(int64_t id, const std::string& service, Config request, Load load) {
  Config message = Config::map({{"kind", "request"}, {"id", id}, {"service", service}, {"heavy", load == Load::heavy}});
  message.set("request", std::move(request));
  return encoded(message);
}

bool is_heavy(const Config& message) { return message.at("heavy").as_bool(); }

}  // namespace

Server::Server(Serving serving)
    : serving_(std::move(serving)),
      session_(++last_session),
      device_(current_device()),
      container_(current_container()),
      message_loop_(serving_.timeout),
      peers_(process_count()),
      room_for_heavy_(std::max(2, thread_count())) {
  add_classes<NotFoundError, InputError, NotInitializedError, OutOfRangeError, CancelledError, AbortedError,
              DeadlineExceededError, std::bad_alloc, std::invalid_argument, std::out_of_range, std::logic_error,
              std::runtime_error, Error>(serving_.errors);
}

Config Server::described(const std::exception_ptr& error, const std::string& context) const {
  const auto description = [&](size_t error_class, const std::string& cause, const Location& where) {
    return Config::map(
        {{"class", error_class}, {"cause", context + cause}, {"file", where.file}, {"line", where.line}});
  };
  const size_t plain = serving_.errors.size() - 1;
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    size_t found = 0;
    while (found < plain && !serving_.errors[found].holds(thrown)) ++found;
    const auto* own = dynamic_cast<const Error*>(&thrown);
    return own != nullptr && context.empty() ? description(found, own->cause(), own->where())
                                             : description(found, thrown.what(), {});
  } catch (...) {
    return description(plain, "something that is no std::exception was thrown.", {});
  }
}

void Server::raise(const Config& error) const {
  const Location where = {error.at("file").as_text(), static_cast<int>(error.at("line").as_integer())};
  serving_.errors.at(error.at("class").as_integer()).raise(error.at("cause").as_text(), where);
  std::terminate();
}

void Server::wait_for_all() {
  for (int rank = 0; rank < process_count(); ++rank) message_loop_.send(rank, encoded(Config::map({{"kind", "done"}})));
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return std::all_of(peers_.begin(), peers_.end(), [](const Peer& peer) { return peer.is_done || peer.end; });
  });
}

void Server::leave(const std::exception_ptr& error) {
  message_loop_.close(error ? encoded(described(error, format_text("rank {}: ", process_rank()))) : "");
}

void Server::end_services() {
  std::unique_lock lock(mutex_);
  queued_.clear();
  for (Job& job : running_) signal_watchers(job.cancellations);
  changed_.wait(lock, [&] { return running_.empty(); });
  std::thread last = std::move(finished_);
  lock.unlock();
  if (last.joinable()) last.join();
  serving_.services.clear();
}

void Server::require_none_lost() {
  const std::lock_guard lock(mutex_);
  if (silence_) raise(*silence_);
}

std::shared_ptr<Reply::State> Server::ask(int rank, const std::string& service, Config request, Load load) {
  std::unique_lock lock(mutex_);
  auto reply = std::make_shared<Reply::State>(Reply::State{rank, ++last_id_});
  if (const std::optional<Config>& end = peers_[rank].end) {
    reply->answer = Config::map({{"error", *end}});
    return reply;
  }
  peers_[rank].awaited[reply->id] = reply;
  lock.unlock();
  message_loop_.send(rank, request_message(reply->id, service, std::move(request), load));
  return reply;
}

void Server::tell(int rank, const std::string& service, Config request) {
  message_loop_.send(rank, request_message(0, service, std::move(request), Load::light));
}

void Server::cancel(const Reply::State& reply) {
  message_loop_.send(reply.rank, encoded(Config::map({{"kind", "cancel"}, {"id", reply.id}})));
}

void Server::add_waiters(int count) {
  const std::lock_guard lock(mutex_);
  room_for_heavy_ += count;
  start_queued();
}

void Server::receive(int rank, const std::string& bytes) {
  Config message = decoded_config(bytes);
  const std::string kind = message.at("kind").as_text();
  const std::lock_guard lock(mutex_);
  if (kind == "request") {
    const bool must_queue = is_heavy(message);
    Job& job = queued_.emplace_back();
    job.caller = rank;
    job.message = std::move(message);
    must_queue ? start_queued() : start(std::prev(queued_.end()));
  } else if (kind == "answer") {
    const auto awaited = peers_[rank].awaited.extract(message.at("id").as_integer());
    settle(*awaited.mapped(), std::move(message));
  } else if (kind == "cancel") {
    for (Jobs* jobs : {&queued_, &running_}) {
      for (Job& job : *jobs) {
        if (job.caller == rank && job.message.at("id") == message.at("id")) signal_watchers(job.cancellations);
      }
    }
  } else {
    peers_[rank].is_done = true;
    changed_.notify_all();
  }
}

void Server::part(int rank, const std::string& farewell) {
  const AbortedError over(format_text("the connection to rank {} has ended with its call of serve.", rank));
  end_peer(rank, farewell.empty() ? described(std::make_exception_ptr(over)) : decoded_config(farewell));
}

void Server::lose(int rank) {
  const Config error = described(std::make_exception_ptr(DeadlineExceededError(
      format_text("deadline exceeded: rank {} has given no sign of life for {} ms.", rank, serving_.timeout.count()))));
  {
    const std::lock_guard lock(mutex_);
    if (!silence_) silence_ = error;
  }
  end_peer(rank, error);
}

void Server::end_peer(int rank, const Config& error) {
  const std::lock_guard lock(mutex_);
  peers_[rank].end = error;
  for (const auto& entry : std::exchange(peers_[rank].awaited, {}))
    settle(*entry.second, Config::map({{"error", error}}));
  // Nobody takes their answers any more.
  queued_.remove_if([&](const Job& job) { return job.caller == rank; });
  for (Job& job : running_) {
    if (job.caller == rank) signal_watchers(job.cancellations);
  }
  changed_.notify_all();
}

void Server::start_queued() {
  while (room_for_heavy_ > 0 && !queued_.empty()) start(queued_.begin());
}

void Server::start(Jobs::iterator job) {
  try {
    job->thread = std::thread([this, job] { work_on(job); });
  } catch (const std::system_error& failure) {
    const Error error(format_text("rank {} cannot start another thread: {}.", process_rank(), failure.what()));
    answer(*job, "error", described(std::make_exception_ptr(error)));
    queued_.erase(job);
    return;
  }
  room_for_heavy_ -= is_heavy(job->message) ? 1 : 0;
  running_.splice(running_.end(), queued_, job);
}

void Server::work_on(Jobs::iterator job) {
  const Config& message = job->message;
  try {
    const CancelWatch watch(job->cancellations, 0, CancelWatch::Reason::aborted);
    CancelWatch::check();
    const DeviceScope device(device_);
    const ContainerScope container(container_);
    answer(*job, "result", serving_.services.at(message.at("service").as_text())(job->caller, message.at("request")));
  } catch (...) {
    answer(*job, "error", described(std::current_exception()));
  }
  std::unique_lock lock(mutex_);
  room_for_heavy_ += is_heavy(message) ? 1 : 0;
  std::thread earlier = std::exchange(finished_, std::move(job->thread));
  running_.erase(job);
  start_queued();
  changed_.notify_all();
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

void Server::answer(const Job& job, const char* key, Config value) {
  if (job.message.at("id") == 0) return;
  Config message = Config::map({{"kind", "answer"}, {"id", job.message.at("id")}});
  message.set(key, std::move(value));
  message_loop_.send(job.caller, encoded(message));
}

}  // namespace lamina::detail
