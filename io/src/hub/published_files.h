#pragma once

#include <lamina/graph/config.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace lamina::io {

class Snapshot;

/// Whether the text begins with `hf://`.
bool is_hub_name(std::string_view source);
/// Whether `source` is an `hf://` name, or a folder with a config.json that is not Keras's.
bool is_published_model(const std::filesystem::path& source);

/// Whether downloads show their progress on standard error. They do unless this says otherwise.
void show_download_progress(bool shows);

/// The files of a model in a folder or at `hf://OWNER/NAME[@REVISION]`, which are downloaded when they are first
/// needed. A file's name is relative, with `/` between folders. One that would lead outside the model is refused.
class PublishedFiles {
 public:
  /// Settles the commit, so that all files are of one version.
  explicit PublishedFiles(std::string source);

  const std::string& source() const { return source_; }
  /// Empty for a folder.
  std::string commit() const;
  /// `hf://OWNER/NAME@COMMIT`, or empty for a folder.
  std::string pinned_source() const;
  /// `SOURCE/name`, for errors.
  Location place_of(const std::string& name) const;

  /// False if the cache cannot tell whether the model has this file, and the hub cannot be asked. The calls below
  /// refuse such a file, since a model without it could be another model.
  bool is_known(const std::string& name) const;
  /// Downloads nothing.
  bool has(const std::string& name) const;
  /// Each of these gives nothing if the model has no such file.
  std::optional<std::filesystem::path> find(const std::string& name) const;
  std::optional<std::string> read(const std::string& name) const;
  std::optional<Config> read_json(const std::string& name) const;

 private:
  std::string source_;
  std::shared_ptr<Snapshot> snapshot_;  // null for a folder
};

}  // namespace lamina::io
