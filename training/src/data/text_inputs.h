#pragma once

#include "data/samples.h"
#include "data/text_padding.h"

namespace lamina::detail {

/// Then a text's padding shows in its output, and all batches need one length, to be joined.
bool has_output_for_each_token(const Model& model);
/// Whether a text layer or a tokenizer reads this input.
bool takes_text(const Model& model, size_t input);
/// What a tokenizer gets of this text of a row.
std::string_view verbatim_text_of(const Examples& examples, size_t text, int64_t row);
/// The ids that this input's tokenizer gives the source's texts, or its pairs. `length` is what all are padded to.
RaggedTexts tokenized(const Model& model, size_t input, const Encoding& encoding, const Examples& examples,
                      std::optional<int64_t> length);

/// A source's texts as a model's first inputs.
class TextInputs {
 public:
  TextInputs(const Model& model, const Encoding& encoding, const Examples& examples, Purpose purpose);

  /// An array for each input. Where texts are padded batch by batch, it only stands in for them.
  const Tensors& held() const { return held_; }
  /// See `HeldValues::share`. It is for the texts that are padded batch by batch.
  void share() const;
  /// `rows` has the arrays of `held` as its first inputs.
  Dataset with_texts(const Dataset& rows) const;

 private:
  void add_tokenized(RaggedTexts texts, int64_t rows, bool needs_one_length);

  Tensors held_;
  /// Null for an input that is held.
  std::vector<std::shared_ptr<RaggedTexts>> ragged_;
  std::shared_ptr<Ints> row_lengths_;
  bool has_rows_alone_ = false;
};

}  // namespace lamina::detail
