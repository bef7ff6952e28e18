#include "hub/published_folder.h"

#include <lamina/graph/error.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>
#include <vector>

#include "containers/files.h"
#include "containers/output.h"
#include "hub/names.h"
#include "hub/safetensors.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// Readers would take these files of an earlier model for parts of the new one.
constexpr std::array describing_files = {
    "added_tokens.json",
    "chat_template.jinja",
    "generation_config.json",
    "head.safetensors",
    "merges.txt",
    "modules.json",
    "preprocessor_config.json",
    "processor_config.json",
    "sentence_bert_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
    "config_sentence_transformers.json",
};

/// Empty folders and unfinished files, which a conversion that was killed leaves, do not count.
bool holds_anything(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  require(!error, "the folder cannot be read: {}.", error.message());
  return std::any_of(begin(entries), end(entries), [](const fs::directory_entry& entry) {
    if (std::error_code ignored; fs::is_directory(entry.symlink_status(ignored))) return holds_anything(entry.path());
    const std::string name = entry.path().filename();
    return !name.starts_with(".lamina-") || !name.ends_with(".tmp");
  });
}

/// Makes folders, and in the end removes those of them that have stayed empty.
class NewFolders {
 public:
  NewFolders() = default;
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;
  ~NewFolders() {
    for (auto folder = made_.rbegin(); folder != made_.rend(); ++folder) ::rmdir(folder->c_str());
  }

  void make(const fs::path& folder) {
    std::error_code error;
    if (fs::create_directory(folder, error)) made_.push_back(folder);
    if (error) throw Error(format_text("the folder cannot be made: {}.", error.message()), {folder.string()});
  }

 private:
  std::vector<fs::path> made_;
};

/// Links are refused, since the folder may be a snapshot in the hub's cache, whose files other models share.
fs::path prepare_place(fs::path place, const std::string& name, NewFolders& folders) {
  require_inside(name);
  for (const fs::path& part : fs::path(name)) {
    folders.make(place);
    place /= part;
    std::error_code ignored;
    if (fs::is_symlink(place, ignored))
      refuse_at({place.string()}, "this is a link, and what it leads to would be changed. Name another folder.");
  }
  check_file_target(place);
  return place;
}

}  // namespace

bool names_a_folder(const fs::path& path) {
  std::error_code ignored;
  return path.native().ends_with('/') || fs::is_directory(path, ignored);
}

void check_published_folder(const fs::path& folder, bool force) {
  located({folder.string()}, [&] {
    require(!folder.native().starts_with(hub_scheme), "lamina uploads nothing. Name a folder.");
    std::error_code ignored;
    const fs::path place = folder.has_filename() ? folder : folder.parent_path();
    if (!fs::exists(fs::symlink_status(place, ignored))) return check_file_target(place);
    require(fs::is_directory(place, ignored), "this is a file, not a folder.");
    require(::access(place.c_str(), W_OK | X_OK) == 0, "the folder is not writable.");
    require(force || !holds_anything(place), "the folder is not empty. --force replaces the model in it.");
  });
}

void write_published_folder(const fs::path& folder, const PublishedContents& contents, bool force) {
  check_published_folder(folder, force);
  remove_unfinished_files(folder);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored))
    remove_unfinished_files(entry.path());
  NewFolders folders;
  // The config gets its name last, since it is what makes a folder a model.
  std::list<AtomicFile> files;
  for (const auto& [name, bytes] : contents.files)
    files.emplace(name == "config.json" ? files.end() : files.begin(), prepare_place(folder, name, folders))
        ->write(bytes);
  write_safetensors(files.emplace_front(prepare_place(folder, "model.safetensors", folders)), contents.weights);
  for (const auto& [name, tensors] : contents.other_weights)
    write_safetensors(files.emplace_front(prepare_place(folder, name, folders)), tensors);
  for (AtomicFile& file : files) file.finish();
  for (AtomicFile& file : files) file.commit();
  for (const char* name : describing_files) {
    std::error_code error;
    if (!contents.files.contains(name) && !contents.other_weights.contains(name)) fs::remove(folder / name, error);
    if (error) throw Error(format_text("cannot be removed: {}.", error.message()), {(folder / name).string()});
  }
}

}  // namespace lamina::io
