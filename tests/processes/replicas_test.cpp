// What one replica of a step sends. On three ranks, the batch [1, 2, 3, 4] has the shares [1, 2], [3] and [4].

#include <lamina/graph/internal/distributed.h>

#include <random>

#include "compare.h"
#include "support/center.h"
#include "support/lambda_layer.h"
#include "support/scratch.h"

using namespace lamina;
using namespace lamina::test;

namespace {

using Step = std::function<void(const Tensor&)>;

auto compiled(const Step& step) {
  return function(
      [step](const Tensor& x) { detail::record_step({x}, true, [&](const Tensors& batch) { step(batch[0]); }); });
}

/// Runs it once. Without `last_has_rows`, the last rank has a row of NaN that must not count.
detail::Traffic run(const Step& step, bool last_has_rows = true) {
  const int rank = process_rank();
  const bool has_rows = rank < 2 || last_has_rows;
  const Tensor x = rank == 0 ? tensor({{1}, {2}}) : ops::full({1, 1}, has_rows ? 2 + rank : NAN);
  const detail::Traffic before = detail::traffic();
  detail::together([&] {
    const detail::ReplicaScope replica(detail::Replication::plain, (rank == 0  ? 2.0
                                                                    : has_rows ? 1
                                                                               : 0) /
                                                                       (last_has_rows ? 4 : 3));
    compiled(step)(x);
  });
  return {detail::traffic().transfers - before.transfers, detail::traffic().bytes - before.bytes};
}

Variable variable(double value, Aggregation aggregation, DType dtype = DType::float32) {
  return Variable(tensor(value, dtype), {.role = Role::statistic, .aggregation = aggregation});
}

}  // namespace

TEST_CASE("a metric's variable is summed unless it says otherwise", "[processes]") {
  CHECK(Variable(tensor(0), {.role = Role::metric}).aggregation() == Aggregation::sum);
  CHECK(Variable(tensor(0), {.role = Role::metric, .aggregation = Aggregation::mean}).aggregation() ==
        Aggregation::mean);
  CHECK(Variable(tensor(0)).aggregation() == Aggregation::mean);
}

TEST_CASE("a conditional write is combined by its variable's aggregation", "[processes]") {
  const bool all = GENERATE(true, false);
  const Variable mean = variable(10, Aggregation::mean), sum = variable(10, Aggregation::sum),
                 first = variable(10, Aggregation::first_replica);
  const Variable seen = variable(10, Aggregation::sum, DType::int64),
                 rounded = variable(0, Aggregation::mean, DType::int32);
  const Variable top = variable(-HUGE_VAL, Aggregation::mean), twice = variable(0, Aggregation::sum);
  run(
      [&](const Tensor& x) {
        mean.assign(0.5 * mean + 0.5 * ops::mean(x));
        sum.assign_add(ops::sum(x));
        first.assign(ops::sum(x));
        seen.assign_add(ops::size(x, 0, DType::int64));
        rounded.assign(ops::mean(x) * 10);
        top.assign(ops::maximum(top, ops::mean(x)));
        // The second write sees the first one's result for the whole batch.
        twice.assign_add(ops::sum(x));
        twice.assign_add(twice * ops::sum(x));
      },
      all);
  CHECK(mean.item<double>() == Approx(all ? 6.25 : 6));
  CHECK(sum.item<double>() == (all ? 20 : 16));
  CHECK(first.item<double>() == 3);
  CHECK(seen.item<double>() == (all ? 14 : 13));
  CHECK(rounded.item<double>() == (all ? 25 : 20));
  CHECK(top.item<double>() == Approx(all ? 2.5 : 2));
  CHECK(twice.item<double>() == (all ? 110 : 42));
}

TEST_CASE("only conditional and random writes cause traffic", "[processes]") {
  const Variable calls = variable(0, Aggregation::sum), noise = variable(0, Aggregation::sum),
                 pooled = variable(0, Aggregation::sum);
  const Variable own(tensor(0), {.role = Role::carried_state}), draw(tensor(0), {.role = Role::carried_state});
  const SeedGenerator seed(1);
  CHECK(run([&](const Tensor& x) {
          calls.assign_add(1);
          own.assign(ops::sum(x));
          draw.assign(random::uniform({}, seed));
        }).bytes == 0);
  CHECK(calls.item<double>() == 1);
  CHECK(own.item<double>() == (process_rank() == 2 ? 4 : 3));
  CHECK(!agree({draw}));
  CHECK(agree({seed.state()}));

  CHECK(run([&](const Tensor&) { noise.assign(random::uniform({}, seed)); }).bytes == 4);
  CHECK(agree({noise}));
  // What follows from a combined value is not combined again.
  CHECK(run([&](const Tensor& x) { pooled.assign_add(replica_mean(ops::mean(x))); }).bytes == 4);
  CHECK(pooled.item<double>() == 2.5);
}

TEST_CASE("in random layers, a write's class and its traffic follow from the same sources", "[processes]") {
  // Write i adds up some of these terms. Its variable has 2^i floats, so the bytes sent say which were combined.
  struct Write {
    Variable target;
    bool of_batch, of_draw, of_carried_state;
    /// An earlier write, or this one for none.
    size_t of_write;
  };
  std::mt19937 dice(GENERATE(range(0U, 25U)));
  const auto sometimes = [&] { return dice() % 4 == 0; };
  std::vector<Write> writes;
  for (size_t i = 0; i < 5; ++i) {
    const Variable target(ops::zeros({1 << i}), {.role = Role::statistic});
    writes.push_back({target, sometimes(), sometimes(), sometimes(), dice() % (i + 1)});
  }
  const Variable carried(tensor(process_rank()), {.role = Role::carried_state});
  const SeedGenerator seed(1);
  const Layer layer = lambda_layer("writer", [&](const Tensor& x) {
    for (const Write& write : writes) {
      Tensor change = ops::mean(writes[write.of_write].target) + 1;
      if (write.of_batch) change = change + ops::mean(x);
      if (write.of_draw) change = change + random::uniform({}, seed);
      if (write.of_carried_state) change = change + carried;
      write.target.assign(write.target + change);
    }
    return x;
  });
  function([&](const Tensor& x) { return layer(x); }).prepare(tensor({{0}}));
  const int64_t floats_sent = run([&](const Tensor& x) { layer(x, {.training = true}); }).bytes / 4;

  const Updates found = layer.writes();
  std::vector<bool> is_conditional;
  for (size_t i = 0; i < writes.size(); ++i) {
    CAPTURE(i);
    const Write& write = writes[i];
    const auto update = std::ranges::find(found, Variables{write.target}, &Update::variables);
    is_conditional.push_back(update != found.end() && update->kind == UpdateKind::conditional);
    const bool follows_combined_write = write.of_write < i && is_conditional[write.of_write];
    CHECK(is_conditional[i] == (write.of_batch || follows_combined_write));
    const bool is_sent = (floats_sent >> i & 1) != 0;
    CHECK(is_sent == (write.of_batch || write.of_draw || write.of_carried_state));
    CHECK(agree({write.target}));
  }
}

TEST_CASE("a user's stateful layer is combined as the tracker classes it, also in a call or a branch", "[processes]") {
  const int wrapping = GENERATE(0, 1, 2);
  const Center center({.momentum = 0.5});
  center(tensor({{0}}));
  CHECK(center.updates(UpdateKind::conditional).size() == 1);
  const auto call = [&](const Tensor& x) { center(x, {.training = true}); };
  const detail::Traffic traffic = run([&](const Tensor& x) {
    if (wrapping == 0) call(x);
    if (wrapping == 1) function(call)(x);
    if (wrapping == 2)
      cond(
          ops::mean(x) < 3.5, [&] { call(x); }, [] {});
  });
  CHECK(traffic.bytes == 4);
  CHECK(center.weights()[0].item<double>() == (wrapping == 2 ? 0.75 : 1.25));
}

TEST_CASE("a transfer that only some ranks might come to is refused", "[processes]") {
  const Variable total = variable(0, Aggregation::sum), steps = variable(0, Aggregation::sum);
  const auto pool = [&](const Tensor& x) { total.assign(replica_mean(ops::mean(x))); };
  CHECK_THAT(refusal([&] {
               run([&](const Tensor& x) {
                 cond(
                     ops::mean(x) < 3.5, [&] { pool(x); }, [] {});
               });
             }),
             Says("would wait for each other"));
  CHECK_THAT(refusal([&] { run([&](const Tensor& x) { total.assign(ops::sum(replica_mean(x))); }); }),
             Says("the same on all ranks"));
  run([&](const Tensor& x) {
    cond(
        steps < 1, [&] { pool(x); }, [] {});
  });
  CHECK(agree({total}));
}

TEST_CASE("gradients leave in buckets while the backward pass goes on", "[processes]") {
  const Sequential model({Input({.shape = {256}})});
  for (int i = 0; i < 4; ++i) model.add(Dense({.units = 256, .use_bias = false}));
  const SGD optimizer;
  const auto step = compiled([&](const Tensor& x) {
    const GradientTape tape;
    const Tensor loss = ops::mean(model(x));
    optimizer.apply(tape.gradients(loss, model.weights()), model.weights());
  });
  const detail::ReplicaScope replica(detail::Replication::plain, 1.0 / 3);
  std::string order;
  for (const std::string& line : split(step.concrete(ops::zeros({2, 256})).listing(), '\n')) {
    for (const std::string op : {"matmul", "start_sum", "finish_sum"}) {
      if (line.find(op) != std::string::npos && !order.ends_with(op[0])) order += op[0];
    }
  }
  CHECK(order == "msmsmsmsf");
}
