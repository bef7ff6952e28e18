#include "hub/partial_blob.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <lamina/graph/error.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "containers/file_stamp.h"
#include "containers/plain_file.h"
#include "hub/names.h"

namespace lamina::io {

PartialBlob::PartialBlob(std::filesystem::path blob)
    : blob_(std::move(blob)),
      path_(blob_.string() + ".incomplete"),
      descriptor_(above_standard_streams(::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666))) {
  if (descriptor_ < 0) fail();
}

PartialBlob::~PartialBlob() {
  if (size() == 0) discard();
  ::close(descriptor_);
}

void PartialBlob::fail() const {
  const std::string cause = std::generic_category().message(errno);
  throw Error(format_text("{} cannot be written: {}. HF_HUB_CACHE chooses another place.", path_.string(), cause));
}

uint64_t PartialBlob::size() const { return stamp_of(descriptor_).bytes; }

void PartialBlob::write(uint64_t offset, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) done += count;
  }
}

bool PartialBlob::has_hash(const std::string& hash) const {
  const auto check = [](int result) {
    if (result != 1) throw Error("OpenSSL cannot compute the file's checksum.");
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(context ? EVP_DigestInit_ex(context.get(), is_sha1(hash) ? EVP_sha1() : EVP_sha256(), nullptr) : 0);
  const PlainFile file(descriptor_);
  const uint64_t bytes = file.size();
  std::string piece = is_sha1(hash) ? format_text("blob {}", bytes) + '\0' : "";
  check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()));
  constexpr uint64_t piece_bytes = 256 << 10;
  for (uint64_t done = 0; done < bytes; done += piece.size()) {
    piece.resize(std::min(bytes - done, piece_bytes));
    file.read(done, piece.data(), piece.size());
    check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(context.get(), digest.data(), &length));
  return hash == fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + length, ""));
}

void PartialBlob::commit() {
  // EINVAL: the file system has no way to sync.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail();
  // Another writer may have been first.
  if (::rename(path_.c_str(), blob_.c_str()) != 0 && (errno != ENOENT || ::access(blob_.c_str(), F_OK) != 0)) fail();
}

void PartialBlob::discard() { ::unlink(path_.c_str()); }

}  // namespace lamina::io
