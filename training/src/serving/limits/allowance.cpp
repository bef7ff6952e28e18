#include "serving/limits/allowance.h"

#include <algorithm>
#include <memory>

namespace lamina::detail {

ServerClock::time_point seconds_from_now(double seconds) {
  return ServerClock::now() + std::chrono::duration_cast<ServerClock::duration>(std::chrono::duration<double>(seconds));
}

// A number such as "127," takes 4 bytes in the body, 16 in its tree and 4 in the input.
RequestMemory::RequestMemory(int64_t largest_body)
    : most_for_each(std::max(8 * largest_body, int64_t{256} << 20)), most_for_all(4 * most_for_each) {}

void Allowance::take_bytes(double bytes, std::string_view what) {
  if (bytes > static_cast<double>(memory_.most_for_each - bytes_)) {
    refuse_with(HttpStatus::too_large, "with {}, the request needs more than the limit of {} MiB. Send less at a time.",
                what, memory_.most_for_each >> 20);
  }
  const auto count = static_cast<int64_t>(bytes);
  bytes_ += count;
  if ((memory_.used += count) <= memory_.most_for_all) return;
  bytes_ -= count;
  memory_.used -= count;
  refuse_with(HttpStatus::unavailable, "the requests in progress take all the memory that they may. Try again later.");
}

void Allowance::take_rows(int64_t rows) {
  rows_ += rows;
  if (rows_ > most_rows_)
    refuse_with(HttpStatus::too_large, "the request has more rows than the limit of {}.", most_rows_);
}

void Allowance::time_out(std::string_view what) const {
  refuse_with(HttpStatus::timeout, "the request {} within the limit of {} s.", what, seconds_);
}

void Allowance::check_time() const {
  if (ServerClock::now() > deadline_) time_out("was not answered");
}

void Turnstile::pass(const Allowance& allowance, const std::function<void()>& step) {
  std::unique_lock lock(mutex_);
  if (!has_place_.wait_until(lock, allowance.deadline(), [&] { return free_places_ > 0; }))
    allowance.time_out("was not answered");
  --free_places_;
  lock.unlock();
  const auto leave = [](Turnstile* self) {
    const std::lock_guard again(self->mutex_);
    ++self->free_places_;
    self->has_place_.notify_one();
  };
  const std::unique_ptr<Turnstile, decltype(leave)> place(this, leave);
  step();
}

}  // namespace lamina::detail
