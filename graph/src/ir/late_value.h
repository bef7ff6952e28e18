#pragma once

#include <lamina/graph/variable.h>

namespace lamina::detail {

/// A variable's first element as it was at some moment, fetched without holding up a GPU's later work.
class LateValue {
 public:
  LateValue();
  LateValue(LateValue&&) noexcept;
  ~LateValue();

  void request(const Variable& variable);
  /// Whether `get` may have to wait.
  bool is_on_its_way() const;
  /// The value at the last request.
  double get();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina::detail
