#pragma once

namespace lamina::detail {

/// While one lives, SIGINT and SIGTERM are only noted, unless the program handles them itself. One that comes a second
/// or more after the first has its usual effect.
class Interruption {
 public:
  Interruption();
  /// Raises a signal that came too late to be seen.
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  /// The one that has come, or 0.
  int signal() const;

 private:
  int outer_exceptions_;
};

}  // namespace lamina::detail
