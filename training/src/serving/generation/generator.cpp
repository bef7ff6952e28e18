#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/whole_characters.h>
#include <lamina/training/generator.h>

#include <algorithm>
#include <cmath>

#include "core/model/output_kinds.h"
#include "core/model/text_form.h"
#include "run/saving/inference.h"
#include "serving/generation/prompt.h"
#include "serving/generation/sampler.h"
#include "serving/token_stream.h"

namespace lamina {
namespace {

constexpr size_t byte_values = 256;

detail::TextForm language_model_form(const Model& model) {
  std::optional<detail::TextForm> form = detail::text_form_of(model);
  if (!form)
    refuse("this model cannot generate, since it has no tokenizer and was not trained on text as a language model.");
  const Tensors& outputs = model.outputs();
  const int64_t ids = form->tokenizer != nullptr ? form->tokenizer->id_count() : 1;
  require(outputs.size() == 1 && outputs[0].rank() == 3 && outputs[0].shape()[2].code() >= ids,
          "this model cannot generate, since it does not give a score for each possible next token. It gives {}.",
          detail::without_symbols(outputs[0].spec()));
  return *std::move(form);
}

std::optional<int64_t> limit_of(const detail::TextForm& form) {
  return form.length < INT32_MAX ? std::optional(form.length) : std::nullopt;
}

int64_t length_of(const detail::TextForm& form, const detail::TokenStream& stream) {
  if (const std::optional<int64_t> capacity = stream.capacity()) return std::min(form.length, *capacity);
  // Without positions or attention, a model of bytes can go on past the windows that it was trained on.
  return form.tokenizer != nullptr ? form.length : INT64_MAX;
}

void check_generate_options(const GenerateOptions& options) {
  detail::check_option(options.max_tokens, "generate", "max_tokens", non_negative);
  detail::check_option(options.temperature, "generate", "temperature", non_negative);
  detail::check_option(options.top_k, "generate", "top_k", non_negative);
  detail::check_option(options.top_p, "generate", "top_p", between(0, 1));
}

/// Turns the tokens that follow a prompt into pieces of text.
class TextDecoding {
 public:
  TextDecoding(const detail::TextForm& form, const std::vector<int32_t>& prompt)
      : tokenizer_(form.tokenizer.get()),
        begins_text_(std::ranges::all_of(prompt, [&](int32_t token) { return is_silent(token); })) {}

  std::string piece_of(int32_t token) {
    pending_ +=
        tokenizer_ != nullptr ? tokenizer_->bytes_of(token, begins_text_) : std::string(1, static_cast<char>(token));
    begins_text_ = begins_text_ && is_silent(token);
    return io::take_whole_characters(pending_);
  }

 private:
  bool is_silent(int32_t token) const { return tokenizer_ != nullptr && tokenizer_->bytes_of(token, false).empty(); }

  const io::Tokenizer* tokenizer_;
  bool begins_text_;
  /// The first bytes of a character.
  std::string pending_;
};

}  // namespace

struct Generator::State {
  detail::TextForm form;
  bool gives_probabilities;
  /// Each call takes a stream of its own from this one.
  detail::TokenStream stream;
  int64_t length;

  explicit State(const Model& model)
      : form(language_model_form(model)),
        gives_probabilities(detail::kind_of(model, 0).is_probability()),
        stream(model, limit_of(form)),
        length(length_of(form, stream)) {}

  std::span<const float> logits_in(std::span<float> scores) const {
    // A model of bytes may have units to spare.
    if (form.tokenizer == nullptr) scores = scores.first(std::min(scores.size(), byte_values));
    if (gives_probabilities) std::ranges::transform(scores, scores.begin(), [](float p) { return std::log(p); });
    return scores;
  }
};

Generator::Generator(const Model& model) : state_(std::make_shared<State>(model)) {}

Generator::Generator(const std::string& path)
    : Generator(located({path}, [&] { return Generator(detail::read_for_inference(path)); })) {}

std::string Generator::generate(std::string_view prompt, const GenerateOptions& options) const {
  check_generate_options(options);
  const State& state = *state_;
  std::vector<int32_t> unread = detail::checked_prompt_ids(state.form, prompt, state.length);
  const int64_t room = state.length - std::ssize(unread);
  TextDecoding decoding(state.form, unread);
  detail::TokenStream stream = state.stream.new_stream();
  detail::Sampler sampler(options);
  std::string text;
  for (int count = 0; count < options.max_tokens; ++count) {
    if (count == room) {
      warn(format_text("the text ends here, since it has reached the model's length of {} tokens.", state.length));
      break;
    }
    const int32_t token = sampler.draw(state.logits_in(stream.feed(unread)));
    if (std::ranges::count(state.form.end_ids, token) > 0) break;
    unread.assign(1, token);
    const std::string piece = decoding.piece_of(token);
    text += piece;
    if (!piece.empty() && options.on_text && !options.on_text(piece)) break;
  }
  return text;
}

}  // namespace lamina
