#include "containers/output.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <lamina/io/detail/files.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// Makes a rename last through a power cut. Some file systems cannot, and the file is whole either way.
void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code error;
  target_ = fs::weakly_canonical(path, error);
  if (error) target_ = path;
  if (fs::is_other(target_, error)) throw Error("cannot be written: it is a pipe or a device.", {path_.string()});

  static std::atomic<uint64_t> files_begun = 0;
  do {
    temporary_ = target_.parent_path() / format_text(".lamina-{}-{}.tmp", ::getpid(), files_begun++);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail();

  struct stat replaced = {};
  if (::stat(target_.c_str(), &replaced) == 0) ::fchmod(descriptor_, replaced.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::fail() const {
  const std::string cause = errno == ENOENT ? "its folder does not exist" : std::generic_category().message(errno);
  throw Error(format_text("cannot be written: {}.", cause), {path_.string()});
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void AtomicFile::commit() {
  // EINVAL: the file system has no way to sync.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail();
  if (::close(std::exchange(descriptor_, -1)) != 0) fail();
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
  sync_folder(target_.parent_path());
}

void write_file(const fs::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

void check_file_target(const fs::path& path) {
  located({path.string()}, [&] {
    std::error_code ignored;
    require(!fs::is_directory(path, ignored), "this is a folder, not a file.");
    const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
    require(fs::is_directory(folder, ignored), "the folder {} does not exist.", folder.string());
    require(::access(folder.c_str(), W_OK) == 0, "the folder {} is not writable.", folder.string());
  });
}

void remove_unfinished_files(const fs::path& folder) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    int writer = 0;
    if (!name.ends_with(".tmp") || std::sscanf(name.c_str(), ".lamina-%9d-", &writer) != 1 || writer <= 0) continue;
    // In a container, each run may have the same number.
    if (writer == ::getpid() || (::kill(writer, 0) != 0 && errno == ESRCH)) fs::remove(entry->path(), ignored);
  }
}

}  // namespace lamina::io
