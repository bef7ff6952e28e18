#pragma once

// The hub's protocol. A HEAD of ENDPOINT/OWNER/NAME/resolve/REVISION/FILE tells the commit and the file's hash, and a
// GET gives the file. Large files are redirected to a storage host.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "hub/http.h"
#include "hub/partial_blob.h"
#include "hub/progress.h"
#include "hub/settings.h"

namespace lamina::io {

struct RemoteFile {
  /// A plain 404 does not tell a missing file from a missing model.
  enum class State : uint8_t { present, absent, not_found };

  State state = State::present;
  /// May be empty for a file that is not present.
  std::string commit = {};
  /// The hub's is a SHA-256, or git's SHA-1. Any is fit for a file's name.
  std::string etag = {};
  std::optional<uint64_t> size = {};
};

/// Throws an InputError where the hub refuses, and an Error where it fails or cannot be reached.
class HubClient {
 public:
  HubClient(const HubSettings& settings, std::string repository);

  /// The endpoint, without any password, for messages.
  const std::string& origin() const { return origin_; }

  /// Throws NotFoundError for a revision that the model lacks.
  RemoteFile describe(const std::string& revision, const std::string& name, bool retries, DownloadProgress& progress);
  /// Goes on from an earlier attempt. `blob` appears only when it is whole and has the right hash.
  void download(const std::string& name, const RemoteFile& file, const std::filesystem::path& blob,
                DownloadProgress& progress);

 private:
  std::string url_of(const std::string& revision, const std::string& name) const;
  /// Follows redirects. A HEAD stops at the first answer that describes the file.
  HttpResponse send(HttpRequest request);
  /// Waits, and says whether another attempt is worth making.
  bool waits_to_retry(const HttpResponse& response, int failures, DownloadProgress& progress) const;
  void complete(PartialBlob& partial, const std::string& url, std::optional<uint64_t> size, DownloadProgress& progress);
  [[noreturn]] void fail(const HttpResponse& response) const;

  HubSettings settings_;
  std::string repository_, origin_;
  /// The origin that the latest request went to.
  std::string asked_;
  HttpClient http_;
  bool has_had_answer_ = false;
};

}  // namespace lamina::io
