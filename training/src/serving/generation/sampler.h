#pragma once

#include <lamina/training/generator.h>

#include <random>
#include <span>

namespace lamina::detail {

/// Draws tokens as Transformers does: the temperature comes first, then top-k, and then top-p among those that are
/// left.
class Sampler {
 public:
  explicit Sampler(const GenerateOptions& options);

  /// Throws an Error if a logit is NaN, or the largest one is not finite.
  int32_t draw(std::span<const float> logits);

 private:
  struct Candidate {
    /// Its probability over that of the likeliest token.
    float weight;
    int32_t token;
  };
  float least_of_top_k(std::span<const float> logits);
  /// Takes the sum of all candidates' weights, and gives the sum of those that it keeps.
  double keep_top_p(double total);

  double temperature_, top_p_;
  size_t top_k_;
  std::mt19937_64 random_;
  std::vector<float> largest_;
  std::vector<Candidate> candidates_;
};

}  // namespace lamina::detail
