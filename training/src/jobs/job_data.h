#pragma once

// A config's `data`, where it is other than arrays, and what the `model` section takes from the data.

#include <lamina/io/internal/keras.h>

#include "data/training_samples.h"

namespace lamina::detail {

/// An error names the section's line, and then any file that it is about.
template <class Action>
auto in_section(const Config& section, Action action) {
  try {
    return action();
  } catch (InputError& error) {
    const std::string& file = error.where().file;
    if (!file.empty() && file != section.where().file && !file.starts_with("--") && !section.where().file.empty())
      throw InputError(error.what(), section.where());
    error.locate(section.where());
    throw;
  }
}

/// Whether a section of `data` has `csv`, `texts`, `text_file` or `images`.
bool is_source(const Config& section);
/// The options of such a section, with its paths resolved. `name` is for errors.
Source source_in(const Config& section, const char* name);
/// One that takes the model's encoding, as `data.validation` does. `name` is for errors.
Dataset load_encoded(const Model& model, const Config& section, const char* name, Advice& advice);

class JobData {
 public:
  /// Reads `data.train` if it is a source that the model needs. With `first_attachments`, it resumes a run that lamina
  /// 0.1.0 began. Under FirstDefaults, a new run is made as such a run was, so that a sweep can compare them.
  JobData(const Config& config, const Fold* fold, std::optional<Config> first_attachments = {});

  /// Whether the `model` section lacks what only the data can give.
  static bool is_needed_for_model(const Config& config);
  /// The config with the model's `input`, and with the vocabularies that the widths of its layers follow from.
  Config completed() const;
  /// The same, but a plain chain is left for its arrays to build, which saves reading them twice.
  Config completed_for_training() const;

  bool has_first_defaults() const { return first_attachments_.has_value(); }
  const SplitRule& split_rule() const { return rule_; }
  bool has_source() const { return source_.has_value(); }
  bool is_for_language_model(const Model& model) const;
  /// It is split already.
  PreparedData prepare(const Model& model, Advice& advice) const;

 private:
  std::vector<Config> inputs() const;
  Dataset open_input(size_t input, const Config& targets = {}) const;
  Dataset training_array(size_t input) const;
  void adapt(const Layer& layer, size_t input) const;

  const Config& config_;
  std::optional<Config> first_attachments_;
  Config train_;
  SplitRule rule_;
  /// The file that has the model's first weights, without its arrays.
  io::ModelFile base_;
  std::optional<Source> source_;
  std::optional<TrainingSamples> samples_;
};

}  // namespace lamina::detail
