#include "generate.h"

#include <lamina/io/internal/streams.h>
#include <lamina/training/internal/prompt.h>
#include <unistd.h>

namespace lamina::program {

void generate(const std::string& model, const std::string& prompt, GenerateOptions options) {
  const std::string start = prompt == "-" ? detail::prompt_from_standard_input() : prompt;
  const Generator generator(model);
  options.on_text = [](std::string_view piece) {
    io::write_standard_output(piece);
    return true;
  };
  const std::string text = generator.generate(start, options);
  // A file or a pipe gets nothing but the text.
  if (isatty(STDOUT_FILENO) != 0 && !text.empty() && !text.ends_with('\n')) io::write_standard_output("\n");
}

}  // namespace lamina::program
