#pragma once

// cpp-httplib's own stream bounds neither a request's headers nor its whole time, and drops what a client sends ahead.
// So the library parses and answers requests, but reads and writes through this class.

#include <httplib.h>

#include <array>
#include <string_view>

#include "serving/limits/allowance.h"

namespace lamina::detail {

class HttpConnection final : public httplib::Stream {
 public:
  /// It closes `socket`. The descriptor `stop_event` becomes readable when the server stops.
  HttpConnection(int socket, int stop_event) : socket_(socket), stop_event_(stop_event) {}
  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;

  /// False if the client has closed, or if no request has begun before the time is up or the server stops.
  bool await_request(double seconds);
  /// Reads and writes fail after this time.
  void set_deadline(ServerClock::time_point deadline) { deadline_ = deadline; }
  /// Waits until the request's line and headers are all there. From then on, `read` gives at most `most_bytes` more.
  void receive_head(const Allowance& allowance, int64_t most_bytes);
  bool has_read_too_much() const { return bytes_left_ <= 0; }

  /// Sends what `write` has held back.
  bool flush();
  /// Reads on for a while, since closing a socket with unread bytes may destroy the answer on its way.
  void drain(double seconds);

  // Each version of the library declares only some of these, so none says `override`.
  // NOLINTBEGIN(modernize-use-override)
  ssize_t read(char* target, size_t size);
  ssize_t write(const char* bytes, size_t size);
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  /// The library needs no socket, and would refuse one whose number is too high for select().
  socket_t socket() const { return INVALID_SOCKET; }
  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  time_t duration() const { return 0; }
  ~HttpConnection();
  // NOLINTEND(modernize-use-override)

 private:
  std::string_view unread() const { return {received_.data() + first_, end_ - first_}; }
  bool wait_for(int events, bool ends_at_stop) const;
  /// Adds at least one byte to those that are unread.
  bool receive(bool ends_at_stop = false);
  bool send(std::string_view bytes);

  int socket_, stop_event_;
  ServerClock::time_point deadline_;
  int64_t bytes_left_ = 0;
  /// Its size is the limit on a request's headers.
  std::array<char, size_t{32} << 10> received_ = {};
  size_t first_ = 0, end_ = 0;
  std::string unsent_;
};

}  // namespace lamina::detail
