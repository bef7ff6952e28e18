#pragma once

#include <future>
#include <thread>

namespace lamina::test {

/// Runs `action` on a new thread. Catch2's checks belong on the test's own.
template <class Action>
auto in_thread(Action action) {
  return std::async(std::launch::async, std::move(action));
}

/// Gives the work a moment, and tells whether it has not ended.
template <class Result>
bool still_waits(const std::future<Result>& work) {
  return work.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout;
}

/// Runs `action` with 0, 1, … on as many threads at once.
template <class Action>
void on_threads(int count, const Action& action) {
  std::vector<std::future<void>> all;
  all.reserve(count);
  for (int i = 0; i < count; ++i) all.push_back(in_thread([&action, i] { action(i); }));
  for (auto& each : all) each.get();
}

}  // namespace lamina::test
