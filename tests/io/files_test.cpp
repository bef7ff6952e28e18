#include <lamina/io/internal/containers.h>
#include <sys/resource.h>

#include <csignal>

#include "helpers.h"

namespace lamina::io_test {
namespace {

/// Makes writes fail after `bytes`, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit = {bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_ = {};
};

}  // namespace

TEST_CASE("a failed write keeps the old file and leaves no other", "[io]") {
  const Folder folder;
  const std::string path = folder.add("x", "old");
  std::string message;
  try {
    const FileSizeLimit limit(100);
    io::write_file(path, std::string(1000, 'n'));
  } catch (const Error& error) {
    CHECK(dynamic_cast<const InputError*>(&error) == nullptr);
    message = error.what();
  }
  CHECK_THAT(message, Says(path + ": cannot be written"));
  CHECK(content_of(path) == "old");
  CHECK(folder.file_count() == 1);
}

TEST_CASE("replacing a file keeps its permissions and the link to it", "[io]") {
  const Folder folder;
  const std::string path = folder.add("x", "old");
  const fs::perms only_owner = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, only_owner);
  fs::create_symlink(path, folder / "link");
  io::write_file(folder / "link", "new");
  CHECK(content_of(path) == "new");
  CHECK(fs::status(path).permissions() == only_owner);
  CHECK(folder.file_count() == 2);
}

TEST_CASE("a CSV field stays one field, and text", "[io]") {
  CHECK(io::csv_text("val_loss") == "val_loss");
  CHECK(io::csv_text("a,\"b\"") == "\"a,\"\"b\"\"\"");
  CHECK(io::csv_text("=1+1") == "'=1+1");
}

}  // namespace lamina::io_test
