#pragma once

// One request and its answer, between cpp-httplib and the handler.

#include "serving/http/connection.h"
#include "serving/http/http_server.h"

namespace lamina::detail {

int64_t largest_body_of(const ServerOptions& options);
/// Answers a request that the library has not seen, and says that the connection closes.
void send_refusal(HttpConnection& connection, const StatusError& error);

class HttpExchange {
 public:
  HttpExchange(HttpConnection& connection, const ServerOptions& options, RequestMemory& memory)
      : connection_(connection), options_(options), allowance_(memory, options.timeout, options.max_rows) {}

  /// False if the request has been refused.
  bool receive_head();
  /// Takes what it needs of the parsed headers. A request with a body then looks like POST / to the library, which so
  /// matches no regular expression against a client's path, and leaves the body to `answer`.
  void begin(httplib::Request& request);
  bool has_body() const { return has_body_; }
  /// `reader` is null for a request without a body.
  void answer(const httplib::Request& request, const httplib::ContentReader* reader, const HttpHandler& handler,
              httplib::Response& response);
  /// For the requests that the library itself refuses.
  static void explain(httplib::Response& response);

  /// Whether the next byte of the connection belongs to the next request.
  bool is_read_whole() const { return is_read_whole_; }

  /// Whether the connection ends after this answer.
  bool is_last = false;

 private:
  void check_framing(const httplib::Request& request) const;
  [[noreturn]] void refuse_size() const;
  void read_body(const httplib::Request& request, const httplib::ContentReader& reader);

  HttpConnection& connection_;
  const ServerOptions& options_;
  Allowance allowance_;
  HttpRequest request_;
  bool has_body_ = false, expects_continue_ = false, is_read_whole_ = false;
};

}  // namespace lamina::detail
