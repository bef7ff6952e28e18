#include <lamina/graph/random.h>
#include <lamina/io/arrays.h>
#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include <atomic>
#include <numeric>
#include <set>
#include <thread>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "core/datasets/row_order.h"

namespace lamina::test {
namespace {

using Rows = std::span<const int64_t>;

/// Each row's input is its number, and its target is 0.
Data numbered(Rows rows) {
  const Tensor x = tensor(std::vector<float>(rows.begin(), rows.end()), {std::ssize(rows), 1});
  return {x, x * 0};
}

Ints up_to(int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<Ints> batches_of(const Dataset& dataset, int epoch = 0) {
  std::vector<Data> kept;
  dataset.for_each_batch([&](const Data& batch) { kept.push_back(batch); }, epoch);
  std::vector<Ints> batches;
  batches.reserve(kept.size());
  for (const Data& batch : kept) batches.push_back(batch.x[0].to_vector<int64_t>());
  return batches;
}

Model new_model(int units = 1, const Loss& loss = "mse") {
  set_random_seed(5);
  Sequential model({Input({.shape = {1}}), Dense({.units = units})});
  model.compile({.optimizer = Adam(), .loss = loss});
  return model;
}

TEST_CASE("a dataset selects, maps and batches rows, wherever they come from", "[dataset]") {
  const Dataset rows =
      (GENERATE(true, false) ? Dataset(numbered(up_to(7))) : Dataset(7, numbered)).prefetch(GENERATE(0, 1, 4));
  using Batches = std::vector<Ints>;
  CHECK(batches_of(rows.batch(3)) == Batches{{0, 1, 2}, {3, 4, 5}, {6}});
  CHECK(batches_of(rows.batch(3, true)) == Batches{{0, 1, 2}, {3, 4, 5}});
  CHECK(batches_of(rows.skip(2).take(4).select(Ints{3, 0, 0, 1}).skip(1).batch(2)) == Batches{{2, 2}, {3}});
  const auto twice = [](const Data& batch) { return Data{batch.x[0] * 2}; };
  CHECK(batches_of(rows.skip(4).map(twice).batch(2).map(twice)) == Batches{{16, 20}, {24}});
  CHECK(rows.skip(1).read(Ints{5, 0}).x[0].to_vector<int64_t>() == Ints{6, 1});
  CHECK(rows.take(100).rows() == 7);

  const Dataset shuffled = rows.shuffle(3).batch(7);
  CHECK(batches_of(shuffled, 1) == batches_of(shuffled, 1));
  CHECK(batches_of(shuffled, 1) != batches_of(shuffled, 2));
  CHECK(std::ranges::is_permutation(batches_of(shuffled)[0], up_to(7)));
}

TEST_CASE("a batch that is large enough for several threads has its rows in their order", "[dataset][threads]") {
  constexpr int64_t rows = 41, width = 5000;
  const Tensor x = ops::reshape(ops::arange(rows * width), {rows, width});
  // Runs of neighbours, which cross the ends of the threads' parts.
  Ints chosen;
  for (int64_t i = 0; i < rows; ++i) chosen.push_back((i / 5 * 17 + i % 5) % rows);
  const auto found = Dataset(Data{x}).read(chosen).x[0].to_vector<int32_t>();
  std::vector<int32_t> expected;
  for (int64_t i = 0; i < rows * width; ++i)
    expected.push_back(static_cast<int32_t>(chosen[i / width] * width + i % width));
  CHECK((found == expected));
}

TEST_CASE("a map's seed is another for each batch, epoch and map", "[dataset]") {
  Ints seeds;
  const auto note = [&](const Data& batch, int64_t seed) {
    seeds.push_back(seed);
    return batch;
  };
  const Dataset data = Dataset(6, numbered).map(note).map(note).batch(2);
  for (const int epoch : {0, 1, 0}) batches_of(data, epoch);
  CHECK(std::set(seeds.begin(), seeds.end()).size() == 12);
  CHECK(Ints(seeds.begin(), seeds.begin() + 6) == Ints(seeds.begin() + 12, seeds.end()));
}

TEST_CASE("the order of millions of rows has each row once, and mixes them", "[dataset]") {
  const int64_t rows = (1 << 20) + 3;
  const detail::RowOrder order(rows, 1, 0), next(rows, 1, 1);
  std::vector<bool> seen(rows);
  for (int64_t place = 0; place < rows; ++place) seen.at(order[place]) = true;
  CHECK(std::count(seen.begin(), seen.end(), true) == rows);
  int low = 0, rising = 0, same = 0;
  for (int64_t place = 0; place < 10000; ++place) {
    low += order[place] < rows / 2;
    rising += order[place] < order[place + 1];
    same += order[place] == next[place];
  }
  // Five standard deviations.
  CHECK(std::abs(low - 5000) < 250);
  CHECK(std::abs(rising - 5000) < 150);
  CHECK(same < 3);
}

TEST_CASE("fit, evaluate and predict give the bits of arrays from any dataset", "[dataset]") {
  const Data arrays = numbered(up_to(23));
  const Model expected = new_model();
  const FitOptions options = {.batch_size = 4, .epochs = 3, .verbose = false, .validation_split = 0.25};
  const History history = expected.fit(arrays.x, arrays.y, options);

  const Scratch folder;
  save_arrays(folder / "x.npy", arrays.x);
  save_arrays(folder / "y.npy", arrays.y);
  const Dataset files = Dataset::from_files({.x = {folder / "x.npy"}, .y = {folder / "y.npy"}});
  for (const Dataset& data :
       {Dataset(arrays), files.prefetch(), Dataset(23, numbered).shuffle().batch(4).prefetch(3)}) {
    const Model model = new_model();
    CHECK(model.fit(data, options) == history);
    CHECK(model.evaluate(data, {.batch_size = 4}) == expected.evaluate(arrays.x, arrays.y, {.batch_size = 4}));
    CHECK(mismatch(model.predict(data, {.batch_size = 4}), expected.predict(arrays.x, {.batch_size = 4})) == "");
  }
  CHECK(new_model().fit(Dataset(arrays).batch(4), {.verbose = false}) ==
        new_model().fit(arrays.x, arrays.y, {.batch_size = 4, .verbose = false, .shuffle = false}));
}

TEST_CASE("the next batch is read during the step", "[dataset]") {
  /// Holds each step but the last until the batch after it has been read, which only another thread can do.
  struct Waiter : Callback {
    std::atomic<int64_t> last_read = -1;
    int overlaps = 0;
    void on_epoch_begin(Progress& /*progress*/) override { last_read = -1; }
    void on_train_batch_end(Progress& progress) override {
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
      while (progress.step < progress.steps && last_read < progress.step && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
      overlaps += last_read == progress.step;
    }
  };
  const auto waiter = std::make_shared<Waiter>();
  const Dataset data(5, [&](Rows rows) {
    waiter->last_read = rows[0];
    return numbered(rows);
  });
  new_model().fit(data.batch(1).prefetch(), {.verbose = false, .callbacks = {waiter}});
  CHECK(waiter->overlaps == 4);
}

TEST_CASE("a dataset's mistakes are refused with their cause", "[dataset]") {
  const Dataset rows = Dataset(8, numbered).prefetch(GENERATE(0, 2));
  const auto fit = [](const Dataset& data, const FitOptions& options = {.verbose = false}) {
    return refusal([&] { new_model(6, SparseCategoricalCrossentropy({.from_logits = true})).fit(data, options); });
  };
  CHECK_THAT(fit(rows.map([](const Data& batch) {
                       return Data{batch.x, batch.x};
                     })
                     .batch(2)),
             Says("row 6 of y holds 6"));
  CHECK_THAT(fit(rows.map([](const Data&) { return numbered(Ints{0}); }).batch(2)), Says("map must give 2 rows"));
  CHECK_THAT(fit(Dataset(8, [](Rows) { return Data(); })), Says("reader must give 1 row"));
  CHECK_THAT(fit(rows.batch(2), {.batch_size = 4}), Says("the Dataset has batches of 2"));
  CHECK_THAT(fit(rows, {.sample_weight = ops::ones({8})}), Says("its own 'sample_weight'"));
  CHECK_THAT(fit(rows.batch(9, true)), Says("leaves none of the 8 rows"));
  CHECK_THAT(refusal([&] { rows.read(Ints{8}); }), Says("no row 8"));
  CHECK_THAT(refusal([&] { rows.skip(8); }), Says("got 8"));
  CHECK_THAT(refusal([&] { Dataset(Data{ops::ones({3}), ops::ones({2})}).batch(1); }), Says("y has 2 rows"));
  const auto failing = [](Rows numbers) {
    return numbers[0] == 4 ? throw std::range_error("mine") : numbered(numbers);
  };
  CHECK_THROWS_AS(batches_of(Dataset(8, failing).batch(2).prefetch(2)), std::range_error);
}

}  // namespace
}  // namespace lamina::test
