#include "data/text_inputs.h"

#include <lamina/graph/internal/base.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>
#include <lamina/layers/lookup.h>

#include <algorithm>

#include "core/datasets/dataset_state.h"
#include "data/parallel.h"

namespace lamina::detail {
namespace {

/// An id past an Embedding's rows would stop the run at whichever step met it.
void check_embeddings(const Model& model, size_t input) {
  const Layer reader = text_layer_of(model, input).value_or(Layer());
  Config arguments = reader.config().arguments();
  const Config tokens = arguments.take("vocabulary_size");
  if (arguments.take("output_mode") != Config("int") || tokens.is_null()) return;
  for (const CallSummary& call : calls_of(model)) {
    if (!call.layer || !call.layer->traits().reads_ids || call.inputs != std::vector{reader.name()}) continue;
    const Config rows = call.layer->config().arguments().take("input_dim");
    require(rows.is_null() || rows.as_integer() >= tokens.as_integer(),
            "{} '{}' has an 'input_dim' of {}, but the vocabulary of '{}' has {} tokens. Raise it, or set "
            "'max_tokens'.",
            call.class_name, call.name, rows, reader.name(), tokens);
  }
}

}  // namespace

bool has_output_for_each_token(const Model& model) {
  return std::ranges::any_of(model.outputs(), [](const Tensor& output) {
    return output.rank() > 0 && !Shape(output.shape().begin() + 1, output.shape().end()).known();
  });
}

bool takes_text(const Model& model, size_t input) {
  return text_layer_of(model, input) || input_tokenizer_of(model, input);
}

std::string_view verbatim_text_of(const Examples& examples, size_t text, int64_t row) {
  const auto verbatim = examples.verbatim_texts.find({text, row});
  return verbatim != examples.verbatim_texts.end() ? verbatim->second : examples.texts[text][row];
}

RaggedTexts tokenized(const Model& model, size_t input, const Encoding& encoding, const Examples& examples,
                      std::optional<int64_t> length) {
  const bool is_pair = text_input_count(encoding, model) < examples.texts.size();
  const std::shared_ptr<const TextTokenizer> tokenizer = input_tokenizer_of(model, input);
  std::vector<std::vector<int32_t>> ids(examples.rows);
  for_each_in_parallel(examples.rows, [&](int64_t row) {
    ids[row] = tokenizer->ids(verbatim_text_of(examples, input, row),
                              is_pair ? std::optional(verbatim_text_of(examples, 1, row)) : std::nullopt);
  });
  return {ids, tokenizer->pad_id(), length.value_or(1)};
}

TextInputs::TextInputs(const Model& model, const Encoding& encoding, const Examples& examples, Purpose purpose) {
  for (size_t i = 0; i < text_input_count(encoding, model); ++i) {
    if (input_tokenizer_of(model, i)) {
      const std::optional<int64_t> length = padded_token_count(model, i, purpose != Purpose::predicting);
      add_tokenized(tokenized(model, i, encoding, examples, length), examples.rows, has_output_for_each_token(model));
      continue;
    }
    std::shared_ptr<RaggedTexts>& ragged = ragged_.emplace_back();
    if (has_open_length(model, i) && !FirstDefaults::apply() && !has_output_for_each_token(model))
      ragged = std::make_shared<RaggedTexts>(model, i, examples.texts[i]);
    if (ragged != nullptr && !ragged->has_equal_lengths() && is_changed_by_padding(model, i)) {
      // What lamina 0.1.0 has trained knows only texts that are padded to their file's longest.
      if (encoding.version == 1) ragged.reset();
      has_rows_alone_ |= encoding.version > 1;
    } else if (ragged != nullptr && ragged->is_cheap_to_pad()) {
      ragged.reset();
    }
    held_.push_back(ragged != nullptr ? ragged->checksums() : text_ids(model, examples.texts[i], i));
    check_embeddings(model, i);
  }
}

void TextInputs::add_tokenized(RaggedTexts texts, int64_t rows, bool needs_one_length) {
  if (needs_one_length || texts.has_equal_lengths()) {
    held_.push_back(texts.padded(numbers_below(rows), false));
    return ragged_.push_back(nullptr);
  }
  held_.push_back(texts.checksums());
  if (row_lengths_ == nullptr) row_lengths_ = std::make_shared<Ints>(rows);
  for (int64_t row = 0; row < rows; ++row) (*row_lengths_)[row] += texts.length_of(row);
  ragged_.push_back(std::make_shared<RaggedTexts>(std::move(texts)));
}

void TextInputs::share() const {
  for (const std::shared_ptr<RaggedTexts>& ragged : ragged_) {
    if (ragged != nullptr) ragged->share();
  }
}

Dataset TextInputs::with_texts(const Dataset& rows) const {
  if (std::ranges::count(ragged_, nullptr) == std::ssize(ragged_)) return rows;
  DatasetState state = rows.state();
  state.read = [read = std::move(state.read), ragged = ragged_, all = rows.rows(), is_alone = has_rows_alone_](
                   const RowRequest& request, Data& batch) {
    batch = {};
    read(request, batch);
    for (size_t i = 0; i < std::min(ragged.size(), batch.x.size()); ++i) {
      if (ragged[i] != nullptr)
        batch.x[i] = ragged[i]->padded(request.rows, !is_alone && std::ssize(request.rows) < all);
    }
  };
  state.arrays.reset();
  state.names.reset();
  state.row_lengths = row_lengths_;
  state.has_rows_alone = has_rows_alone_;
  return Dataset(std::move(state));
}

}  // namespace lamina::detail
