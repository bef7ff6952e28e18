#pragma once

#include <lamina/graph/error.h>

#include <cstdint>
#include <utility>

namespace lamina::io {

class TooManyPixels : public InputError {
 public:
  using InputError::InputError;
};

/// While it lives, this thread refuses a larger picture before it decodes it.
class PixelLimit {
 public:
  explicit PixelLimit(int64_t pixels) : outer_(std::exchange(lowered, pixels)) {}
  ~PixelLimit() { lowered = outer_; }
  PixelLimit(const PixelLimit&) = delete;
  PixelLimit& operator=(const PixelLimit&) = delete;

  static int64_t current() { return lowered; }

 private:
  static inline thread_local int64_t lowered = INT64_MAX;
  int64_t outer_;
};

}  // namespace lamina::io
