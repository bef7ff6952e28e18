#pragma once

// One repository in the cache of the hub's Python client, under CACHE/models--OWNER--NAME:
//   blobs/ETAG               a file's content
//   snapshots/COMMIT/FILE    a relative link to its blob
//   refs/REVISION            the commit of a branch or tag
//   .no_exist/COMMIT/FILE    says that the commit has no such file
//   trees/COMMIT.json        lists all files of a commit; only Python writes it
// Whoever writes a blob holds `flock` on CACHE/.locks/models--OWNER--NAME/ETAG.lock.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace lamina::io {

/// Its callers have checked all names.
class RepositoryCache {
 public:
  RepositoryCache(std::filesystem::path root, const std::string& repository);

  const std::filesystem::path& root() const { return root_; }

  std::optional<std::string> commit_of(const std::string& revision) const;
  std::filesystem::path file(const std::string& commit, const std::string& name) const;
  bool holds(const std::string& commit, const std::string& name) const;

  /// A mirror's plain 404 may mean only that the mirror lacks the file. It is kept apart, and counts only offline.
  enum class Absence : uint8_t { certain, likely };
  bool is_absent(const std::string& commit, const std::string& name, Absence absence) const;

  /// These two only save requests, so they pass over a cache that is read-only.
  void record_commit(const std::string& revision, const std::string& commit) const;
  void record_absence(const std::string& commit, const std::string& name, Absence absence) const;

  /// Links the file to its blob. If that is missing, `download` must make it. `on_wait` hears of a lock that is taken.
  void add(const std::string& commit, const std::string& name, const std::string& etag,
           const std::function<void(const std::filesystem::path& blob)>& download,
           const std::function<void()>& on_wait) const;

 private:
  std::filesystem::path absence_mark(const std::string& commit, const std::string& name, Absence absence) const;
  bool is_unlisted(const std::string& commit, const std::string& name) const;

  std::filesystem::path root_, folder_;
};

}  // namespace lamina::io
