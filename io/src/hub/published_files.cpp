#include "hub/published_files.h"

#include <lamina/graph/error.h>

#include <utility>

#include "configs/json.h"
#include "containers/input.h"
#include "hub/names.h"
#include "hub/snapshot.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// The largest tokenizers on the hub take about 35 MiB.
constexpr size_t most_text_bytes = 128 << 20;

/// A broken link is refused, since a model without that file could be another model.
bool holds(const fs::path& folder, const std::string& name) {
  std::error_code error;
  const fs::path path = folder / name;
  if (fs::symlink_status(path, error).type() == fs::file_type::not_found) return false;
  require(!error, "the file cannot be read: {}.", error.message());
  require(fs::is_regular_file(path, error), "this is a folder, a broken link, a pipe or a device, not a file.");
  return true;
}

}  // namespace

bool is_hub_name(std::string_view source) { return source.starts_with(hub_scheme); }

bool is_published_model(const fs::path& source) {
  if (is_hub_name(source.native())) return true;
  std::error_code ignored;
  const auto has = [&](const char* name) { return fs::exists(source / name, ignored); };
  return has("config.json") && !has("model.weights.h5") && !has("model.weights.json");
}

PublishedFiles::PublishedFiles(std::string source) : source_(std::move(source)) {
  located({source_}, [&] {
    std::error_code ignored;
    if (is_hub_name(source_)) {
      snapshot_ = Snapshot::of(parse_hub_name(source_));
    } else {
      require(fs::is_directory(source_, ignored), "there is no such folder.");
    }
  });
}

std::string PublishedFiles::commit() const { return snapshot_ ? snapshot_->commit() : ""; }

std::string PublishedFiles::pinned_source() const {
  return snapshot_ ? format_text("{}{}@{}", hub_scheme, snapshot_->repository(), commit()) : "";
}

Location PublishedFiles::place_of(const std::string& name) const {
  return {source_ + (source_.ends_with('/') ? "" : "/") + name};
}

bool PublishedFiles::is_known(const std::string& name) const {
  require_inside(name);
  return !snapshot_ || located(place_of(name), [&] { return snapshot_->has(name).has_value(); });
}

bool PublishedFiles::has(const std::string& name) const {
  require_inside(name);
  return located(place_of(name), [&] {
    if (!snapshot_) return holds(source_, name);
    const std::optional<bool> answer = snapshot_->has(name);
    if (!answer) snapshot_->refuse_unknown();
    return *answer;
  });
}

std::optional<fs::path> PublishedFiles::find(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  return located(place_of(name), [&] { return snapshot_ ? snapshot_->fetch(name) : fs::path(source_) / name; });
}

std::optional<std::string> PublishedFiles::read(const std::string& name) const {
  const std::optional<fs::path> path = find(name);
  if (!path) return std::nullopt;
  return located(place_of(name), [&] {
    std::string text = read_text(*path, most_text_bytes);
    require(!text.starts_with("version https://git-lfs."),
            "this is a Git LFS pointer, not the file that it stands for. Fetch that with `git lfs pull`.");
    return text;
  });
}

std::optional<Config> PublishedFiles::read_json(const std::string& name) const {
  const std::optional<std::string> text = read(name);
  if (!text) return std::nullopt;
  return parse_json(*text, place_of(name).file);
}

}  // namespace lamina::io
