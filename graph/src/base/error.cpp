#include <lamina/graph/error.h>

#include <cstdio>

#include "base/follower.h"

namespace lamina {
namespace {

thread_local bool thread_follows = false;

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

void warn(std::string_view message) {
  if (!detail::is_follower()) std::fputs(format_text("warning: {}\n", message).c_str(), stderr);
}

}  // namespace lamina
