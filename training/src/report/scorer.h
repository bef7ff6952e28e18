#pragma once

// Each kind of output has a scorer, which sees the training targets and then the model's predictions.

#include <cmath>

#include "core/datasets/series_windows.h"
#include "core/encoding/encoding.h"
#include "report/assessment.h"

namespace lamina::detail {

struct ScoredOutput {
  const Model& model;
  size_t index;
  /// The name of its one target, or else its own.
  std::string name;
  /// The columns of a table that it predicts, and the number of the first among all targets.
  std::vector<ColumnEncoding> targets = {};
  size_t first_target = 0;
  /// The number of rows to be scored.
  int64_t rows = 0;
  /// Null unless those rows are the windows of a series.
  std::shared_ptr<const SeriesWindows> series = {};
  bool forecasts = false;

  /// The trivial forecast of one of its targets, for a row of the source. NaN if there is none.
  float last_value(size_t target, int64_t row) const {
    return forecasts && series != nullptr ? series->last_value(first_target + target, row) : NAN;
  }
};

/// One output's part of a batch.
struct OutputBatch {
  std::vector<float> targets;
  /// The shape of the output, which the targets need not have.
  Shape shape;
  /// The output's mask, and the sample weights. Either may be undefined.
  Tensor mask, weights;
  /// The rest is there only for `Scorer::add`. `rows` are the rows' numbers in their source.
  std::vector<float> predictions = {};
  Tensors inputs = {};
  Ints rows = {};

  /// Which of these positions count: all but the steps or pixels that the mask or a weight of 0 leaves out.
  std::vector<bool> counted(int64_t positions) const;
};

class Scorer {
 public:
  virtual ~Scorer() = default;
  /// Learns the trivial answer from training rows.
  virtual void learn(const OutputBatch& batch) = 0;
  /// Returns false if these targets are not of its kind.
  virtual bool add(const OutputBatch& batch) = 0;
  virtual void finish(Assessment& assessment) = 0;
};

// Each gives null unless the output's loss and metrics suggest its kind.

/// One class for each row, step or pixel.
std::unique_ptr<Scorer> class_scorer(const ScoredOutput& output);
/// Several labels, each of which is 0 or 1.
std::unique_ptr<Scorer> label_scorer(const ScoredOutput& output);
std::unique_ptr<Scorer> number_scorer(const ScoredOutput& output);

bool suggests_classes(const ScoredOutput& output);

}  // namespace lamina::detail
