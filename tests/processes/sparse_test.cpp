// Sparse gradients between ranks. On three ranks, 25 rows in batches of 8 give shares of 3, 3 and 2, and a last batch
// that only the first has a row of.

#include <lamina/graph/internal/distributed.h>

#include <algorithm>

#include "compare.h"

using namespace lamina;
using namespace lamina::test;

namespace {

constexpr int vocabulary = 4096, width = 16;
constexpr int64_t text_count = 25, table_bytes = int64_t{vocabulary} * width * 4;

/// The tokens are few, so the ranks have many in common.
Data token_data(int64_t length) {
  return {ops::cast(ops::floor(seeded({text_count, length}, 1, 1, 30)) * 100, DType::int32),
          seeded({text_count, 1}, 2)};
}

Model token_model() {
  return Sequential({Input({.shape = {unknown}, .dtype = DType::int32}),
                     Embedding({.input_dim = vocabulary, .output_dim = width, .mask_zero = true}),
                     GlobalAveragePooling1D(), Dense({.units = 1})});
}

Result fitted_on_tokens(const Model& model, const Dataset& data, int batch_size = 8) {
  const History history = model.fit(data, {.batch_size = batch_size, .epochs = 2, .verbose = false});
  return {values_of(model.weights()), history};
}

int64_t bytes_sent_by(const std::function<void()>& work) {
  const int64_t before = detail::traffic().bytes;
  work();
  return detail::traffic().bytes - before;
}

/// The step takes the gradient of `loss(table, tokens)`.
struct TableTrainer : Trainer {
  using Loss = std::function<Tensor(const Variable&, const Tensor&)>;
  explicit TableTrainer(Loss loss) : loss(std::move(loss)) {}

  void train_step(const Data& batch) override {
    const GradientTape tape;
    optimizer.apply(tape.gradients(loss(table, batch.x[0]), {table}), {table});
  }
  Result fitted(const Data& data, int batch_size) {
    fit(data, {.batch_size = batch_size, .verbose = false});
    return {{table}};
  }

  Loss loss;
  Variable table = track("table", Variable(seeded({vocabulary, width}, 3)));
  Optimizer optimizer = track("optimizer", Optimizer(SGD({.learning_rate = 10})));
};

Tensor squared_rows(const Variable& table, const Tensor& tokens) {
  return ops::mean(ops::square(ops::gather(table, tokens)));
}

}  // namespace

TEST_CASE("an embedding whose gradient stays sparse trains as in one process", "[processes]") {
  const int kind = GENERATE(0, 1, 2);
  const int64_t bytes = bytes_sent_by([&] {
    check_like_one_process([&] {
      const std::vector<Optimizer> optimizers = {SGD({.learning_rate = 1}),
                                                 Adam({.learning_rate = 0.01, .global_clipnorm = 0.1}),
                                                 LossScaleOptimizer({Adagrad({.learning_rate = 0.1})})};
      const Model model = token_model();
      model.compile({.optimizer = optimizers[kind], .loss = "mse"});
      return fitted_on_tokens(model, token_data(5));
    });
  });
  // Of all eight steps.
  CHECK(bytes < table_bytes / 4);
}

TEST_CASE("ranks whose texts have different lengths keep an embedding's gradient sparse", "[processes]") {
  const Data all = token_data(12);
  // A text has 1 to 12 tokens, and a share is padded to its own longest.
  const Dataset texts(text_count, [&](std::span<const int64_t> rows) {
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, row * 5 % 12 + 1);
    const std::vector<int32_t> tokens = all.x[0].to_vector<int32_t>();
    std::vector<int32_t> padded(rows.size() * longest);
    for (size_t i = 0; i < rows.size(); ++i)
      std::copy_n(&tokens[rows[i] * 12], rows[i] * 5 % 12 + 1, &padded[i * longest]);
    return Data{tensor(padded, {rows.size(), longest}), Dataset(all).read(rows).y};
  });
  const int64_t bytes = bytes_sent_by([&] {
    check_like_one_process([&] {
      const Model model = token_model();
      model.compile({.optimizer = SGD({.learning_rate = 1}), .loss = "mse"});
      fitted_on_tokens(model, texts, 7);
      return fitted_on_tokens(model, texts);
    });
  });
  CHECK(bytes < table_bytes);
}

TEST_CASE("ranks send indices and rows only where those are fewer bytes than the table", "[processes]") {
  // The largest share of the one batch has 9 rows. 3 ranks * 9 * 142 * 17 floats are just below the table's 65,536.
  const int64_t length = GENERATE(1, 142, 143);
  const int64_t bytes = bytes_sent_by([&] {
    check_like_one_process([&] { return TableTrainer(squared_rows).fitted(token_data(length), text_count); });
  });
  CHECK(bytes == (length <= 142 ? length * 3 * 9 * (width + 1) * 4 : table_bytes));
}

TEST_CASE("a sparse gradient is right where all ranks have the same indices", "[processes]") {
  check_like_one_process([] {
    TableTrainer trainer([](const Variable& table, const Tensor& tokens) {
      return ops::mean(ops::gather(table, tensor({7, 9}, DType::int32))) *
             ops::mean(ops::cast(tokens, DType::float32) / 1000);
    });
    return trainer.fitted(token_data(2), 8);
  });
}

TEST_CASE("gradients pass through the ranks' mean of a sparse gradient", "[processes]") {
  check_like_one_process([] {
    TableTrainer trainer([](const Variable& table, const Tensor& tokens) {
      const GradientTape inner;
      return ops::sum(ops::square(replica_mean(inner.gradient(squared_rows(table, tokens), table)))) * 10;
    });
    return trainer.fitted(token_data(2), 8);
  });
}

TEST_CASE("a first step with a sparse gradient still sets up the variables that it makes", "[processes]") {
  struct LateTrainer : TableTrainer {
    LateTrainer() : TableTrainer(squared_rows) {}
    void train_step(const Data& batch) override {
      if (!late.defined()) {
        late = track("late", Variable(tensor(0)));
        late.assign_add(5);
      }
      TableTrainer::train_step(batch);
    }
    Variable late;
  };
  const int64_t bytes = bytes_sent_by([] {
    check_like_one_process([] {
      LateTrainer trainer;
      Result result = trainer.fitted(token_data(2), 8);
      CHECK(trainer.late.item<double>() == 5);
      return result;
    });
  });
  // Only the first of the four steps sends the table.
  CHECK(bytes < 2 * table_bytes);
}
