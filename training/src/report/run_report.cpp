#include "report/run_report.h"

#include <lamina/io/internal/containers.h>
#include <lamina/training/sources.h>

#include <algorithm>

#include "core/datasets/batches.h"
#include "core/model/compile_config.h"
#include "report/as_written.h"
#include "report/markup.h"
#include "report/page.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

/// Without validation rows, a pass over all training rows would cost a third of an epoch.
constexpr int64_t most_training_rows = 5000;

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

/// Evenly spread, since files are often sorted by class. A model with a fixed batch size may carry state from one
/// batch to the next, and gets the first ones.
Dataset sample_of(const Dataset& rows, const Model& model, int64_t batch_size) {
  const int64_t count = std::max(most_training_rows, batch_size);
  if (rows.rows() <= count) return rows;
  if (model.inputs()[0].shape()[0].known()) return rows.take(count / batch_size * batch_size);
  Ints picks;
  for (int64_t i = 0; i < count; ++i) picks.push_back(i * rows.rows() / count);
  return rows.select(picks);
}

void add_confusions(Report& report, const Model& model, const FitData& data, int batch_size) {
  const Dataset& all = data.validation ? *data.validation : data.train;
  int64_t rows = 0;
  report.confusions = count_confusions(model, [&](const auto& use) {
    // A model with a fixed batch size takes only one rank's share.
    const Ranks ranks = model.inputs()[0].shape()[0].known() ? current_ranks() : Ranks();
    const Dataset shown = data.validation ? all : sample_of(all, model, batch_size);
    const Ints order = shown.state().drops_remainder ? Ints() : rows_by_length(shown);
    Batches batches(order.empty() ? shown : shown.select(order), batch_size, model.inputs(), ranks);
    rows = batches.rows() / ranks.count;
    for (int64_t index = 0; index < batches.count(); ++index) {
      if (!use(batches.get(index))) break;
    }
  });
  for (Confusion& confusion : report.confusions) confusion.class_names = class_names(model);
  report.counted_rows = format_text("{}the {}", rows < all.rows() ? grouped(rows) + " of " : "",
                                    counted(all.rows(), data.validation ? "validation row" : "training row"));
}

/// The last two parts of "runs/net/trial-2" tell more than the whole of a long path.
std::string title_of(const fs::path& folder) {
  const fs::path path = (folder / "").lexically_normal().parent_path();
  return (path.parent_path().filename() / path.filename()).string();
}

}  // namespace

ReportWriter report_writer(const Model& model, const FitData& data, const FitOptions& options, const Config& config) {
  const Report start = {.title = title_of(options.output),
                        .model = model,
                        .config = without_folders(resolved(config, model, data, options)),
                        .is_federated = is_federated(config)};
  const int batch_size = data.train.state().batch_size.value_or(options.batch_size);
  const fs::path path = fs::path(options.output) / report_file_name;
  return [=](const EpochRecords& history, const std::string& failure) {
    Report report = start;
    report.failure = failure;
    for (const EpochRecord& record : history) {
      Logs& logs = report.history.emplace_back(record.epoch, record.logs).second;
      if (record.seconds) logs.emplace_back("seconds", *record.seconds);
    }
    // A server has no training rows to count.
    const bool has_rows = data.validation || !report.is_federated;
    // A run whose model is saved must not fail for this.
    try {
      if (failure.empty() && has_rows) add_confusions(report, model, data, batch_size);
    } catch (const InputError& error) {
      warn(format_text("{} gets no confusion matrix: {}", path.string(), error.what()));
    }
    io::write_file(path, report_html(report));
  };
}

}  // namespace lamina::detail
