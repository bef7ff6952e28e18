#pragma once

#include "../ir/graph.h"

namespace lamina::detail {

/// An op in a plan that its backend has neither a kernel nor a decomposition for, so that a slower backend runs it.
struct Fallback {
  std::string op, backend, runs_on;
  /// The inputs and the origin are those of the first such node.
  Specs inputs;
  OriginPtr origin;
};
/// The fallback as one sentence, for users.
std::string to_text(const Fallback& fallback);

/// While it lives, it notes the fallbacks in the plans that this thread makes, one for each op and dtype.
class FallbackLog {
 public:
  FallbackLog();
  ~FallbackLog();
  FallbackLog(const FallbackLog&) = delete;
  FallbackLog& operator=(const FallbackLog&) = delete;

  const std::vector<Fallback>& fallbacks() const { return fallbacks_; }
  static void note(const Fallback& fallback);

 private:
  FallbackLog* outer_;
  std::vector<Fallback> fallbacks_;
};

}  // namespace lamina::detail
