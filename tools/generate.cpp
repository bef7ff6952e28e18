#include "generate.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/streams.h>
#include <lamina/training/internal/prompt.h>
#include <unistd.h>

namespace lamina::program {
namespace {

/// Holds warnings back while it lives, since on a terminal they would read as a part of the text's last line.
class LaterWarnings {
 public:
  LaterWarnings() {
    detail::set_warning_handler([this](const std::string& message) { messages_.push_back(message); });
  }
  LaterWarnings(const LaterWarnings&) = delete;
  LaterWarnings& operator=(const LaterWarnings&) = delete;
  ~LaterWarnings() {
    detail::set_warning_handler(nullptr);
    for (const std::string& message : messages_) warn(message);
  }

 private:
  std::vector<std::string> messages_;
};

}  // namespace

void generate(const std::string& model, const std::string& prompt, GenerateOptions options) {
  const std::string start = prompt == "-" ? detail::prompt_from_standard_input() : prompt;
  const Generator generator(model);
  options.on_text = [](std::string_view piece) {
    io::write_standard_output(piece);
    return true;
  };
  const LaterWarnings warnings;
  const std::string text = generator.generate(start, options);
  // A file or a pipe gets nothing but the text.
  if (isatty(STDOUT_FILENO) != 0 && !text.empty() && !text.ends_with('\n')) io::write_standard_output("\n");
}

}  // namespace lamina::program
