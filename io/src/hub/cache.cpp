#include "hub/cache.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "configs/json.h"
#include "containers/files.h"
#include "containers/input.h"
#include "containers/plain_file.h"
#include "hub/names.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

void require_written(const std::error_code& error, const fs::path& path) {
  if (!error) return;
  throw Error(
      format_text("{} cannot be written: {}. HF_HUB_CACHE chooses another place.", path.string(), error.message()));
}

void make_folder_of(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  require_written(error, file.parent_path());
}

bool is_cached_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// The file stays afterwards, since a waiter on one that was removed would lock out nobody.
class BlobLock {
 public:
  BlobLock(const fs::path& path, const std::function<void()>& on_wait) {
    make_folder_of(path);
    // The group may write, as with Python's locks, so that users can share a cache.
    constexpr mode_t mode = 0664;
    descriptor_ = above_standard_streams(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode));
    if (descriptor_ < 0) require_written({errno, std::generic_category()}, path);
    ::fchmod(descriptor_, mode);
    // On a file system without locks, each process downloads for itself.
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    on_wait();
    while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
  }
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock() { ::close(descriptor_); }

 private:
  int descriptor_ = -1;
};

std::string folder_name_of(std::string repository) {
  if (const size_t slash = repository.find('/'); slash != std::string::npos) repository.replace(slash, 1, "--");
  return "models--" + repository;
}

}  // namespace

RepositoryCache::RepositoryCache(fs::path root, const std::string& repository)
    : root_(std::move(root)), folder_(root_ / folder_name_of(repository)) {}

std::optional<std::string> RepositoryCache::commit_of(const std::string& revision) const {
  if (is_sha1(revision)) return revision;
  std::string commit;
  std::ifstream file(folder_ / "refs" / revision);
  file.width(64);
  file >> commit;
  return is_sha1(commit) ? std::optional(commit) : std::nullopt;
}

fs::path RepositoryCache::file(const std::string& commit, const std::string& name) const {
  return folder_ / "snapshots" / commit / name;
}

bool RepositoryCache::holds(const std::string& commit, const std::string& name) const {
  return is_cached_file(file(commit, name));
}

fs::path RepositoryCache::absence_mark(const std::string& commit, const std::string& name, Absence absence) const {
  return folder_ / (absence == Absence::certain ? ".no_exist" : ".not_served") / commit / name;
}

bool RepositoryCache::is_unlisted(const std::string& commit, const std::string& name) const {
  const fs::path path = folder_ / "trees" / (commit + ".json");
  if (!is_cached_file(path)) return false;
  try {
    const Config tree = parse_json(read_text(path, size_t{16} << 20), path);
    return tree.at("format_version") == Config(1) && tree.at("files").find(name) == nullptr;
  } catch (const InputError&) {
    return false;  // a list that cannot be read says nothing
  }
}

bool RepositoryCache::is_absent(const std::string& commit, const std::string& name, Absence absence) const {
  return is_cached_file(absence_mark(commit, name, absence)) ||
         (absence == Absence::likely && is_unlisted(commit, name));
}

void RepositoryCache::record_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path path = folder_ / "refs" / revision;
  try {
    make_folder_of(path);
    write_file(path, commit);
  } catch (const Error&) {
    return;
  }
}

void RepositoryCache::record_absence(const std::string& commit, const std::string& name, Absence absence) const {
  const fs::path path = absence_mark(commit, name, absence);
  std::error_code ignored;
  // Python takes a repository without this folder for damaged.
  fs::create_directories(folder_ / "snapshots", ignored);
  fs::create_directories(path.parent_path(), ignored);
  const std::ofstream mark(path, std::ios::app);
}

void RepositoryCache::add(const std::string& commit, const std::string& name, const std::string& etag,
                          const std::function<void(const fs::path&)>& download,
                          const std::function<void()>& on_wait) const {
  const fs::path blob = folder_ / "blobs" / etag, link = file(commit, name);
  make_folder_of(blob);
  make_folder_of(link);
  const BlobLock lock(root_ / ".locks" / folder_.filename() / (etag + ".lock"), on_wait);
  if (is_cached_file(link)) return;
  if (!is_cached_file(blob)) download(blob);
  std::error_code error;
  // A link whose blob was deleted may have come back to life.
  if (is_cached_file(link)) return;
  if (fs::is_symlink(link, error)) fs::remove(link, error);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (!is_cached_file(link)) require_written(error, link);
}

}  // namespace lamina::io
