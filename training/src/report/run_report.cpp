#include "report/run_report.h"

#include <lamina/io/internal/containers.h>

#include "core/datasets/dataset_state.h"
#include "core/fit/weight_restorer.h"
#include "core/model/compile_config.h"
#include "core/model/provenance.h"
#include "report/as_written.h"
#include "report/page.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

bool is_federated(const Config& config) {
  const Config* section = config.find("federated");
  return section != nullptr && !section->is_null();
}

/// Reports are passed on, and a path such as /home/ada/patients/x.npy tells more than it should. It becomes …/x.npy.
Config without_folders(Config config) {
  if (config.is_text() && config.as_text().size() > 1 && config.as_text().starts_with('/')) {
    // After ":/" comes a dataset's path in its file.
    const std::string& path = config.as_text();
    const size_t last_letter = path.find_last_not_of('/', path.find(":/"));
    return "…" + path.substr(path.rfind('/', last_letter));
  }
  if (config.is_list()) {
    Config list = Config::list();
    for (const Config& item : config.items()) list.push_back(without_folders(item));
    return list;
  }
  if (!config.is_map()) return config;
  for (const std::string& key : config.keys()) *config.find(key) = without_folders(std::move(*config.find(key)));
  return config;
}

/// With the defaults of `compile` and `fit`.
Config resolved(Config config, const Model& model, const FitData& data, const FitOptions& options) {
  const Config all_settings = as_written(saved_compile_settings(model));
  Config compile = Config::map();
  for (const std::string& key : all_settings.keys()) {
    if (!all_settings.at(key).is_null()) compile.set(key, all_settings.at(key));
  }
  config.set("compile", std::move(compile));
  Config& fit = config.find("fit") != nullptr ? *config.find("fit") : config.set("fit", {});
  if (!is_federated(config)) fit.set("epochs", options.epochs);
  fit.set("batch_size", data.train.state().batch_size.value_or(options.batch_size));
  fit.set("shuffle", is_shuffled(data.train, options.shuffle));
  fit.set("checkpoint_every", options.checkpoint_every.config());
  config.set("output", options.output);
  return config;
}

/// Of several callbacks that restore weights, the last has the last word.
std::optional<int> epoch_restored_by(const Callbacks& callbacks) {
  std::optional<int> epoch;
  for (const std::shared_ptr<Callback>& callback : callbacks) {
    const auto* restorer = dynamic_cast<const WeightRestorer*>(callback.get());
    if (const std::optional<int> own = restorer != nullptr ? restorer->restored_epoch() : std::nullopt)
      epoch = *own + 1;
  }
  return epoch;
}

/// The last two parts of "runs/net/trial-2" tell more than the whole of a long path.
std::string title_of(const fs::path& folder) {
  const fs::path path = (folder / "").lexically_normal().parent_path();
  return (path.parent_path().filename() / path.filename()).string();
}

}  // namespace

ReportWriter report_writer(const Model& model, const FitData& data, const FitOptions& options, const Config& config) {
  const bool has_rounds = is_federated(config);
  const auto report =
      std::make_shared<Report>(Report{.title = title_of(options.output),
                                      .model = model,
                                      .outcome = {.unit = has_rounds ? "round" : "epoch"},
                                      .columns = columns_in(encoding_of(model)),
                                      .config = without_folders(resolved(config, model, data, options))});
  const int batch_size = data.train.state().batch_size.value_or(options.batch_size);
  const fs::path path = fs::path(options.output) / report_file_name;
  const auto conclude = [=, callbacks = options.callbacks](const EpochRecords& history) {
    // The model is yet to be saved, and must not be lost for this.
    try {
      // A server has no training rows.
      if (data.validation || !has_rounds) report->assessment = assess(model, data, batch_size, !has_rounds);
    } catch (const std::exception& error) {
      warn(format_text("{} gets no scores: {}", path.string(), error.what()));
    }
    report->outcome = {report->outcome.unit, std::ssize(history), epoch_restored_by(callbacks), report->assessment.rows,
                       report->assessment.scores};
    return write_options(report->outcome);
  };
  const auto write = [=](const EpochRecords& history, const std::string& failure) {
    report->failure = failure;
    report->history.clear();
    for (const EpochRecord& record : history) {
      Logs& logs = report->history.emplace_back(record.epoch, record.logs).second;
      if (record.seconds) logs.emplace_back("seconds", *record.seconds);
    }
    io::write_file(path, report_html(*report));
  };
  return {conclude, write};
}

}  // namespace lamina::detail
