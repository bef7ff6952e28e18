#pragma once

#include <lamina/training/model.h>

#include <string_view>

namespace lamina {

struct GenerateOptions {
  /// The most tokens to add. Generation also ends at the model's end token, and at its length.
  int max_tokens = 128;
  /// Divides the logits before a token is drawn. 0 always takes the likeliest token.
  double temperature = 1;
  /// Draws only among this many likeliest tokens, and those that tie with the last. 0 allows all.
  int top_k = 0;
  /// Of those, draws only among the fewest likeliest whose probabilities add up to this share.
  double top_p = 1;
  /// The same seed gives the same text. Without one, each call draws anew.
  std::optional<int64_t> seed = {};
  /// Gets each new piece of the text, in whole UTF-8 characters. It ends the generation by returning false.
  std::function<bool(std::string_view)> on_text = {};
};

/// A handle to a language model made ready to continue texts. Any number of threads may use it, and share its weights.
class Generator {
 public:
  explicit Generator(const Model& model);
  /// Reads any file that `load_model` opens.
  explicit Generator(const std::string& path);

  /// Gives the continuation, without the prompt. A prompt that leaves no room for a token is refused.
  std::string generate(std::string_view prompt, const GenerateOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lamina
