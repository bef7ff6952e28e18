#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "hub/cache.h"
#include "hub/hub_client.h"
#include "hub/names.h"
#include "hub/settings.h"

namespace lamina::io {

/// One commit of a model on the hub. Its files come from the cache, and get there when they are first needed.
class Snapshot {
 public:
  /// A process settles each name once, so all that it builds from that name, such as a sweep's trials, agrees.
  static std::shared_ptr<Snapshot> of(const HubName& name);
  Snapshot(HubName name, HubSettings settings);

  const std::string& repository() const { return name_.repository; }
  const std::string& commit() const { return commit_; }

  /// Nothing if the cache cannot tell, and the hub cannot be asked.
  std::optional<bool> has(const std::string& file);
  /// `has` must have confirmed the file.
  std::filesystem::path fetch(const std::string& file);
  /// For a file of which `has` gave nothing.
  [[noreturn]] void refuse_unknown() const;

 private:
  void settle_commit();
  /// Gives nothing, and goes offline, if the first request fails while the cache has the model.
  std::optional<RemoteFile> ask(const std::string& revision, const std::string& file);
  void remember(const std::string& file, const RemoteFile& answer);
  std::string shown_name(const std::string& file) const;

  HubName name_;
  HubSettings settings_;
  RepositoryCache cache_;
  HubClient client_;
  std::string commit_;

  std::mutex mutex_;  // for the client, and all below
  std::map<std::string, RemoteFile> answers_;
  /// Why the hub is not asked. Empty while it is.
  std::string offline_cause_;
};

}  // namespace lamina::io
