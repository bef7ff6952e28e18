#include "hub/http.h"

#include <curl/curl.h>
#include <lamina/graph/error.h>

#include <array>
#include <charconv>
#include <exception>
#include <new>

#include "text/ascii.h"

namespace lamina::io {
namespace {

/// What libcurl's callbacks share. An exception must not pass through its C code.
struct Exchange {
  const HttpRequest& request;
  HttpResponse response = {};
  std::exception_ptr exception = {};
  bool has_skipped_body = false;

  void take_header(std::string_view line) {
    // Each status line begins the headers anew, as after 100 Continue.
    if (line.starts_with("HTTP/")) {
      response.headers.clear();
      line.remove_prefix(line.find(' ') + 1);
      std::from_chars(line.data(), line.data() + line.size(), response.status);
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      constexpr size_t most_headers = 200;
      require(response.headers.size() < most_headers, "the server's answer has over {} headers.", most_headers);
      std::string value(line.substr(colon + 1));
      value.erase(value.find_last_not_of(" \t\r\n") + 1).erase(0, value.find_first_not_of(" \t"));
      response.headers[lower_case(std::string(line.substr(0, colon)))] = value;
    }
  }

  /// The body of an error or a redirect is of no use, and could be endless.
  bool take_body(std::string_view piece) {
    has_skipped_body = !response.is_success();
    if (!has_skipped_body) request.receive(response, piece);
    return !has_skipped_body;
  }
};

template <bool IsHeader>
size_t on_bytes(char* bytes, size_t /*one*/, size_t count, void* shared) {
  auto& exchange = *static_cast<Exchange*>(shared);
  try {
    if constexpr (!IsHeader) return exchange.take_body({bytes, count}) ? count : 0;
    exchange.take_header({bytes, count});
    return count;
  } catch (...) {
    exchange.exception = std::current_exception();
    return 0;
  }
}

HttpResponse::Failure failure_of(CURLcode code) {
  using enum HttpResponse::Failure;
  switch (code) {
    case CURLE_OK: return none;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT: return unreachable;
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return interrupted;
    default: return lasting;
  }
}

using ParsedUrl = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string part_of(const ParsedUrl& url, CURLUPart which, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url.get(), which, &text, flags) != CURLUE_OK) return "";
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

/// Empty if `location` is no URL.
std::string joined_url(const std::string& base, const std::string& location) {
  const ParsedUrl url(curl_url(), curl_url_cleanup);
  const bool is_valid = curl_url_set(url.get(), CURLUPART_URL, base.c_str(), 0) == CURLUE_OK &&
                        curl_url_set(url.get(), CURLUPART_URL, location.c_str(), 0) == CURLUE_OK;
  return is_valid ? part_of(url, CURLUPART_URL) : "";
}

}  // namespace

std::string origin_of(const std::string& url) {
  const ParsedUrl parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const std::string scheme = part_of(parsed, CURLUPART_SCHEME);
  if (!is_one_of(scheme, {"http", "https"})) return "";
  const std::string port = part_of(parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return scheme + "://" + lower_case(part_of(parsed, CURLUPART_HOST)) + (port.empty() ? "" : ":" + port);
}

std::string percent_encoded(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(curl_easy_escape(nullptr, std::string(text).c_str(), 0),
                                                            curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<uint64_t> HttpResponse::number(const std::string& name, std::string_view prefix) const {
  const std::string value = header(name);
  const size_t start = value.find(prefix);
  uint64_t result = 0;
  if (start == std::string::npos ||
      std::from_chars(value.data() + start + prefix.size(), value.data() + value.size(), result).ec != std::errc())
    return std::nullopt;
  return result;
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (!handle_ && started == CURLE_OK) handle_.reset(curl_easy_init(), curl_easy_cleanup);
  if (!handle_) throw Error("libcurl cannot be started.");
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(handle_.get(), option, value); };

  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      // A compressed answer would have another length and another ETag.
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  if (!request.token.empty()) curl_slist_append(headers.get(), ("Authorization: Bearer " + request.token).c_str());
  if (request.first_byte > 0)
    curl_slist_append(headers.get(), format_text("Range: bytes={}-", request.first_byte).c_str());

  Exchange exchange{request};
  std::array<char, CURL_ERROR_SIZE> cause = {};
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, "lamina");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_HEADERFUNCTION, &on_bytes<true>);
  set(CURLOPT_HEADERDATA, &exchange);
  set(CURLOPT_WRITEFUNCTION, &on_bytes<false>);
  set(CURLOPT_WRITEDATA, &exchange);
  if (request.receive) {
    set(CURLOPT_CONNECTTIMEOUT, settings_.stall_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  } else {
    set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_TIMEOUT, settings_.answer_seconds);
  }
  if (!settings_.ca_file.empty()) {
    for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) set(option, settings_.ca_file.c_str());
  }
  if (!settings_.ca_folder.empty()) {
    for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH}) set(option, settings_.ca_folder.c_str());
  }
  const CURLcode code = curl_easy_perform(handle_.get());
  // The options point into this function's variables. Connections outlive a reset.
  curl_easy_reset(handle_.get());
  if (exchange.exception) std::rethrow_exception(exchange.exception);

  HttpResponse& response = exchange.response;
  if (code != CURLE_OK && !exchange.has_skipped_body) {
    response.failure = failure_of(code);
    response.cause = cause[0] != '\0' ? cause.data() : curl_easy_strerror(code);
  } else if (response.status / 100 == 3 && response.headers.contains("location")) {
    response.redirect = joined_url(request.url, response.header("location"));
  }
  return std::move(response);
}

}  // namespace lamina::io
