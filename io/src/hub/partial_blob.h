#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace lamina::io {

/// `BLOB.incomplete`: a download, which outlives its process so that the next one goes on from there.
/// Bytes are written at their own offsets, and the file is never cut. So two writers agree even where locks fail.
class PartialBlob {
 public:
  explicit PartialBlob(std::filesystem::path blob);
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;
  ~PartialBlob();

  uint64_t size() const;
  void write(uint64_t offset, std::string_view bytes);
  /// Whether the content has this SHA-256, or this SHA-1 as a blob of git.
  bool has_hash(const std::string& hash) const;
  /// Gives the file the blob's name.
  void commit();
  void discard();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path blob_, path_;
  int descriptor_ = -1;
};

}  // namespace lamina::io
