#pragma once

#include <lamina/training/model.h>

#include <filesystem>

namespace lamina::detail {

inline constexpr auto sweep_file_name = "sweep.csv";

/// Writes a run's files as `fit` goes: the checkpoint and history.csv after each epoch, and model.keras at the end.
class RunFolder : public Callback {
 public:
  RunFolder(std::filesystem::path folder, Model model) : folder_(std::move(folder)), model_(std::move(model)) {}

  /// Refuses a folder that holds a run or a sweep, or that cannot be made or written. Writes nothing.
  static void check(const std::filesystem::path& folder);
  static std::vector<std::string> files_in(const std::filesystem::path& folder);

  void prepare(FitPlan& plan) override;
  void on_train_begin(Progress& progress) override;
  void on_epoch_end(Progress& progress) override;
  void on_train_end(Progress& progress) override;

 private:
  std::filesystem::path folder_;
  Model model_;
  std::vector<std::pair<int, Logs>> history_;
};

}  // namespace lamina::detail
