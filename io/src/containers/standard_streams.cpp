#include "containers/standard_streams.h"

#include <lamina/graph/error.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace lamina::io {

std::string keep_standard_input(size_t most_bytes) {
  const auto check = [](bool succeeded) {
    if (!succeeded) refuse("it cannot be read: {}.", std::generic_category().message(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> copy(::fdopen(::memfd_create("stdin", MFD_CLOEXEC), "wb"),
                                                             std::fclose);
  check(copy != nullptr);
  std::string start, block(size_t{1} << 16, '\0');
  size_t total = 0;
  while (const size_t count = std::fread(block.data(), 1, block.size(), stdin)) {
    if (total == 0) start = block.substr(0, count);
    total += count;
    require(total <= most_bytes, "it is larger than the limit of {} MiB.", most_bytes >> 20);
    check(std::fwrite(block.data(), 1, count, copy.get()) == count);
  }
  check(std::ferror(stdin) == 0 && std::fflush(copy.get()) == 0 && ::dup2(::fileno(copy.get()), STDIN_FILENO) >= 0);
  return start;
}

void write_standard_output(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() && std::fflush(stdout) == 0) return;
  throw Error(format_text("it cannot be written: {}.", std::generic_category().message(errno)), {standard_output_path});
}

}  // namespace lamina::io
