#include "serving/generation/sampler.h"

#include <lamina/graph/random.h>

#include <algorithm>
#include <cmath>

namespace lamina::detail {
namespace {

/// A million tokens that are less likely than the best by e^30 are together drawn once in ten million times.
constexpr double least_log_weight = -30;

int32_t likeliest_token(std::span<const float> logits) {
  size_t best = 0;
  float largest = logits[0];
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] <= largest) continue;
    best = i;
    largest = logits[i];
    if (std::isnan(largest)) break;
  }
  if (!std::isfinite(largest)) {
    throw Error(format_text("the model's logits are {}, so no token can be chosen. Its weights may have diverged.",
                            std::isnan(largest) ? "NaN" : "infinite"));
  }
  return static_cast<int32_t>(best);
}

}  // namespace

Sampler::Sampler(const GenerateOptions& options)
    : temperature_(options.temperature),
      top_p_(options.top_p),
      top_k_(options.top_k),
      random_(options.seed ? *options.seed : next_random_seed()) {}

int32_t Sampler::draw(std::span<const float> logits) {
  const int32_t best = likeliest_token(logits);
  if (temperature_ == 0) return best;
  const float least = least_of_top_k(logits), largest = logits[best];
  candidates_.clear();
  double total = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] < least) continue;
    const double log_weight = (double{logits[i]} - largest) / temperature_;
    if (log_weight < least_log_weight) continue;
    candidates_.push_back({std::exp(static_cast<float>(log_weight)), static_cast<int32_t>(i)});
    total += candidates_.back().weight;
  }
  if (top_p_ < 1) total = keep_top_p(total);
  // The standard's distributions differ between libraries, and its engines do not.
  double rest = std::ldexp(static_cast<double>(random_() >> 11), -53) * total;
  for (const Candidate& candidate : candidates_) {
    rest -= candidate.weight;
    if (rest < 0) return candidate.token;
  }
  return best;
}

float Sampler::least_of_top_k(std::span<const float> logits) {
  if (top_k_ == 0 || top_k_ >= logits.size()) return -INFINITY;
  largest_.resize(top_k_);
  std::partial_sort_copy(logits.begin(), logits.end(), largest_.begin(), largest_.end(), std::greater());
  return largest_.back();
}

double Sampler::keep_top_p(double total) {
  // Candidates below this weight cannot add up to the share that is left out, so they need no place in the order.
  const double least = (1 - top_p_) * total / static_cast<double>(candidates_.size());
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < std::min(least, 1.0); });
  const auto is_less_likely = [](const Candidate& a, const Candidate& b) {
    return a.weight < b.weight || (a.weight == b.weight && a.token > b.token);
  };
  std::make_heap(candidates_.begin(), candidates_.end(), is_less_likely);
  double kept = 0;
  auto first_kept = candidates_.end();
  do {
    std::pop_heap(candidates_.begin(), first_kept--, is_less_likely);
    kept += first_kept->weight;
  } while (first_kept != candidates_.begin() && kept < top_p_ * total);
  candidates_.erase(candidates_.begin(), first_kept);
  return kept;
}

}  // namespace lamina::detail
