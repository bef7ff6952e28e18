#pragma once

#include "functions/bodies/body.h"

namespace lamina::detail {

/// Runs compiled functions somewhere else, such as on another rank.
class CallTarget {
 public:
  /// Does what `call_function` does, on the target.
  virtual Tensors call(const BodyPtr& body, const Tensors& arguments) const = 0;

  /// Sends this thread's next call of a compiled function to `target`; null takes that back.
  static void divert_next_call(const CallTarget* target) { next_target = target; }
  /// Takes the target of this call, which is usually null. It is taken before tracing, which may call other functions.
  static const CallTarget* take_for_call() { return std::exchange(next_target, nullptr); }

 protected:
  ~CallTarget() = default;

 private:
  static inline thread_local const CallTarget* next_target = nullptr;
};

}  // namespace lamina::detail
