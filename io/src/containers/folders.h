#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lamina::io {

enum class FileKind : uint8_t { picture, text };

/// By its extension. Other formats of pictures count, so that reading them is refused rather than left out.
bool is_of_kind(const std::filesystem::path& path, FileKind kind);

struct ListedFile {
  std::filesystem::path path;
  /// Its path below the folder, in UTF-8.
  std::string name;
  /// The first part of `name`. Empty for a file that is in no subfolder.
  std::string subfolder;
};

struct Listing {
  /// Sorted by subfolder, and then by name.
  std::vector<ListedFile> files;
  std::vector<std::string> subfolders;
  /// What was passed over, for warnings.
  std::vector<std::string> notes;
};

/// The files of this kind at any depth, by their extensions in any case. What systems leave in folders, such as
/// .DS_Store and Thumbs.db, is passed over without a note. A single file is a list of one.
Listing list_folder(const std::filesystem::path& folder, FileKind kind);

}  // namespace lamina::io
