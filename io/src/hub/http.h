#pragma once

// Single HTTP requests, through libcurl. Callers follow redirects, so they decide which host gets a token.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hub/settings.h"

namespace lamina::io {

/// `scheme://host:port` in lower case, without a scheme's usual port. Empty unless the URL is one of HTTP or HTTPS.
std::string origin_of(const std::string& url);
std::string percent_encoded(std::string_view text);

struct HttpResponse {
  enum class Failure : uint8_t { none, unreachable, interrupted, lasting };

  long status = 0;
  /// By their names in lower case.
  std::map<std::string, std::string> headers;
  /// Where a redirect leads, as a whole URL.
  std::string redirect;
  Failure failure = Failure::none;
  /// libcurl's words for the failure.
  std::string cause;

  bool is_success() const { return failure == Failure::none && (status == 200 || status == 206); }
  /// Empty if there is no such header.
  std::string header(const std::string& name) const;
  /// The whole number that follows `prefix` in a header.
  std::optional<uint64_t> number(const std::string& name, std::string_view prefix = "") const;
};

struct HttpRequest {
  std::string url;
  std::string token = {};
  uint64_t first_byte = 0;
  /// Gets the body of a successful answer, piece by piece. Without it, only the headers are asked for.
  std::function<void(const HttpResponse&, std::string_view)> receive = {};
};

/// Keeps its connections open between requests.
class HttpClient {
 public:
  explicit HttpClient(HubSettings settings) : settings_(std::move(settings)) {}

  HttpResponse send(const HttpRequest& request);

 private:
  HubSettings settings_;
  std::shared_ptr<void> handle_;  // made for the first request
};

}  // namespace lamina::io
