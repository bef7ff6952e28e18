#include "serving/http/connection.h"

#include <poll.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>

namespace lamina::detail {
namespace {

/// 0 while the empty line after the headers has yet to come.
size_t length_of_head(std::string_view bytes) {
  const size_t end = std::min(bytes.find("\n\r\n"), bytes.find("\n\n"));
  return end == bytes.npos ? 0 : bytes.find('\n', end + 1) + 1;
}

/// The library would cut any answer to a Range, which it reads with a recursive regular expression.
void hide_range_headers(std::span<char> head) {
  constexpr std::string_view start = "\nrange";
  for (size_t i = 0; i + start.size() < head.size(); ++i) {
    if (head[i] == '\n' && ::strncasecmp(&head[i], start.data(), start.size()) == 0) head[i + 1] = 'X';
  }
}

}  // namespace

HttpConnection::~HttpConnection() { ::close(socket_); }

bool HttpConnection::wait_for(int events, bool ends_at_stop) const {
  std::array<pollfd, 2> watched = {{{socket_, static_cast<int16_t>(events), 0}, {stop_event_, POLLIN, 0}}};
  for (;;) {
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - ServerClock::now()).count();
    if (left <= 0) return false;
    const int ready =
        ::poll(watched.data(), ends_at_stop ? 2 : 1, static_cast<int>(std::min<int64_t>(left, INT32_MAX)));
    if (ready > 0) return watched[0].revents != 0;
    if (ready < 0 && errno != EINTR) return false;
  }
}

bool HttpConnection::receive(bool ends_at_stop) {
  std::memmove(received_.data(), received_.data() + first_, end_ - first_);
  end_ -= std::exchange(first_, 0);
  while (wait_for(POLLIN, ends_at_stop)) {
    const ssize_t count = ::recv(socket_, received_.data() + end_, received_.size() - end_, MSG_DONTWAIT);
    if (count > 0) end_ += count;
    if (count >= 0 || (errno != EAGAIN && errno != EINTR)) return count > 0;
  }
  return false;
}

bool HttpConnection::await_request(double seconds) {
  deadline_ = seconds_from_now(seconds);
  do {
    // Some clients send a line break after a body.
    first_ += std::min(unread().find_first_not_of("\r\n"), unread().size());
  } while (first_ == end_ && receive(true));
  return first_ != end_;
}

void HttpConnection::receive_head(const Allowance& allowance, int64_t most_bytes) {
  deadline_ = allowance.deadline();
  size_t length = 0;
  while ((length = length_of_head(unread())) == 0) {
    if (unread().size() == received_.size()) {
      refuse_with(HttpStatus::headers_too_large, "the headers are larger than the limit of {} KiB.",
                  received_.size() >> 10);
    }
    if (receive()) continue;
    if (ServerClock::now() >= deadline_) allowance.time_out("did not arrive");
    refuse_with(HttpStatus::bad_request, "the request ends within its headers.");
  }
  const std::string_view head = unread().substr(0, length);
  for (size_t end = head.find('\n'); end != head.npos; end = head.find('\n', end + 1)) {
    // The library skips such a line, and might then take the body for headers.
    if (head[end - 1] != '\r') refuse_with(HttpStatus::bad_request, "the lines of HTTP must end in CR and LF.");
  }
  hide_range_headers({received_.data() + first_, length});
  bytes_left_ = static_cast<int64_t>(length) + most_bytes;
}

ssize_t HttpConnection::read(char* target, size_t size) {
  if (has_read_too_much() || (first_ == end_ && !receive())) return -1;
  const size_t count = unread().copy(target, size);
  first_ += count;
  bytes_left_ -= static_cast<int64_t>(count);
  return static_cast<ssize_t>(count);
}

bool HttpConnection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR && (errno != EAGAIN || !wait_for(POLLOUT, false))) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

ssize_t HttpConnection::write(const char* bytes, size_t size) {
  // The headers and a short body then leave in one packet.
  if (unsent_.size() + size <= received_.size()) {
    unsent_.append(bytes, size);
  } else if (!flush() || !send({bytes, size})) {
    return -1;
  }
  return static_cast<ssize_t>(size);
}

bool HttpConnection::flush() {
  const bool is_sent = send(unsent_);
  unsent_.clear();
  return is_sent;
}

void HttpConnection::drain(double seconds) {
  constexpr double longest_pause = 2;
  ::shutdown(socket_, SHUT_WR);
  const ServerClock::time_point end = seconds_from_now(seconds);
  do {
    first_ = end_;
    deadline_ = std::min(end, seconds_from_now(longest_pause));
  } while (receive(true));
}

}  // namespace lamina::detail
