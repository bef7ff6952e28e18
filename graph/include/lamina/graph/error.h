#pragma once

#include <lamina/graph/text.h>

#include <exception>
#include <string>
#include <string_view>

namespace lamina {

/// A place in the user's files. Line 0 stands for the whole file, or for a flag.
struct Location {
  std::string file = {};
  int line = 0;
};
std::string to_text(const Location& where);

/// Anything that lamina throws.
class Error : public std::exception {
 public:
  explicit Error(std::string cause, Location where = {});

  /// The message, as "file:line: cause".
  const char* what() const noexcept override { return text_.c_str(); }
  const std::string& cause() const { return cause_; }
  const Location& where() const { return where_; }

  /// Names the place, unless a nearer one is known already.
  void locate(const Location& where);
  /// Puts `context` in front of the cause.
  void add_context(std::string_view context);

 private:
  void compose();

  std::string cause_;
  Location where_;
  std::string text_;
};

/// The user's config, file, data or call is wrong. The lamina program exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Something with this name does not exist: a target, a kernel, a gradient.
class NotFoundError : public InputError {
 public:
  using InputError::InputError;
};
/// State was used after its container was reset.
class NotInitializedError : public Error {
 public:
  using Error::Error;
};
/// An iterator is at its end, or a queue is closed and empty.
class OutOfRangeError : public Error {
 public:
  using Error::Error;
};
/// The call was cancelled, or its queue is closed.
class CancelledError : public Error {
 public:
  using Error::Error;
};
/// The runner was closed, or its target was reset.
class AbortedError : public Error {
 public:
  using Error::Error;
};
class DeadlineExceededError : public Error {
 public:
  using Error::Error;
};

namespace detail {
/// Throws an InputError with the formatted message. `where` may be null.
[[noreturn]] void throw_refusal(const Location* where, std::string_view pattern,
                                std::initializer_list<Printable> values);
}  // namespace detail

template <class... Values>
[[noreturn]] void refuse(std::string_view pattern, const Values&... values) {
  detail::throw_refusal(nullptr, pattern, {detail::Printable(values)...});
}

template <class... Values>
[[noreturn]] void refuse_at(const Location& where, std::string_view pattern, const Values&... values) {
  detail::throw_refusal(&where, pattern, {detail::Printable(values)...});
}

/// Throws an InputError unless `holds`. The framework adds the place and the layer.
template <class... Values>
void require(bool holds, std::string_view pattern, const Values&... values) {
  if (!holds) detail::throw_refusal(nullptr, pattern, {detail::Printable(values)...});
}

/// Runs `action`, and gives `where` to any error of it that has no place yet.
template <class Action>
decltype(auto) located(const Location& where, Action&& action) {
  try {
    return action();
  } catch (Error& error) {
    error.locate(where);
    throw;
  }
}

/// Writes "warning: …" to standard error.
void warn(std::string_view message);

}  // namespace lamina
