#include "run_folder.h"

#include <lamina/io/detail/files.h>
#include <unistd.h>

#include "saving.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

constexpr auto checkpoint_name = "checkpoint.weights.h5", model_name = "model.keras", history_name = "history.csv";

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

void RunFolder::on_train_begin(Progress& /*progress*/) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) refuse_at({folder_}, "the run folder cannot be made: {}.", error.message());
}

void RunFolder::on_epoch_end(Progress& progress) {
  const Logs logs = progress.logs();
  if (history_.empty()) {
    history_ = "epoch";
    for (const auto& entry : logs) history_ += "," + io::csv_text(entry.first);
    history_ += ",seconds\n";
  }
  history_ += to_text(progress.epoch);
  for (const auto& entry : logs) history_ += "," + to_text(static_cast<float>(entry.second));
  history_ += "," + to_text(static_cast<float>(progress.seconds)) + "\n";

  save_checkpoint(model_, folder_ / checkpoint_name, Config::map({{"epochs_done", progress.epoch + 1}}));
  io::write_file(folder_ / history_name, history_);
}

void RunFolder::on_train_end(Progress& /*progress*/) { model_.save(folder_ / model_name); }

}  // namespace lamina::detail
