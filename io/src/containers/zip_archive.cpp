#include "containers/zip_archive.h"

#include <lamina/graph/error.h>
#include <zip.h>

#include <algorithm>
#include <new>

namespace lamina::io {
namespace {

class MemberSource : public ByteSource {
 public:
  MemberSource(zip_t* archive, zip_uint64_t index, std::string name, uint64_t bytes)
      : file_(zip_fopen_index(archive, index, 0), zip_fclose), name_(std::move(name)), bytes_(bytes) {
    if (!file_) refuse("'{}' in the zip archive cannot be read: {}.", name_, zip_strerror(archive));
  }

  uint64_t most_bytes() const override { return bytes_; }

  /// Only in a member that is not compressed.
  void seek(uint64_t offset) {
    if (zip_fseek(file_.get(), static_cast<zip_int64_t>(offset), SEEK_SET) != 0)
      refuse("'{}' in the zip archive cannot be read: {}.", name_, zip_file_strerror(file_.get()));
  }

 private:
  size_t read_some(void* destination, size_t bytes) override {
    const zip_int64_t count = zip_fread(file_.get(), destination, bytes);
    if (count < 0) refuse("'{}' in the zip archive is damaged: {}.", name_, zip_file_strerror(file_.get()));
    return static_cast<size_t>(count);
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
  std::string name_;
  uint64_t bytes_;
};

/// Of two members with one name, Python and so NumPy and Keras take the later one.
zip_stat_t facts_of(zip_t* archive, const std::vector<std::string>& names, const std::string& name) {
  const auto after = static_cast<zip_uint64_t>(names.rend() - std::find(names.rbegin(), names.rend(), name));
  zip_stat_t facts;
  require(after > 0 && zip_stat_index(archive, after - 1, 0, &facts) == 0, "the zip archive has no '{}'.", name);
  return facts;
}

std::string described(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

}  // namespace

ZipReader::ZipReader(const std::filesystem::path& path) {
  int code = 0;
  zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code);
  adopt(archive, code);
  std::error_code ignored;
  file_bytes_ = std::filesystem::file_size(path, ignored);
}

ZipReader::ZipReader(std::span<const std::byte> image) : file_bytes_(image.size()) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(image.data(), image.size(), 0, &error);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive == nullptr) zip_source_free(source);
  const int code = zip_error_code_zip(&error);
  zip_error_fini(&error);
  adopt(archive, code);
}

void ZipReader::adopt(zip_t* archive, int error_code) {
  if (archive == nullptr) refuse("the zip archive is damaged or cut short ({}).", described(error_code));
  archive_.reset(archive, zip_discard);
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const char* name = zip_get_name(archive, static_cast<zip_uint64_t>(index), 0);
    names_.emplace_back(name != nullptr ? name : "");
  }
}

bool ZipReader::has(std::string_view name) const {
  return std::find(names_.begin(), names_.end(), name) != names_.end();
}

std::unique_ptr<ByteSource> ZipReader::open(const std::string& name) const {
  const zip_stat_t facts = facts_of(archive_.get(), names_, name);
  const uint64_t most_bytes = file_bytes_ * (facts.comp_method == ZIP_CM_STORE ? 1 : best_compression);
  require(facts.size <= most_bytes, "the zip archive is damaged: '{}' claims {} bytes, more than the file holds.", name,
          facts.size);
  return std::make_unique<MemberSource>(archive_.get(), facts.index, name, facts.size);
}

std::string ZipReader::read(const std::string& name, uint64_t most_bytes) const {
  const auto source = open(name);
  require(source->most_bytes() <= most_bytes, "'{}' is larger than the limit of {} MiB.", name, most_bytes >> 20);
  // Weights hardly shrink, so only a small member may unpack to far more than the whole archive.
  constexpr uint64_t small_bytes = uint64_t{256} << 20, most_growth = 100;
  require(source->most_bytes() <= std::max(small_bytes, most_growth * file_bytes_),
          "'{}' unpacks to {} MiB, but the limit is {} MiB or {} times the archive's size.", name,
          source->most_bytes() >> 20, small_bytes >> 20, most_growth);
  std::string content;
  try {
    content.resize(source->most_bytes());
  } catch (const std::bad_alloc&) {
    refuse("there is not enough memory for the {} MiB of '{}'.", source->most_bytes() >> 20, name);
  }
  source->read(content.data(), content.size());
  source->expect_end();
  return content;
}

ByteRange ZipReader::range(const std::string& name) const {
  const zip_stat_t facts = facts_of(archive_.get(), names_, name);
  if (facts.comp_method != ZIP_CM_STORE) return range_holding(read(name));
  require(facts.size <= file_bytes_, "the zip archive is damaged: '{}' claims {} bytes, more than the file holds.",
          name, facts.size);
  const std::shared_ptr<MemberSource> member(new MemberSource(archive_.get(), facts.index, name, facts.size),
                                             [archive = archive_](const MemberSource* done) { delete done; });
  ByteRange range = {facts.size,
                     [member](uint64_t offset, void* destination, size_t bytes) {
                       member->seek(offset);
                       member->read(destination, bytes);
                     },
                     facts.crc};
  require(checksum_of(range, range.size) == facts.crc, "'{}' in the zip archive is damaged: CRC error.", name);
  return range;
}

}  // namespace lamina::io
