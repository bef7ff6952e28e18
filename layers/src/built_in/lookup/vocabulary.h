#pragma once

#include <lamina/graph/error.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <vector>

namespace lamina::detail {

template <class Token>
struct VocabularyRules {
  std::optional<int> max_tokens = {};
  int unknown_slots = 1;
  std::optional<Token> mask = {};
  Token unknown = {};
  /// Only where the output is the numbers themselves. Elsewhere the mask is left out.
  bool mask_has_slot = true;
  bool has_idf = false;
};

/// Tokens and their numbers, as in Keras: the mask, the slots for unknown tokens, and then the known ones.
template <class Token>
class Vocabulary {
 public:
  static constexpr int32_t left_out = -1;

  Vocabulary() = default;
  explicit Vocabulary(VocabularyRules<Token> rules) : rules_(std::move(rules)) {
    require(!rules_.max_tokens || *rules_.max_tokens > first_known(),
            "'max_tokens' leaves no room besides the {} special tokens.", first_known());
  }

  const VocabularyRules<Token>& rules() const { return rules_; }
  bool empty() const { return known_.empty(); }
  int32_t first_unknown() const { return rules_.mask && rules_.mask_has_slot ? 1 : 0; }
  int32_t first_known() const { return first_unknown() + rules_.unknown_slots; }
  int32_t size() const { return first_known() + static_cast<int32_t>(known_.size()); }
  int32_t mask_number() const { return rules_.mask_has_slot ? 0 : left_out; }
  const std::vector<Token>& known() const { return known_; }
  /// One for each of `all`.
  const std::vector<double>& idf_weights() const { return idf_weights_; }

  std::vector<Token> all() const {
    std::vector<Token> tokens = special();
    tokens.insert(tokens.end(), known_.begin(), known_.end());
    return tokens;
  }

  /// Nothing for an unknown token.
  std::optional<int32_t> number_of(const Token& token) const {
    if (token == rules_.mask) return mask_number();
    const auto found = numbers_.find(token);
    return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// `tokens` may begin with the special ones.
  void set(std::vector<Token> tokens, std::vector<double> idf_weights) {
    require(idf_weights.size() == (rules_.has_idf ? tokens.size() : 0),
            "'idf_weights' needs a number for each token in the mode 'tf_idf', and none in other modes; got {} for {} "
            "tokens.",
            idf_weights.size(), tokens.size());
    const std::vector<Token> front = special();
    if (tokens.size() >= front.size() && std::equal(front.begin(), front.end(), tokens.begin())) {
      tokens.erase(tokens.begin(), tokens.begin() + std::ssize(front));
    } else {
      weigh_special_tokens(idf_weights);
    }
    require(!rules_.max_tokens || first_known() + std::ssize(tokens) <= *rules_.max_tokens,
            "'vocabulary' has {} tokens with the special ones, more than 'max_tokens'.", first_known() + tokens.size());
    adopt(std::move(tokens), std::move(idf_weights));
  }

  void start_counting() {
    counts_.clear();
    documents_ = 0;
  }
  void next_document() { ++documents_; }
  void count(const Token& token) {
    Count& count = counts_[token];
    ++count.uses;
    if (std::exchange(count.last_document, documents_) != documents_) ++count.documents;
  }
  /// The most frequent token comes first, and of equally frequent ones the greater.
  void finish_counting() {
    if (rules_.mask) counts_.erase(*rules_.mask);
    counts_.erase(rules_.unknown);
    require(!counts_.empty(), "the data has no token to make a vocabulary of.");
    std::vector<const std::pair<const Token, Count>*> order;
    order.reserve(counts_.size());
    for (const auto& entry : counts_) order.push_back(&entry);
    std::sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
      return a->second.uses != b->second.uses ? a->second.uses > b->second.uses : a->first > b->first;
    });
    if (rules_.max_tokens) order.resize(std::min<size_t>(order.size(), *rules_.max_tokens - first_known()));
    std::vector<Token> tokens;
    std::vector<double> weights;
    for (const auto* entry : order) {
      tokens.push_back(entry->first);
      const double rarity = static_cast<double>(documents_) / static_cast<double>(1 + entry->second.documents);
      if (rules_.has_idf) weights.push_back(static_cast<float>(std::log1p(rarity)));
    }
    weigh_special_tokens(weights);
    adopt(std::move(tokens), std::move(weights));
    counts_ = {};
  }

 private:
  struct Count {
    int64_t uses = 0, documents = 0, last_document = -1;
  };

  std::vector<Token> special() const {
    std::vector<Token> tokens(first_known(), rules_.unknown);
    if (rules_.mask && rules_.mask_has_slot) tokens[0] = *rules_.mask;
    return tokens;
  }

  void weigh_special_tokens(std::vector<double>& weights) const {
    if (weights.empty()) return;
    const double mean = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(weights.size());
    weights.insert(weights.begin(), first_known(), static_cast<float>(mean));
  }

  void adopt(std::vector<Token> tokens, std::vector<double> idf_weights) {
    std::unordered_map<Token, int32_t> numbers;
    for (const Token& token : tokens) {
      require(token != rules_.mask, "'vocabulary' holds the mask token '{}', which can only come first.", token);
      require(numbers.emplace(token, first_known() + numbers.size()).second, "'vocabulary' holds '{}' twice.", token);
    }
    numbers_ = std::move(numbers);
    known_ = std::move(tokens);
    idf_weights_ = std::move(idf_weights);
  }

  VocabularyRules<Token> rules_;
  std::vector<Token> known_;
  std::vector<double> idf_weights_;
  std::unordered_map<Token, int32_t> numbers_;
  std::unordered_map<Token, Count> counts_;
  int64_t documents_ = 0;
};

}  // namespace lamina::detail
