#include "hub/snapshot.h"

#include <lamina/graph/error.h>

#include <utility>
#include <vector>

namespace lamina::io {
namespace {

using Absence = RepositoryCache::Absence;

/// Every model has this file, so the answer about it settles the commit.
constexpr auto first_file = "config.json";

}  // namespace

std::shared_ptr<Snapshot> Snapshot::of(const HubName& name) {
  static std::mutex mutex;
  // These are never destroyed, since OpenSSL shuts down at exit before their connections could be closed.
  static auto& snapshots = *new std::vector<std::shared_ptr<Snapshot>>;
  const HubSettings settings = HubSettings::from_environment();
  const std::scoped_lock lock(mutex);
  for (const std::shared_ptr<Snapshot>& known : snapshots) {
    if (known->repository() == name.repository && known->name_.revision == name.revision &&
        known->settings_ == settings)
      return known;
  }
  return snapshots.emplace_back(std::make_shared<Snapshot>(name, settings));
}

Snapshot::Snapshot(HubName name, HubSettings settings)
    : name_(std::move(name)),
      settings_(std::move(settings)),
      cache_(settings_.cache, name_.repository),
      client_(settings_, name_.repository),
      offline_cause_(settings_.is_offline ? "HF_HUB_OFFLINE is set" : "") {
  settle_commit();
}

void Snapshot::settle_commit() {
  const std::optional<std::string> cached = cache_.commit_of(name_.revision);
  if (cached && cache_.holds(*cached, first_file)) commit_ = *cached;
  if (settings_.is_offline) {
    return require(!commit_.empty(), "this model is not in the cache at {}, and HF_HUB_OFFLINE forbids downloading it.",
                   cache_.root().string());
  }
  if (commit_ == name_.revision) return;
  const std::optional<RemoteFile> answer = ask(name_.revision, first_file);
  if (!answer) return;
  commit_ = answer->commit;
  remember(first_file, *answer);
  if (cache_.holds(commit_, first_file)) cache_.record_commit(name_.revision, commit_);
}

std::string Snapshot::shown_name(const std::string& file) const {
  return format_text("{}{}/{}", hub_scheme, name_.repository, file);
}

std::optional<RemoteFile> Snapshot::ask(const std::string& revision, const std::string& file) {
  const bool can_do_without = answers_.empty() && !commit_.empty();
  try {
    DownloadProgress progress(shown_name(file), settings_);
    RemoteFile answer = client_.describe(revision, file, /*retries=*/!can_do_without, progress);
    require(answer.state != RemoteFile::State::not_found || file != first_file,
            "{} has no such model{}, or it lacks {} (HTTP 404). Check the name.", client_.origin(),
            name_.revision == "main" ? "" : " or revision", first_file);
    return answer;
  } catch (const NotFoundError&) {
    throw;
  } catch (const Error& error) {
    if (!can_do_without) throw;
    warn(format_text("{}{}: {} Using the cached commit {}.", hub_scheme, name_.repository, error.cause(), commit_));
    offline_cause_ = client_.origin() + " cannot be asked";
    return std::nullopt;
  }
}

void Snapshot::remember(const std::string& file, const RemoteFile& answer) {
  answers_[file] = answer;
  if (answer.state == RemoteFile::State::present) return;
  const bool is_certain = answer.state == RemoteFile::State::absent && answer.commit == commit_;
  cache_.record_absence(commit_, file, is_certain ? Absence::certain : Absence::likely);
}

std::optional<bool> Snapshot::has(const std::string& file) {
  const std::scoped_lock lock(mutex_);
  if (cache_.holds(commit_, file)) return true;
  if (!answers_.contains(file) && offline_cause_.empty() && !cache_.is_absent(commit_, file, Absence::certain)) {
    if (const std::optional<RemoteFile> answer = ask(commit_, file)) remember(file, *answer);
  }
  if (answers_.contains(file)) return answers_.at(file).state == RemoteFile::State::present;
  if (cache_.is_absent(commit_, file, Absence::certain) || cache_.is_absent(commit_, file, Absence::likely))
    return false;
  return std::nullopt;
}

std::filesystem::path Snapshot::fetch(const std::string& file) {
  const std::scoped_lock lock(mutex_);
  if (cache_.holds(commit_, file)) return cache_.file(commit_, file);
  require(answers_.contains(file), "the file was removed from the cache while it was in use.");
  const RemoteFile& remote = answers_.at(file);
  DownloadProgress progress(shown_name(file), settings_);
  cache_.add(
      commit_, file, remote.etag,
      [&](const std::filesystem::path& blob) { client_.download(file, remote, blob, progress); },
      [&] { progress.note("waiting for another process, which is downloading it."); });
  cache_.record_commit(name_.revision, commit_);
  return cache_.file(commit_, file);
}

void Snapshot::refuse_unknown() const {
  refuse(
      "this file is not in the cache at {}, and {}. The cache does not show that the model lacks it, and the result "
      "may depend on it. Run `lamina summary {}{}{}` once with the hub, on this cache or on one that you copy here.",
      cache_.root().string(), offline_cause_, hub_scheme, name_.repository,
      name_.revision == "main" ? "" : "@" + name_.revision);
}

}  // namespace lamina::io
