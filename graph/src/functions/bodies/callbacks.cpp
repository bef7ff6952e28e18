#include "functions/bodies/body.h"

namespace lamina {
namespace {

using Callback = std::function<void(const ConcreteFunction&)>;

struct Callbacks {
  std::mutex mutex;
  uint64_t last_number = 0;
  std::map<uint64_t, Callback> by_number;
};

Callbacks& callbacks() {
  static Callbacks all;
  return all;
}

}  // namespace

uint64_t add_function_callback(Callback callback) {
  require(callback != nullptr, "add_function_callback needs a function.");
  const std::lock_guard lock(callbacks().mutex);
  callbacks().by_number[++callbacks().last_number] = std::move(callback);
  return callbacks().last_number;
}

void remove_function_callback(uint64_t number) {
  const std::lock_guard lock(callbacks().mutex);
  if (callbacks().by_number.erase(number) == 0)
    throw NotFoundError(format_text("there is no function callback {}.", number));
}

void detail::announce(const BodyPtr& body) {
  if (body->kind != Body::Kind::function) return;
  std::unique_lock lock(callbacks().mutex);
  // A copy, since a callback may add or remove one.
  const std::map<uint64_t, Callback> present = callbacks().by_number;
  lock.unlock();
  const EagerScope apart;
  for (const auto& entry : present) entry.second(ConcreteFunction(body));
}

}  // namespace lamina
