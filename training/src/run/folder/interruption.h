#pragma once

namespace lamina::detail {

/// While one lives, SIGINT and SIGTERM are only noted, unless the program handles them itself. One that comes a second
/// or more after the first has its usual effect.
class Interruption {
 public:
  /// Without `is_active` it does nothing.
  explicit Interruption(bool is_active = true);
  /// Raises a signal that came too late to be seen.
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  /// The one that has come, or 0.
  int signal() const;

 private:
  bool is_active_;
  int outer_exceptions_;
};

}  // namespace lamina::detail
