#pragma once

#include <lamina/graph/config.h>

#include <functional>

namespace lamina::detail {

/// Gathers what a model's layers refuse, so that its user learns of all at once.
class Refusals {
 public:
  /// Runs `make`. If that refuses one of the arguments, runs it again without that one, to find more.
  void attempt(const std::string& layer, const Location& where, const Config& arguments,
               const std::function<void(const Config& arguments)>& make);

  bool any() const { return !refused_.empty(); }
  void throw_if_any() const;

 private:
  struct Refusal {
    std::string layer, cause;
    Location where;
  };
  std::vector<Refusal> refused_;
};

}  // namespace lamina::detail
