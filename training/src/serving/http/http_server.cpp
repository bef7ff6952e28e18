#include "serving/http/http_server.h"

#include <fcntl.h>
#include <lamina/io/internal/text.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "serving/http/exchange.h"

namespace lamina::detail {
namespace {

/// With a few other files, this stays below the usual limit of 1,024 descriptors.
constexpr size_t most_connections = 1000;
/// It is longer than the usual minute of a proxy, so that the proxy closes first and loses no request.
constexpr double idle_seconds = 75;

/// cpp-httplib's handlers get no context but their thread.
thread_local HttpExchange* current_exchange = nullptr;

/// cpp-httplib's constructor makes the whole process ignore SIGPIPE, which is the host program's choice.
class KeptPipeSignal {
 public:
  KeptPipeSignal() { ::sigaction(SIGPIPE, nullptr, &before_); }
  ~KeptPipeSignal() { ::sigaction(SIGPIPE, &before_, nullptr); }
  KeptPipeSignal(const KeptPipeSignal&) = delete;
  KeptPipeSignal& operator=(const KeptPipeSignal&) = delete;

 private:
  struct sigaction before_ = {};
};

}  // namespace

/// The library binds the socket, and parses and answers requests. Its own loop is not used: there an idle connection
/// keeps one of a few threads, a failed accept() ends the server, and `stop` drops the clients that wait.
class HttpServer::Listener final : public httplib::Server {
 public:
  Listener(const ServerOptions& options, HttpHandler handler)
      : options_(options), handler_(std::move(handler)), memory_(largest_body_of(options)) {
    add_handlers();
  }
  ~Listener() override {
    finish();
    if (listening_ >= 0) ::close(listening_);
    ::close(stop_event_);
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  void start() {
    if (stop_event_ < 0) throw Error("the server cannot start, since the process has too many open files.");
    bind();
    accepter_ = std::thread([this] { accept_clients(); });
  }

  void finish() {
    std::call_once(finished_, [this] {
      is_stopping_ = true;
      ::eventfd_write(stop_event_, 1);
      if (accepter_.joinable()) accepter_.join();
      for (Client& client : clients_) client.thread.join();
    });
  }

  int port() const { return port_; }

 private:
  struct Client {
    std::thread thread;
    std::atomic<bool> is_done = false;
  };

  void add_handlers() {
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (current_exchange->has_body()) return HandlerResponse::Unhandled;
      current_exchange->answer(request, nullptr, handler_, response);
      return HandlerResponse::Handled;
    });
    // With a reader, the library does not take what `curl -d` sends for a form, which it limits to 8 KiB.
    Post("/",
         [this](const httplib::Request& request, httplib::Response& response, const httplib::ContentReader& reader) {
           current_exchange->answer(request, &reader, handler_, response);
         });
    set_error_handler(HandlerWithResponse([](const httplib::Request& /*request*/, httplib::Response& response) {
      HttpExchange::explain(response);
      return HandlerResponse::Handled;
    }));
    set_post_routing_handler([this](const httplib::Request& /*request*/, httplib::Response& response) {
      current_exchange->is_last |= is_stopping_ || !current_exchange->is_read_whole();
      for (const char* name : {"Accept-Ranges", "Connection", "Keep-Alive"}) response.headers.erase(name);
      response.set_header("Connection", current_exchange->is_last ? "close" : "keep-alive");
    });
  }

  void bind() {
    int listening = -1;
    bool is_taken = false;
    set_tcp_nodelay(true);
    // The library's own choice is SO_REUSEPORT, with which a second server would share the first one's requests.
    set_socket_options([&](socket_t socket) {
      // It goes on to a name's next address, where clients that try the first would not arrive.
      is_taken |= listening >= 0 && errno == EADDRINUSE;
      listening = socket;
      const int yes = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    port_ = options_.port == 0 ? bind_to_any_port(options_.host)
                               : (bind_to_port(options_.host, options_.port) ? options_.port : -1);
    const int cause = is_taken ? EADDRINUSE : errno;
    set_socket_options(nullptr);
    require(listening >= 0, "the host {} is not known.", io::excerpt(options_.host));
    if (port_ > 0) listening_ = listening;
    require(port_ > 0 && !is_taken, "the server cannot listen on port {} of {}: {}.", options_.port, options_.host,
            std::generic_category().message(cause));
    // With the library's backlog of 5, the rest of a burst of clients would try again a second later.
    ::listen(listening_, SOMAXCONN);
    ::fcntl(listening_, F_SETFL, O_NONBLOCK);
  }

  void accept_clients() {
    for (bool is_last_round = false; !is_last_round;) {
      std::array<pollfd, 2> watched = {{{listening_, POLLIN, 0}, {stop_event_, POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), -1);
      is_last_round = is_stopping_;
      for (int waiting = 0; waiting < SOMAXCONN; ++waiting) {
        const int socket = ::accept4(listening_, nullptr, nullptr, SOCK_CLOEXEC);
        // Without a free descriptor, the client stays in the backlog, and poll() would not wait.
        if (socket < 0 && errno != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        if (socket < 0) break;
        add_client(socket);
      }
    }
    ::close(std::exchange(listening_, -1));
  }

  void add_client(int socket) {
    clients_.remove_if([](Client& client) {
      if (!client.is_done) return false;
      client.thread.join();
      return true;
    });
    std::shared_ptr<HttpConnection> connection;
    try {
      connection = std::make_shared<HttpConnection>(socket, stop_event_);
      if (clients_.size() < most_connections && start_client(connection)) return;
      send_refusal(*connection, {HttpStatus::unavailable, "the server has too many connections. Try again later."});
    } catch (...) {
      // Memory has run out, so nothing can be said. A connection closes its own socket.
      if (connection == nullptr) ::close(socket);
    }
  }

  bool start_client(const std::shared_ptr<HttpConnection>& connection) {
    // A client joins the others only once it has a thread.
    std::list<Client> fresh(1);
    try {
      fresh.front().thread = std::thread([this, connection, &client = fresh.front()] {
        try {
          talk_on(*connection);
        } catch (...) {  // NOLINT(bugprone-empty-catch): even the warning has failed, and the server must go on
        }
        client.is_done = true;
      });
    } catch (const std::system_error&) {
      return false;
    }
    clients_.splice(clients_.end(), fresh);
    return true;
  }

  void talk_on(HttpConnection& connection) {
    try {
      while (connection.await_request(idle_seconds) && exchange_on(connection)) continue;
    } catch (const std::exception& error) {
      warn(format_text("a connection has failed: {}", error.what()));
    }
  }

  /// Whether the connection stays open.
  bool exchange_on(HttpConnection& connection) {
    {
      HttpExchange exchange(connection, options_, memory_);
      current_exchange = &exchange;
      const bool is_sent = exchange.receive_head() && process(*this, connection, exchange) && connection.flush();
      if (exchange.is_read_whole()) return is_sent && !exchange.is_last;
    }
    connection.drain(options_.timeout);
    return false;
  }

  template <class Self>
  static bool process(Self& self, HttpConnection& connection, HttpExchange& exchange) {
    const auto begin = [&](httplib::Request& request) { exchange.begin(request); };
    // Later versions of the library also take the addresses of both ends.
    if constexpr (requires { self.process_request(connection, false, exchange.is_last, begin); }) {
      return self.process_request(connection, false, exchange.is_last, begin);
    } else {
      return self.process_request(connection, "", 0, "", 0, false, exchange.is_last, begin);
    }
  }

  ServerOptions options_;
  HttpHandler handler_;
  RequestMemory memory_;
  int port_ = 0, listening_ = -1, stop_event_ = ::eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> is_stopping_ = false;
  std::once_flag finished_;
  std::thread accepter_;
  /// Only `accepter_` uses it, until that has ended.
  std::list<Client> clients_;
};

HttpServer::HttpServer(const ServerOptions& options, HttpHandler handler) {
  {
    const KeptPipeSignal kept;
    listener_ = std::make_unique<Listener>(options, std::move(handler));
  }
  listener_->start();
}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port(); }

void HttpServer::stop() { listener_->finish(); }

}  // namespace lamina::detail
