#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace lamina::io {

std::string read_file(const std::filesystem::path& path);
/// Writes beside `path`, syncs and renames, so that `path` always holds the whole old content or the whole new one.
void write_file(const std::filesystem::path& path, std::string_view content);
/// Removes what processes that were killed while writing have left in the folder. This one must not be writing there.
void remove_unfinished_files(const std::filesystem::path& folder);

/// Refuses a folder, and a file in a folder that is absent or not writable.
void check_file_target(const std::filesystem::path& path);
/// Refuses what `save_arrays` would refuse for this path and number of arrays, before any work is spent on them.
void check_array_target(const std::filesystem::path& path, size_t array_count);

/// One CSV field: quoted if need be, and never taken for a formula by a spreadsheet.
std::string csv_text(std::string_view text);

}  // namespace lamina::io
