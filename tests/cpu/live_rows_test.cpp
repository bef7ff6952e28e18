#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/network_ops.h>
#include <lamina/graph/ops.h>
#include <lamina/graph/random.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "../support/catch.h"
#include "backends/cpu/live_rows/packed_ops.h"
#include "compiler/lower.h"
#include "compiler/plan.h"
#include "masked_models.h"
#include "ops/projected_cross_entropy.h"
#include "ops/recurrence.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

/// A graph's plan on the cpu, without one rule.
class Planned {
 public:
  explicit Planned(const detail::Graph& graph, std::string_view skipped = "") {
    std::vector<detail::RewriteRule> rules = detail::rules_for("cpu");
    std::erase_if(rules, [&](const detail::RewriteRule& rule) { return rule.name == skipped; });
    plan_ = detail::make_plan(detail::lower(graph, specs_of(graph.inputs), "cpu", rules), {}, "cpu");
  }

  /// The arena starts as NaN, which would show in a result that read a row that was not written.
  Tensors operator()(const Tensors& inputs) const {
    const detail::Buffer arena = detail::allocate_buffer(plan_.arena_bytes);
    std::memset(arena.get(), 0xFF, plan_.arena_bytes);
    Tensors results;
    std::vector<void*> input_data, result_data;
    for (const Tensor& input : inputs) input_data.push_back(detail::bytes_of(input));
    for (const Spec& spec : plan_.results)
      result_data.push_back(detail::bytes_of(results.emplace_back(detail::allocate_tensor(spec))));
    plan_.run(input_data, result_data, arena.get());
    return results;
  }

  int64_t count(std::string_view op) const {
    return std::ranges::count_if(plan_.steps, [&](const auto& step) { return step.op->name() == op; });
  }
  /// The number of products on packed arrays that have room for this many rows.
  int64_t packed_products(int64_t capacity) const {
    return std::ranges::count_if(plan_.steps, [&](const detail::Plan::Step& step) {
      const auto* live = dynamic_cast<const cpu::OnLiveRows*>(step.op.get());
      return live != nullptr && cpu::is_dense_product(*live->op) && step.inputs[0].shape[0] == capacity;
    });
  }
  int64_t whole_products() const { return count("matmul") + count("fused_matmul") + count("product_skipping_zeros"); }

 private:
  detail::Plan plan_;
};

/// The largest difference, as a share of the largest expected value. It is NaN if a value is.
double relative_error(const Tensors& found, const Tensors& expected) {
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<float> a = found[i].to_vector<float>(), b = expected[i].to_vector<float>();
    double size = 1, error = 0;
    for (size_t j = 0; j < b.size(); ++j) {
      if (std::isnan(a[j] - b[j])) return NAN;
      size = std::max<double>(size, std::abs(b[j]));
      error = std::max<double>(error, std::abs(a[j] - b[j]));
    }
    worst = std::max(worst, error / size);
  }
  return worst;
}

/// A value passes through up to 40 sums of up to 192 terms, which run in another order on packed rows. One wrong row
/// among them gives an error above 1e-3.
constexpr double rounding = 5e-5;

Planned planned_model(const ModelForm& form) {
  Dice dice(1);
  return Planned(MaskedModel(form, dice).graph);
}

TEST_CASE("random masked models give the same values and gradients with their rows packed", "[cpu][live_rows]") {
  int packed = 0;
  constexpr int models = 36;
  for (int seed = 0; seed < models; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    ModelForm form = ModelForm::random(dice);
    form.head = static_cast<Head>(seed % head_count);
    MaskedModel model(form, dice);
    const Planned on(model.graph), off(model.graph, "pack_live_rows");
    packed += on.count("on_live_rows") > 0 ? 1 : 0;
    const Shape shape = model.inputs[0].shape();
    for (const Tensor& ids : {random_ids(shape, dice), random_ids(shape, dice), ops::zeros(shape, DType::int32),
                              ops::ones(shape, DType::int32)}) {
      model.inputs[0] = ids;
      CHECK(relative_error(on(model.inputs), off(model.inputs)) < rounding);
    }
  }
  CHECK(packed > models * 2 / 3);
}

TEST_CASE("the products around a masked recurrent layer skip its padded steps", "[cpu][live_rows]") {
  const prim::Recurrence pass{GENERATE("lstm", "gru")};
  constexpr int64_t batch = 7, length = 9, units = 128;
  const int64_t width = units * pass.gate_count();
  Dice dice(5);
  const Tensors inputs = {dice.floats({batch, length, units}), dice.floats({units, width}, -0.1, 0.1),
                          dice.floats({units, width}, -0.1, 0.1),
                          dice.floats(pass.is_lstm() ? Shape{batch, units} : Shape{width}),
                          dice.integers({batch, length}, 0, 1, DType::boolean)};
  const detail::Graph graph = [&] {
    detail::Trace trace;
    const Tensors in = trace.add_inputs(specs_of(inputs));
    const GradientTape tape;
    const Tensor y = record(pass, {ops::matmul(in[0], in[1]), in[2], ops::zeros({batch, units}), in[3], in[4]})[0];
    return trace.finish(tape.gradients(ops::sum(y * y), Tensors(in.begin(), in.end() - 1)));
  }();
  const Planned on(graph);
  CHECK(on.packed_products(batch * length) == 4);
  CHECK(relative_error(on(inputs), Planned(graph, "pack_live_rows")(inputs)) < rounding);
}

TEST_CASE("an embedding before a masked recurrent layer still multiplies only its distinct tokens",
          "[cpu][live_rows]") {
  detail::Trace trace;
  const Tensors in = trace.add_inputs({{{16, 20}, DType::int32}, {{50, 64}}, {{64, 256}}, {{64, 256}}});
  const GradientTape tape;
  const Tensor state = ops::zeros({16, 64}), projected = ops::matmul(ops::gather(in[1], in[0]), in[2]);
  const Tensor y = record(prim::Recurrence{}, {projected, in[3], state, state, ops::not_equal(in[0], 0)})[0];
  const Planned plan(trace.finish(tape.gradients(ops::sum(y * y), Tensors(in.begin() + 1, in.end()))));
  CHECK(plan.count("gathered_matmul") + plan.count("gathered_matmul_grad") == 2);
  CHECK(plan.packed_products(320) == 1);
}

TEST_CASE("packed rows give the same bits on 1, 2 and 5 threads, and the same values if ops do not stop early",
          "[cpu][live_rows][threads]") {
  Dice dice(3);
  const MaskedModel model({.batch = 9, .length = 70, .blocks = 1, .dropout = 0.1}, dice);
  const Tensors expected = Planned(model.graph)(model.inputs);
  for (const int threads : {1, 2, 5}) {
    const ThreadCountScope scope(threads);
    CHECK(same_bits(Planned(model.graph)(model.inputs), expected));
  }
  CHECK(relative_error(Planned(model.graph, "stop_at_live_rows")(model.inputs), expected) < rounding);
}

TEST_CASE("all products of a masked encoder skip the padding, which is found once", "[cpu][live_rows]") {
  for (const Head head : {Head::mean_by_where, Head::mean_by_product, Head::maximum, Head::filled_by_negation}) {
    for (const AttentionMask mask : {AttentionMask::keys, AttentionMask::keys_and_queries}) {
      CAPTURE(head, mask);
      const Planned plan = planned_model({.head = head, .mask = mask, .dropout = 0.1});
      CHECK(plan.whole_products() == 0);
      CHECK(plan.count("attention") + plan.count("attention_grad") + plan.count("first_rows") == 0);
      CHECK(plan.count("find_rows") == 1);
    }
  }
  CHECK(planned_model({.head = Head::loss_of_each_token}).whole_products() == 0);
  CHECK(planned_model({.head = Head::mask_of_results}).whole_products() == 0);
  for (const char* cell : {"lstm", "gru"}) CHECK(planned_model({.cell = cell}).whole_products() == 0);
  CHECK(planned_model({.memory_length = 17}).whole_products() == 0);
}

TEST_CASE("under first-token pooling the last block computes one row for each sequence", "[cpu][live_rows]") {
  for (const AttentionMask mask : {AttentionMask::keys, AttentionMask::none}) {
    // These are the products for the query and the output, and the two of the feed-forward layers.
    CHECK(planned_model({.head = Head::first_token, .mask = mask, .trains = false}).packed_products(4) == 4);
    CHECK(planned_model({.head = Head::first_token, .mask = mask}).packed_products(4) == 3 * 4);
  }
}

/// (x, kernel, the rows that count) -> (a loss, the kernel's gradient)
detail::Graph causal_blocks(int64_t batch, int64_t steps, int64_t width, bool predicts_tokens) {
  const Shape rows = {batch * steps, width}, heads = {batch, steps, 4, width / 4};
  detail::Trace trace;
  const Tensors in = trace.add_inputs({{rows}, {{width, width}}, {{batch * steps, 1}, DType::boolean}});
  const GradientTape tape;
  Tensor x = in[0];
  for (int block = 0; block < 3; ++block) {
    const Tensor query = ops::reshape(ops::matmul(x, in[1]), heads);
    const Tensor key = ops::reshape(ops::matmul(ops::tanh(x), in[1]), heads);
    x = x + ops::matmul(ops::reshape(ops::dot_product_attention(query, key, key, {.is_causal = true}), rows), in[1]);
  }
  const Tensors scored = {x, ops::reshape(in[2], {batch * steps}), ops::arange(batch * steps), in[1]};
  const Tensor loss = ops::sum(predicts_tokens ? Tensors(record(prim::ProjectedCrossEntropy{}, scored))[0]
                                               : ops::where(in[2], ops::tanh(x), 0));
  return trace.finish({loss, tape.gradients(loss, Tensors{in[1]})[0]});
}

TEST_CASE("causal blocks compute no row after the last one that the loss counts", "[cpu][live_rows]") {
  constexpr int64_t batch = 3, steps = 20, width = 256;
  const detail::Graph graph = causal_blocks(batch, steps, width, GENERATE(false, true));
  const Planned on(graph), off(graph, "pack_live_rows");
  CHECK(on.whole_products() == 0);
  CHECK(on.count("find_rows") == 2);

  // The first text has a prompt and a gap, the second counts nothing, and the third ends with a counted row.
  const Tensor place = ops::reshape(ops::arange(batch * steps), {batch * steps, 1});
  const Tensor counted = ops::equal(place, 5) + ops::equal(place, 9) + ops::equal(place, 3 * steps - 1) > 0;
  const SeedGenerator seed(1);
  const Tensor x = random::normal({batch * steps, width}, seed), kernel = random::normal({width, width}, seed) / 16;
  const Tensors expected = off({x, kernel, counted});
  CHECK(relative_error(on({x, kernel, counted}), expected) < rounding);
  const Tensor is_padding = ops::logical_and(place > 9, place < 2 * steps);
  CHECK(relative_error(on({ops::where(is_padding, NAN, x), kernel, counted}), expected) < rounding);
}

TEST_CASE("rows that a result shows are computed", "[cpu][live_rows]") {
  CHECK(planned_model({.head = Head::all_tokens, .mask = AttentionMask::none, .trains = false}).count("find_rows") ==
        0);
}

TEST_CASE("slices that together take most rows are not packed", "[cpu][live_rows]") {
  const auto packed_products = [](int64_t parts) {
    detail::Trace trace;
    const Tensors in = trace.add_inputs({{{96, 128}}, {{128, 128}}});
    const Tensor y = ops::matmul(ops::tanh(ops::matmul(in[0], in[1])), in[1]);
    Tensors results;
    for (int64_t i = 0; i < parts; ++i) results.push_back(ops::slice(y, {.start = 24 * i, .stop = 24 * (i + 1)}));
    return Planned(trace.finish(results)).packed_products(24 * parts);
  };
  CHECK(packed_products(2) == 2);
  CHECK(packed_products(3) == 0);
}

TEST_CASE("a NaN in a skipped row reaches nothing, and one in a live row comes through", "[cpu][live_rows]") {
  Dice dice(5);
  const ModelForm form{.head = Head::mean_by_product};
  MaskedModel model(form, dice);
  const Planned plan(model.graph);
  const Tensors expected = plan(model.inputs);
  const Tensor is_token = ops::expand_dims(ops::not_equal(model.inputs[0], 0), -1), features = model.inputs[2];
  model.inputs[2] = ops::where(is_token, features, NAN);
  CHECK(same_bits(plan(model.inputs), expected));
  model.inputs[2] = ops::where(is_token, NAN, features);
  CHECK(std::isnan(ops::sum(plan(model.inputs)[0]).item<float>()));
}

TEST_CASE("a wrong label among packed rows is reported at its own row", "[cpu][live_rows]") {
  Dice dice(5);
  MaskedModel model({.head = Head::loss_of_each_token}, dice);
  model.inputs[1] =
      ops::reshape(ops::where(ops::equal(ops::arange(96), 50), 9, ops::zeros({96}, DType::int32)), {4, 24});
  model.inputs[0] = ops::reshape(ops::cast(ops::arange(96) > 9, DType::int32), {4, 24});
  CHECK_THROWS_WITH(Planned(model.graph)(model.inputs), Says("the label in row 50 is 9"));
}

}  // namespace
}  // namespace lamina::cpu_test
