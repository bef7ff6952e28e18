#include <lamina/federated/remote.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/processes.h>
#include <lamina/training/model.h>

#include <atomic>
#include <mutex>

#include "core/fit/divergence.h"

namespace lamina::federated {
namespace {

using detail::Connection;
using detail::Load;
using detail::Reply;

constexpr auto service_name = "executors";

/// The serving rank's side. It holds each value under the caller's rank and the number that the caller has chosen.
class ExecutorService {
 public:
  explicit ExecutorService(std::map<std::string, Executor> executors) : executors_(std::move(executors)) {}

  Config answer(int caller, const Config& request) {
    const std::string& task = request.at("do").as_text();
    const Key key = {caller, request.at("number").as_integer()};
    if (task == "compute") return to_bytes(find(key).compute().get());
    if (task == "free") {
      std::unique_lock lock(mutex_);
      const auto freed = values_.extract(key);
      lock.unlock();
      return {};
    }
    const Held made = create(task, caller, request).get();
    const std::lock_guard lock(mutex_);
    values_.emplace(key, made);
    return {};
  }

 private:
  using Key = std::pair<int, int64_t>;

  Held find(const Key& key) {
    const std::lock_guard lock(mutex_);
    return values_.at(key);
  }

  const Executor& executor_named(const std::string& name) const {
    if (const auto found = executors_.find(name); found != executors_.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& entry : executors_) names.push_back(entry.first);
    throw NotFoundError(format_text("rank {} serves no executor '{}'.{}", process_rank(), name, suggest(name, names)));
  }

  Future<Held> create(const std::string& task, int caller, const Config& request) {
    const Executor& executor = executor_named(request.at("executor").as_text());
    std::vector<Held> parts;
    for (const Config& number : request.at("parts").items()) parts.push_back(find({caller, number.as_integer()}));
    if (task == "call") return executor.create_call(parts[0], parts[1]);
    if (task == "selection") return executor.create_selection(parts[0], request.at("index").as_integer());
    if (task == "struct") {
      std::vector<std::string> names;
      read_value(request.at("names"), names);
      return executor.create_struct(parts, names);
    }
    return executor.create_value(value_from_bytes(request.at("value").as_text()),
                                 type_from_bytes(request.at("type").as_text()));
  }

  const std::map<std::string, Executor> executors_;
  std::mutex mutex_;
  std::map<Key, Held> values_;
};

/// The token of a value on a serving rank, which frees it when this ends.
class RemoteValue {
 public:
  explicit RemoteValue(Connection rank) : rank_(std::move(rank)) {}
  ~RemoteValue() { rank_.tell(service_name, request_to("free")); }
  RemoteValue(const RemoteValue&) = delete;
  RemoteValue& operator=(const RemoteValue&) = delete;

  static const RemoteValue& of(const Held& value) { return *static_cast<const RemoteValue*>(value.token().get()); }
  int64_t number() const { return number_; }
  Config request_to(const char* task) const { return Config::map({{"do", task}, {"number", number_}}); }

 private:
  static inline std::atomic<int64_t> last_number = 0;

  Connection rank_;
  int64_t number_ = ++last_number;
};

/// Keeps the values that a request names until it is answered, since their freeing could overtake it.
struct Pending {
  Pending(std::vector<Held::Token> named, Reply reply) : named(std::move(named)), reply(std::move(reply)) {}
  ~Pending() { reply.wait(); }
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;

  std::vector<Held::Token> named;
  Reply reply;
};

class RemoteExecutor final : public ExecutorBody {
 public:
  RemoteExecutor(int rank, std::string name) : rank_(rank), name_(std::move(name)) {}

  Future<Token> create_value(const Value& value, const Type& type) override {
    Config details = Config::map({{"type", to_bytes(type)}});
    details.set("value", to_bytes(value));
    return create("value", {}, std::move(details));
  }
  Future<Token> create_call(const Held& function, const Held& argument) override {
    return create("call", {function, argument}, Config::map(), Load::heavy);
  }
  Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) override {
    return create("struct", items, Config::map({{"names", write_value(names)}}));
  }
  Future<Token> create_selection(const Held& source, size_t index) override {
    return create("selection", {source}, Config::map({{"index", index}}));
  }
  Future<Value> compute(const Held& value) override {
    const auto pending = std::make_shared<Pending>(
        std::vector{value.token()}, rank_.ask(service_name, RemoteValue::of(value).request_to("compute")));
    return Future<Value>::deferred([pending] { return value_from_bytes(pending->reply.get().as_text()); });
  }

 private:
  Future<Token> create(const char* task, const std::vector<Held>& parts, Config request, Load load = Load::light) {
    const auto made = std::make_shared<const RemoteValue>(rank_);
    std::vector<Token> named = {made};
    Config numbers = Config::list();
    for (const Held& part : parts) {
      named.push_back(part.token());
      numbers.push_back(RemoteValue::of(part).number());
    }
    request.set("do", task);
    request.set("number", made->number());
    request.set("executor", name_);
    request.set("parts", std::move(numbers));
    const auto pending = std::make_shared<Pending>(std::move(named), rank_.ask(service_name, std::move(request), load));
    return Future<Token>::deferred([pending] {
      pending->reply.get();
      return pending->named[0];
    });
  }

  Connection rank_;
  std::string name_;
};

}  // namespace

void serve(const std::map<std::string, Executor>& executors, const std::function<void()>& work,
           const ServeOptions& options) {
  detail::Serving serving = {
      .services = {},
      .errors = {detail::ErrorClass::of<InterruptedError>(), detail::ErrorClass::of<detail::DivergenceError>()},
      .timeout = options.timeout};
  serving.services[service_name] = [service = std::make_shared<ExecutorService>(executors)](
                                       int caller, const Config& request) { return service->answer(caller, request); };
  detail::serve_requests(std::move(serving), work);
}

Executor remote_executor(int rank, std::string name) {
  return Executor(std::make_shared<RemoteExecutor>(rank, std::move(name)));
}

}  // namespace lamina::federated
