#include "keras/weights/saved_parts.h"

#include <lamina/graph/error.h>

#include "keras/config/model_file.h"

namespace lamina::io {

SavedParts parts_in_archive(const ZipReader& archive) {
  return {"zip archive", [archive](const std::string& name) { return archive.has(name); },
          [archive](const std::string& name, uint64_t most_bytes) { return archive.read(name, most_bytes); },
          [archive](const std::string& name) { return archive.range(name); }};
}

SavedParts parts_in_folder(const std::filesystem::path& folder) {
  const auto has = [folder](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(folder / name, ignored);
  };
  const auto read = [folder](const std::string& name, uint64_t most_bytes) {
    return located({folder / name}, [&] { return read_text(folder / name, most_bytes); });
  };
  const auto range = [folder](const std::string& name) {
    // A clone without Git LFS has the small files whole, and pointers for the weights.
    refuse_foreign_model(folder / name);
    return located({folder / name}, [&] { return range_of_file(folder / name); });
  };
  return {"folder", has, read, range};
}

}  // namespace lamina::io
