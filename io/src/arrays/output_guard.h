#pragma once

// What keeps a command from writing over the user's files.

#include <filesystem>
#include <string>
#include <vector>

namespace lamina::io {

/// Refuses an output that is one of the inputs, by any path or link. An input is a file, an array source such as
/// `d.h5:/x`, or a folder of pictures or texts. One that is not there counts for nothing.
void require_not_input(const std::filesystem::path& output, const std::vector<std::string>& inputs);

/// For results, such as predictions, a plot or a log. It also refuses to replace a model file, an archive, or an HDF5
/// file that holds more than `save_arrays` writes.
void guard_output(const std::filesystem::path& output, const std::vector<std::string>& inputs);

}  // namespace lamina::io
