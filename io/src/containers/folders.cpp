#include "containers/folders.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "text/ascii.h"
#include "text/text.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

constexpr int deepest_folder = 32;
constexpr size_t most_files = 20'000'000;

bool is_clutter(const std::string& name) {
  return name.starts_with('.') || name.starts_with("~$") ||
         is_one_of(folded(name), {"thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir"}) || name == "__MACOSX" ||
         name == "Icon\r";
}

std::string name_of(const fs::path& path) {
  return located({path.string()}, [&] { return composed(decoded_text(path.filename().string())); });
}

class Walk {
 public:
  explicit Walk(FileKind kind) : kind_(kind) {}

  void enter(const fs::path& folder, const std::string& prefix, const std::string& subfolder, int depth) {
    std::error_code error;
    if (depth > deepest_folder)
      refuse_at({folder.string()}, "folders are nested deeper than the limit of {}.", deepest_folder);
    const fs::path real = fs::canonical(folder, error);
    if (!error && !entered_.insert(real).second)
      refuse_at({folder.string()}, "a link leads to the folder {} a second time.", real.string());
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      const fs::path& path = entry->path();
      if (is_clutter(path.filename().string())) continue;
      const std::string name = prefix + name_of(path);
      std::error_code ignored;
      if (entry->is_directory(ignored)) {
        if (depth == 0) listing.subfolders.push_back(name);
        enter(path, name + "/", depth == 0 ? name : subfolder, depth + 1);
      } else if (!is_of_kind(path, kind_)) {
        others.insert(name);
      } else {
        if (!entry->is_regular_file(ignored)) refuse_at({path.string()}, "this is a broken link, a pipe or a device.");
        require(listing.files.size() < most_files, "the folder has more than the limit of {} files.", most_files);
        listing.files.push_back({path, name, subfolder});
      }
    }
    if (error) refuse_at({folder.string()}, "the folder cannot be read: {}.", error.message());
  }

  Listing listing;
  std::set<std::string> others;

 private:
  FileKind kind_;
  std::set<fs::path> entered_;
};

/// The extension comes last, so that its spelling does not change the order.
auto sort_key(const ListedFile& file) {
  const std::string_view name = file.name;
  return std::tuple(std::string_view(file.subfolder), name.substr(0, name.rfind('.')), name);
}

}  // namespace

bool is_of_kind(const fs::path& path, FileKind kind) {
  const std::string extension = folded(path.extension().string());
  if (kind == FileKind::text) return extension == ".txt";
  return is_one_of(extension, {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".gif", ".bmp", ".webp", ".tif", ".tiff",
                               ".heic", ".heif", ".avif", ".ppm", ".pgm"});
}

Listing list_folder(const fs::path& folder, FileKind kind) {
  return located({folder.string()}, [&]() -> Listing {
    std::error_code ignored;
    if (fs::is_regular_file(folder, ignored)) return {{{folder, name_of(folder), ""}}, {}, {}};
    require(fs::is_directory(folder, ignored), "there is no such folder.");
    Walk walk(kind);
    walk.enter(folder, "", "", 0);
    Listing& listing = walk.listing;
    const char* wanted = kind == FileKind::text ? ".txt" : "picture";
    require(!listing.files.empty(), "the folder holds no {} file.", wanted);
    std::sort(listing.files.begin(), listing.files.end(),
              [](const ListedFile& a, const ListedFile& b) { return sort_key(a) < sort_key(b); });
    std::sort(listing.subfolders.begin(), listing.subfolders.end());
    if (const size_t count = walk.others.size(); count > 0) {
      listing.notes.push_back(
          format_text("{}: {}{} left out: only {} files are read.", folder.string(), excerpt(*walk.others.begin()),
                      count > 1 ? format_text(" and {} more files are", count - 1) : " is", wanted));
    }
    return std::move(listing);
  });
}

}  // namespace lamina::io
