#include "data/picture_files.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <map>

#include "data/parallel.h"
#include "data/table_layout.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

std::string without_extension(const std::string& name) { return fs::path(name).replace_extension().string(); }

/// Finds files by names that may be spelled in several ways. An earlier way wins over a later one.
class FileIndex {
 public:
  using Keys = std::vector<std::string>;

  void add(const fs::path& path, const Keys& keys) {
    for (size_t way = 0; way < keys.size(); ++way) files_[{way, keys[way]}].push_back(path);
  }
  Paths find(const Keys& keys) const {
    for (size_t way = 0; way < keys.size(); ++way) {
      if (const auto found = files_.find({way, keys[way]}); found != files_.end()) return found->second;
    }
    return {};
  }

 private:
  std::map<std::pair<size_t, std::string>, Paths> files_;
};

/// Windows and macOS ignore case, and one of the two folders may have subfolders that the other lacks.
FileIndex::Keys stems_of(const io::ListedFile& file, size_t tag_length) {
  std::string stem = without_extension(file.name);
  stem.resize(stem.size() - tag_length);
  return {stem, io::lower_case(stem), io::lower_case(fs::path(stem).filename().string())};
}

/// The length of the word that all the stems end in, such as `_mask`, with its separator. 0 if there is none.
size_t tag_length_of(const std::vector<io::ListedFile>& files) {
  const std::string first = fs::path(files[0].name).stem().string();
  const size_t start = first.find_last_of("_-. ");
  // A number at the end says which picture it is.
  if (start == std::string::npos || start == 0 || first.find_first_of("0123456789", start) == start + 1) return 0;
  const std::string tag = first.substr(start);
  const auto has_tag = [&](const io::ListedFile& file) { return without_extension(file.name).ends_with(tag); };
  return std::ranges::all_of(files, has_tag) ? tag.size() : 0;
}

/// The masks by their stems, and what a picture's stem loses at its end before it is looked up.
struct MaskIndex {
  FileIndex masks;
  size_t picture_tag = 0;

  Paths find(const io::ListedFile& picture) const { return masks.find(stems_of(picture, picture_tag)); }
};

/// Whole stems go first. If none match, the masks may all end in a tag, and the pictures in another.
MaskIndex index_of_masks(const std::vector<io::ListedFile>& pictures, const std::vector<io::ListedFile>& masks) {
  const size_t of_pictures = tag_length_of(pictures), of_masks = tag_length_of(masks);
  const std::vector<std::pair<size_t, size_t>> ways = {
      {0, 0}, {0, of_masks}, {of_pictures, 0}, {of_pictures, of_masks}};
  for (const auto& [picture_tag, mask_tag] : ways) {
    MaskIndex index = {{}, picture_tag};
    for (const io::ListedFile& file : masks) index.masks.add(file.path, stems_of(file, mask_tag));
    if (std::ranges::any_of(pictures, [&](const io::ListedFile& file) { return !index.find(file).empty(); }))
      return index;
  }
  return {};
}

/// A folder may lie inside the other one.
void leave_out_inner(std::vector<io::ListedFile>& files, const fs::path& own, const fs::path& other) {
  std::error_code ignored;
  const std::string inner = fs::relative(other, own, ignored).string();
  if (inner == ".") refuse_at({other.string()}, "'masks' is the folder of 'images'. Give the masks one of their own.");
  const std::string prefix = io::composed(inner) + "/";
  std::erase_if(files, [&](const io::ListedFile& file) { return file.name.starts_with(prefix); });
  if (files.empty()) refuse_at({own.string()}, "the folder holds no picture outside {}.", other.string());
}

/// The pictures of each folder that a table leads to, listed when a name there is not exact.
class LooseNames {
 public:
  /// Lists come from Windows, from macOS with its own accents, or with ids in the place of names.
  Paths find(const fs::path& base, std::string name) {
    std::ranges::replace(name, '\\', '/');
    const fs::path path = base / name;
    std::error_code error;
    if (fs::is_regular_file(path, error)) return {path};
    const auto [entry, is_new] = folders_.try_emplace(path.parent_path());
    if (is_new) {
      for (fs::directory_iterator file(path.parent_path() / ".", error), end; !error && file != end;
           file.increment(error)) {
        if (!io::is_of_kind(file->path(), io::FileKind::picture)) continue;
        const std::string key = key_of(file->path());
        entry->second.add(path.parent_path() / file->path().filename(), {key, without_extension(key)});
      }
    }
    return entry->second.find({key_of(path), key_of(path)});
  }

 private:
  static std::string key_of(const fs::path& path) { return io::lower_case(io::composed(path.filename().string())); }

  std::map<fs::path, FileIndex> folders_;
};

}  // namespace

MaskPairs pair_with_masks(const std::string& pictures, const std::string& masks, std::vector<std::string>& notes) {
  io::Listing of_pictures = io::list_folder(pictures, io::FileKind::picture),
              of_masks = io::list_folder(masks, io::FileKind::picture);
  leave_out_inner(of_pictures.files, pictures, masks);
  leave_out_inner(of_masks.files, masks, pictures);
  for (const io::Listing* listing : {&of_pictures, &of_masks})
    notes.insert(notes.end(), listing->notes.begin(), listing->notes.end());
  const MaskIndex index = index_of_masks(of_pictures.files, of_masks.files);

  MaskPairs pairs;
  Names lacking;
  std::map<fs::path, const io::ListedFile*> owners;
  for (const io::ListedFile& file : of_pictures.files) {
    const Paths found = index.find(file);
    if (found.empty()) {
      lacking.push_back(file.name);
      continue;
    }
    if (found.size() > 1) {
      refuse_at({file.path.string()}, "both {} and {} have this picture's stem, so its mask is not clear.",
                found[0].string(), found[1].string());
    }
    if (const auto [owner, is_new] = owners.try_emplace(found[0], &file); !is_new) {
      refuse_at({found[0].string()}, "both {} and {} have this mask's stem, so its picture is not clear.",
                owner->second->path.string(), file.path.string());
    }
    pairs.pictures.push_back(file.path);
    pairs.masks.push_back(found[0]);
  }
  Names unused;
  for (const io::ListedFile& file : of_masks.files) {
    if (!owners.contains(file.path)) unused.push_back(file.name);
  }
  if (!lacking.empty()) {
    refuse_at({masks},
              "there is no mask for {}. A mask has its picture's name, apart from the extension and an ending that all "
              "masks share.{}",
              quoted_names(lacking),
              unused.empty() ? "" : format_text(" No picture has that of {}.", io::excerpt(unused[0])));
  }
  if (!unused.empty()) {
    notes.push_back(format_text("{}: there is no picture for {}, so {} left out.", masks, quoted_names(unused),
                                unused.size() > 1 ? "they are" : "it is"));
  }
  return pairs;
}

Paths pictures_named(const io::Table& table, size_t column, const Ints& rows) {
  constexpr size_t most_listed = 20;
  // A pipe has no folder, so the paths in it start at the working folder.
  const fs::path base = table.origin().starts_with("/dev/std") || table.origin().starts_with("/dev/fd/")
                            ? ""
                            : fs::path(table.origin()).parent_path();
  Paths paths(table.rows());
  LooseNames loose;
  Ints lacking;
  for (const int64_t row : rows) {
    const std::string name(table.cell(row, column));
    if (name.empty()) table.refuse_cell(row, column, "it names no picture.");
    std::error_code ignored;
    const Paths found = fs::is_regular_file(base / name, ignored) ? Paths{base / name} : loose.find(base, name);
    if (found.size() > 1)
      table.refuse_cell(row, column, format_text("this may be {} or {}.", found[0].string(), found[1].string()));
    if (found.empty()) lacking.push_back(row);
    if (!found.empty()) paths[row] = found[0];
  }
  if (lacking.empty()) return paths;
  std::string others;
  for (size_t i = 1; i < std::min(lacking.size(), most_listed); ++i)
    others += format_text("\n  {}: {}", table.where(lacking[i]), io::excerpt(table.cell(lacking[i], column)));
  table.refuse_cell(
      lacking[0], column,
      format_text(
          "there is no file {}. Paths start at the table's folder, so a table of bare names belongs among its "
          "pictures.{}",
          (base / table.cell(lacking[0], column)).string(),
          others.empty() ? "" : format_text(" {} more are missing, among them:{}", lacking.size() - 1, others)));
}

bool names_pictures(const io::Table& table, size_t column) {
  constexpr int64_t most_tried = 20;
  const fs::path base = fs::path(table.origin()).parent_path();
  LooseNames loose;
  int64_t tried = 0;
  for (int64_t row = 0; row < table.rows() && tried < most_tried; ++row) {
    const std::string name(table.cell(row, column));
    if (name.empty()) continue;
    if (!io::is_of_kind(name, io::FileKind::picture) || loose.find(base, name).empty()) return false;
    ++tried;
  }
  return tried > 0;
}

std::vector<uint32_t> file_checksums(const Paths& paths, const Ints& items) {
  std::vector<uint32_t> sums(items.size());
  for_each_in_parallel(std::ssize(items), [&](int64_t i) { sums[i] = io::checksum(io::read_file(paths[items[i]])); });
  return sums;
}

}  // namespace lamina::detail
