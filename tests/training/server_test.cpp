#include <arpa/inet.h>
#include <lamina/layers/dense.h>
#include <lamina/training/server.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "../support/catch.h"

namespace lamina::test {
namespace {

/// The whole answer, with its headers.
std::string post_to(const Server& server, const std::string& body) {
  const int client = ::socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address = {AF_INET, htons(server.port()), {htonl(INADDR_LOOPBACK)}, {}};
  REQUIRE(::connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  const std::string request =
      format_text("POST /v1/models/sums:predict HTTP/1.0\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
  REQUIRE(::write(client, request.data(), request.size()) == std::ssize(request));
  std::string answer;
  std::array<char, 1024> piece = {};
  for (ssize_t count = 0; (count = ::read(client, piece.data(), piece.size())) > 0;) answer.append(piece.data(), count);
  ::close(client);
  return answer;
}

TEST_CASE("a server answers with the weights that it started with, and frees its port when it stops", "[server]") {
  const Sequential model({Input({.shape = {2}}), Dense({.units = 1, .kernel_initializer = "ones"})});
  const auto before = std::signal(SIGPIPE, SIG_DFL);
  Server server(model, {.port = 0, .name = "sums"});
  CHECK(std::signal(SIGPIPE, before) == SIG_DFL);
  CHECK(server.url() == format_text("http://127.0.0.1:{}/v1/models/sums", server.port()));

  model.weights()[0].assign(tensor({{10}, {10}}));
  CHECK(post_to(server, R"({"instances": [[1, 2]]})").ends_with("{\"predictions\": [[3.0]]}\n"));
  const ServerOptions same_port = {.port = server.port(), .name = "sums"};
  CHECK_THROWS_AS(Server(model, same_port), InputError);
  server.stop();
  server.stop();
  CHECK(post_to(Server(model, same_port), R"({"instances": [[1, 2]]})").ends_with("[[30.0]]}\n"));
}

}  // namespace
}  // namespace lamina::test
