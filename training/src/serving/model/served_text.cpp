#include "serving/model/served_text.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>

#include "data/samples.h"
#include "data/text_inputs.h"

namespace lamina::detail {

ServedText::ServedText(const Model& model, size_t input)
    : tokenizer_(input_tokenizer_of(model, input)), reader_(text_layer_of(model, input)) {
  const bool pools_tokens = !has_output_for_each_token(model);
  if (has_tokenizer()) {
    least_length_ = padded_token_count(model, input, false).value_or(1);
    most_length_ = tokenizer_->max_length();
    may_round_length_ = pools_tokens;
    return;
  }
  const Layer layer = reader_.value_or(Layer());
  require(!as_text_reader(layer)->lacks_vocabulary(), "{} '{}' has no vocabulary yet.", layer.class_name(),
          layer.name());
  if (!has_open_length(model, input)) return;
  const Dim length = model.inputs()[input].shape().back();
  if (length.known()) least_length_ = length;
  may_round_length_ = !length.known() && pools_tokens && !is_changed_by_padding(model, input);
}

Tensor ServedText::row_of(std::string_view text, std::optional<std::string_view> second) const {
  if (has_tokenizer()) return padded_row(tokenizer_->ids(text, second), tokenizer_->pad_id());
  require(!second, "the model takes one text, not a pair.");
  const TextReader& reader = *as_text_reader(reader_.value_or(Layer()));
  const Tensor ids = reader.ids({plain_text(text)});
  return reader.has_open_length() ? padded_row(ids.values<int32_t>(), reader.padding_number()) : ids;
}

Tensor ServedText::padded_row(std::span<const int32_t> ids, int32_t padding) const {
  const int64_t count = std::ssize(ids);
  const int64_t length =
      std::max({count, least_length_, may_round_length_ ? std::min(rounded_token_count(count), most_length_) : 0});
  Tensor row = allocate_tensor({{1, length}, DType::int32});
  int32_t* first = elements_of<int32_t>(row);
  std::fill(std::ranges::copy(ids, first).out, first + length, padding);
  return row;
}

}  // namespace lamina::detail
