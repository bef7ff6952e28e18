#pragma once

#include <lamina/layers/lookup.h>

#include "built_in/lookup/numbers.h"
#include "built_in/lookup/vocabulary.h"
#include "core/layer_state.h"
#include "core/lookup_state.h"

namespace lamina::detail {

/// What the three lookup layers share: a vocabulary, and what becomes of its numbers.
template <class Options, class Token>
struct LookupBody : LayerBody<Options>, LookupState {
  using LayerBody<Options>::options;
  Vocabulary<Token> vocabulary;

  Config arguments() const override {
    Options current = options;
    if (!vocabulary.empty()) {
      current.vocabulary = vocabulary.all();
      current.idf_weights = vocabulary.idf_weights();
      current.vocabulary_size = vocabulary.size();
    }
    return write_options(current);
  }

  void build(const Shape& /*input*/) override {
    if (gives_numbers()) return;
    require(options.pad_to_max_tokens || !vocabulary.empty(),
            "its output is as wide as its vocabulary, which it lacks. Give it one, let it adapt before it is called, "
            "or set 'pad_to_max_tokens'.");
    built_width_ = width();
    if (!vocabulary.rules().has_idf) return;
    idf_weights_ =
        this->add_weight({.shape = {width()}, .initializer = "zeros", .trainable = false, .name = "idf_weights"});
    store_idf_weights();
  }

  bool has_vocabulary() const override { return !vocabulary.empty(); }

  std::function<void()> vocabulary_setter(const Config& saved) override {
    const Config own = write_options(options);
    for (const char* key : {"num_oov_indices", "mask_token", "oov_token", "output_mode", "standardize", "split"}) {
      const Config *here = own.find(key), *there = saved.find(key);
      if (here != nullptr && there != nullptr)
        require(*here == *there, "its '{}' is {}, but {} in the file.", key, *here, *there);
    }
    if (const Config* here = own.find("ngrams"), *there = saved.find("ngrams"); here != nullptr && there != nullptr)
      require(*here == NGrams::from_config(*there).config(), "its 'ngrams' is {}, but {} in the file.", *here, *there);
    const auto tokens = GivenList<Token>::from_config(saved.at("vocabulary"));
    GivenList<double> weights;
    if (const Config* given = saved.find("idf_weights"); given != nullptr && vocabulary.rules().has_idf)
      weights = GivenList<double>::from_config(*given);
    Vocabulary<Token> loaded(vocabulary.rules());
    loaded.set(tokens, weights);
    // A vocabulary that goes on where the file's ends gives the file's tokens the same numbers.
    if (std::ranges::mismatch(loaded.known(), vocabulary.known()).in1 == loaded.known().end()) return [] {};
    require(built_width_ == 0 || options.pad_to_max_tokens || loaded.size() == built_width_,
            "it was built for {} tokens, but has {} in the file.", built_width_, loaded.size());
    return [this, loaded = std::move(loaded)] {
      options.vocabulary = loaded.all();
      adopt(loaded);
    };
  }

 protected:
  bool gives_numbers() const { return options.output_mode == "int"; }

  void set_up_vocabulary(int unknown_slots, std::optional<Token> mask, Token unknown_token) {
    state_of(*this).casts_inputs = false;
    if (options.output_mode == "binary") options.output_mode = "multi_hot";
    if (options.output_mode == "tf-idf") options.output_mode = "tf_idf";
    require(!options.pad_to_max_tokens || options.max_tokens, "'pad_to_max_tokens' needs 'max_tokens'.");
    vocabulary = Vocabulary<Token>({options.max_tokens, unknown_slots, std::move(mask), std::move(unknown_token),
                                    gives_numbers(), options.output_mode == "tf_idf"});
    if (!options.vocabulary.empty() || !options.idf_weights.empty())
      vocabulary.set(options.vocabulary, options.idf_weights);
  }

  void start_vocabulary() {
    require(options.vocabulary.empty(), "'{}' was given its vocabulary or has loaded it, so it cannot adapt.",
            state_of(*this).name);
    vocabulary.start_counting();
  }

  void finish_vocabulary() {
    Vocabulary<Token> counted = vocabulary;
    counted.finish_counting();
    require(built_width_ == 0 || options.pad_to_max_tokens || counted.size() == built_width_,
            "'{}' was built for {} tokens, and cannot adapt to {}.", state_of(*this).name, built_width_,
            counted.size());
    adopt(std::move(counted));
  }

  Tensor encoded(const Tensor& numbers) const {
    is_current_.get();
    if (gives_numbers()) return numbers;
    const Tensor result = encode_numbers(numbers, options.output_mode, built_width_);
    return idf_weights_.defined() ? result * idf_weights_ : result;
  }

 private:
  void adopt(Vocabulary<Token> next) {
    vocabulary = std::move(next);
    if (idf_weights_.defined()) store_idf_weights();
    // Traces of the old vocabulary end here.
    std::exchange(is_current_, TracedFlag(true)).set(false);
  }

  int64_t width() const { return options.pad_to_max_tokens ? options.max_tokens.value_or(0) : vocabulary.size(); }

  void store_idf_weights() const {
    std::vector<float> weights(vocabulary.idf_weights().begin(), vocabulary.idf_weights().end());
    weights.resize(built_width_);
    idf_weights_.assign(ops::cast(tensor(weights, {built_width_}), options.dtype));
  }

  int64_t built_width_ = 0;
  Variable idf_weights_;
  TracedFlag is_current_{true};
};

}  // namespace lamina::detail
