// Expected values are Keras 3.15's. tests/keras/text.py compares more options with Keras itself.

#include <lamina/graph/function.h>
#include <lamina/layers/core.h>
#include <lamina/layers/lookup.h>
#include <lamina/training/model.h>

#include <map>
#include <random>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Texts = std::vector<std::string>;

const Texts corpus = {"The cat, the DOG!", "a cat's hat", "the Édge"};

Tensor ints(const NestedValues& values) { return tensor(values, DType::int32); }

TEST_CASE("TextVectorization orders its tokens as Keras does", "[lookup]") {
  const TextVectorization layer({.output_sequence_length = 3});
  layer.adapt(corpus);
  CHECK(layer.vocabulary() == Texts{"", "[UNK]", "the", "Édge", "hat", "dog", "cats", "cat", "a"});
  CHECK(mismatch(layer(layer.ids({"THE bird", "a a a dog", ""})), ints({{2, 1, 0}, {8, 8, 8}, {0, 0, 0}})) == "");

  const TextVectorization pairs({.max_tokens = 5, .split = "character", .ngrams = {2}});
  pairs.adapt({"ééa", "éa"});
  CHECK(pairs.vocabulary() == Texts{"", "[UNK]", "é a", "é é"});
}

TEST_CASE("the modes that count leave the padding out, in batches of any size", "[lookup]") {
  const double common = std::log(1 + 3.0 / 3), rare = std::log(1 + 3.0 / 2), mean = (common + rare) / 2;
  const std::map<std::string, Tensor> expected = {{"count", tensor({{1, 2, 0}, {0, 0, 1}, {0, 0, 0}})},
                                                  {"multi_hot", tensor({{1, 1, 0}, {0, 0, 1}, {0, 0, 0}})},
                                                  {"tf_idf", tensor({{mean, 2 * common, 0}, {0, 0, rare}, {0, 0, 0}})}};
  for (const auto& [mode, values] : expected) {
    CAPTURE(mode);
    const TextVectorization layer({.max_tokens = 3, .output_mode = mode});
    layer.adapt(corpus);
    const Sequential model({Input({.shape = {unknown}, .dtype = DType::int32}), layer});
    const Texts texts = {"the cat the", "Édge", ""};
    CHECK(mismatch(model.predict(layer.ids(texts), {.batch_size = 2})[0], values, 1e-6) == "");

    const Scratch folder;
    model.save(folder / "model.keras");
    const Model loaded = load_model(folder / "model.keras");
    CHECK(loaded.config().arguments().at("input").at("dtype").as_text() == "string");
    CHECK(mismatch(loaded.predict(text_ids(loaded, texts))[0], values, 1e-6) == "");
  }
}

TEST_CASE("StringLookup numbers whole strings", "[lookup]") {
  const StringLookup layer({.mask_token = ""});
  layer.adapt({"b", "a b", "b", "", "C"});
  CHECK(layer.vocabulary() == Texts{"", "[UNK]", "b", "a b", "C"});
  CHECK(mismatch(layer(layer.ids({"C", "c", ""})), ints({{4}, {1}, {0}})) == "");

  const StringLookup strict({.num_oov_indices = 0, .vocabulary = {"x", "y"}, .output_mode = "one_hot"});
  CHECK(mismatch(strict(strict.ids({"y"})), tensor({{0, 1}})) == "");
  CHECK_THAT(refusal([&] { strict.ids({"z"}); }), Says("'z' is not in the vocabulary"));
  CHECK_THAT(refusal([&] { strict.adapt({"z"}); }), Says("was given its vocabulary"));
}

TEST_CASE("IntegerLookup agrees with a map, for any vocabulary", "[lookup]") {
  std::mt19937_64 engine(GENERATE(range(0, 12)));
  const int64_t base = engine() % 2 == 0 ? -20 : int64_t{1} << 60;
  const int slots = base < 0 ? 1 + static_cast<int>(engine() % 3) : 1;
  Ints keys, known, expected;
  for (int64_t key = base; key < base + 40; ++key) keys.push_back(key);
  std::sample(keys.begin(), keys.end(), std::back_inserter(known), 1 + engine() % 33, engine);
  std::erase(known, -1);
  known.push_back(1000);
  std::shuffle(known.begin(), known.end(), engine);
  for (const int64_t key : keys) {
    const auto found = std::find(known.begin(), known.end(), key);
    expected.push_back(found != known.end() ? slots + (found - known.begin()) : (key % slots + slots) % slots);
  }
  const IntegerLookup layer({.num_oov_indices = slots, .vocabulary = known});
  const auto compiled = function([&](const Tensor& x) { return layer(x); });
  CHECK(compiled(tensor(keys, {40})).to_vector<int64_t>() == expected);
}

TEST_CASE("IntegerLookup adapts, masks and inverts", "[lookup]") {
  const IntegerLookup layer({.mask_token = 0});
  const Sequential model({Input({.shape = {3}}), layer});
  CHECK(mismatch(model.predict(tensor({{7, 0, 5}}))[0], ints({{1, 0, 1}})) == "");
  layer.adapt(ints({{5, 7, 0}, {-1, 9, 5}}));
  CHECK(layer.vocabulary() == Ints{0, -1, 5, 9, 7});
  CHECK(mismatch(model.predict(tensor({{7, 0, 5}}))[0], ints({{4, 0, 2}})) == "");

  const IntegerLookup back({.mask_token = 0, .vocabulary = layer.vocabulary(), .invert = true});
  CHECK(mismatch(back(ints({4, 0, 1, 99})), ints({7, 0, -1, -1})) == "");
  const IntegerLookup strict({.num_oov_indices = 0, .vocabulary = {4, 2}});
  CHECK(mismatch(strict(ints({2, 4})), ints({1, 0})) == "");
  CHECK_THAT(refusal([&] { strict(ints({3})); }), Says("a value is not in the vocabulary, and 'num_oov_indices' is 0"));
}

TEST_CASE("lookups refuse what they cannot do", "[lookup]") {
  CHECK_THAT(refusal([] { IntegerLookup({.output_mode = "one_hot"})(ints({1})); }), Says("as wide as its vocabulary"));
  CHECK_THAT(refusal([] { StringLookup({.vocabulary = {"a", "a"}}); }), Says("'a' twice"));
  CHECK_THAT(refusal([] { TextVectorization().ids({"a"}); }), Says("has no vocabulary"));
  CHECK_THAT(refusal([] { TextVectorization().adapt({"?!"}); }), Says("no token"));
  const Tensor input = Input({.shape = {unknown}, .dtype = DType::int32});
  const Model twice(input, {TextVectorization()(input), TextVectorization()(input)});
  CHECK_THAT(refusal([&] { text_ids(twice, {"a"}); }), Says("must be the only layer that reads its input"));
}

}  // namespace
}  // namespace lamina::test
