#include "containers/input.h"

#include <lamina/graph/error.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "containers/files.h"
#include "text/text.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_unreadable() {
  if (errno == ENOENT) refuse("there is no such file.");
  if (errno == EISDIR) refuse("this is a folder, not a file.");
  refuse("the file cannot be read: {}.", std::generic_category().message(errno));
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
  void operator()(gzFile file) const { gzclose(file); }
};

std::unique_ptr<std::FILE, CloseFile> open_file(const fs::path& path) {
  std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rbe"));
  if (!file) refuse_unreadable();
  return file;
}

std::string read_up_to(std::FILE* file, size_t bytes) {
  std::string text(bytes, '\0');
  text.resize(std::fread(text.data(), 1, bytes, file));
  if (std::ferror(file) != 0) refuse_unreadable();
  return text;
}

/// zlib passes a file that is not gzipped through as it is.
class UnpackedFile : public ByteSource {
 public:
  explicit UnpackedFile(const fs::path& path) : file_(gzopen(path.c_str(), "rbe")) {
    if (!file_) refuse_unreadable();
    gzbuffer(file_.get(), 1U << 16);
    std::error_code ignored;
    most_bytes_ = fs::file_size(path, ignored) * (gzdirect(file_.get()) != 0 ? 1 : best_compression);
  }

  uint64_t most_bytes() const override { return most_bytes_; }

  size_t read_some(void* destination, size_t bytes) override {
    const int count = gzread(file_.get(), destination, static_cast<unsigned>(std::min<size_t>(bytes, 1U << 30)));
    if (count > 0) return static_cast<size_t>(count);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) refuse_unreadable();
    require(status != Z_BUF_ERROR, "the file is cut short: its gzip data ends early.");
    require(status == Z_OK, "the file is damaged: its gzip data cannot be unpacked.");
    return 0;
  }

 private:
  std::unique_ptr<gzFile_s, CloseFile> file_;
  uint64_t most_bytes_ = 0;
};

void require_within(size_t most_bytes, uint64_t bytes) {
  require(bytes <= most_bytes, "the file is larger than the limit of {} MiB.", most_bytes >> 20);
}

std::string read_unpacked(const fs::path& path, size_t most_bytes) {
  std::error_code ignored;
  require(!fs::is_directory(path, ignored), "this is a folder, not a file.");
  UnpackedFile file(path);
  std::string bytes;
  if (fs::is_regular_file(path, ignored)) {
    require_within(most_bytes, fs::file_size(path, ignored));
    bytes.reserve(fs::file_size(path, ignored));
  }
  std::array<char, size_t{1} << 16> block;
  while (const size_t count = file.read_some(block.data(), block.size())) {
    require_within(most_bytes, bytes.size() + count);
    bytes.append(block.data(), count);
  }
  return bytes;
}

}  // namespace

void ByteSource::read(void* destination, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const size_t count = read_some(static_cast<std::byte*>(destination) + done, bytes - done);
    require(count > 0, "the file is cut short: it ends before its data does.");
    done += count;
  }
}

void ByteSource::expect_end() {
  std::byte extra{};
  require(read_some(&extra, 1) == 0, "the file is damaged: it holds more data than its header says.");
}

std::unique_ptr<ByteSource> open_unpacked(const fs::path& path) { return std::make_unique<UnpackedFile>(path); }

std::string read_text(const fs::path& path, size_t most_bytes) {
  const auto file = open_file(path);
  std::string text;
  while (std::feof(file.get()) == 0) {
    text += read_up_to(file.get(), size_t{1} << 16);
    require_within(most_bytes, text.size());
  }
  return text;
}

std::string read_file(const std::filesystem::path& path) {
  return located({path}, [&] { return read_text(path, SIZE_MAX); });
}

std::string read_decoded(const std::filesystem::path& path, size_t most_bytes) {
  return located({path.string()}, [&] { return decoded_text(read_unpacked(path, most_bytes)); });
}

FileFormat format_of(const fs::path& path) {
  std::error_code ignored;
  // Looking at a pipe's first bytes would use them up.
  require(!fs::is_other(path, ignored), "this is a pipe or a device, not a file.");
  constexpr std::string_view hdf5_signature = "\x89HDF\r\n\x1a\n";
  const auto file = open_file(path);
  std::string start = read_up_to(file.get(), hdf5_signature.size());
  require(!start.empty(), "the file is empty.");
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return FileFormat::zip;
  if (start.starts_with("\x93NUMPY")) return FileFormat::npy;
  // HDF5's signature may follow a user block, as in MATLAB's files. Its size is a power of two from 512 on.
  for (off_t next = 512; !start.empty(); next *= 2) {
    if (start == hdf5_signature) return FileFormat::hdf5;
    start = ::fseeko(file.get(), next, SEEK_SET) == 0 ? read_up_to(file.get(), hdf5_signature.size()) : "";
  }
  return FileFormat::other;
}

}  // namespace lamina::io
