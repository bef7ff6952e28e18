#include "run/folder/folder_lock.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <lamina/io/internal/containers.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

constexpr auto in_use = "this folder is in use by another run. Wait for it, or give another --output.";

std::string first_line_of(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::string host_name() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// "HOST PID BOOT START", which no other process ever has. Empty for one that has ended.
std::string process_mark(const std::string& pid) {
  const std::string status = first_line_of("/proc/" + pid + "/stat");
  // The state follows the program's name in parentheses, and the time of the start is the 19th field after it.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string state, start;
  fields >> state;
  for (int field = 0; field < 19; ++field) fields >> start;
  if (!fields || state == "Z") return {};
  return format_text("{} {} {} {}", host_name(), pid, first_line_of("/proc/sys/kernel/random/boot_id"), start);
}

/// A link is made with its content in one move. False where none can be made.
bool lock_by_link(const fs::path& link) {
  const std::string own_mark = process_mark(to_text(getpid()));
  for (std::error_code error; !own_mark.empty();) {
    fs::create_symlink(own_mark, link, error);
    if (error != std::errc::file_exists) return !error;
    const std::string mark = fs::read_symlink(link, error);
    if (error == std::errc::no_such_file_or_directory) continue;
    std::string host, pid;
    std::istringstream(mark) >> host >> pid;
    if (host != host_name()) {
      refuse_at({link.parent_path()},
                "this folder is in use by a run on the machine '{}'. If that has ended, remove {}.", host,
                link.string());
    }
    if (process_mark(pid) == mark) refuse_at({link.parent_path()}, in_use);
    // Another run may have replaced it meanwhile.
    if (fs::read_symlink(link, error) == mark) fs::remove(link, error);
    if (error && error != std::errc::no_such_file_or_directory) return false;
  }
  return false;
}

/// Gives the descriptor, or -1 where the file system has no locks. NFS passes a lock on to the server only for a file,
/// not for a folder, and an exclusive one only if the file is open for writing.
int lock_by_file(const fs::path& file) {
  while (true) {
    const int descriptor = ::open(file.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0) return -1;
    const int failure = ::flock(descriptor, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    // A run that has just ended may have removed the file, and then the lock is on nothing.
    if (failure == 0 && io::stamp_of(descriptor).is_of_same_file(io::stamp_of(file))) return descriptor;
    ::close(descriptor);
    if (failure == EWOULDBLOCK) refuse_at({file.parent_path()}, in_use);
    if (failure == 0) continue;
    ::unlink(file.c_str());
    return -1;
  }
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder) : descriptor_(lock_by_file(folder / ".flock")) {
  if (descriptor_ >= 0) {
    path_ = folder / ".flock";
  } else if (lock_by_link(folder / ".lock")) {
    path_ = folder / ".lock";
  } else {
    warn(format_text("{} cannot be locked, so nothing keeps another run out of it.", folder.string()));
  }
}

FolderLock::~FolderLock() {
  // The name goes first, while no other run can have the lock.
  if (!path_.empty()) ::unlink(path_.c_str());
  if (descriptor_ >= 0) ::close(descriptor_);
}

}  // namespace lamina::detail
