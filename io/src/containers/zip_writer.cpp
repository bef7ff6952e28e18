#include "containers/zip_writer.h"

#include <lamina/graph/error.h>
#include <zip.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "containers/output.h"

namespace lamina::io {
namespace {

/// Where libzip puts a new archive. Its own temporary file would be renamed without being synced.
class ArchiveTarget {
 public:
  explicit ArchiveTarget(const std::filesystem::path& path) : file_(path) {}

  static zip_int64_t answer(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& target = *static_cast<ArchiveTarget*>(self);
    try {
      return target.obey(data, length, command);
    } catch (...) {
      target.failure_ = std::current_exception();
      return -1;
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  void commit() {
    flush();
    file_.commit();
  }

 private:
  /// libzip writes 8 KiB at a time.
  static constexpr size_t buffer_bytes = 256 << 10;

  zip_int64_t obey(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: {
        // There is no archive to add to.
        auto* facts = static_cast<zip_stat_t*>(data);
        zip_stat_init(facts);
        facts->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      }
      case ZIP_SOURCE_WRITE:
        buffer_.append(static_cast<const char*>(data), length);
        if (buffer_.size() >= buffer_bytes) flush();
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE: return seek(data, length);
      case ZIP_SOURCE_TELL_WRITE: return static_cast<zip_int64_t>(offset_ + buffer_.size());
      case ZIP_SOURCE_ERROR: {
        zip_error_t error;
        zip_error_init_with_code(&error, ZIP_ER_WRITE);
        return zip_error_to_data(&error, data, length);
      }
      default: return 0;
    }
  }

  zip_int64_t seek(void* arguments, zip_uint64_t length) {
    flush();
    const zip_int64_t offset = zip_source_seek_compute_offset(offset_, size_, arguments, length, nullptr);
    if (offset < 0) return -1;
    offset_ = static_cast<uint64_t>(offset);
    file_.seek(offset_);
    return 0;
  }

  void flush() {
    file_.write(buffer_);
    offset_ += buffer_.size();
    size_ = std::max(size_, offset_);
    buffer_.clear();
  }

  AtomicFile file_;
  std::string buffer_;
  /// Where the buffer begins in the file, and where the file ends.
  uint64_t offset_ = 0, size_ = 0;
  std::exception_ptr failure_;
};

zip_source_t* source_over(zip_t* archive, const std::vector<std::string_view>& pieces) {
  std::vector<zip_buffer_fragment_t> fragments;
  fragments.reserve(pieces.size());
  for (const std::string_view piece : pieces)
    fragments.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data())), piece.size()});
  return zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
}

}  // namespace

void write_zip(const std::filesystem::path& path, const std::vector<ZipMember>& members) {
  ArchiveTarget target(path);
  const auto check = [&](bool succeeded) {
    target.rethrow();
    if (!succeeded) throw Error("cannot be written: the zip archive could not be built.", {path.string()});
  };
  zip_source_t* output = zip_source_function_create(ArchiveTarget::answer, &target, nullptr);
  check(output != nullptr);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(output, ZIP_TRUNCATE, nullptr), zip_discard);
  if (archive == nullptr) zip_source_free(output);
  check(archive != nullptr);

  for (const ZipMember& member : members) {
    zip_source_t* content = source_over(archive.get(), member.pieces);
    check(content != nullptr);
    const zip_int64_t index = zip_file_add(archive.get(), member.name.c_str(), content, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(content);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  zip_t* closing = archive.release();
  if (zip_close(closing) != 0) archive.reset(closing);
  check(archive == nullptr);
  target.commit();
}

}  // namespace lamina::io
