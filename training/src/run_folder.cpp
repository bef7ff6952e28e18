#include "run_folder.h"

#include <lamina/io/detail/files.h>
#include <unistd.h>

#include <algorithm>

#include "saving.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

constexpr auto checkpoint_name = "checkpoint.weights.h5", model_name = "model.keras", history_name = "history.csv";

/// A callback may add a log in some epochs only.
std::string history_csv(const std::vector<std::pair<int, Logs>>& history) {
  std::vector<std::string> names;
  for (const auto& row : history) {
    for (const auto& entry : row.second) {
      if (entry.first != "seconds" && std::ranges::count(names, entry.first) == 0) names.push_back(entry.first);
    }
  }
  names.emplace_back("seconds");
  std::string text = "epoch";
  for (const std::string& name : names) text += "," + io::csv_text(name);
  for (const auto& [epoch, logs] : history) {
    text += "\n" + to_text(epoch);
    for (const std::string& name : names) {
      const auto log = std::ranges::find(logs, name, &Logs::value_type::first);
      text += "," + (log != logs.end() ? to_text(static_cast<float>(log->second)) : "");
    }
  }
  return text + "\n";
}

}  // namespace

void RunFolder::check(const fs::path& folder) {
  std::error_code ignored;
  for (const char* name : {checkpoint_name, model_name, history_name, sweep_file_name}) {
    if (fs::exists(folder / name, ignored))
      refuse_at({folder}, "this folder holds a run already ({}). Give another --output, or remove it.", name);
  }
  fs::path nearest = fs::absolute(folder);
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, ignored))
    refuse_at({folder}, "the run folder cannot be made, because {} is a file.", nearest.string());
  if (access(nearest.c_str(), W_OK | X_OK) != 0)
    refuse_at({folder}, "the run cannot be saved, because {} is not writable.", nearest.string());
}

std::vector<std::string> RunFolder::files_in(const fs::path& folder) {
  return {folder / checkpoint_name, folder / model_name, folder / history_name};
}

// Whatever TerminateOnNaN says: a run that has diverged has failed, and has no final model.
void RunFolder::prepare(FitPlan& plan) { plan.throws_on_divergence = true; }

void RunFolder::on_train_begin(Progress& /*progress*/) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) refuse_at({folder_}, "the run folder cannot be made: {}.", error.message());
}

void RunFolder::on_epoch_end(Progress& progress) {
  history_.emplace_back(progress.epoch, progress.logs()).second.emplace_back("seconds", progress.seconds);
  save_checkpoint(model_, folder_ / checkpoint_name, Config::map({{"epochs_done", progress.epoch + 1}}));
  io::write_file(folder_ / history_name, history_csv(history_));
}

void RunFolder::on_train_end(Progress& /*progress*/) { model_.save(folder_ / model_name); }

}  // namespace lamina::detail
