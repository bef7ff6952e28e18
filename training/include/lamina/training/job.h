#pragma once

// What the lamina program does, for C++ programs.

#include <lamina/training/model.h>

namespace lamina {

struct Source;

namespace detail {
struct ChosenConfig;
class Federation;
struct Fold;
class JobData;
}  // namespace detail

struct JobOptions {
  /// Changes to the config, each `a.b=VALUE`, as with --set.
  std::vector<std::string> overrides = {};
  /// Replaces the config's `output`.
  std::string output = {};
  /// Shows progress on standard error.
  bool verbose = true;
  /// Goes on from the run folder's checkpoint, as --resume does.
  bool resume = false;
  /// Runs after each step, and for an epoch's last one after the validation. If it returns false, the run is saved, and
  /// `train` ends with an InterruptedError. With it, SIGINT and SIGTERM are left to the program.
  std::function<bool(const Progress&)> on_progress = {};
};

/// A training run that a YAML config describes.
class Job {
 public:
  /// Reads the config, builds the model, loads the data and plans a step. All that can be wrong before the first step
  /// is refused here, and nothing is written.
  explicit Job(const std::string& config_path, const JobOptions& options = {});
  /// The job of a config that has only this as its `data.train`, so lamina chooses all else. It needs an `output`.
  Job(const Source& train, const JobOptions& options);

  /// Trains, and writes the run folder. Refuses a folder that holds a run, unless it is to resume that. The history
  /// has all epochs of the run.
  History train() const;
  /// Refuses a folder that `train` would refuse.
  void check_output() const;

  const Model& model() const { return model_; }
  /// The config that is trained. If it was given without a `model`, it has all that lamina chose.
  const Config& config() const { return config_; }
  /// What lamina chose, in a few words. It is empty if the config has its own `model`.
  std::string choice() const;
  const std::string& output() const { return output_; }
  int64_t training_rows() const;
  /// The number of clients, which is 0 unless the config has `federated`.
  int clients() const;
  /// The working memory of a training step.
  size_t step_bytes() const { return step_bytes_; }

 private:
  friend class Sweep;

  Job(const Config& config, const std::string& output, const JobOptions& options, const detail::Fold* fold);
  Job(const Config& config, std::string output, const JobOptions& options, const detail::Fold* fold,
      const detail::JobData& training);

  Model model_;
  Dataset data_ = Data();
  /// The clients and their server; null unless the config has `federated`.
  std::shared_ptr<const detail::Federation> federation_;
  FitOptions fit_;
  std::function<bool(const Progress&)> on_progress_;
  bool sync_batch_norm_ = false;
  std::string output_;
  Config config_;
  /// The version of the defaults: 1 for a run, or a sweep's trial, that keeps those of lamina 0.1.0.
  int defaults_;
  /// What else of the config a resumed run must share.
  Config settings_;
  /// Null if the config has its own `model`.
  std::shared_ptr<const detail::ChosenConfig> chosen_;
  size_t step_bytes_ = 0;
  /// Warnings, which a sweep gives once for all its trials.
  std::vector<std::string> advice_;
};

/// The model of a model file or of a config. The content decides.
Model open_model(const std::string& path);

/// Loads or streams an array for each input of the model, and for each output if `y` has any, and checks them as `fit`
/// does. An error names the source. `x` may also be one table or folder, which has its own targets.
Dataset load_data(const Model& model, const std::vector<std::string>& x, const std::vector<std::string>& y = {},
                  const std::vector<std::string>& sample_weight = {});

}  // namespace lamina
