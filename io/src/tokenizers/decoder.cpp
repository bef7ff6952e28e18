#include "tokenizers/decoder.h"

#include <algorithm>
#include <charconv>

#include "text/text.h"
#include "tokenizers/characters.h"
#include "tokenizers/steps.h"

namespace lamina::io {
namespace {

/// Undoes the ByteLevel pre-tokenizer. A token with any other character is an added one, and stands for itself.
std::string spelled_bytes(std::string token, bool /*begins_text*/) {
  std::string bytes;
  bool is_spelled = true;
  for_each_character(token, [&](UChar32 code) {
    const auto* found = std::ranges::find(byte_characters, code);
    is_spelled &= found != byte_characters.end();
    bytes += static_cast<char>(found - byte_characters.begin());
  });
  return is_spelled ? std::move(bytes) : std::move(token);
}

/// The byte of a token such as <0x0A>.
std::string fallback_byte(std::string token, bool /*begins_text*/) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return token;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return token;
  return {static_cast<char>(byte)};
}

std::string without_spaces_before_signs(std::string token) {
  for (const std::string_view ending : {" .", " ?", " !", " ,", " n't", " 'm", " 's", " 've", " 're"})
    token = replaced(token, ending, ending.substr(1));
  return token;
}

}  // namespace

TokenDecoder::TokenDecoder(const TokenizerDescription& description) {
  tokens_.reserve(description.vocabulary.size());
  for (const auto& [token, id] : description.vocabulary) tokens_[id] = token;
  for (const AddedToken& token : description.added_tokens) {
    tokens_[token.id] = token.content;
    if (token.is_special) tokens_.erase(token.id);
  }
  try {
    located(description.where, [&] { add_steps(description.decoder); });
  } catch (const InputError& error) {
    refusal_ = error;
  }
}

void TokenDecoder::add_steps(const Config& decoder) {
  if (decoder.is_null())
    steps_.emplace_back([](const std::string& token, bool begins_text) { return begins_text ? token : " " + token; });
  // Once the tokens are fused into one text, only its start is a token's start.
  bool is_fused = false;
  for (const Config* step : steps_in(decoder, "decoders")) {
    const std::string& type = step->at("type").as_text();
    if (type == "ByteLevel") {
      steps_.emplace_back(spelled_bytes);
      is_fused = true;
    } else if (type == "ByteFallback") {
      steps_.emplace_back(fallback_byte);
    } else if (type == "Fuse") {
      is_fused = true;
    } else if (type == "Replace") {
      steps_.emplace_back([replace = replacing(*step)](const std::string& token, bool) { return replace(token); });
    } else if (type == "Metaspace") {
      steps_.emplace_back([metaspace = Metaspace(*step)](const std::string& token, bool begins_text) {
        return replaced(token, metaspace.mark, begins_text && metaspace.marks_first ? "" : " ");
      });
    } else if (type == "Strip") {
      require(entry_in(*step, "stop", 0).as_integer() == 0, "lamina lacks the Strip decoder's option 'stop'.");
      const std::string content = step->at("content").as_text();
      const int64_t count = content.empty() ? 0 : entry_in(*step, "start", 0).as_integer();
      steps_.emplace_back([content, count, is_fused](std::string token, bool begins_text) {
        for (int64_t i = 0; (begins_text || !is_fused) && i < count && token.starts_with(content); ++i)
          token.erase(0, content.size());
        return token;
      });
    } else if (type == "WordPiece") {
      steps_.emplace_back([prefix = entry_in(*step, "prefix", "##").as_text(),
                           cleans = flag_in(*step, "cleanup", true)](std::string token, bool begins_text) {
        if (!begins_text) token.starts_with(prefix) ? token.erase(0, prefix.size()) : token.insert(0, 1, ' ');
        return cleans ? without_spaces_before_signs(std::move(token)) : std::move(token);
      });
    } else {
      refuse(
          "lamina lacks the decoder {}. It has ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Strip and WordPiece.",
          excerpt(type));
    }
  }
}

std::string TokenDecoder::bytes_of(int32_t id, bool begins_text) const {
  if (refusal_) throw InputError(*refusal_);
  const auto found = tokens_.find(id);
  if (found == tokens_.end()) return {};
  std::string token = found->second;
  for (const Step& step : steps_) token = step(std::move(token), begins_text);
  return token;
}

}  // namespace lamina::io
