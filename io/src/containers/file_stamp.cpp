#include "containers/file_stamp.h"

#include <lamina/graph/error.h>
#include <sys/stat.h>

namespace lamina::io {
namespace {

FileStamp stamp_from(const struct stat& facts) {
  return {facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
}

}  // namespace

FileStamp stamp_of(const std::filesystem::path& path) {
  struct stat facts = {};
  return ::stat(path.c_str(), &facts) == 0 ? stamp_from(facts) : FileStamp();
}

FileStamp stamp_of(int descriptor) {
  struct stat facts = {};
  return ::fstat(descriptor, &facts) == 0 ? stamp_from(facts) : FileStamp();
}

void require_unchanged(const FileStamp& first, const FileStamp& now, const std::filesystem::path& path) {
  if (now == first) return;
  refuse_at({path.string()}, "the file has changed while it was being read. Leave it as it is until lamina has ended.");
}

}  // namespace lamina::io
