#pragma once

#include "data/samples.h"
#include "data/text_padding.h"

namespace lamina::detail {

/// A source's texts as a model's first inputs.
class TextInputs {
 public:
  TextInputs(const Model& model, const Encoding& encoding, const Examples& examples);

  /// An array for each input. Where texts are padded batch by batch, it only stands in for them.
  const Tensors& held() const { return held_; }
  /// `rows` has the arrays of `held` as its first inputs.
  Dataset with_texts(const Dataset& rows) const;

 private:
  Tensors held_;
  /// Null for an input that is held.
  std::vector<std::shared_ptr<const RaggedTexts>> ragged_;
  bool has_rows_alone_ = false;
};

}  // namespace lamina::detail
