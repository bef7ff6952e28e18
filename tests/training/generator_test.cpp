#include <lamina/graph/ops.h>
#include <lamina/lamina_c.h>
#include <lamina/layers/activations.h>
#include <lamina/layers/core.h>
#include <lamina/training/generator.h>

#include <cmath>
#include <set>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/threads.h"
#include "core/encoding/tokenizers.h"
#include "serving/generation/sampler.h"

namespace lamina::test {
namespace {

/// Llama's kind of tokenizer, in which 5 and 6 are the bytes of é.
constexpr auto chain_tokenizer = R"({
  "added_tokens": [{"id": 0, "content": "<s>", "special": true}, {"id": 1, "content": "</s>", "special": true}],
  "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "never", "split": false},
  "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
              {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
  "model": {"type": "BPE", "byte_fallback": true, "merges": [],
            "vocab": {"<s>": 0, "</s>": 1, "▁": 2, "a": 3, "b": 4, "<0xC3>": 5, "<0xA9>": 6, "z": 7}}})";

/// A model that looks only at the last token, after which `next` has the logit `lead`, and all other tokens 0.
Model chain_model(const std::vector<int>& next, float lead = 50, std::vector<int32_t> end_ids = {1},
                  const char* activation = "linear") {
  const Embedding table({.input_dim = 8, .output_dim = 8});
  Sequential model({Input({.shape = {unknown}, .dtype = DType::int32}), table, Activation({.activation = activation})});
  std::vector<float> logits(64);
  for (size_t token = 0; token < next.size(); ++token) logits[token * 8 + next[token]] = lead;
  table.set_weights({tensor(logits, {8, 8})});
  io::TokenizerSource source = {.files = {{"tokenizer.json", chain_tokenizer}}, .most_tokens = 12, .begin_id = 0};
  source.end_ids = std::move(end_ids);
  detail::set_tokenizer(table, std::make_shared<const io::Tokenizer>(source, "chain"));
  return model;
}

/// It writes "<s> abéz</s>".
std::vector<int> one_word() { return {2, 0, 3, 4, 5, 6, 7, 1}; }

std::vector<double> shares_drawn(const std::vector<float>& probabilities, GenerateOptions options) {
  constexpr int draws = 20'000;
  std::vector<float> logits = probabilities;
  for (float& logit : logits) logit = std::log(logit) + 100;
  options.seed = 1;
  detail::Sampler sampler(options);
  std::vector<double> shares(logits.size());
  for (int i = 0; i < draws; ++i) shares[sampler.draw(logits)] += 1.0 / draws;
  return shares;
}

}  // namespace

TEST_CASE("tokens are drawn by their probabilities after the temperature, then top-k, and then top-p", "[generate]") {
  const auto check = [](const GenerateOptions& options, const std::vector<double>& weights) {
    const std::vector<double> shares = shares_drawn({0.1F, 0.4F, 0, 0.2F, 0.3F}, options);
    double total = 0;
    for (const double weight : weights) total += weight;
    // The margin is four standard deviations.
    for (size_t i = 0; i < shares.size(); ++i)
      CHECK(shares[i] == Approx(weights[i] / total).margin(weights[i] > 0 ? 0.014 : 0));
  };
  check({}, {1, 4, 0, 2, 3});
  check({.temperature = 0}, {0, 1, 0, 0, 0});
  check({.temperature = 1e-300}, {0, 1, 0, 0, 0});
  check({.temperature = 0.5}, {1, 16, 0, 4, 9});
  check({.temperature = 1e30}, {1, 1, 0, 1, 1});
  check({.top_k = 2}, {0, 4, 0, 0, 3});
  check({.top_k = 99}, {1, 4, 0, 2, 3});
  check({.top_p = 0}, {0, 1, 0, 0, 0});
  check({.top_p = 0.75}, {0, 4, 0, 2, 3});
  // The best two have 7/9 of the best three, and 25/30 at this temperature.
  check({.top_k = 3, .top_p = 0.75}, {0, 4, 0, 0, 3});
  check({.temperature = 0.5, .top_p = 0.75}, {0, 16, 0, 0, 9});

  CHECK(shares_drawn({0.4F, 0.2F, 0.4F}, {.top_k = 1})[2] == Approx(0.5).margin(0.014));
  CHECK(shares_drawn({0.4F, 0.2F, 0.4F}, {.temperature = 0})[0] == Approx(1));
}

TEST_CASE("logits that are NaN or infinite give an error, and no token", "[generate]") {
  for (const double temperature : {0.0, 1.0}) {
    detail::Sampler sampler({.temperature = temperature});
    for (size_t place = 0; place < 3; ++place) {
      std::vector<float> logits = {1, 3, 2};
      logits[place] = NAN;
      CHECK_THROWS_WITH(sampler.draw(logits), Says("logits are NaN"));
    }
    CHECK_THROWS_WITH(sampler.draw(std::vector{1.0F, INFINITY}), Says("logits are infinite"));
    CHECK_THROWS_WITH(sampler.draw(std::vector{-INFINITY, -INFINITY}), Says("logits are infinite"));
  }
  CHECK_THROWS_WITH(Generator(chain_model(one_word(), NAN)).generate("a"), Says("logits are NaN"));
}

TEST_CASE("a generator gives the continuation in whole characters, up to an end token", "[generate]") {
  const Generator generator(chain_model(one_word()));
  std::vector<std::string> pieces;
  const auto keep = [&](std::string_view piece) { return pieces.emplace_back(piece) != "é"; };
  CHECK(generator.generate("a") == "béz");
  CHECK(generator.generate("a", {.on_text = keep}) == "bé");
  CHECK(pieces == std::vector<std::string>{"b", "é"});
  CHECK(generator.generate("a", {.max_tokens = 2}) == "b");
  CHECK(generator.generate("a", {.max_tokens = 0}).empty());
  // Only the space that begins a text is dropped.
  CHECK(generator.generate("") == "abéz");
  CHECK(generator.generate("z<s>") == " abéz");
}

TEST_CASE("a model's file keeps the tokens that begin and end its texts", "[generate]") {
  const Scratch folder;
  chain_model(one_word(), 50, {1, 7}).save(folder / "chain.keras");
  CHECK(Generator(folder / "chain.keras").generate("") == "abé");
}

TEST_CASE("a text ends at the model's length, and a prompt that fills it is refused", "[generate]") {
  const Generator generator(chain_model({0, 0, 0, 3}));
  CHECK_THAT(standard_error_of([&] { CHECK(generator.generate("aaaaaaaaa") == "aaa"); }), Says("length of 12 tokens"));
  CHECK(standard_error_of([&] { CHECK(generator.generate("aaaaaaaaa", {.max_tokens = 3}) == "aaa"); }).empty());
  CHECK_THAT(refusal([&] { generator.generate(std::string(12, 'a')); }),
             Says("the prompt has 12 tokens, but the model's length is 12"));
  CHECK_THAT(refusal([&] { generator.generate(std::string(5 << 20, 'a')); }), Says("limit of 4 MiB"));
  CHECK_THAT(refusal([&] { generator.generate("a\xC3"); }), Says("not text in UTF-8"));
  CHECK_THAT(refusal([&] { generator.generate("a", {.max_tokens = -1}); }), Says("'max_tokens'"));
  CHECK_THAT(refusal([&] { generator.generate("a", {.temperature = NAN}); }), Says("'temperature'"));
  CHECK_THAT(refusal([&] { generator.generate("a", {.top_k = -1}); }), Says("'top_k'"));
  CHECK_THAT(refusal([&] { generator.generate("a", {.top_p = 1.5}); }), Says("'top_p'"));
  CHECK_THAT(refusal([] { const Generator none(Sequential({Input({.shape = {2}}), ReLU()})); }), Says("no tokenizer"));
}

TEST_CASE("a seed gives one text, on any thread and from probabilities too", "[generate][threads]") {
  const Generator of_logits(chain_model(one_word(), 1, {})), of_softmax(chain_model(one_word(), 1, {}, "softmax"));
  std::vector<std::string> texts(8);
  on_threads(8, [&](int seed) { texts[seed] = of_logits.generate("a", {.max_tokens = 10, .seed = seed}); });
  CHECK(std::set(texts.begin(), texts.end()).size() == 8);
  for (int seed = 0; seed < 8; ++seed) CHECK(of_softmax.generate("a", {.max_tokens = 10, .seed = seed}) == texts[seed]);
}

// tests/package/c_api.py has the C API's other tests. This one runs under the sanitizers too.
TEST_CASE("threads share a model of the C API, and free all that they are given", "[generate][threads]") {
  const Scratch folder;
  chain_model(one_word()).save(folder / "chain.keras");
  lamina_model* model = nullptr;
  {
    const std::string file = folder.read("chain.keras");
    REQUIRE(lamina_model_load_bytes(file.data(), file.size(), &model) == nullptr);
  }
  std::vector<std::string> found(4);
  on_threads(4, [&](int index) {
    const auto succeeds = [&](lamina_error* error) {
      found[index] += lamina_error_message(error);
      lamina_error_free(error);
      return error == nullptr;
    };
    char* text = nullptr;
    if (succeeds(lamina_generate(model, "a", "{top_k: 1}", nullptr, nullptr, &text))) found[index] += text;
    lamina_text_free(text);
    lamina_predictor* predictor = nullptr;
    const std::array<int64_t, 2> shape = {1, 1};
    const lamina_tensor* outputs = nullptr;
    size_t count = 0;
    if (succeeds(lamina_predictor_new(model, "", &predictor)) &&
        succeeds(lamina_predictor_set_input(predictor, 0, LAMINA_INT32, shape.data(), 2, &index, sizeof index)) &&
        succeeds(lamina_predictor_run(predictor, &outputs, &count)))
      found[index] += format_text(" {} ", static_cast<const float*>(outputs[0].data)[one_word()[index]]);
    succeeds(lamina_predictor_reset(nullptr));
    lamina_predictor_free(predictor);
  });
  lamina_model_free(model);
  CHECK(found == std::vector<std::string>(4, "béz 50 the argument 'predictor' is null."));
}

}  // namespace lamina::test
