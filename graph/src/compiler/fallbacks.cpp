#include "compiler/fallbacks.h"

#include <algorithm>

namespace lamina::detail {
namespace {

thread_local FallbackLog* innermost_log = nullptr;

}  // namespace

std::string to_text(const Fallback& fallback) {
  const std::string place = fallback.origin != nullptr ? " in " + to_text(*fallback.origin) : "";
  return format_text("The op '{}' of {}{} has no kernel on '{}', and runs on the slower '{}'.", fallback.op,
                     fallback.inputs, place, fallback.backend, fallback.runs_on);
}

FallbackLog::FallbackLog() : outer_(std::exchange(innermost_log, this)) {}
FallbackLog::~FallbackLog() { innermost_log = outer_; }

void FallbackLog::note(const Fallback& fallback) {
  const auto is_alike = [&](const Fallback& known) {
    return known.op == fallback.op && known.backend == fallback.backend &&
           std::ranges::equal(known.inputs, fallback.inputs, {}, &Spec::dtype, &Spec::dtype);
  };
  for (FallbackLog* log = innermost_log; log != nullptr; log = log->outer_) {
    const auto known = std::find_if(log->fallbacks_.begin(), log->fallbacks_.end(), is_alike);
    if (known == log->fallbacks_.end()) log->fallbacks_.push_back(fallback);
  }
}

}  // namespace lamina::detail
