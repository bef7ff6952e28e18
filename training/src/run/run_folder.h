#pragma once

#include "fit/loops.h"
#include "run/background_writer.h"
#include "run/folder_lock.h"
#include "run/interruption.h"
#include "run/run_state.h"

namespace lamina::detail {

inline constexpr auto sweep_file_name = "sweep.csv";

/// A run at one moment. Training may go on while it is written.
struct Checkpoint {
  io::ModelFile file;
  /// Its history is added when it is written: a copy for each epoch would take time with their square.
  RunState state;
  size_t recorded_epochs;
};

/// The files of a `fit` with an `output`. In a data-parallel one, all ranks make the same calls, and only the first
/// touches the disk.
class RunFolder {
 public:
  /// Makes the folder and locks it. `settings` are the sections that a resumed run must share with the first one.
  RunFolder(Steps& steps, const FitOptions& options, const RunOptions& run, Config settings);

  /// Refuses a folder that cannot be made or written, or that holds a sweep, or a run that is not to be resumed. Writes
  /// nothing.
  static void check(const std::filesystem::path& folder, bool resumes);
  static std::vector<std::string> files_in(const std::filesystem::path& folder);
  /// RunState's `defaults` of the run that is to be resumed, or of a new one. All ranks must call it.
  static int defaults_of(const std::filesystem::path& folder, bool resumes);
  /// The model's attachments, if lamina 0.1.0 began the run that is to be resumed. All ranks must call it.
  static std::optional<Config> first_attachments_in(const std::filesystem::path& folder, bool resumes);
  /// The checkpoint in the folder, if it has one. All ranks must call it.
  static std::optional<io::ModelFile> checkpoint_in(const std::filesystem::path& folder);

  /// Loads the checkpoint, if there is one, into the trainee and the callbacks. `sources` are the data's files, for a
  /// refusal. A finished run stays so unless it has epochs left.
  std::optional<Position> resume(const std::vector<std::string>& sources);
  /// Comes after `on_train_begin`, and takes back what that has done to resumed variables.
  void begin(const Position& position, const FitPlan& plan);

  /// RunState's. After `resume`, they are those of the checkpoint.
  int defaults() const { return defaults_; }

  Checkpoint capture(const Position& position) const;
  /// That of the first so many epochs, resumed ones included.
  EpochRecords history(size_t epochs = SIZE_MAX) const;
  void record(const EpochRecord& epoch);
  /// These two return at once.
  void save(Checkpoint checkpoint);
  void save_history();

  /// Whether a signal has come to any rank. Throws the error of a write that has failed. Cheap enough for every step.
  bool is_interrupted();
  /// Saves, and throws an InterruptedError.
  [[noreturn]] void interrupt(Checkpoint checkpoint);
  /// `last` is from before the end of `fit` changed any weight, which were `last_weights` then.
  void finish(Checkpoint last, const Tensors& last_weights);
  void fail(const Error& divergence);

 private:
  /// As the first rank sees it.
  bool has_file(const char* name) const;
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
