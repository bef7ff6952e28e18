// A value that comes from outside is keyed by all its bytes, and one made of others by their serial numbers. So two
// different requests never have one key.

#include <atomic>
#include <list>
#include <mutex>
#include <unordered_map>

#include "federated/executors/tokens.h"

namespace lamina::federated {
namespace {

struct Cached {
  Held in_target;
  uint64_t serial;
  /// It holds a function with state, so a call that involves it must run each time.
  bool has_state;
};

Held in_target(const Held& value) { return kept<Cached>(value)->in_target; }
uint64_t serial_of(const Held& value) { return kept<Cached>(value)->serial; }
bool has_state(const Held& value) { return kept<Cached>(value)->has_state; }

Future<Token> numbered(const Future<Held>& answer, bool comes_of_state) {
  return answer.then([comes_of_state](const Held& value) -> Token {
    static std::atomic<uint64_t> last_serial = 0;
    return std::make_shared<const Cached>(
        Cached{value, ++last_serial, comes_of_state && value.type().node().has_function});
  });
}

/// As far as the type tells: an unknown length, a sequence and the clients count as one. A double cannot overflow.
double least_bytes(const Type& type) {
  if (type.kind() == Type::Kind::function) return 0;
  double bytes = 0;
  if (type.kind() == Type::Kind::tensor) {
    bytes = static_cast<double>(size_of(type.spec().dtype));
    for (const Dim length : type.spec().shape) bytes *= length.known() ? static_cast<double>(length.code()) : 1;
  }
  for (const Type& part : type.node().parts) bytes += least_bytes(part);
  return bytes;
}

class CachingExecutor : public ExecutorBody {
 public:
  CachingExecutor(Executor target, const CacheOptions& options) : target_(std::move(target)), options_(options) {}

  Future<Token> create_value(const Value& value, const Type& type) override {
    const bool with_state = value.node().has_state;
    const auto ask = [&] { return numbered(target_.create_value(value, type), with_state); };
    size_t bytes = 0;
    for (const Tensor& tensor : value.tensors()) bytes += tensor.spec().bytes();
    if (with_state || bytes > options_.max_bytes) return ask();
    return remembered(to_bytes(type) + to_bytes(value), static_cast<double>(bytes), ask);
  }

  Future<Token> create_call(const Held& function, const Held& argument) override {
    const bool with_state = has_state(function) || has_state(argument);
    const auto ask = [&] {
      return numbered(target_.create_call(in_target(function), in_target(argument)), with_state);
    };
    if (with_state) return ask();
    return remembered(format_text("call {} {}", serial_of(function), serial_of(argument)),
                      least_bytes(function.type().result()), ask);
  }

  Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) override {
    const Type type = Type::structure(each_of(items, &Held::type), names);
    return remembered(format_text("struct {} {}", each_of(items, serial_of), to_bytes(type)), least_bytes(type), [&] {
      return numbered(target_.create_struct(each_of(items, in_target), names),
                      std::any_of(items.begin(), items.end(), has_state));
    });
  }

  Future<Token> create_selection(const Held& source, size_t index) override {
    return remembered(format_text("selection {} {}", serial_of(source), index),
                      least_bytes(source.type().items()[index]),
                      [&] { return numbered(target_.create_selection(in_target(source), index), has_state(source)); });
  }

  Future<Value> compute(const Held& value) override { return in_target(value).compute(); }

 private:
  struct Entry {
    std::string key;
    size_t bytes;
    Future<Token> answer;
  };
  using Entries = std::list<Entry>;

  Future<Token> remembered(std::string key, double value_bytes, const std::function<Future<Token>()>& ask) {
    const bool fits = value_bytes + static_cast<double>(key.size()) < static_cast<double>(options_.max_bytes);
    if (!fits) return ask();
    // A future may wait as it goes, so these go after the lock.
    Entries dropped;
    const std::lock_guard lock(mutex_);
    if (const auto found = by_key_.find(key); found != by_key_.end()) {
      const Entries::iterator entry = found->second;
      if (!entry->answer.has_failed()) {
        entries_.splice(entries_.begin(), entries_, entry);
        return entry->answer;
      }
      drop(entry, dropped);
    }
    const size_t bytes = key.size() + static_cast<size_t>(value_bytes);
    Future<Token> answer = ask();
    entries_.push_front({std::move(key), bytes, answer});
    by_key_.emplace(entries_.front().key, entries_.begin());
    bytes_ += bytes;
    while (entries_.size() > options_.max_entries || bytes_ > options_.max_bytes)
      drop(std::prev(entries_.end()), dropped);
    return answer;
  }

  void drop(Entries::iterator entry, Entries& dropped) {
    bytes_ -= entry->bytes;
    by_key_.erase(entry->key);
    dropped.splice(dropped.end(), entries_, entry);
  }

  const Executor target_;
  const CacheOptions options_;
  std::mutex mutex_;
  /// The one used last is first.
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  size_t bytes_ = 0;
};

}  // namespace

Executor caching_executor(Executor target, const CacheOptions& options) {
  return Executor(std::make_shared<CachingExecutor>(std::move(target), options));
}

}  // namespace lamina::federated
