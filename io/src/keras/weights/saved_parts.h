#pragma once

#include <filesystem>
#include <functional>

#include "containers/byte_range.h"
#include "containers/zip_archive.h"

namespace lamina::io {

/// The files of a model that Keras has saved, by their names: in an archive, or in a folder.
struct SavedParts {
  /// For messages: "zip archive" or "folder".
  const char* kind;
  std::function<bool(const std::string& name)> has;
  std::function<std::string(const std::string& name, uint64_t most_bytes)> read;
  std::function<ByteRange(const std::string& name)> range;
};

SavedParts parts_in_archive(const ZipReader& archive);
SavedParts parts_in_folder(const std::filesystem::path& folder);

}  // namespace lamina::io
