#pragma once

#include "data/model_data.h"

namespace lamina::detail {

/// A source, split, with the encoding that its training part gives.
class TrainingSamples {
 public:
  /// A fold takes the place of the `validation_split`.
  TrainingSamples(const Source& source, const SplitOptions& options, const Fold* fold);

  const Encoding& encoding() const { return samples_->encoding; }
  const Examples& training_examples() const { return train_; }
  /// It leaves Normalization and IntegerLookup to `adapt_layers`.
  PreparedData prepare(const Model& model, Advice& advice) const;

 private:
  /// With a saved encoding, nothing is learned.
  TrainingSamples(const Source& source, const SplitOptions& options, std::optional<Fold> fold,
                  const std::optional<Encoding>& saved);
  PreparedData datasets_for(const Model& model, Advice& advice) const;

  Source source_;
  SplitOptions options_;
  std::optional<Fold> fold_;
  std::unique_ptr<Samples> samples_;
  Examples train_;
  std::optional<Examples> validation_;
};

}  // namespace lamina::detail
