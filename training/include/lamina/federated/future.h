#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

namespace lamina::detail {

/// The part of a Future that does not depend on its type.
class FutureCore {
 public:
  using Result = std::shared_ptr<const void>;
  using Work = std::function<Result()>;

  static FutureCore ready(Result result);
  static FutureCore start(Work work);
  /// `source` is the future that `work` waits for, if any.
  static FutureCore deferred(Work work, const FutureCore* source = nullptr);
  static void wait_for_all(const std::vector<FutureCore>& futures);

  const void* get() const;
  bool has_failed() const;

  struct Owner;

 private:
  explicit FutureCore(std::shared_ptr<Owner> owner) : owner_(std::move(owner)) {}

  std::shared_ptr<Owner> owner_;
};

}  // namespace lamina::detail

namespace lamina::federated {

/// A handle to a result that is under way. A thread that waits for it does whatever part of the work no other has
/// begun, so any thread may wait, and one thread is enough. No work outlives its future: the last copy to go waits for
/// work that has begun, and drops work that has not.
template <class Result>
class Future {
 public:
  static Future ready(Result result) { return Future(Core::ready(std::make_shared<const Result>(std::move(result)))); }
  /// `work` begins when one of lamina's threads is free.
  static Future start(std::function<Result()> work) { return Future(Core::start(erased(std::move(work)))); }
  /// `work` runs on the first thread that waits. It is for taking the result of something that goes on elsewhere.
  static Future deferred(std::function<Result()> work) { return Future(Core::deferred(erased(std::move(work)))); }

  /// Waits, and throws what the work threw. Any number of threads may call it, any number of times.
  Result get() const { return *static_cast<const Result*>(core_.get()); }

  /// Whether it is known by now that `get` throws. It does not wait.
  bool has_failed() const { return core_.has_failed(); }

  /// The future of `change(get())`, which runs on the first thread that waits.
  template <class Change>
  auto then(Change change) const {
    using Next = Future<std::decay_t<std::invoke_result_t<const Change&, Result>>>;
    return Next(Core::deferred(Next::erased([change, source = *this] { return change(source.get()); }), &core_));
  }

  /// Waits for all, even if some fail, and then throws the error of the first that did.
  static std::vector<Result> get_all(const std::vector<Future>& futures) {
    std::vector<Core> cores;
    cores.reserve(futures.size());
    for (const Future& future : futures) cores.push_back(future.core_);
    Core::wait_for_all(cores);
    std::vector<Result> results;
    results.reserve(futures.size());
    for (const Future& future : futures) results.push_back(future.get());
    return results;
  }

 private:
  template <class Other>
  friend class Future;
  using Core = detail::FutureCore;

  explicit Future(Core core) : core_(std::move(core)) {}
  static Core::Work erased(std::function<Result()> work) {
    return [work = std::move(work)] { return std::make_shared<const Result>(work()); };
  }

  Core core_;
};

}  // namespace lamina::federated
