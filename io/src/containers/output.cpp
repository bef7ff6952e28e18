#include "containers/output.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "containers/file_image.h"
#include "containers/files.h"
#include "containers/plain_file.h"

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

/// Gives a new file the owner, group, access control list and mode of the one that it replaces.
void copy_access(const fs::path& replaced, const struct stat& facts, int descriptor) {
  // Only root may give a file away, and others may choose only among their own groups.
  const bool has_group = ::fchown(descriptor, facts.st_uid, facts.st_gid) == 0 ||
                         ::fchown(descriptor, static_cast<uid_t>(-1), facts.st_gid) == 0;
  constexpr auto acl_name = "system.posix_acl_access";
  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t acl_bytes = ::getxattr(replaced.c_str(), acl_name, acl.data(), acl.size());
  // The folder may have given the new file a list.
  acl_bytes > 0 ? ::fsetxattr(descriptor, acl_name, acl.data(), acl_bytes, 0) : ::fremovexattr(descriptor, acl_name);
  // Another group gets no more than everyone had.
  const mode_t kept = has_group ? 0777 : 0707 | (facts.st_mode & S_IRWXO) << 3U;
  ::fchmod(descriptor, facts.st_mode & kept);
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code error;
  target_ = fs::weakly_canonical(path, error);
  if (error) target_ = path;
  if (fs::is_other(target_, error)) throw Error("cannot be written: it is a pipe or a device.", {path_.string()});

  struct stat replaced = {};
  const bool replaces = ::stat(target_.c_str(), &replaced) == 0;
  static std::atomic<uint64_t> files_begun = 0;
  do {
    temporary_ = target_.parent_path() / format_text(".lamina-{}-{}.tmp", ::getpid(), files_begun++);
    descriptor_ = above_standard_streams(
        ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666));
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail();
  if (replaces) copy_access(target_, replaced, descriptor_);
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

void AtomicFile::write(const FileImage& image) {
  for (const std::string_view piece : image.pieces()) write(piece);
}

void AtomicFile::seek(uint64_t offset) {
  if (::lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) fail();
}

void AtomicFile::finish() {
  // EINVAL: the file system has no way to sync.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail();
  if (::close(std::exchange(descriptor_, -1)) != 0) fail();
}

void AtomicFile::commit() {
  if (descriptor_ >= 0) finish();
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
