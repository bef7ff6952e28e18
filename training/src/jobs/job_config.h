#pragma once

// A config's file and its sections. model_section.h and data_section.h make what two of them describe.

#include <lamina/training/job.h>

namespace lamina::detail {

struct FitSection {
  LAMINA_OPTIONS(  //
      (int, epochs, 1, positive, "The number of passes over the training data."),
      (int, batch_size, 32, positive, "The number of rows in each training step."),
      (bool, shuffle, true, "Takes the training rows in a new random order in each epoch."),
      (double, validation_split, 0, fraction, "The share of rows held out to validate on, without data.validation."),
      (ClassWeight, class_weight, {}, "Weighs training rows by class; balanced gives each class the same total."),
      (std::optional<int>, steps_per_epoch, {}, positive,
       "Ends an epoch after this many steps, and the next goes on from there; null makes it one whole pass."),
      (SaveFrequency, checkpoint_every, {}, "How often the run is saved, so that it can be resumed."),
      (Config, callbacks, {}, "What else acts during training, such as EarlyStopping, in order."),
      (bool, sync_batch_norm, false, "Makes every BatchNormalization take the statistics of all ranks."),
      (bool, cache_frozen, true, "Computes what frozen layers give for each row only once, where that is safe."))
};

Config read_config(const std::string& path, const std::vector<std::string>& overrides);
/// Refuses a top-level key that a config cannot have.
void check_sections(const Config& config);
const Config& required_section(const Config& parent, const char* key, std::string_view owner);
std::string output_of(const Config& config, const std::string& config_path, const JobOptions& options);

/// Null unless `config` is a map with this key.
const Config& part_of(const Config& config, const std::string& key);

/// A path in a config is relative to that file; one from a flag, which has no line, to the working folder.
std::string path_in(const Config& value);

/// All that a job may read for this config, as `io::require_not_input` takes it: the config's own file, and each text
/// of `model`, `data` and `federated` as a path. Most of those name no file, and so count for nothing.
std::vector<std::string> files_read_by(const Config& config);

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

/// `config`, which `read_config` gave for `path`, as a run that lamina 0.1.0 began has it: with its merged keys in
/// another order.
Config with_first_defaults(const Config& config, const std::string& path, const JobOptions& options);

}  // namespace lamina::detail
