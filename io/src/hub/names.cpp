#include "hub/names.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <climits>

#include "text/ascii.h"
#include "text/text.h"

namespace lamina::io {
namespace {

bool is_word_character(char c) { return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') || c == '_'; }

/// The hub's own rule. The cache joins owner and name with `--`, so neither may hold that.
bool is_repository_part(std::string_view part) {
  constexpr size_t longest = 96;
  return !part.empty() && part.size() <= longest && is_word_character(part.front()) && is_word_character(part.back()) &&
         std::ranges::all_of(part, [](char c) { return is_word_character(c) || c == '-' || c == '.'; }) &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

bool is_hexadecimal(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

HubName parse_hub_name(std::string_view text) {
  text.remove_prefix(hub_scheme.size());
  if (text.ends_with('/') && std::ranges::count(text, '/') > 1) text.remove_suffix(1);
  const size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : text.substr(at + 1);
  const size_t slash = repository.find('/');
  require(is_repository_part(repository.substr(0, slash)) &&
              (slash == std::string_view::npos || is_repository_part(repository.substr(slash + 1))),
          "expected hf://OWNER/NAME or hf://OWNER/NAME@REVISION, with letters, digits and single '-', '_' or '.' in "
          "the owner and the name.");
  require(stays_inside(revision), "{} is not the name of a branch, a tag or a commit.", excerpt(revision));
  return {std::string(repository), std::string(revision)};
}

bool stays_inside(std::string_view name) {
  constexpr size_t longest = 1024;
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; };
  if (name.size() > longest || std::ranges::any_of(name, is_odd)) return false;
  for (;;) {
    const std::string_view part = name.substr(0, name.find('/'));
    if (is_one_of(part, {"", ".", ".."}) || part.size() > NAME_MAX) return false;
    if (part.size() == name.size()) return true;
    name.remove_prefix(part.size() + 1);
  }
}

void require_inside(std::string_view name) {
  require(stays_inside(name), "{} is not the name of a file inside the model's folder.", excerpt(name));
}

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hexadecimal(text); }
bool is_sha256(std::string_view text) { return text.size() == 64 && is_hexadecimal(text); }

}  // namespace lamina::io
