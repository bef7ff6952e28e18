#include <fmt/format.h>
#include <fnmatch.h>
#include <lamina/training/model.h>

#include <filesystem>

#include "core/fit/divergence.h"
#include "core/fit/hooks.h"
#include "run/callbacks/monitor.h"
#include "run/saving/saving.h"

namespace lamina {
namespace {

/// Takes a field's name and its format, such as ".2f".
using FieldText = std::function<std::string(const std::string& name, const std::string& format)>;

/// `pattern` with each {name} or {name:format} replaced. Doubled braces stand for one.
std::string filled(const std::string& pattern, const FieldText& text_of) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (c != '{' && c != '}') {
      text += c;
    } else if (pattern[i + 1] == c) {
      text += pattern[++i];
    } else {
      const size_t end = pattern.find('}', i);
      require(c == '{' && end != std::string::npos, "ModelCheckpoint's 'filepath' has a lone '{}': {}",
              std::string(1, c), pattern);
      const std::string field = pattern.substr(i + 1, end - i - 1);
      const size_t colon = field.find(':');
      text += text_of(field.substr(0, colon), colon == std::string::npos ? "" : field.substr(colon + 1));
      i = end;
    }
  }
  return text;
}

template <class Number>
std::string formatted(Number number, const std::string& name, const std::string& format) {
  // No file's name is longer.
  constexpr size_t most_characters = 255;
  try {
    const std::string pattern = "{:" + format + "}";
    if (fmt::formatted_size(fmt::runtime(pattern), number) <= most_characters)
      return fmt::format(fmt::runtime(pattern), number);
  } catch (const fmt::format_error&) {
    // It is refused below.
  }
  refuse("ModelCheckpoint's 'filepath' cannot write '{}' as '{}'. Try '{}'.", name, format,
         std::integral<Number> ? "02d" : ".4f");
}

/// The entries of `folders` that are called `name`, in which a zero byte stands for any number.
std::vector<std::filesystem::path> entries_like(const std::string& name,
                                                const std::vector<std::filesystem::path>& folders) {
  std::string pattern;
  for (const char c : name) pattern += c == '\0' ? "+([-+.% 0-9e])" : std::string{'\\', c};
  std::vector<std::filesystem::path> entries;
  for (const std::filesystem::path& folder : folders) {
    if (name.find('\0') == std::string::npos) {
      entries.push_back(folder / name);
      continue;
    }
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      if (fnmatch(pattern.c_str(), entry.path().filename().c_str(), FNM_EXTMATCH) == 0) entries.push_back(entry);
    }
  }
  return entries;
}

class ModelCheckpointBody final : public Callback, public detail::FileWriter {
 public:
  explicit ModelCheckpointBody(const ModelCheckpointOptions& options)
      : options_(options), monitor_("ModelCheckpoint", options.monitor, options.mode) {
    check_options(options, "ModelCheckpoint");
    require(options.filepath.ends_with(options.save_weights_only ? ".weights.h5" : ".keras"),
            "ModelCheckpoint's 'filepath' must end in .keras, or with 'save_weights_only' in .weights.h5; got '{}'.",
            options.filepath);
    // As in Keras, the best value outlives a `fit`, since its file does.
    monitor_.best = options.initial_value_threshold;
  }

  void prepare(FitPlan& plan) override {
    require(options_.save_weights_only || plan.trainee->as_model() != nullptr,
            "a Trainer has no .keras file. Give ModelCheckpoint 'save_weights_only' to write its checkpoint.");
    if (!options_.save_weights_only) detail::check_savable(*plan.trainee->as_model());
    if (options_.save_best_only) monitor_.prepare(plan, by_steps());
    const auto first_value = [&](const std::string& name) {
      detail::require_log(plan, name, by_steps(), "ModelCheckpoint's 'filepath'");
      return 0.0;
    };
    plan.add_file(path_at(0, 1, first_value));
  }

  std::vector<std::string> files_in_the_way() const override {
    namespace fs = std::filesystem;
    // No path has a zero byte, so that stands for a field until the rest is escaped.
    const fs::path path =
        fs::absolute(in_folder(filled(options_.filepath, [](auto&, auto&) { return std::string(1, '\0'); })));
    // The folders before the first field may not exist yet.
    const size_t fixed = path.native().rfind('/', path.native().find('\0'));
    std::error_code ignored;
    std::vector<fs::path> found = {fs::weakly_canonical(path.native().substr(0, fixed + 1), ignored)};
    for (const fs::path& part : fs::path(path.native().substr(fixed + 1))) found = entries_like(part, found);
    return {found.begin(), found.end()};
  }

  void on_train_batch_end(Progress& progress) override {
    if (!by_steps() || ++steps_since_saving_ < options_.save_freq.steps) return;
    steps_since_saving_ = 0;
    // The step's loss came before its update, which may have spoiled the weights.
    if (!detail::diverged_weight(*progress.trainee)) save(progress);
  }

  void on_epoch_end(Progress& progress) override {
    if (!by_steps()) save(progress);
  }

  CallbackState state() const override {
    return {Config::map({{"best", write_value(monitor_.best)}, {"steps_since_saving", steps_since_saving_}})};
  }
  void set_state(const CallbackState& state) override {
    read_value(state.values.at("best"), monitor_.best);
    read_value(state.values.at("steps_since_saving"), steps_since_saving_);
  }

 private:
  bool by_steps() const { return options_.save_freq.steps > 0; }

  std::string path_at(int epoch, int64_t step, const std::function<double(const std::string&)>& log) const {
    return in_folder(filled(options_.filepath, [&](const std::string& name, const std::string& format) {
      if (name == "epoch") return formatted(epoch + 1, name, format);
      return name == "batch" && by_steps() ? formatted(step, name, format) : formatted(log(name), name, format);
    }));
  }

  void save(const Progress& progress) {
    const double value = options_.save_best_only ? monitor_.value_in(progress) : 0;
    if (options_.save_best_only && !monitor_.beats(value, monitor_.best))
      return detail::report(options_.verbose, progress, options_.monitor + " did not improve");

    const std::string path =
        path_at(progress.epoch, progress.step, [&](const std::string& name) { return progress.logs()[name]; });
    detail::report(options_.verbose, progress, "saving " + path);
    detail::make_folders_for(path);
    if (const Model* model = progress.trainee->as_model()) {
      options_.save_weights_only ? model->save_weights(path) : model->save(path);
    } else {
      progress.trainee->save_checkpoint(path);
    }
    if (options_.save_best_only) monitor_.best = value;
  }

  ModelCheckpointOptions options_;
  detail::Monitor monitor_;
  int steps_since_saving_ = 0;
};

}  // namespace

SaveFrequency SaveFrequency::from_config(const Config& config) {
  SaveFrequency frequency;
  if (config.is_number()) read_value(config, frequency.steps);
  require(frequency.steps > 0 || config == "epoch", "expected 'epoch' or a positive number of steps, got {}.", config);
  return frequency;
}

ModelCheckpoint::ModelCheckpoint(const ModelCheckpointOptions& options)
    : shared_ptr(std::make_shared<ModelCheckpointBody>(options)) {}

}  // namespace lamina
