#pragma once

// What is refused only when training starts: a model and a loss that cannot learn.

#include <lamina/training/model.h>

namespace lamina::detail {

/// While it lives, the data that this thread checks is that of a run which is about to start.
class RunStart {
 public:
  /// `output` and `resume` are those of `fit`. With `resume`, all ranks must make one.
  RunStart(const std::string& output, bool resume);
  ~RunStart();
  RunStart(const RunStart&) = delete;
  RunStart& operator=(const RunStart&) = delete;

  static bool is_new_run();
  /// A run that has a checkpoint goes on as it began, so neither its setup nor its values are judged again.
  static bool is_resumed_run();

 private:
  bool resumes_;
  const RunStart* outer_;
};

/// Refuses an output that does not suit its loss, and losses that reach no trainable weight. `sample` has checked rows.
/// The compile settings of a model's file train as they do in Keras, and get only a warning.
void require_learnable(const Model& model, const Data& sample);

}  // namespace lamina::detail
