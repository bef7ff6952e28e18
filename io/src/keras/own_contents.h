#pragma once

// The group /lamina of a weights file, which lists all that the file holds. docs/internals/formats.md has the format.

#include "keras/config/model_file.h"
#include "keras/weights/variable_reader.h"

namespace lamina::io {

/// In an archive's metadata.json: the checksum of the config.json of which the weights file holds a copy.
inline constexpr const char* copied_config_mark = "lamina_copied_config";

/// The content of a weights file. `keras_json` is null unless that file has to hold the architecture itself.
FileImage hdf5_image(const ModelFile& model, const Config& keras_json);

bool has_own_contents(const VariableReader& file);
/// Fills all of `model` but its architecture and compile settings, and returns Keras's JSON of those, or null. The file
/// may hold `most_values` in its JSON, and as many in its lists.
Config read_own_contents(const VariableReader& file, const std::string& origin, size_t most_values, ModelFile& model);

/// JSON from `part` of the file `origin`. A line of it is no line of the file.
Config parse_part(const std::string& text, std::string_view part, const std::string& origin, size_t most_values);

}  // namespace lamina::io
