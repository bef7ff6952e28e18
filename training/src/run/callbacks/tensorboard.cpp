#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/events.h>
#include <lamina/training/model.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "core/base/layer_classes.h"
#include "core/fit/hooks.h"
#include "run/callbacks/monitor.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

class TensorBoardBody final : public detail::Resumable, public detail::FileWriter {
 public:
  explicit TensorBoardBody(const TensorBoardOptions& options) : options_(options) {
    check_options(options, "TensorBoard");
  }

  void prepare(FitPlan& plan) override {
    for (const char* run : {"train", "validation"}) plan.add_file(folder_of(run) / "events.out.tfevents");
    plan.saves_at_start = true;
  }

  void on_epoch_begin(Progress& progress) override {
    const Model* model = progress.trainee->as_model();
    if (!options_.write_graph || model == nullptr || files().train.bytes() > 0) return;
    try {
      files().train.add_keras_model(model->config(), detail::registered_layer_class);
    } catch (const InputError& error) {
      warn(format_text("TensorBoard gets no graph: {}", error.cause()));
    }
    files().train.flush();
  }

  void on_train_batch_begin(Progress& /*progress*/) override {
    if (options_.write_steps_per_second) step_start_ = Clock::now();
  }

  void on_train_batch_end(Progress& progress) override {
    ++batches_;
    if (options_.update_freq.steps == 0 || batches_ % options_.update_freq.steps != 0) return;
    io::EventFile& train = files().train;
    if (options_.write_steps_per_second) {
      train.add_scalar("batch_steps_per_second", batches_,
                       1 / std::chrono::duration<float>(Clock::now() - step_start_).count());
    }
    for (const auto& [name, value] : progress.logs()) train.add_scalar("batch_" + name, batches_, value);
    train.flush();
  }

  void on_test_end(Progress& progress) override {
    const std::vector<Optimizer> optimizers = progress.trainee->optimizers();
    if (optimizers.empty()) return;
    const auto iterations = optimizers[0].iterations().item<int64_t>();
    for (const auto& [name, value] : progress.logs())
      files().validation.add_scalar(format_text("evaluation_{}_vs_iterations", name), iterations, value);
    files().validation.flush();
  }

  void on_epoch_end(Progress& progress) override {
    auto& [number, train, validation] = files();
    for (const auto& [name, value] : with_learning_rates(progress)) {
      const bool is_validation = name.starts_with("val_");
      (is_validation ? validation : train)
          .add_scalar("epoch_" + name.substr(is_validation ? 4 : 0), progress.epoch, value);
    }
    if (options_.write_steps_per_second)
      train.add_scalar("epoch_steps_per_second", progress.epoch, static_cast<double>(progress.step) / progress.seconds);
    if (options_.histogram_freq > 0 && progress.epoch % options_.histogram_freq == 0) add_histograms(progress);
    train.flush();
    validation.flush();
  }

  /// The files' lengths, so that events written after the state was read do not appear twice.
  CallbackState state() const override {
    Config values = Config::map({{"batches", batches_}});
    if (files_) values.set("files", Config::list({files_->number, files_->train.bytes(), files_->validation.bytes()}));
    return {values};
  }

 private:
  struct Files {
    int64_t number;
    io::EventFile train, validation;
  };

  void start() override {
    batches_ = 0;
    files_.reset();
    files();
  }

  void load(const CallbackState& state) override {
    files_.reset();
    batches_ = state.values.at("batches").as_integer();
    const Config* saved = state.values.find("files");
    if (saved == nullptr) return;
    Ints numbers;
    read_value(*saved, numbers);
    require(numbers.size() == 3 && std::ranges::min(numbers) >= 0, "TensorBoard's state is damaged.");
    const fs::path train = path_of("train", numbers[0]), validation = path_of("validation", numbers[0]);
    // Files that were removed or cut short are left as they are, and new ones are begun.
    if (size_of(train) >= numbers[1] && size_of(validation) >= numbers[2])
      files_.emplace(Files{numbers[0], io::EventFile(train, numbers[1]), io::EventFile(validation, numbers[2])});
  }

  static int64_t size_of(const fs::path& file) {
    std::error_code error;
    const auto bytes = static_cast<int64_t>(fs::file_size(file, error));
    return error ? 0 : bytes;
  }

  fs::path folder_of(const char* run) const { return fs::path(in_folder(options_.log_dir)) / run; }

  /// TensorBoard reads a folder's files in the order of their names. Keras puts the time here, which would make the
  /// checkpoints of two equal runs differ.
  fs::path path_of(const char* run, int64_t number) const {
    std::string digits = to_text(number);
    digits.insert(0, 6 - std::min<size_t>(digits.size(), 6), '0');
    return folder_of(run) / format_text("events.out.tfevents.{}.lamina", digits);
  }

  Files& files() {
    if (files_) return *files_;
    int64_t number = 0;
    while (size_of(path_of("train", number)) > 0 || size_of(path_of("validation", number)) > 0) ++number;
    return files_.emplace(
        Files{number, io::EventFile(path_of("train", number)), io::EventFile(path_of("validation", number))});
  }

  /// As in Keras, they are the rates of the next step, whatever an earlier callback has logged.
  static Logs with_learning_rates(Progress progress) {
    const std::vector<Optimizer> optimizers = progress.trainee->optimizers();
    for (size_t i = 0; i < optimizers.size(); ++i) {
      progress.set_log(i == 0 ? "learning_rate" : format_text("learning_rate_{}", i),
                       optimizers[i].current_learning_rate().item<double>());
    }
    return progress.logs();
  }

  void add_histograms(const Progress& progress) {
    // Layers of two nested models may have one name.
    std::map<std::string, int> uses;
    for (const Variable& weight : progress.trainee->weights()) {
      const std::string& path = detail::weight_path(weight).empty() ? weight.name() : detail::weight_path(weight);
      const int earlier = uses[path]++;
      files().train.add_histogram(format_text("{}{}/histogram", path, earlier > 0 ? format_text("_{}", earlier) : ""),
                                  progress.epoch, weight.to_vector<float>());
    }
  }

  TensorBoardOptions options_;
  std::optional<Files> files_;
  /// The number of batches in this `fit`.
  int64_t batches_ = 0;
  Clock::time_point step_start_;
};

}  // namespace

UpdateFrequency UpdateFrequency::from_config(const Config& config) {
  UpdateFrequency frequency;
  if (config == "epoch") return frequency;
  if (config != "batch" && !(config.is_number() && config.as_integer() > 0 && config.as_integer() <= INT32_MAX))
    refuse_at(config.where(), "expected 'epoch', 'batch' or a number of steps above 0, got {}.", config);
  frequency.steps = config.is_text() ? 1 : static_cast<int>(config.as_integer());
  return frequency;
}

Config TensorBoardOptions::unsupported() {
  return Config::map(
      {{"write_images", false}, {"profile_batch", 0}, {"embeddings_freq", 0}, {"embeddings_metadata", {}}});
}

TensorBoard::TensorBoard(const TensorBoardOptions& options) : shared_ptr(std::make_shared<TensorBoardBody>(options)) {}

}  // namespace lamina
