#include "serving/generation/prompt.h"

#include <lamina/io/internal/streams.h>
#include <lamina/io/internal/text.h>
#include <lamina/io/internal/whole_characters.h>
#include <lamina/training/internal/prompt.h>

#include "data/samples.h"

namespace lamina::detail {
namespace {

/// About a million tokens, so that a vast prompt is refused before it is tokenized.
constexpr size_t largest_prompt = size_t{4} << 20;

}  // namespace

std::string prompt_from_standard_input() {
  return located({io::standard_input_path}, [] {
    io::keep_standard_input(largest_prompt);
    const std::string text = io::read_decoded(io::standard_input_path, largest_prompt);
    return verbatim_text(text) + (text.ends_with('\n') || text.ends_with('\r') ? "\n" : "");
  });
}

std::vector<int32_t> checked_prompt_ids(const TextForm& form, std::string_view prompt, int64_t length) {
  require(prompt.size() <= largest_prompt, "the prompt is larger than the limit of {} MiB.", largest_prompt >> 20);
  std::string bytes(prompt);
  require(io::take_whole_characters(bytes) == prompt, "the prompt is not text in UTF-8.");
  std::vector<int32_t> ids = form.prompt_ids(prompt);
  require(!ids.empty(), "the prompt is empty, and this model has no token that begins a text.");
  require(std::ssize(ids) < length,
          "the prompt has {} tokens, but the model's length is {}, for the prompt and the new tokens together.",
          ids.size(), length);
  return ids;
}

}  // namespace lamina::detail
