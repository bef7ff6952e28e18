#include "data/text_padding.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/containers.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <bit>

#include "core/encoding/tokenizers.h"
#include "core/model/probing.h"

namespace lamina::detail {
namespace {

const TextReader& reader_of(const Model& model, size_t input) {
  return *as_text_reader(text_layer_of(model, input).value_or(Layer()));
}

/// The results of the model's layers that have no axis of steps. The output alone might hide a change, as when the last
/// layer starts at zero.
Tensors pooled_results(const Model& model) {
  Tensors results;
  for (const CallSummary& call : calls_of(model)) {
    if (call.sources.empty()) continue;
    for (const Tensor& result : model.output_of(call.name)) {
      if (result.rank() > 0 && Shape(result.shape().begin() + 1, result.shape().end()).known())
        results.push_back(result);
    }
  }
  return results;
}

/// Rows of different tokens, each followed by `padding`. The other inputs are ones.
Tensors probe_inputs(const Model& model, size_t input, int64_t tokens, int64_t padding) {
  const SharedTokenizer tokenizer = tokenizer_of(model, input);
  const int32_t pad = tokenizer != nullptr ? tokenizer->pad_id() : reader_of(model, input).padding_number();
  const int64_t count =
      std::max(tokenizer != nullptr ? tokenizer->id_count() : reader_of(model, input).number_count(), 2);
  const Dim fixed = model.inputs()[input].shape()[0];
  const int64_t rows = fixed.known() ? int64_t{fixed} : 8;
  Tensors inputs;
  for (const Tensor& each : model.inputs()) {
    Shape shape = each.shape();
    for (Dim& length : shape) length = length.known() ? length : Dim(rows);
    inputs.push_back(ops::ones(shape, each.dtype()));
  }
  std::vector<int32_t> ids(rows * (tokens + padding), pad);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < tokens; ++i)
      ids[row * (tokens + padding) + i] = static_cast<int32_t>((pad + 1 + (row + i) % (count - 1)) % count);
  }
  inputs[input] = converted(tensor(ids, {rows, tokens + padding}), inputs[input].dtype());
  return inputs;
}

bool is_changed_once_trained(const Model& model, size_t input) {
  const DistinctWeights as_if_trained(model);
  return is_changed_by_padding(model, input);
}

}  // namespace

bool has_open_length(const Model& model, size_t input) {
  return text_layer_of(model, input) && reader_of(model, input).has_open_length();
}

bool is_changed_by_padding(const Model& model, size_t input) {
  const EagerScope outside_traces;
  const Tensors results = pooled_results(model);
  if (results.empty()) return false;
  const Network probe(model.inputs(), results);
  try {
    for (const int64_t tokens : {1, 5}) {
      const Tensors bare = probe(probe_inputs(model, input, tokens, 0), {.training = false}),
                    padded = probe(probe_inputs(model, input, tokens, 11), {.training = false});
      for (size_t i = 0; i < results.size(); ++i) {
        if (differ_beyond_rounding(bare[i], padded[i])) return true;
      }
    }
  } catch (const InputError&) {
    // A layer such as a convolution needs a short text to be padded.
    return true;
  }
  return false;
}

std::optional<int64_t> padded_token_count(const Model& model, size_t input, bool may_train) {
  const std::optional<int64_t> length = fixed_token_count(model, input);
  if (!length || model.inputs()[input].shape()[1].known()) return length;
  return (may_train ? is_changed_once_trained : is_changed_by_padding)(model, input) ? length : std::nullopt;
}

void fix_text_length(const Model& model, size_t input, const std::vector<std::string>& texts, Advice& advice) {
  if (input_tokenizer_of(model, input) && !model.inputs()[input].shape().back().known()) {
    if (const std::optional<int64_t> length = padded_token_count(model, input, true)) {
      advice.push_back(format_text(
          "padding changes this model's results, so every text is padded to {} tokens. For another length, set the "
          "pretrained model's 'max_length'.",
          *length));
    }
  }
  if (!has_open_length(model, input) || !is_changed_once_trained(model, input)) return;
  const Layer layer = text_layer_of(model, input).value_or(Layer());
  TextReader& reader = *as_text_reader(layer);
  Ints lengths;
  for (const std::string& text : texts) lengths.push_back(reader.ids({text}).shape()[1]);
  std::ranges::sort(lengths);
  const int64_t length = lengths[(lengths.size() * 99 + 99) / 100 - 1];
  const int64_t cut = lengths.end() - std::ranges::upper_bound(lengths, length);
  reader.fix_length(static_cast<int>(length));
  advice.push_back(format_text(
      "padding changes this model's results, so '{}' pads or cuts every text to {} tokens ({} of the {} training texts "
      "are longer). For another length, set its 'output_sequence_length'.",
      layer.name(), length, cut, texts.size()));
}

int64_t rounded_token_count(int64_t length) {
  const auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(length, 8)));
  return power > 8 && length <= power / 4 * 3 ? power / 4 * 3 : power;
}

RaggedTexts::RaggedTexts(const Model& model, size_t input, const std::vector<std::string>& texts)
    : padding_(reader_of(model, input).padding_number()) {
  const TextReader& reader = reader_of(model, input);
  std::vector<int32_t> tokens;
  for (const std::string& text : texts) {
    const Tensor ids = reader.ids({text});
    std::ranges::copy(ids.values<int32_t>(), std::back_inserter(tokens));
    longest_ = std::max<int64_t>(longest_, ids.shape()[1]);
    starts_.push_back(std::ssize(tokens));
  }
  tokens_ = HeldValues(std::move(tokens));
}

RaggedTexts::RaggedTexts(const std::vector<std::vector<int32_t>>& rows, int32_t pad_id, int64_t least)
    : least_(least), longest_(least), padding_(pad_id) {
  std::vector<int32_t> tokens;
  for (const std::vector<int32_t>& ids : rows) {
    tokens.insert(tokens.end(), ids.begin(), ids.end());
    longest_ = std::max<int64_t>(longest_, std::ssize(ids));
    starts_.push_back(std::ssize(tokens));
  }
  tokens_ = HeldValues(std::move(tokens));
}

Tensor RaggedTexts::checksums() const {
  std::vector<int32_t> sums;
  for (int64_t row = 0; row < rows(); ++row) {
    const std::span<const int32_t> tokens = tokens_of(row);
    sums.push_back(
        static_cast<int32_t>(io::checksum({reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()})));
  }
  return tensor(sums, {rows(), 1});
}

Tensor RaggedTexts::padded(std::span<const int64_t> rows, bool rounds_up) const {
  int64_t length = least_;
  for (const int64_t row : rows) length = std::max(length, length_of(row));
  if (rounds_up) length = std::min(rounded_token_count(length), longest_);
  Tensor ids = allocate_tensor({{rows.size(), length}, DType::int32});
  int32_t* first = elements_of<int32_t>(ids);
  for (const int64_t row : rows) {
    std::fill(std::ranges::copy(tokens_of(row), first).out, first + length, padding_);
    first += length;
  }
  return ids;
}

}  // namespace lamina::detail
