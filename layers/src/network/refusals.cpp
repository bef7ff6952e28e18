#include "network/refusals.h"

#include <algorithm>

namespace lamina::detail {
namespace {

/// The first name in quotes, which is the argument that a refusal is about.
std::string first_quoted(std::string_view cause) {
  const size_t open = cause.find(" '");
  if (open == std::string_view::npos) return "";
  cause.remove_prefix(open + 2);
  return std::string(cause.substr(0, cause.find('\'')));
}

}  // namespace

void Refusals::attempt(const std::string& layer, const Location& where, const Config& arguments,
                       const std::function<void(const Config&)>& make) {
  Config remaining = arguments;
  for (bool is_first = true;; is_first = false) {
    try {
      return located(where, [&] { make(remaining); });
    } catch (const InputError& error) {
      const std::string argument = first_quoted(error.cause());
      const bool is_given = remaining.is_map() && remaining.find(argument) != nullptr;
      // Any other later complaint may only follow from what was left out.
      if (is_first || is_given) refused_.push_back({layer, error.cause(), error.where()});
      // In a config, one misspelt argument is often the cause of the next complaint.
      if (!is_given || where.line > 0) return;
      remaining.take(argument);
    }
  }
}

void Refusals::throw_if_any() const {
  if (refused_.empty()) return;
  const auto described = [](const Refusal& refusal) {
    const bool is_placed = refusal.where.line > 0 || refusal.where.file.starts_with("--");
    const bool names_layer = refusal.cause.find(format_text("layer '{}'", refusal.layer)) != std::string::npos;
    return is_placed || names_layer ? refusal.cause : format_text("the layer '{}': {}", refusal.layer, refusal.cause);
  };
  const Refusal& first = refused_.front();
  if (refused_.size() == 1) throw InputError(described(first), first.where);
  const bool has_lines = first.where.line > 0;
  std::string text = has_lines ? described(first)
                               : format_text("the model has {} things that lamina does not support:", refused_.size());
  for (size_t i = has_lines ? 1 : 0; i < refused_.size(); ++i) {
    text += has_lines ? format_text("\n{}: ", refused_[i].where) : "\n  ";
    text += described(refused_[i]);
  }
  throw InputError(text, first.where);
}

}  // namespace lamina::detail
