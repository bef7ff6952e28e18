#pragma once

// A config's file and its sections. model_section.h and data_section.h make what two of them describe.

#include <lamina/training/job.h>

namespace lamina::detail {

struct FitSection {
  LAMINA_OPTIONS((int, epochs, 1, positive), (int, batch_size, 32, positive), (bool, shuffle, true),
                 (double, validation_split, 0, fraction), (ClassWeight, class_weight, {}),
                 (std::optional<int>, steps_per_epoch, {}, positive), (SaveFrequency, checkpoint_every, {}),
                 (Config, callbacks, {}), (bool, sync_batch_norm, false))
};

Config read_config(const std::string& path, const std::vector<std::string>& overrides);
/// Refuses a top-level key that a config cannot have.
void check_sections(const Config& config);
const Config& required_section(const Config& parent, const char* key, std::string_view owner);
std::string output_of(const Config& config, const std::string& config_path, const JobOptions& options);

/// A path in a config is relative to that file; one from a flag, which has no line, to the working folder.
std::string path_in(const Config& value);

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

}  // namespace lamina::detail
