#pragma once

#include <lamina/training/model.h>

namespace lamina {

struct ServerOptions {
  /// The address or host name to listen on. "0.0.0.0" lets other machines connect.
  std::string host = "127.0.0.1";
  /// 0 picks a free one.
  int port = 8501;
  /// The model's name in the paths of requests.
  std::string name = "model";
  /// The most rows that the model gets at once. Requests that wait together share a batch up to this size.
  int batch_size = 64;
  /// The largest body of a request, in MiB. Larger ones get the status 413.
  double max_request_mib = 32;
  /// The most rows in one request. More get the status 413.
  int max_rows = 10'000;
  /// The most requests for predictions in progress. Further ones get the status 503.
  int max_queue = 256;
  /// The seconds that a request may take from its first byte until its answer is ready. After them it gets the status
  /// 408.
  double timeout = 30;
};

/// Serves a model over HTTP, with TensorFlow Serving's REST protocol, on threads of its own. It has no authentication
/// and no TLS.
class Server {
 public:
  /// Returns once the server answers. A port that is in use is refused, and so is a model that carries state.
  explicit Server(const Model& model, const ServerOptions& options = {});
  /// Reads any file that `load_model` opens.
  explicit Server(const std::string& path, const ServerOptions& options = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Calls `stop`.
  ~Server();

  int port() const;
  /// The model's address, such as "http://127.0.0.1:8501/v1/models/model".
  std::string url() const;
  /// Takes no more requests, and returns when those in progress are answered. Any thread may call it.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina
