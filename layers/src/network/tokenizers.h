#pragma once

// A pretrained model's tokenizer belongs to the layer whose weights its ids pick, as a part of its heritage. So it goes
// wherever that layer goes: into a model that is cut or nested, into files, and into a layer that loads those weights.

#include <lamina/layers/network.h>

namespace lamina::detail {

/// The training library implements it, since it is read from files.
class TextTokenizer {
 public:
  virtual ~TextTokenizer() = default;
  /// The ids of a text or of a pair, without padding.
  virtual std::vector<int32_t> ids(std::string_view text, std::optional<std::string_view> second) const = 0;
  virtual int32_t pad_id() const = 0;
  virtual int max_length() const = 0;
  /// Whether the two differ in nothing but `max_length`.
  virtual bool is_like(const TextTokenizer& other) const = 0;
};

/// The tokenizer whose ids this input of the model takes, or null. Refuses an input that two different ones need.
std::shared_ptr<const TextTokenizer> input_tokenizer_of(const Network& model, size_t input);

/// The length that every text of such an input must be padded to, so that no text's result depends on the others.
/// Nothing if only pretrained layers see the tokens, since those mask the padding.
std::optional<int64_t> fixed_token_count(const Network& model, size_t input);

}  // namespace lamina::detail
