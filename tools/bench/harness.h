#pragma once

// What the timing programs share.

#include <lamina/graph/device.h>
#include <lamina/graph/error.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace lamina::bench {

using Words = std::vector<std::string>;

inline int positive_number(const std::string& word) {
  int number = 0;
  const char* const end = word.data() + word.size();
  require(std::from_chars(word.data(), end, number).ptr == end && number > 0, "expected a number above 0, got '{}'.",
          word);
  return number;
}

/// Takes `NAME VALUE` out of the arguments, and gives the value.
inline std::optional<std::string> take_option(Words& arguments, const std::string& name) {
  const auto flag = std::ranges::find(arguments, name);
  if (flag == arguments.end()) return {};
  require(flag + 1 != arguments.end(), "{} needs a value.", name);
  std::string value = flag[1];
  arguments.erase(flag, flag + 2);
  return value;
}

/// Obeys `--threads N`, passes the other arguments to `run`, and gives the exit status.
inline int run_main(Words arguments, void (*run)(Words)) {
  try {
    if (const auto threads = take_option(arguments, "--threads")) set_thread_count(positive_number(*threads));
    run(std::move(arguments));
    return 0;
  } catch (const InputError& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

/// The seconds that a call takes, sorted: at least five samples, and as many as fit into `seconds`. A sample is the
/// mean of the calls in a millisecond, so that the clock does not count. peer_onnx.py does the same.
template <class Call>
std::vector<double> sample_calls(const Call& call, double seconds) {
  const auto time = [&](int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i) call();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  call();
  int64_t calls = 1;
  for (double warmed = 0; warmed < seconds / 5;) {
    const double taken = time(calls);
    warmed += taken;
    if (taken < 1e-3) calls *= 2;
  }
  std::vector<double> samples;
  for (double spent = 0; spent < seconds || samples.size() < 5;) {
    const double taken = time(calls);
    spent += taken;
    samples.push_back(taken / static_cast<double>(calls));
  }
  std::ranges::sort(samples);
  return samples;
}

}  // namespace lamina::bench
