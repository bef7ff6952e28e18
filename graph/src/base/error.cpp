#include <lamina/graph/error.h>

#include <cstdio>
#include <mutex>

#include "base/follower.h"
#include "base/warning_handler.h"

namespace lamina {
namespace {

thread_local bool thread_follows = false;

struct WarningTarget {
  /// A handler may call what warns.
  std::recursive_mutex mutex;
  detail::WarningHandler handler;
};

WarningTarget& warning_target() {
  static WarningTarget target;
  return target;
}

}  // namespace

std::string to_text(const Location& where) {
  return where.line > 0 ? format_text("{}:{}", where.file, where.line) : where.file;
}

Error::Error(std::string cause, Location where) : cause_(std::move(cause)), where_(std::move(where)) { compose(); }

void Error::locate(const Location& where) {
  if (!where_.file.empty()) return;
  where_ = where;
  compose();
}

void Error::add_context(std::string_view context) {
  cause_.insert(0, context);
  compose();
}

void Error::compose() { text_ = where_.file.empty() ? cause_ : to_text(where_) + ": " + cause_; }

void detail::throw_refusal(const Location* where, std::string_view pattern, std::initializer_list<Printable> values) {
  throw InputError(fill_pattern(pattern, values), where != nullptr ? *where : Location());
}

bool detail::is_follower() { return thread_follows; }
void detail::set_follower(bool follows) { thread_follows = follows; }

void detail::set_warning_handler(WarningHandler handler) {
  const std::lock_guard lock(warning_target().mutex);
  warning_target().handler = std::move(handler);
}

void warn(std::string_view message) {
  if (detail::is_follower()) return;
  const std::lock_guard lock(warning_target().mutex);
  if (const detail::WarningHandler handler = warning_target().handler) return handler(std::string(message));
  std::fputs(format_text("warning: {}\n", message).c_str(), stderr);
}

}  // namespace lamina
