#pragma once

#include <lamina/training/dataset.h>

namespace lamina::detail {

/// A batch that one of oneTBB's threads reads, unless it is needed before any has begun.
class Prefetch {
 public:
  explicit Prefetch(std::function<Data()> read);
  Prefetch(Prefetch&&) noexcept = default;
  /// Waits for a reading that has begun, and drops one that has not.
  ~Prefetch();

  /// Throws what the reading threw.
  Data take();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lamina::detail
