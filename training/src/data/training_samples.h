#pragma once

#include "data/model_data.h"

namespace lamina::detail {

/// A source, split, with the encoding that its training part gives.
class TrainingSamples {
 public:
  /// The inputs keep a `saved` encoding, since weights belong to it. So do the targets, unless they have other classes.
  TrainingSamples(const Source& source, SplitRule rule, const std::optional<Encoding>& saved = {},
                  bool pictures_as_shown = true);
  /// With the model's encoding, and without the rows that it has trained on in validation.
  static TrainingSamples for_model(const Model& model, const Source& source, SplitRule rule);

  const Encoding& encoding() const { return samples_->encoding; }
  const Examples& training_examples() const { return train_; }
  /// It leaves Normalization and IntegerLookup to `adapt_layers`.
  PreparedData prepare(const Model& model, Advice& advice) const;
  /// Like `prepare`, for a run that lamina 0.1.0 began, under FirstDefaults. `attachments` are its checkpoint's, or
  /// null for a trial that such a sweep has yet to begin.
  PreparedData resume(const Model& model, const Config& attachments, Advice& advice) const;

 private:
  /// With `encoding` complete, nothing is learned.
  void open(const Encoding& encoding, Purpose purpose);
  void adapt_texts(const Model& model) const;
  /// The target columns that hold numbers, but whose loss shows them to be the names of classes.
  Names numbered_classes(const Model& model) const;
  void require_units_for_classes(const Model& model) const;
  PreparedData settled_for(const Model& model, Advice& advice) const;
  PreparedData next_tokens_for(const Model& model, Advice& advice) const;
  PreparedData datasets_for(const Model& model, Advice& advice) const;

  Source source_;
  SplitRule rule_;
  std::optional<Encoding> saved_;
  std::unique_ptr<Samples> samples_;
  Examples train_;
  std::optional<Examples> validation_;
  std::shared_ptr<const Fingerprints> fingerprints_;
};

}  // namespace lamina::detail
