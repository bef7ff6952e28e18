#pragma once

namespace lamina::detail {

/// While it lives, the data that this thread checks is that of a run which is about to start.
class RunStart {
 public:
  /// `resumes` tells whether the run goes on from a checkpoint.
  explicit RunStart(bool resumes);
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

}  // namespace lamina::detail
