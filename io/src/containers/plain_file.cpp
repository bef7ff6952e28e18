#include "containers/plain_file.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace lamina::io {
namespace {

std::string last_cause() { return std::generic_category().message(errno); }

std::string scratch_folder() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return ::access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
}

[[noreturn]] void fail_to_write() {
  const std::string cause = last_cause();
  throw Error(format_text("its working copy cannot be written in {}: {}. Set TMPDIR to a folder with room for it.",
                          scratch_folder(), cause));
}

}  // namespace

PlainFile::PlainFile(const std::filesystem::path& path) : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) refuse("the file cannot be read: {}.", last_cause());
}

PlainFile::PlainFile(int descriptor) : descriptor_(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) {
  if (descriptor_ < 0) refuse("the file cannot be read: {}.", last_cause());
}

PlainFile::PlainFile() {
  std::string name = scratch_folder() + "/lamina-XXXXXX";
  descriptor_ = above_standard_streams(::mkostemp(name.data(), O_CLOEXEC));
  if (descriptor_ < 0) fail_to_write();
  ::unlink(name.c_str());
}

PlainFile::~PlainFile() { ::close(descriptor_); }

uint64_t PlainFile::size() const {
  struct stat facts = {};
  if (::fstat(descriptor_, &facts) != 0) refuse("the file cannot be read: {}.", last_cause());
  return facts.st_size;
}

PlainFile::Lock PlainFile::try_lock() const {
  if (::flock(descriptor_, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK ? Lock::exclusive : Lock::unsupported;
  ::flock(descriptor_, LOCK_UN);
  return Lock::free;
}

void PlainFile::read(uint64_t offset, void* destination, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = ::pread(descriptor_, static_cast<std::byte*>(destination) + done, bytes - done,
                                  static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) refuse("the file cannot be read: {}.", last_cause());
    require(count != 0, "the file is cut short: it ends before its data does.");
    if (count > 0) done += count;
  }
}

void PlainFile::append(const void* source, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const std::byte*>(source) + done, bytes - done);
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) done += count;
  }
}

void PlainFile::write(uint64_t offset, const void* source, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = ::pwrite(descriptor_, static_cast<const std::byte*>(source) + done, bytes - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) done += count;
  }
}

int above_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(descriptor);
  return moved;
}

}  // namespace lamina::io
