#include "network/tokenizers.h"

#include <algorithm>

#include "core/adaptation.h"
#include "core/heritage.h"
#include "core/inspect.h"

namespace lamina::detail {
namespace {

using Tokenizers = std::vector<std::shared_ptr<const TextTokenizer>>;

/// Follows the ids from an input to the first layers with weights.
void collect_tokenizers(const Network& model, size_t input, Tokenizers& found) {
  if (input >= model.inputs().size()) return;
  const std::vector<CallSummary> calls = calls_of(model);
  std::vector<bool> has_ids(calls.size());
  has_ids[input] = true;
  for (size_t i = 0; i < calls.size(); ++i) {
    const CallSummary& call = calls[i];
    for (size_t place = 0; place < call.sources.size(); ++place) {
      if (!has_ids[call.sources[place]]) continue;
      if (call.nested) collect_tokenizers(*call.nested, place, found);
      if (call.layer && heritage_of(*call.layer).tokenizer) found.push_back(heritage_of(*call.layer).tokenizer);
      has_ids[i] = !call.layer || (!call.nested && call.layer->weights().empty());
    }
  }
}

bool has_token_axis(const Spec& spec) {
  return spec.rank() > 0 && !Shape(spec.shape.begin() + 1, spec.shape.end()).known();
}

/// Whether a call outside a pretrained model gets a value for each token of this input.
bool shows_padding(const Network& model, size_t input) {
  const std::vector<CallSummary> calls = calls_of(model);
  // An op has no heritage. It is a part of the pretrained model that it feeds.
  std::vector<bool> is_pretrained(calls.size());
  for (size_t i = calls.size(); i-- > 0;) {
    const CallSummary& call = calls[i];
    if (call.layer && !call.class_name.starts_with("ops."))
      is_pretrained[i] = heritage_of(*call.layer).pretrained != nullptr;
    for (const size_t source : call.sources) is_pretrained[source] = is_pretrained[source] || is_pretrained[i];
  }
  std::vector<bool> has_tokens(calls.size());
  has_tokens[input] = true;
  for (size_t i = 0; i < calls.size(); ++i) {
    const CallSummary& call = calls[i];
    for (size_t place = 0; place < call.sources.size(); ++place) {
      if (!has_tokens[call.sources[place]]) continue;
      if (call.nested ? shows_padding(*call.nested, place) : !is_pretrained[i]) return true;
      has_tokens[i] = std::ranges::any_of(call.outputs, has_token_axis);
    }
  }
  return false;
}

}  // namespace

std::shared_ptr<const TextTokenizer> input_tokenizer_of(const Network& model, size_t input) {
  Tokenizers found;
  collect_tokenizers(model, input, found);
  // A Sequential without an input has no calls yet.
  if (!model.built() && input == 0 && !model.layers().empty()) {
    for (const LayerVariables& each : variables_by_path(model.layers()[0])) {
      if (heritage_of(each.layer).tokenizer) found.push_back(heritage_of(each.layer).tokenizer);
    }
  }
  if (found.empty()) return nullptr;
  if (const std::optional<Layer> reader = text_layer_of(model, input)) {
    refuse("{} '{}' reads the input of a pretrained model, which has its own tokenizer. Leave it out.",
           reader->class_name(), reader->name());
  }
  require(std::ranges::all_of(found, [&](const auto& other) { return other->is_like(*found[0]); }),
          "pretrained models with different tokenizers read the same input. Give each an input of its own.");
  return *std::ranges::min_element(found, {}, &TextTokenizer::max_length);
}

std::optional<int64_t> fixed_token_count(const Network& model, size_t input) {
  if (!model.built()) return {};
  const Shape& shape = model.inputs().at(input).shape();
  const int64_t most = input_tokenizer_of(model, input)->max_length();
  require(shape.rank() == 2 && (!shape[1].known() || shape[1] >= most),
          "the input '{}' has shape {}, but a text has up to {} tokens. Leave its length open, or set 'max_length'.",
          model.input_names()[input], shape, most);
  if (shape[1].known()) return shape[1];
  return shows_padding(model, input) ? std::optional(most) : std::nullopt;
}

}  // namespace lamina::detail
