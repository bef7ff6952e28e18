#pragma once

// What lamina chooses for a config that has no `model`. Each kind of data has a function from a Problem to a Choice.

#include <set>

#include "data/training_samples.h"

namespace lamina::detail {

/// An output that the targets call for.
struct TargetHead {
  int64_t units = 1;
  /// "softmax" for classes, "sigmoid" for two classes or for labels, and "linear" for numbers.
  std::string activation = "linear";
  /// The target's name. Several heads are named after theirs.
  std::string column = {};
};

/// What most of the training pictures look like.
struct PictureLook {
  int height = 0, width = 0;
  /// Whether all of them are.
  bool is_gray = false;
};

/// What a config asks for, and what a first look at its data shows.
struct Problem {
  /// `data.train` with its paths resolved, and with the `categorical`, `split` and `color` that were chosen for it.
  Source source;
  /// The user's own `data.train` and `fit`. What they give replaces what is chosen.
  Config train, fit;
  /// The usable rows or files, before the split.
  int64_t rows = 0;
  /// One for each output. Masks have none.
  std::vector<TargetHead> heads = {};
  PictureLook pictures = {};
  /// Whether `data.validation` or a fold validates, so that `validation_split` does not count.
  bool has_own_validation = false;
  /// The split that training makes unless the Choice has another `validation_split`.
  SplitRule rule = {};

  /// Whether any rows validate. A handful of rows are all needed for training.
  bool validates() const { return has_own_validation || rule.splits(); }
  /// Whether an output is a number, and not a class or a label.
  bool has_numbers() const;
  /// The same problem, where a tenth validates if that is enough rows, and unless the user has given a share.
  Problem with_small_validation() const;
  /// Reads the data as training will, with the options of `chosen`. Only its training rows may inform a choice.
  TrainingSamples open(const Source& chosen) const;
  /// About how many of `rows` train, without reading them.
  int64_t training_rows() const;
  /// The user's `fit.KEY` if there is one, and else `chosen`. A schedule needs the real epochs and batch size.
  int64_t fit_setting(const char* key, int64_t chosen) const;
  /// About how many steps the run has with these settings, or with the user's own in their place.
  int64_t steps(int64_t epochs, int64_t batch_size) const;
};

/// Parts of a config. A key that the user gives replaces the one here; `window` is merged by its keys.
struct Choice {
  /// Completes "Chose …", as in "a convnet of 6 layers".
  std::string summary;
  /// Sentences for the comment above `model`: what it does, and what is worth changing.
  std::string comment;
  /// More keys for `data.train`.
  Config train = Config::map();
  /// The whole section. Without `input` it takes the data's shape.
  Config model = Config::map();
  /// The `optimizer`. The `loss` and `metrics` follow from the heads, unless they are here.
  Config compile = Config::map();
  /// `validation_split` follows from the Problem, unless it is here. Callbacks that watch `val_…` need `validates()`.
  Config fit = Config::map();
};

/// Reads YAML that lamina wrote itself. Its values have no place, so that no error points into it.
Config config_of(const std::string& yaml);
/// A column's name as a layer's name, which the logs then show. It is added to `taken`.
std::string head_name(const TargetHead& head, std::set<std::string>& taken);
/// Ends `model.layers` with a Dense for each head, which all read the last layer so far.
void add_heads(Config& model, const std::vector<TargetHead>& heads);

Choice table_model(const Problem& problem);
Choice series_model(const Problem& problem);
/// For `texts`, or for a table whose only inputs are these columns.
Choice text_model(const Problem& problem, const Names& columns);
/// For text without a target. It takes its own look at the data, and settles the problem's split.
Choice small_gpt(Problem& problem);
Choice picture_model(const Problem& problem);
Choice segmenter(const Problem& problem);

}  // namespace lamina::detail
