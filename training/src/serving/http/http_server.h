#pragma once

// An HTTP server with limits, which knows nothing of models. Its answers are JSON.

#include <lamina/training/server.h>

#include <functional>
#include <map>

#include "serving/limits/allowance.h"

namespace lamina::detail {

/// A request's body, or one part of a multipart form.
struct HttpContent {
  /// In lower case and without parameters, as in "text/csv". It may be empty.
  std::string type;
  std::string bytes = {};
};

struct HttpRequest {
  std::string method, path;
  std::multimap<std::string, std::string> query;
  std::vector<HttpContent> contents;
};

/// Gives the JSON of an answer with the status 200, or throws. Many threads call it at once.
using HttpHandler = std::function<std::string(const HttpRequest&, Allowance&)>;

class HttpServer {
 public:
  /// Returns once it accepts connections.
  HttpServer(const ServerOptions& options, HttpHandler handler);
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  int port() const;
  /// Returns when the requests that have begun are answered.
  void stop();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace lamina::detail
