#include <lamina/graph/detail/storage.h>
#include <lamina/graph/device.h>
#include <lamina/io/detail/model_file.h>
#include <lamina/io/detail/yaml_file.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/detail/inspect.h>
#include <lamina/training/job.h>

#include <algorithm>

#include "data/job_data.h"
#include "datasets/batches.h"
#include "datasets/folds.h"
#include "federated/federated_section.h"
#include "fit/advice.h"
#include "fit/data_check.h"
#include "fit/dataset_check.h"
#include "fit/loops.h"
#include "jobs/job_config.h"
#include "model/model_state.h"
#include "report/run_report.h"
#include "run/run_folder.h"
#include "saving/saving.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using detail::path_in;

struct FitSection {
  LAMINA_OPTIONS((int, epochs, 1, positive), (int, batch_size, 32, positive), (bool, shuffle, true),
                 (double, validation_split, 0, fraction), (ClassWeight, class_weight, {}),
                 (std::optional<int>, steps_per_epoch, {}, positive), (SaveFrequency, checkpoint_every, {}),
                 (Config, callbacks, {}), (bool, sync_batch_norm, false))
};

std::vector<std::string> section_names() { return {"seed", "model", "compile", "data", "fit", "federated", "output"}; }

const Config& required_section(const Config& parent, const char* key, std::string_view owner) {
  const Config* section = parent.find(key);
  if (section == nullptr || section->is_null())
    refuse_at((section != nullptr ? section : &parent)->where(), "{} needs '{}'.", owner, key);
  return *section;
}

/// Runs `read` on a file that `value` names. An error names that place, and then the file.
template <class Read>
auto reading(const Config& value, Read&& read) {
  const std::string path = path_in(value);
  try {
    return read(path);
  } catch (const InputError& error) {
    if (value.where().file.empty()) throw;
    throw InputError(error.what(), value.where());
  }
}

Model saved_model(const Config& file, bool with_compile) {
  return reading(file, [&](const std::string& path) { return detail::read_model(path, with_compile); });
}

/// The model of a `model` section, before its `weights`.
Model without_weights(const Config& section, bool with_compile) {
  if (!section.is_map()) return saved_model(section, with_compile);
  if (section.find("file") == nullptr)
    return Model(detail::network_from_config(section, [](const Config& file) { return saved_model(file, false); }));
  section.allow_only({"file", "output", "trainable", "weights"}, "a model from a file");
  // The file's losses and metrics belong to its own outputs.
  const bool is_cut = section.find("output") != nullptr;
  const Model saved = saved_model(section.at("file"), with_compile && !is_cut);
  const Network network = detail::adapted(saved, section);
  Model model = is_cut ? Model(network) : saved;
  if (is_cut) detail::copy_input_encoding(saved, model);
  return model;
}

/// `weights` is a path, or a map with `file` and the options.
void load_weights(const Model& model, const Config& weights) {
  Config settings = weights.is_map() ? weights : Config();
  const Config file = weights.is_map() ? required_section(weights, "file", "weights") : weights;
  settings.take("file");
  const auto options = read_options<LoadWeightsOptions>(settings, "weights");
  reading(file, [&](const std::string& path) { model.load_weights(path, options); });
}

Model model_of(const Config& config) {
  if (const Config* seed = config.find("seed"); seed != nullptr && !seed->is_null())
    set_random_seed(seed->as_integer());
  Config section = required_section(config, "model", "a config");
  const Config* compile = config.find("compile");
  const Config weights = section.is_map() ? section.take("weights") : Config();
  Model model = without_weights(section, compile == nullptr);
  if (!weights.is_null()) load_weights(model, weights);
  if (compile != nullptr) located(compile->where(), [&] { model.compile(CompileOptions::from_config(*compile)); });
  return model;
}

/// `sources` is one source or a list. `tensors` are the model's inputs, whose types save a conversion, or nothing.
detail::NamedArrays load_arrays(const Config& sources, const Tensors& tensors) {
  detail::NamedArrays arrays;
  for (const Config& source : sources.one_or_more()) {
    if (source.is_map())
      refuse_at(
          source.where(),
          "an array is file.npy, file.npz:key, file.h5:/dataset or an IDX file. A table or a folder takes the place of "
          "both 'x' and 'y', as `train: {{csv: FILE, target: COLUMN}}`.");
    const std::optional<DType> dtype =
        arrays.size() < tensors.size() ? std::optional(tensors[arrays.size()].dtype()) : std::nullopt;
    detail::NamedArray& array =
        arrays.emplace_back(reading(source, [&](const std::string& path) { return detail::open_array(path, dtype); }));
    array.name = source.as_text();
    array.where = source.where();
  }
  return arrays;
}

Dataset open_arrays(const Model& model, const Config& x, const Config& y, const Config& sample_weight) {
  if (model.built()) detail::require_array_count(x.one_or_more().size(), model.input_names(), "input", x.where());
  return detail::dataset_of({load_arrays(x, model.inputs()), load_arrays(y, {}),
                             sample_weight.is_null() ? detail::NamedArrays() : load_arrays(sample_weight, {})});
}

Dataset load_section(const Model& model, const Config& section, const char* name, detail::Advice& advice) {
  if (!section.is_map())
    refuse_at(section.where(), "{} needs {{x: SOURCE, y: SOURCE}}, or a map with 'csv', 'texts' or 'images'; got {}.",
              name, section);
  if (detail::is_source(section)) return detail::load_encoded(model, section, name, advice);
  section.allow_only({"x", "y", "sample_weight", "csv", "texts", "images"}, name);
  return located(section.where(), [&] {
    const Config& x = required_section(section, "x", name);
    const bool has_targets = section.find("y") != nullptr || detail::takes_targets(detail::compile_options_of(model));
    const Config y = has_targets ? required_section(section, "y", name) : Config::list();
    const Config* weights = section.find("sample_weight");
    const auto advise = [&, earlier = advice.size()](const Data& piece, int64_t first_row) {
      if (advice.size() == earlier) detail::advise_on_values(model, piece, section, advice, first_row);
    };
    return detail::checked_dataset(model, open_arrays(model, x, y, weights != nullptr ? *weights : Config()),
                                   {.inspect = advise});
  });
}

/// Reads a config's `data`, as its `fit` says.
struct DataReader {
  const Config& config;
  const Model& model;
  const FitSection& settings;
  bool is_federated;
  detail::Advice& advice;

  /// Validation and callbacks are the server's.
  bool has_only_clients() const { return is_federated && process_rank() != 0; }

  void require_batches(const Dataset& rows) const {
    detail::Batches(rows, settings.batch_size, model.inputs(), detail::current_ranks());
  }

  /// `data.validation`, if there is one.
  std::optional<Dataset> validation() const {
    const Config* section = validation_section();
    if (section == nullptr || has_only_clients()) return {};
    Dataset rows = load_section(model, *section, "data.validation", advice);
    located(section->where(), [&] { require_batches(rows); });
    return rows;
  }

  /// Split, and with the classes' weights.
  PreparedData all(const detail::JobData& training, const detail::Fold* fold) const {
    const Config& section = required_section(config, "data", "a config");
    const Config* given = validation_section();
    PreparedData rows =
        training.has_source()
            ? training.prepare(model, advice)
            : PreparedData{load_section(model, required_section(section, "train", "data"), "data.train", advice)};
    if (settings.validation_split != 0 && (fold != nullptr || given != nullptr)) {
      advice.push_back(format_text("{}: 'validation_split' is not used, because there is {}.",
                                   place_of("validation_split"), fold != nullptr ? "--folds" : "data.validation"));
    }
    if (fold != nullptr && given != nullptr)
      advice.push_back(
          format_text("{}: data.validation is not used: --folds validates on training rows.", given->where()));
    if (fold == nullptr && given != nullptr) {
      rows.validation = validation();
    } else {
      located(fold != nullptr ? Location{"--folds"} : place_of("validation_split"), [&] {
        if (!training.has_source()) split(rows, fold);
        if (rows.validation) require_batches(*rows.validation);
      });
    }
    located(place_of("class_weight"), [&] {
      rows.train = detail::with_class_weights(rows.train, settings.class_weight, detail::losses_of(model));
    });
    return rows;
  }

  void split(PreparedData& rows, const detail::Fold* fold) const {
    if (fold == nullptr && settings.validation_split == 0) return;
    const detail::SplitData parts = fold != nullptr ? detail::split_at_fold(rows.train, *fold)
                                                    : detail::split_off_last(rows.train, settings.validation_split,
                                                                             detail::losses_of(model), advice);
    rows = {parts.train, parts.validation};
    if (fold == nullptr) require_batches(rows.train);
  }

  /// Null if there is none.
  const Config* validation_section() const {
    const Config* data = config.find("data");
    if (data == nullptr || data->is_null()) return nullptr;
    data->allow_only({"train", "validation"}, "data");
    const Config* section = data->find("validation");
    return section != nullptr && !section->is_null() ? section : nullptr;
  }

  Location place_of(const char* key) const {
    const Config* fit = config.find("fit");
    return fit != nullptr && fit->find(key) != nullptr ? fit->at(key).where() : Location();
  }
};

/// The callbacks of a run in `folder`, each checked against the plan.
Callbacks callbacks_of(const Config& list, const std::string& folder, FitPlan& plan) {
  Callbacks callbacks;
  plan.files = detail::RunFolder::files_in(folder);
  for (const Config& entry : list.is_null() ? std::vector<Config>() : list.one_or_more()) {
    const std::shared_ptr<Callback>& callback = callbacks.emplace_back(callback_registry().make(entry));
    located(entry.where(), [&] {
      require(callback != nullptr, "the factory of the callback '{}' made none.", entry.class_name());
      callback->set_folder(folder);
      if (detail::takes_part(*callback)) callback->prepare(plan);
    });
  }
  return callbacks;
}

/// Of the steps on the first and on the last batch.
size_t planned_bytes(const Model& model, const Dataset& data, int batch_size) {
  detail::Batches batches(data, batch_size, model.inputs(), detail::current_ranks());
  size_t bytes = 0;
  for (const int64_t index : {int64_t{0}, batches.count() - 1})
    bytes = std::max(bytes, detail::prepare_step(detail::train_step_of(model), batches, index));
  return bytes;
}

/// The first step would find this out, but only after the run folder is made.
void require_step_memory(size_t bytes) {
  if (current_device() != "cpu" && current_device() != "reference") return;
  try {
    detail::allocate_buffer(bytes);
  } catch (const InputError&) {
    refuse("there is not enough memory for a step's plan of {} MiB. Lower fit.batch_size, or make the model smaller.",
           bytes >> 20);
  }
}

}  // namespace

Config detail::read_config(const std::string& path, const std::vector<std::string>& overrides) {
  if (io::is_model_file(path))
    refuse_at({path}, "this is a model file, not a config. Name it in one, as `model: FILE`.");
  Config config = io::read_yaml_sections(path, section_names());
  if (!config.is_map()) refuse_at({path}, "a config is a map with the sections model, compile, data and fit.");
  for (const std::string& assignment : overrides) apply_override(config, assignment);
  check_sections(config);
  return config;
}

std::string detail::path_in(const Config& value) {
  const Location& where = value.where();
  if (value.as_text().empty()) refuse_at(where, "expected a path, got empty text.");
  return where.line > 0 ? (fs::path(where.file).parent_path() / value.as_text()).string() : value.as_text();
}

void detail::check_sections(const Config& config) { config.allow_only(section_names(), "a config", "section"); }

std::string detail::output_of(const Config& config, const std::string& config_path, const JobOptions& options) {
  const Config* output = config.find("output");
  const std::string configured = output != nullptr && !output->is_null()
                                     ? path_in(*output)
                                     : (fs::path("runs") / fs::path(config_path).stem()).string();
  return options.output.empty() ? configured : options.output;
}

Job::Job(const std::string& config_path, const JobOptions& options)
    : Job(detail::read_config(config_path, options.overrides), config_path, options) {
  for (const std::string& message : advice_) warn(message);
}

Job::Job(const Config& config, const std::string& config_path, const JobOptions& options)
    : Job(config, detail::output_of(config, config_path, options), options, nullptr) {}

Job::Job(const Config& config, std::string output, const JobOptions& options, const detail::Fold* fold)
    : Job(config, std::move(output), options, fold, detail::JobData(config, fold)) {}

Job::Job(const Config& config, std::string output, const JobOptions& options, const detail::Fold* fold,
         const detail::JobData& training)
    : model_(model_of(training.completed_for_training())), output_(std::move(output)), config_(config) {
  const Config* fit = config.find("fit");
  const auto settings = read_options<FitSection>(fit != nullptr ? *fit : Config(), "fit");
  fit_ = {.batch_size = settings.batch_size,
          .epochs = settings.epochs,
          .verbose = options.verbose,
          .shuffle = settings.shuffle,
          .steps_per_epoch = settings.steps_per_epoch,
          .output = output_,
          .checkpoint_every = settings.checkpoint_every,
          .resume = options.resume};
  sync_batch_norm_ = settings.sync_batch_norm;
  const detail::BatchNormSync sync(sync_batch_norm_);
  const Config* seed = config.find("seed");
  settings_ = Config::map({{"seed", seed != nullptr ? *seed : Config()}, {"callbacks", settings.callbacks}});
  if (!model_.model_state().compile_failure && !model_.compiled())
    required_section(config, "compile", "a config whose model has no compile settings");
  const Config* compile = config.find("compile");
  const Location& compile_place = (compile != nullptr ? *compile : config.at("model")).where();
  located(compile_place, [&] { model_.optimizer(); });

  const std::optional federated = detail::FederatedSection::of(config, fold != nullptr);
  const bool lists_clients = federated && federated->lists_clients();
  std::optional<detail::Alone> alone;
  if (federated) alone.emplace();
  const DataReader reader = {config, model_, settings, federated.has_value(), advice_};
  if (lists_clients) {
    fit_.class_weight = settings.class_weight;
    federation_ = federated->of_listed_clients(
        model_, [&](const Config& client) { return load_section(model_, client, "its data", advice_); }, fit_);
    advice_ = detail::advice_of_all_ranks(advice_);
    fit_.validation_data = reader.validation();
  } else {
    PreparedData data = reader.all(training, fold);
    data_ = std::move(data.train);
    fit_.validation_data = std::move(data.validation);
  }
  detail::advise_on_activations(model_, compile_place, advice_);

  located(config.at("model").where(), [&] {
    if (!lists_clients) {
      reader.require_batches(data_);
      adapt_layers(model_, data_);
      if (federated) federation_ = federated->of_dealt_rows(model_, data_, fit_);
    }
    step_bytes_ = federated ? federation_->step_bytes() : planned_bytes(model_, data_, fit_.batch_size);
    require_step_memory(step_bytes_);
    // A model that cannot be saved must not be trained first.
    detail::check_savable(model_);
  });
  if (reader.has_only_clients()) return;
  detail::with_plan_of(model_, fit_.validation_data.has_value(),
                       [&](FitPlan& plan) { fit_.callbacks = callbacks_of(settings.callbacks, output_, plan); });
}

void Job::check_output() const { detail::RunFolder::check(output_, fit_.resume); }

int64_t Job::training_rows() const { return federation_ != nullptr ? federation_->rows() : data_.rows(); }
int Job::clients() const { return federation_ != nullptr ? federation_->clients() : 0; }

History Job::train() const {
  detail::RunOptions run = {.settings = settings_, .resume_option = "--resume"};
  if (federation_ != nullptr) return federation_->fit(fit_.validation_data, fit_, run, config_);
  const detail::BatchNormSync sync(sync_batch_norm_);
  const detail::FitData data = {data_, fit_.validation_data};
  run.on_end = detail::report_writer(model_, data, fit_, config_);
  return detail::fit_checked(model_, data, fit_, run);
}

Model open_model(const std::string& path) {
  if (io::is_model_file(path)) return load_model(path);
  // The YAML reader's complaint about such a file would only mislead.
  if (path.ends_with(".keras") || path.ends_with(".h5")) {
    std::error_code ignored;
    if (fs::exists(path, ignored)) return load_model(path);
  }
  const Config config = detail::read_config(path, {});
  return model_of(detail::JobData::is_needed_for_model(config) ? detail::JobData(config, nullptr).completed() : config);
}

Dataset load_data(const Model& model, const std::vector<std::string>& x, const std::vector<std::string>& y,
                  const std::vector<std::string>& sample_weight) {
  if (const std::optional<Source> source = detail::source_named(model, x)) {
    require(y.empty() && sample_weight.empty(),
            "a table or a folder has its own targets, so it takes no other arrays.");
    return load_examples(model, *source);
  }
  return detail::checked_dataset(model, open_arrays(model, write_value(x), write_value(y), write_value(sample_weight)),
                                 {.has_targets = !y.empty() || !sample_weight.empty()});
}

}  // namespace lamina
