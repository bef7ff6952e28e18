#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "core/fit/progress_display.h"

namespace lamina::test {
namespace {

struct Channel {
  int reader, writer;
};

Channel new_pipe() {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  return {ends[0], ends[1]};
}

Channel new_terminal(uint16_t columns) {
  const int reader = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((reader >= 0 && grantpt(reader) == 0 && unlockpt(reader) == 0));
  const int writer = open(ptsname(reader), O_WRONLY | O_NOCTTY);
  termios mode{};
  cfmakeraw(&mode);
  cfsetspeed(&mode, B38400);
  const winsize size = {24, columns, 0, 0};
  REQUIRE((tcsetattr(writer, TCSANOW, &mode) == 0 && ioctl(writer, TIOCSWINSZ, &size) == 0));
  return {reader, writer};
}

/// What is shown of the first of four steps and, if it `finishes`, of the epoch's end.
std::string shown_on(Channel channel, bool finishes) {
  std::FILE* stream = fdopen(channel.writer, "w");
  {
    detail::ProgressDisplay display(stream);
    Progress progress = {.epoch = 1, .epochs = 3, .steps = 4, .seconds = 2, .logs = [] {
                           return Logs{{"loss", 0.25}, {"mae", 2e-5}};
                         }};
    display.on_epoch_begin(progress);
    progress.step = 1;
    display.on_train_batch_end(progress);
    progress.step = 4;
    if (finishes) display.on_epoch_end(progress);
  }
  std::fclose(stream);
  std::string text;
  for (char next = 0; read(channel.reader, &next, 1) == 1;) text += next;
  close(channel.reader);
  return text;
}

const std::string epoch_line = "Epoch 2/3  4/4  500.0ms/step  2.0s  loss 0.2500  mae 2.000e-05";

TEST_CASE("a pipe gets one plain line an epoch", "[training]") {
  CHECK(shown_on(new_pipe(), true) == epoch_line + "\n");
}

TEST_CASE("a terminal gets a bar with rate and time left, which the epoch's line replaces", "[training]") {
  const std::vector<std::string> drawn = split(shown_on(new_terminal(120), true), '\r');
  REQUIRE(drawn.size() == 3);
  CHECK_THAT(drawn[1], Says("Epoch 2/3  1/4 [=====               ]") && Says("s/step") && Says("s left  loss 0.2500") &&
                           !Says("\n"));
  CHECK(drawn[2] == epoch_line + "\x1b[K\n");
}

TEST_CASE("a bar never wraps, and leaves a new line for an error", "[training]") {
  CHECK(shown_on(new_terminal(20), false) == "\rEpoch 2/3  1/4 [===\x1b[K\n");
}

}  // namespace
}  // namespace lamina::test
