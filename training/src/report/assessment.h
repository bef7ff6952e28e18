#pragma once

// The final model on the validation rows: its scores beside the trivial answer's, and what the figures show.

#include "core/fit/fit_data.h"
#include "report/confusion.h"
#include "report/mask_gallery.h"
#include "report/outcome.h"
#include "report/regression.h"

namespace lamina::detail {

struct Assessment {
  /// What was scored: "the 200 validation rows".
  std::string rows = {};
  std::vector<Score> scores = {};
  std::vector<Confusion> confusions = {};
  std::vector<Regression> regressions = {};
  std::vector<MaskGallery> masks = {};
};

/// Without validation rows, it scores some of the training rows. `has_training_rows` is false for a federated server,
/// which then gets no trivial answer. The model's variables end as they were, also if inference writes to them.
Assessment assess(const Model& model, const FitData& data, int batch_size, bool has_training_rows);

}  // namespace lamina::detail
