#pragma once

#include "data/samples.h"
#include "data/text_padding.h"

namespace lamina::detail {

/// Whether a text layer or a tokenizer reads this input.
bool takes_text(const Model& model, size_t input);
/// The ids that this input's tokenizer gives the source's texts, or its pairs. Null for an input without a tokenizer.
std::shared_ptr<const RaggedTexts> tokenized(const Model& model, size_t input, const Encoding& encoding,
                                             const Examples& examples);

/// A source's texts as a model's first inputs.
class TextInputs {
 public:
  TextInputs(const Model& model, const Encoding& encoding, const Examples& examples);

  /// An array for each input. Where texts are padded batch by batch, it only stands in for them.
  const Tensors& held() const { return held_; }
  /// `rows` has the arrays of `held` as its first inputs.
  Dataset with_texts(const Dataset& rows) const;

 private:
  void add_tokenized(std::shared_ptr<const RaggedTexts>& ragged, int64_t rows, bool needs_one_length);

  Tensors held_;
  /// Null for an input that is held.
  std::vector<std::shared_ptr<const RaggedTexts>> ragged_;
  std::shared_ptr<Ints> row_lengths_;
  bool has_rows_alone_ = false;
};

}  // namespace lamina::detail
