#pragma once

#include "core/fit/run_recorder.h"
#include "core/fit/steps.h"
#include "run/folder/background_writer.h"
#include "run/folder/folder_lock.h"
#include "run/folder/interruption.h"
#include "run/folder/run_options.h"
#include "run/saving/run_state.h"

namespace lamina::detail {

inline constexpr auto sweep_file_name = "sweep.csv";

/// The files of a `fit` with an `output`. In a data-parallel one, all ranks make the same calls, and only the first
/// touches the disk.
class RunFolder final : public RunRecorder {
 public:
  /// Makes the folder and locks it. `settings` gives the sections that a resumed run must share with the first one.
  RunFolder(Steps& steps, const FitOptions& options, const RunOptions& run, const std::function<Config()>& settings);

  /// Refuses a folder that cannot be made or written, or that holds a sweep, or a run that is not to be resumed. Writes
  /// nothing.
  static void check(const std::filesystem::path& folder, bool resumes);
  static std::vector<std::string> files_in(const std::filesystem::path& folder);
  /// RunState's `defaults` of the run that is to be resumed, or of a new one. All ranks must call it.
  static int defaults_of(const std::filesystem::path& folder, bool resumes);
  /// The checkpoint of the run that is to be resumed, if there is one. All ranks must call it.
  static std::optional<io::ModelFile> checkpoint_to_resume(const std::filesystem::path& folder, bool resumes);
  /// The model's attachments, if lamina 0.1.0 began the run that is to be resumed. All ranks must call it.
  static std::optional<Config> first_attachments_in(const std::filesystem::path& folder, bool resumes);
  /// Whether a run that is to be resumed has a checkpoint to go on from. With `resumes`, all ranks must call it.
  static bool resumes_from_checkpoint(const std::filesystem::path& folder, bool resumes);

  std::optional<Resumed> resume(const std::vector<std::string>& sources) override;
  bool has_first_defaults() const override { return defaults_ == 1; }
  void begin(const Position& position, const FitPlan& plan) override;
  void save(const Position& position) override { submit(capture(position)); }
  void end_epoch(const EpochRecord& epoch, const Position& position, bool saves) override;
  bool is_interrupted() override;
  void interrupt(const Position& position) override { stop_with(capture(position)); }
  std::function<void()> interruption_point(const Position& position) override;
  void finish(const Position& position, const std::function<void()>& end_training) override;
  void fail(const Error& divergence) override;

 private:
  /// A run at one moment. Training may go on while it is written.
  struct Checkpoint {
    io::ModelFile file;
    /// The state's history is added when it is written: a copy for each epoch would take time with their square.
    RunState state;
    size_t recorded_epochs;
  };

  Checkpoint capture(const Position& position) const;
  /// The records of the first so many epochs, resumed ones included.
  EpochRecords history(size_t epochs) const;
  /// These two hand a file to the writer, and do not wait for it to reach the disk.
  void submit(Checkpoint checkpoint);
  void submit_history();
  [[noreturn]] void stop_with(Checkpoint checkpoint);
  /// `last` is from before the end of `fit` changed any weight, which were `last_weights` then.
  void write_results(Checkpoint last, const Tensors& last_weights);

  void require_same_settings(const RunState& saved, const std::vector<std::string>& sources) const;
  void restore_callbacks(const std::vector<CallbackState>& states) const;
  void flush_on_all_ranks();
  /// Adds to an error how to go on.
  void writing(const std::function<void()>& write) const;

  Steps& steps_;
  const FitOptions& options_;
  const RunOptions& run_;
  std::filesystem::path folder_;
  const bool writes_;
  int defaults_;
  Config choice_;
  const char* signal_name_ = nullptr;
  std::shared_ptr<const Config> settings_;
  std::optional<Restoration> restoration_;
  /// The training thread adds to the history, and the writer reads it.
  mutable std::mutex history_mutex_;
  EpochRecords history_;
  // The writer ends first, while the folder is still locked and signals are still held back.
  Interruption interruption_;
  std::optional<FolderLock> lock_;
  BackgroundWriter writer_;
};

}  // namespace lamina::detail
