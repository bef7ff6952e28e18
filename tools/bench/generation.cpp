// Times a language model's stream. It prints the tokens a second at which the model reads a prompt, and at which it
// then adds the likeliest tokens one by one. Both are the best of some rounds, after one that plans.

#include <lamina/training/internal/inference.h>
#include <lamina/training/internal/report.h>

#include <cmath>
#include <numeric>

#include "harness.h"
#include "serving/token_stream.h"

namespace {

using namespace lamina;
using namespace lamina::bench;

constexpr int rounds = 3;

template <class Call>
double seconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Call>
void print_profile(const Call& call, int calls) {
  const detail::Profile profile;
  for (int i = 0; i < calls; ++i) {
    const detail::ProfiledStep step;
    call();
  }
  const detail::ProfileReport report(profile);
  std::printf("%s%s\n", report.by_kernel().c_str(), report.totals().c_str());
}

void run(Words arguments) {
  const bool profiles = std::erase(arguments, "--profile") > 0;
  require(arguments.size() == 3, "usage: generation MODEL PROMPT_TOKENS NEW_TOKENS [--threads N] [--profile]");
  std::vector<int32_t> prompt(positive_number(arguments[1]));
  std::iota(prompt.begin(), prompt.end(), 0);
  const int new_tokens = positive_number(arguments[2]);
  detail::TokenStream stream(detail::read_for_inference(arguments[0]), {});

  std::span<float> scores;
  const auto read_prompt = [&] {
    stream.reset();
    scores = stream.feed(prompt);
  };
  const auto add_token = [&] {
    const auto token = static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
    scores = stream.feed({&token, 1});
  };
  read_prompt();
  add_token();
  double reading = HUGE_VAL, adding = HUGE_VAL;
  for (int round = 0; round < rounds; ++round) {
    reading = std::min(reading, seconds_of(read_prompt));
    adding = std::min(adding, seconds_of([&] {
                        for (int i = 0; i < new_tokens; ++i) add_token();
                      }));
  }
  std::printf("%.1f %.1f\n", static_cast<double>(prompt.size()) / reading, new_tokens / adding);
  if (!profiles) return;
  print_profile(read_prompt, 2);
  print_profile(add_token, new_tokens);
}

}  // namespace

int main(int argc, char** argv) { return run_main({argv + 1, argv + argc}, run); }
