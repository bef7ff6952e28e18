#include "serving/http/exchange.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cstdlib>

namespace lamina::detail {
namespace {

std::string error_json(const std::string& cause) {
  constexpr size_t longest = 2000;
  return io::to_json(Config::map({{"error", cause.substr(0, longest)}})) + "\n";
}

void set_answer(httplib::Response& response, HttpStatus status, std::string json) {
  response.status = static_cast<int>(status);
  response.body = std::move(json);
  response.set_header("Content-Type", "application/json");
  if (status == HttpStatus::unavailable) response.set_header("Retry-After", "1");
}

std::string header_word(std::string_view value) { return io::lower_case(std::string(io::trimmed(value))); }
std::string media_type(std::string_view value) { return header_word(value.substr(0, value.find(';'))); }

const char* reason_for(HttpStatus status) {
  switch (status) {
    case HttpStatus::timeout: return "Request Timeout";
    case HttpStatus::headers_too_large: return "Request Header Fields Too Large";
    case HttpStatus::unavailable: return "Service Unavailable";
    default: return "Bad Request";
  }
}

}  // namespace

int64_t largest_body_of(const ServerOptions& options) {
  return static_cast<int64_t>(options.max_request_mib * bytes_per_mib);
}

void send_refusal(HttpConnection& connection, const StatusError& error) {
  const std::string json = error_json(error.cause());
  const std::string answer = format_text(
      "HTTP/1.1 {} {}\r\nConnection: close\r\nContent-Length: {}\r\nContent-Type: application/json\r\n\r\n{}",
      static_cast<int>(error.status), reason_for(error.status), json.size(), json);
  connection.write(answer.data(), answer.size());
  connection.flush();
}

bool HttpExchange::receive_head() {
  // Chunks and the parts of a form have lines of their own, which the library reads to any length.
  constexpr int64_t framing_bytes = 1 << 20;
  try {
    connection_.receive_head(allowance_, largest_body_of(options_) + framing_bytes);
    return true;
  } catch (const StatusError& error) {
    send_refusal(connection_, error);
    return false;
  }
}

void HttpExchange::begin(httplib::Request& request) {
  has_body_ = request.has_header("Transfer-Encoding") || request.get_header_value_count("Content-Length") > 1 ||
              (request.has_header("Content-Length") && request.get_header_value("Content-Length") != "0");
  expects_continue_ = header_word(request.get_header_value("Expect")) == "100-continue";
  request_ = {request.method, std::exchange(request.path, "/"), {request.params.begin(), request.params.end()}, {}};
  // The client of such a request would take the answer's body for the start of the next answer.
  is_last |= has_body_ && request.method == "HEAD";
  if (has_body_) request.method = "POST";
  // The library would ask for a body that is too large, and compress with Brotli's slowest setting.
  request.headers.erase("Expect");
  request.headers.erase("Accept-Encoding");
}

void HttpExchange::refuse_size() const {
  refuse_with(HttpStatus::too_large, "the body is larger than the limit of {} MiB.", options_.max_request_mib);
}

void HttpExchange::check_framing(const httplib::Request& request) const {
  require(request.get_header_value_count("Content-Length") + request.get_header_value_count("Transfer-Encoding") == 1,
          "a request may have only one Content-Length or Transfer-Encoding.");
  if (request.has_header("Transfer-Encoding")) {
    require(io::lower_case(request.get_header_value("Transfer-Encoding")) == "chunked",
            "the only Transfer-Encoding is chunked.");
  } else {
    const std::string length = request.get_header_value("Content-Length");
    require(!length.empty() && std::ranges::all_of(length, io::is_digit), "the Content-Length {} is not a number.",
            io::excerpt(length));
    if (std::strtoll(length.c_str(), nullptr, 10) > largest_body_of(options_)) refuse_size();
  }
  const std::string encoding = request.get_header_value("Content-Encoding");
  // What lies between a form's parts is counted only as it was sent.
  const bool is_gzip = (encoding == "gzip" || encoding == "deflate") && !request.is_multipart_form_data();
  if (!encoding.empty() && encoding != "identity" && !is_gzip) {
    refuse_with(HttpStatus::unsupported_media,
                "the Content-Encoding {} is not supported here. A body that is no form may have gzip.",
                io::excerpt(encoding));
  }
}

void HttpExchange::read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  check_framing(request);
  if (expects_continue_) {
    constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
    connection_.write(go_on.data(), go_on.size());
    connection_.flush();
  }
  // The library's own limit misses chunked and compressed bodies.
  int64_t total = 0;
  const auto add_bytes = [&](const char* bytes, size_t count) {
    total += static_cast<int64_t>(count);
    if (total > largest_body_of(options_)) refuse_size();
    allowance_.take_bytes(static_cast<double>(count), "its body");
    request_.contents.back().bytes.append(bytes, count);
    return true;
  };
  const auto add_part = [&](const auto& part) {
    request_.contents.push_back({media_type(part.content_type)});
    if (std::ssize(request_.contents) > options_.max_rows)
      refuse_with(HttpStatus::too_large, "the form has more parts than the limit of {}.", options_.max_rows);
    return true;
  };
  const bool is_form = request.is_multipart_form_data();
  if (!is_form) request_.contents.push_back({media_type(request.get_header_value("Content-Type"))});
  if (is_form ? reader(add_part, add_bytes) : reader(add_bytes)) return;
  if (connection_.has_read_too_much()) refuse_size();
  if (ServerClock::now() >= allowance_.deadline()) allowance_.time_out("did not arrive");
  refuse("the body is cut short, or is not encoded as its headers say.");
}

void HttpExchange::answer(const httplib::Request& request, const httplib::ContentReader* reader,
                          const HttpHandler& handler, httplib::Response& response) {
  try {
    if (reader != nullptr) read_body(request, *reader);
    is_read_whole_ = true;
    set_answer(response, HttpStatus::ok, handler(request_, allowance_));
  } catch (const StatusError& error) {
    set_answer(response, error.status, error_json(error.cause()));
  } catch (const InputError& error) {
    // Its place may be a file of the server.
    set_answer(response, HttpStatus::bad_request, error_json(error.cause()));
  } catch (const std::bad_alloc&) {
    set_answer(response, HttpStatus::unavailable, error_json("there is not enough memory. Try again later."));
  } catch (const std::exception& error) {
    warn(format_text("a request has failed: {}", error.what()));
    set_answer(response, HttpStatus::internal_error, error_json("the server has failed. Its log has the cause."));
  }
  connection_.set_deadline(seconds_from_now(options_.timeout));
}

void HttpExchange::explain(httplib::Response& response) {
  if (!response.body.empty()) return;
  set_answer(response, static_cast<HttpStatus>(response.status),
             error_json("this is no valid HTTP request, or one of its lines is longer than 8 KiB."));
}

}  // namespace lamina::detail
