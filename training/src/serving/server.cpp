#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/text.h>
#include <lamina/training/server.h>

#include "run/saving/inference.h"
#include "serving/http/http_server.h"
#include "serving/protocol/rest_api.h"

namespace lamina {
namespace {

void check_server_options(const ServerOptions& options) {
  constexpr int highest_port = 65535;
  constexpr double most_mib = 1024, day_seconds = 86400;
  require(!options.host.empty(), "the host is empty. Write 0.0.0.0 to listen on all addresses.");
  require(options.port >= 0 && options.port <= highest_port, "the port must be 0 to {}, got {}.", highest_port,
          options.port);
  require(!options.name.empty() && options.name != "." && options.name != ".." &&
              options.name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") ==
                  std::string::npos,
          "the name {} cannot stand in a path. Use letters, digits, '_', '-' and '.'.", io::excerpt(options.name));
  require(options.batch_size > 0, "the batch size must be positive, got {}.", options.batch_size);
  require(options.max_rows > 0, "the limit on rows must be positive, got {}.", options.max_rows);
  require(options.max_queue > 0, "the limit on the queue must be positive, got {}.", options.max_queue);
  require(options.max_request_mib > 0 && options.max_request_mib <= most_mib,
          "the limit on a request must be above 0 and at most {} MiB, got {}.", most_mib, options.max_request_mib);
  require(options.timeout > 0 && options.timeout <= day_seconds,
          "the timeout must be above 0 and at most {} seconds, got {}.", day_seconds, options.timeout);
}

Model model_to_serve(const std::string& path, const ServerOptions& options) {
  check_server_options(options);
  // The loss tells which outputs are classes, and where one unit parts them.
  return detail::read_for_inference(path, /*with_compile=*/true);
}

}  // namespace

struct Server::State {
  State(const Model& model, const ServerOptions& given)
      : options(given), api(model, given), http(given, [this](const detail::HttpRequest& request, auto& allowance) {
          return api.answer(request, allowance);
        }) {}

  ServerOptions options;
  detail::RestApi api;
  detail::HttpServer http;
};

Server::Server(const Model& model, const ServerOptions& options) {
  check_server_options(options);
  require(model.built(), "the model '{}' has no input yet. Start it with an Input, or call it once.", model.name());
  const detail::EagerScope outside_traces;
  state_ = std::make_unique<State>(model, options);
}

Server::Server(const std::string& path, const ServerOptions& options)
    : Server(model_to_serve(path, options), options) {}

Server::~Server() = default;

int Server::port() const { return state_->http.port(); }

std::string Server::url() const {
  const std::string& host = state_->options.host;
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return format_text("http://{}:{}/v1/models/{}", is_ipv6 ? "[" + host + "]" : host, port(), state_->options.name);
}

void Server::stop() { state_->http.stop(); }

}  // namespace lamina
