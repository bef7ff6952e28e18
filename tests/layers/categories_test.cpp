// CategoryEncoding, Discretization and Hashing. Buckets and adapted boundaries are Keras 3.15's on TensorFlow.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/layers/categories.h>
#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

TEST_CASE("Hashing gives strings of each length Keras's buckets", "[categories]") {
  std::string text;
  for (int i = 0; i < 5; ++i) text += "The quick brown fox jumps over the lazy dög. ";
  const Hashing fast({.num_bins = 1000003, .strings = true});
  const Hashing strong({.num_bins = 1000003, .salt = {133, 137}, .strings = true});
  for (const auto& [bytes, of_fast, of_strong] : {std::array{0, 377723, 953272},
                                                  {1, 740147, 18945},
                                                  {3, 396929, 482892},
                                                  {4, 538906, 404189},
                                                  {7, 117156, 942087},
                                                  {8, 650604, 226598},
                                                  {16, 784130, 479987},
                                                  {17, 156564, 674370},
                                                  {32, 292266, 935369},
                                                  {33, 887537, 10166},
                                                  {64, 557616, 682603},
                                                  {65, 474558, 870331},
                                                  {128, 573917, 594938},
                                                  {129, 502094, 928989},
                                                  {200, 859591, 107524}}) {
    CHECK(fast(fast.ids({text.substr(0, bytes)})).item<int>() == of_fast);
    CHECK(strong(strong.ids({text.substr(0, bytes)})).item<int>() == of_strong);
  }
  const Hashing masking({.num_bins = 5, .mask_value = "", .strings = true});
  CHECK(masking.ids({"A", "B", "", "C", "D"}).to_vector<int>() == std::vector{1, 1, 0, 4, 4});
}

TEST_CASE("Hashing gives integers Keras's buckets", "[categories]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor ids = tensor(Ints{0, 7, -1, 1234, -7654321, (int64_t{1} << 55) + 1, INT64_MAX, INT64_MIN}, {8});
  const auto buckets = [&](const HashingOptions& options) { return Hashing(options)(ids).to_vector<int64_t>(); };
  CHECK(buckets({.num_bins = 1000003}) == Ints{537292, 929154, 285648, 755216, 685263, 966798, 121738, 400334});
  CHECK(buckets({.num_bins = 1000003, .salt = 5}) ==
        Ints{25856, 34766, 834402, 382051, 480550, 757041, 721189, 606880});
  CHECK(buckets({.num_bins = 1000003, .mask_value = 7}) ==
        Ints{817988, 0, 881569, 91025, 545061, 246230, 955728, 871413});
  CHECK(buckets({.num_bins = int64_t{1} << 40})[1] == 133949568152);
  CHECK(buckets({.num_bins = 1, .mask_value = 7}) == Ints(8, 0));
  CHECK_THROWS_WITH(Hashing({.num_bins = 3}).ids({"a"}), Says("takes integers"));
  CHECK_THROWS_WITH(Hashing({.num_bins = 3, .mask_value = "a"}), Says("must be an integer"));
}

TEST_CASE("a saved Hashing still takes strings", "[categories]") {
  const Hashing hashing({.num_bins = 9, .output_mode = "one_hot", .strings = true});
  const Sequential model({Input({.shape = {1}, .dtype = DType::int32}), hashing});
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  CHECK(mismatch(loaded(text_ids(loaded, {"cat", "dog"})), hashing(hashing.ids({"cat", "dog"}))) == "");
}

TEST_CASE("Discretization's bins include their lower boundaries", "[categories]") {
  const Discretization layer({.bin_boundaries = {0, 1, 1, 2}});
  const Tensor values = tensor({-INFINITY, -1, 0, 0.5, 1, 2, INFINITY, NAN});
  CHECK(layer(values).to_vector<int>() == std::vector{0, 0, 1, 1, 3, 4, 4, 4});
  CHECK_THROWS_WITH(layer.adapt(values), Says("cannot adapt"));
  CHECK_THROWS_WITH(Discretization({.bin_boundaries = {1, 0}}), Says("rising order"));
  CHECK_THROWS_WITH(Discretization(), Says("'bin_boundaries' or 'num_bins'"));
}

TEST_CASE("Discretization adapts Keras's boundaries, and compiled calls follow", "[categories]") {
  const auto squares = [](int count) {
    std::vector<float> values = {NAN};
    for (int i = 0; i < count; ++i) values.push_back(static_cast<float>(std::pow(i * 37 % count, 2) / 100));
    return tensor(values, {values.size()});
  };
  const Discretization four({.num_bins = 4}), three({.num_bins = 3});
  CHECK_THROWS_WITH(four(tensor({1})), Says("no boundaries yet"));
  four.adapt(squares(1000));
  three.adapt(squares(250));
  const auto found = [](const Discretization& layer) {
    return tensor(layer.bin_boundaries(), {layer.bin_boundaries().size()});
  };
  CHECK(mismatch(found(four), tensor({620.00885, 2490.0083, 5610.0088}, DType::float64), 1e-5) == "");
  CHECK(mismatch(found(three), tensor({67.810036, 274.47672}, DType::float64), 1e-5) == "");

  const auto compiled = function([&](const Tensor& x) { return four(x); });
  CHECK(compiled(tensor({600})).item<int>() == 0);
  four.adapt(squares(250));
  CHECK(compiled(tensor({600})).item<int>() == 3);
  CHECK_THROWS_WITH(four.adapt(tensor({NAN})), Says("no finite value"));
}

TEST_CASE("a model does not train before its Discretization has adapted", "[categories]") {
  Sequential model(
      {Input({.shape = {1}}), Discretization({.num_bins = 3, .output_mode = "one_hot"}), Dense({.units = 1})});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  CHECK_THROWS_WITH(model.fit(ops::ones({2, 1}), ops::ones({2, 1})), Says("no boundaries yet"));
}

TEST_CASE("CategoryEncoding weighs its counts, skips negative numbers and refuses others", "[categories]") {
  const CategoryEncoding layer({.num_tokens = 3, .output_mode = "count"});
  const Tensor numbers = tensor({{0, 2, 2}, {1, -1, 1}}, DType::int32), weights = tensor({{1, 2, 4}, {8, 16, 32}});
  CHECK(mismatch(layer(numbers), tensor({{1, 0, 2}, {0, 2, 0}})) == "");
  const GradientTape tape;
  const Tensor weighed = layer(numbers, {.keywords = {{"count_weights", weights}}});
  CHECK(mismatch(weighed, tensor({{1, 0, 6}, {0, 40, 0}})) == "");
  CHECK(mismatch(tape.gradient(weighed * tensor({3, 5, 7}), weights), tensor({{3, 7, 7}, {5, 0, 5}})) == "");
  CHECK_THROWS_WITH(layer(tensor({{3, 0}, {0, 0}})), Says("index 3 is out of range"));
  CHECK_THROWS_WITH(layer(tensor({{0.5, 0}, {0, 0}})), Says("out of range"));
  CHECK_THROWS_WITH(CategoryEncoding({.num_tokens = 3})(numbers, {.keywords = {{"count_weights", weights}}}),
                    Says("needs the 'output_mode' 'count'"));
}

}  // namespace
}  // namespace lamina::test
