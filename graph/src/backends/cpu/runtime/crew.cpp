#include "backends/cpu/runtime/crew.h"

#include <tbb/info.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>

namespace lamina::cpu {
namespace {

/// This bridges the small kernels between two shared ones, and is less than oneTBB's own threads spin before they
/// sleep.
constexpr std::chrono::microseconds longest_watch(50);

/// Spins until `is_done`, and now and then lets other threads of the core run.
template <class Test>
bool spin_until(const Test& is_done, std::chrono::steady_clock::time_point deadline) {
  constexpr int spins_per_yield = 128;
  for (int spin = 1; !is_done(); ++spin) {
    if (spin % spins_per_yield != 0) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
      continue;
    }
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

/// The place of one helper. The caller makes and withdraws offers; the helper takes one, or leaves.
struct alignas(64) Crew::Seat {
  enum class State : uint8_t { empty, watching, offered, working };

  bool moves(State from, State to) { return state.compare_exchange_strong(from, to); }

  void help(int worker) {
    while (true) {
      const auto has_offer = [&] { return state.load(std::memory_order_relaxed) == State::offered; };
      if (!spin_until(has_offer, std::chrono::steady_clock::now() + longest_watch) &&
          moves(State::watching, State::empty))
        return;
      if (!moves(State::offered, State::working)) continue;
      call(work, worker);
      state.store(State::watching, std::memory_order_release);
    }
  }

  std::atomic<State> state = State::empty;
  const void* work = nullptr;
  void (*call)(const void*, int) = nullptr;
};

Crew::Crew() : seats_(tbb::info::default_concurrency()) {}

Crew& Crew::of_process() {
  static Crew* const crew = new Crew();
  return *crew;
}

bool Crew::run(tbb::task_arena& arena, int workers, const void* work, void (*call)(const void*, int)) {
  using State = Seat::State;
  if (is_busy_.exchange(true, std::memory_order_acquire)) return false;
  workers = std::min(workers, static_cast<int>(seats_.size()));
  std::exception_ptr failure;
  try {
    for (int worker = 1; worker < workers; ++worker) {
      Seat& seat = seats_[worker];
      seat.work = work;
      seat.call = call;
      if (seat.state.exchange(State::offered) == State::empty) arena.enqueue([&seat, worker] { seat.help(worker); });
    }
    call(work, 0);
  } catch (...) {
    failure = std::current_exception();  // oneTBB has no memory or no thread. The offers must still be withdrawn.
  }
  for (int worker = 1; worker < workers; ++worker) {
    Seat& seat = seats_[worker];
    if (seat.moves(State::offered, State::watching)) continue;
    spin_until([&] { return seat.state.load(std::memory_order_acquire) != State::working; },
               std::chrono::steady_clock::time_point::max());
  }
  is_busy_.store(false, std::memory_order_release);
  if (failure != nullptr) std::rethrow_exception(failure);
  return true;
}

}  // namespace lamina::cpu
