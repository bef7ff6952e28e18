#pragma once

#include <cstdint>
#include <filesystem>

namespace lamina::io {

enum class ModelFormat : uint8_t { archive, folder, hdf5, architecture, shard_list, other };
/// By the first bytes. Refuses what is missing, empty or unreadable.
ModelFormat model_format_of(const std::filesystem::path& path);

}  // namespace lamina::io
