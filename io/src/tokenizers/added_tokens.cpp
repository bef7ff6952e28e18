#include "tokenizers/added_tokens.h"

#include "text/text.h"
#include "tokenizers/characters.h"

namespace lamina::io {
namespace {

/// It bounds the work at each byte of a text.
constexpr size_t longest_added_token = 1024;

bool touches_word(std::string_view text, size_t start, size_t end) {
  const auto is_word_at = [&](size_t place) {
    return character_sets().word.contains(first_character(text.substr(place)).code) != 0;
  };
  if (end < text.size() && is_word_at(end)) return true;
  if (start == 0) return false;
  size_t before = start - 1;
  while (U8_IS_TRAIL(text[before])) --before;
  return is_word_at(before);
}

}  // namespace

void AddedTokens::add(const std::string& spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  require(spelling.size() <= longest_added_token, "the added token {} is longer than the limit of {} bytes.",
          excerpt(spelling), longest_added_token);
  tokens_.emplace(spelling, token);
  lengths_[static_cast<uint8_t>(spelling[0])].insert(spelling.size());
}

const AddedTokens::Tokens::value_type* AddedTokens::token_at(std::string_view text) const {
  for (const size_t length : lengths_[static_cast<uint8_t>(text[0])]) {
    if (const auto found = tokens_.find(text.substr(0, length)); found != tokens_.end()) return &*found;
  }
  return nullptr;
}

void AddedTokens::split(std::string_view text, TokenIds& ids, const WordSink& between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const auto* found = token_at(text.substr(at));
    const size_t start = std::exchange(at, at + (found != nullptr ? found->first.size() : 1));
    if (found == nullptr || (found->second.is_single_word && touches_word(text, start, at))) continue;
    const AddedToken& token = found->second;
    std::string_view before = text.substr(done, start - done);
    if (token.strips_left) before.remove_suffix(trailing(character_sets().space, before));
    if (!before.empty()) between(before);
    ids.push_back(token.id);
    if (token.strips_right) at += leading(character_sets().space, text.substr(at));
    done = at;
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace lamina::io
