// Random models of causal blocks, built in and written from ops, streamed in random pieces.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/conv_ops.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>
#include <lamina/io/yaml.h>
#include <lamina/training/predictor.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "../support/allocations.h"
#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "serving/token_stream.h"

namespace lamina::test {
namespace {

/// A block takes and gives (rows, steps, features).
using CausalBlock = std::function<Tensor(const Tensor&)>;
constexpr int64_t causal_rows = 2, causal_steps = 11, causal_features = 4;

Layer layer_in(const std::string& yaml) { return Layer::from_config(parse_yaml(yaml)); }

CausalBlock chain_of(const std::vector<std::string>& layers) {
  return [=](Tensor x) {
    for (const std::string& yaml : layers) x = layer_in(yaml)(x);
    return x;
  };
}

CausalBlock self_attention(const std::string& yaml, bool is_causal = true) {
  return [=](const Tensor& x) -> Tensor { return layer_in(yaml)({x, x}, {.use_causal_mask = is_causal}); };
}

CausalBlock from_ops(const CausalBlock& action) {
  return [=](const Tensor& x) -> Tensor { return lambda_layer("", action)(x); };
}

/// A layer of ops with a variable of its own, which begins as zeros.
CausalBlock with_own_state(const Shape& shape, const std::function<Tensor(const Tensor&, const Variable&)>& action) {
  return [=](const Tensor& x) -> Tensor {
    const Variable state(ops::zeros(shape), {.role = Role::carried_state});
    return lambda_layer("", [=](const Tensor& steps) { return action(steps, state); })(x);
  };
}

Tensor positions_in(const Tensor& x) { return ops::arange(x.shape()[1]); }
Tensor distances_in(const Tensor& x) { return ops::expand_dims(positions_in(x), -1) - positions_in(x); }
Tensor ones_for_pairs(const Tensor& x) { return ops::ones({x.shape()[1], x.shape()[1]}); }
Tensor two_heads(const Tensor& x) { return ops::reshape(x, {x.shape()[0], x.shape()[1], 2, 2}); }
Tensor last_steps(const Tensor& x, int64_t count) { return ops::slice(x, {.axis = 1, .start = -count}); }

Tensor steps_between(const Tensor& x, int64_t start, int64_t stop) {
  return ops::slice(x, {.axis = 1, .start = start, .stop = stop});
}

/// Attention as products and a softmax. `hide` takes the scores and the input.
CausalBlock spelled_attention(const std::function<Tensor(const Tensor&, const Tensor&)>& hide) {
  return from_ops([=](const Tensor& x) {
    const Tensor scores = ops::einsum("bqhd,bkhd->bhqk", two_heads(x), two_heads(ops::tanh(x))) / 1.5;
    return ops::reshape(ops::einsum("bhqk,bkhd->bqhd", ops::softmax(hide(scores, x)), two_heads(x)), x.shape());
  });
}

std::vector<CausalBlock> blocks_of_any_length() {
  const Tensor table = seeded({causal_steps, causal_features}, 1), kernel = seeded({3, 4, 4}, 2, -0.4, 0.4);
  return {
      self_attention("MultiHeadAttention: {num_heads: 2, key_dim: 3, value_dim: 9}"),
      self_attention("MultiHeadAttention: {num_heads: 1, key_dim: 16, sliding_window: 3}"),
      self_attention("GroupQueryAttention: {num_query_heads: 6, num_key_value_heads: 2, head_dim: 4}"),
      self_attention(
          "GroupQueryAttention: {num_query_heads: 5, num_key_value_heads: 1, head_dim: 2, sliding_window: 1}"),
      self_attention("Attention: {use_scale: true}"),
      chain_of({"TransformerDecoder: {intermediate_dim: 6, num_heads: 2, num_key_value_heads: 1, rotary: true, "
                "gated: true, normalization: rms, normalize_first: true}"}),
      chain_of({"PositionEmbedding: {sequence_length: 11}"}),
      chain_of({"RotaryEmbedding: {max_wavelength: 20}"}),
      chain_of({"Conv1D: {filters: 4, kernel_size: 3, dilation_rate: 2, padding: causal}"}),
      chain_of({"ZeroPadding1D: {padding: [3, 0]}", "Conv1D: {filters: 4, kernel_size: 2}",
                "MaxPooling1D: {pool_size: 3, strides: 1}"}),
      chain_of({"LSTM: {units: 4, return_sequences: true}"}),
      chain_of({"GRU: {units: 4, return_sequences: true, stateful: true}"}),
      from_ops([](const Tensor& x) { return ops::cumsum(x, 1) / ops::expand_dims(positions_in(x) + 1, -1); }),
      from_ops([=](const Tensor& x) { return x + ops::take(table, positions_in(x), 0); }),
      from_ops(function([=](const Tensor& x) { return ops::causal_conv(x, kernel) + ops::cumsum(x * 0.1, 1); })),
      from_ops([](const Tensor& x) {
        return x - ops::concatenate({ops::ones_like(steps_between(x, 0, 1)), steps_between(x, 0, -1)}, 1);
      }),
      from_ops([](const Tensor& x) {
        const Tensor band = ops::logical_and(distances_in(x) >= 0, distances_in(x) < 4), heads = two_heads(x);
        return ops::reshape(ops::dot_product_attention(heads, heads, heads, {.masks = {band}}), x.shape());
      }),
      spelled_attention([](const Tensor& scores, const Tensor& x) {
        return ops::where(ops::tril(ones_for_pairs(x)), scores, -HUGE_VAL);
      }),
      spelled_attention(
          [](const Tensor& scores, const Tensor& x) { return scores - 1e9 * ops::triu(ones_for_pairs(x), 1); }),
      spelled_attention([](const Tensor& scores, const Tensor& x) {
        return ops::where(ops::expand_dims(positions_in(x), -1) < positions_in(x), -1e9, scores) * 0.5;
      }),
      with_own_state({causal_rows, 1, 4},
                     [](const Tensor& x, const Variable& total) {
                       const Tensor sums = ops::cumsum(x, 1) + total;
                       total.assign(last_steps(sums, 1));
                       return sums * 0.2;
                     }),
      with_own_state({causal_rows, 2, 4},
                     [=](const Tensor& x, const Variable& earlier) {
                       const Tensor steps = ops::concatenate({earlier, x}, 1);
                       earlier.assign(last_steps(steps, 2));
                       return ops::conv(steps, kernel) + ops::causal_conv(x, kernel);
                     }),
      with_own_state({},
                     [](const Tensor& x, const Variable& count) {
                       const Tensor positions = count + positions_in(x);
                       count += ops::size(x, 1, DType::float32);
                       return x + ops::expand_dims(ops::sin(positions), -1);
                     }),
  };
}

/// These read the number of steps as a number.
std::vector<CausalBlock> blocks_of_one_length() {
  const Tensor table = seeded({20, causal_features}, 3);
  const Variable triangle(ops::tril(ops::ones({20, 20})), {.trainable = false});
  return {
      from_ops([=](const Tensor& x) {
        const int64_t steps = x.shape()[1];
        return ops::reshape(ops::reshape(x, {-1, steps, 2, 2}), {-1, steps, 4}) + ops::slice(table, {.stop = steps});
      }),
      spelled_attention([=](const Tensor& scores, const Tensor& x) {
        const int64_t steps = x.shape()[1];
        const Tensor mask = ops::slice(ops::slice(triangle, {.stop = steps}), {.axis = 1, .stop = steps});
        const Tensor keys = ops::logical_or(x[{Slice(), Slice(), 0}] > 0, ops::equal(positions_in(x), 0));
        return ops::where(ops::logical_and(mask, ops::reshape(keys, {-1, 1, 1, steps})), scores, -HUGE_VAL);
      }),
  };
}

Network network_of_blocks(const std::vector<CausalBlock>& blocks, Dim steps = causal_steps) {
  const Tensor input = Input({.shape = {steps, causal_features}, .batch_size = causal_rows});
  Tensor x = input;
  for (const CausalBlock& block : blocks) x = block(x);
  Network network(input, x);
  uint64_t seed = 0;
  for (const Variable& weight : network.trainable_weights()) weight.assign(seeded(weight.shape(), ++seed, -0.6, 0.6));
  return network;
}

Predictor stream_of(const Network& model, PredictorOptions options = {.capacity = causal_steps}) {
  Shape shape = model.inputs()[0].shape();
  shape[0] = causal_rows;
  shape[1] = unknown;
  options.input_shapes = {shape};
  options.stateful = true;
  return Predictor(model, options);
}

Tensor in_random_pieces(const Predictor& stream, const Tensor& x, std::mt19937& random, int64_t longest = 4) {
  Tensors pieces;
  for (int64_t start = 0, stop = 0; start < x.shape()[1]; start = stop) {
    stop = start + 1 + static_cast<int64_t>(random() % longest);
    pieces.push_back(stream.predict(steps_between(x, start, stop))[0]);
  }
  return ops::concatenate(pieces, 1);
}

TEST_CASE("random causal models give the whole sequence's numbers in pieces of any length", "[streaming]") {
  std::vector<CausalBlock> blocks = blocks_of_any_length();
  const size_t of_any_length = blocks.size(), without_own_state = of_any_length - 3;
  for (const CausalBlock& block : blocks_of_one_length()) blocks.push_back(block);
  constexpr size_t stateful_gru = 11;
  std::mt19937 random(23);
  // Each block leads once.
  for (size_t leader = 0; leader < blocks.size(); ++leader) {
    std::vector<size_t> chosen = {leader};
    while (chosen.size() < 3) {
      const size_t next = random() % (leader < of_any_length ? of_any_length : without_own_state);
      if (leader < of_any_length || next != stateful_gru) chosen.push_back(next);
    }
    std::swap(chosen[0], chosen[random() % chosen.size()]);
    CAPTURE(chosen);
    const Network model = network_of_blocks({blocks[chosen[0]], blocks[chosen[1]], blocks[chosen[2]]});
    const Predictor stream = stream_of(model);
    const Predictor last = stream_of(model, {.capacity = causal_steps, .last_step_only = true});
    const Tensor x = seeded({causal_rows, causal_steps, causal_features}, leader), whole = model(x);

    for (const std::string& device : devices) {
      const DeviceScope on(device);
      stream.predict(steps_between(x, 5, 9));
      const Predictor other = stream.new_stream();
      stream.reset_state();
      CHECK(mismatch(in_random_pieces(stream, x, random), whole, 1e-4) == "");
      CHECK(mismatch(other.predict(x)[0], whole, 1e-4) == "");
      stream.reset_state();
    }
    CHECK(mismatch(last.predict(steps_between(x, 0, 6))[0], steps_between(whole, 5, 6), 1e-4) == "");

    const Tensor step = steps_between(x, 6, 7);
    std::vector<float> output(causal_rows * causal_features);
    last.run(step.values<float>(), output);
    CHECK(mismatch(tensor(output, step.shape()), steps_between(whole, 6, 7), 1e-4) == "");
    const size_t allocations = allocation_count();
    for (int i = 0; i < 4; ++i) last.run(step.values<float>(), output);
    const size_t later_allocations = allocation_count();
    CHECK(later_allocations == allocations);
  }
}

TEST_CASE("a layer that keeps its own state for one step at a time streams in front of others", "[streaming]") {
  const Variable mean(ops::zeros({1, causal_features}), {.role = Role::carried_state});
  const Layer smooth = lambda_layer("smooth", [&](const Tensor& step) {
    mean.assign(0.5 * mean + ops::squeeze(step, 1));
    return ops::expand_dims(mean, 1);
  });
  const Network later =
      Network::from_config(parse_yaml("{input: {shape: [null, 4]}, layers: [Dense: {units: 4}, Conv1D: {filters: 2, "
                                      "kernel_size: 2, padding: causal}]}"));
  const Tensor input = Input({.shape = {1, causal_features}}), x = seeded({1, 4, causal_features}, 1);
  const Predictor stream(Network(input, later(smooth(input))), {.input_shapes = {{1, 1, 4}}, .stateful = true});
  Tensors streamed, smoothed;
  for (const Tensor& step : ops::split(x, 4, 1)) {
    streamed.push_back(stream.predict(step)[0]);
    smoothed.push_back(smooth(step));
  }
  CHECK(mismatch(ops::concatenate(streamed, 1), later(ops::concatenate(smoothed, 1)), 1e-5) == "");
}

TEST_CASE("a block that reads later steps is refused among causal ones", "[streaming]") {
  const auto hidden_by = [](const std::function<Tensor(const Tensor&)>& seen, double fill = -1e9) {
    return spelled_attention([=](const Tensor& scores, const Tensor& x) { return ops::where(seen(x), scores, fill); });
  };
  const std::vector<CausalBlock>
      causal = blocks_of_any_length(),
      others = {
          self_attention("MultiHeadAttention: {num_heads: 2, key_dim: 3}", false),
          self_attention("MultiHeadAttention: {num_heads: 2, key_dim: 3, sliding_window: 2}", false),
          chain_of({"TransformerEncoder: {intermediate_dim: 6, num_heads: 2}"}),
          chain_of({"GRU: {units: 4, return_sequences: true, stateful: true, go_backwards: true}"}),
          chain_of({"ZeroPadding1D: {padding: [1, 1]}", "Conv1D: {filters: 4, kernel_size: 3}"}),
          chain_of({"ZeroPadding1D: {padding: [1, 0]}", "Conv1D: {filters: 4, kernel_size: 3}", "Cropping1D"}),
          from_ops([](const Tensor&x) { return ops::flip(ops::cumsum(ops::flip(x, 1), 1), 1); }),
          from_ops([](const Tensor&x) { return ops::roll(x, 1, 1); }),
          from_ops([](const Tensor&x) { return ops::matmul(ones_for_pairs(x), x); }),
          spelled_attention([](const Tensor&scores, const Tensor& /*x*/) { return scores; }),
          spelled_attention([](const Tensor&scores, const Tensor& /*x*/) { return ops::tril(scores); }),
          hidden_by([](const Tensor&x) { return ops::triu(ones_for_pairs(x)); }),
          hidden_by([](const Tensor&x) { return ops::tril(ones_for_pairs(x), 1); }),
          hidden_by([](const Tensor&x) { return ops::tril(ones_for_pairs(x)); }, -3),
          hidden_by([](const Tensor&x) { return ops::logical_or(distances_in(x) >= 0, distances_in(x) < -9); }),
          hidden_by([](const Tensor&x) { return ops::expand_dims(positions_in(x), -1) * 2 >= positions_in(x); }),
      };
  std::mt19937 random(5);
  for (size_t i = 0; i < others.size(); ++i) {
    CAPTURE(i);
    const Network model = network_of_blocks({causal[random() % causal.size()], others[i]});
    CHECK_THAT(refusal([&] { stream_of(model); }), Says("cannot be streamed") && Says("layer '"));
  }
}

TEST_CASE("attention in a stream skips padding, over many blocks of keys and round its window", "[streaming]") {
  const std::string attention = GENERATE("MultiHeadAttention: {num_heads: 2, key_dim: 64}",
                                         "MultiHeadAttention: {num_heads: 3, key_dim: 5, sliding_window: 70}",
                                         "GroupQueryAttention: {num_query_heads: 4, num_key_value_heads: 2, "
                                         "head_dim: 20, dropout: 0.1}");
  const Network model =
      network_of_blocks({chain_of({"Masking", "TransformerDecoder: {intermediate_dim: 4, num_heads: 2, rotary: true}"}),
                         self_attention(attention)},
                        unknown);
  const Tensor is_real =
      ops::logical_and(seeded({causal_rows, 200, 1}, 1) > -0.5, ops::reshape(ops::arange(200), {-1, 1}) > 2);
  const Tensor x = seeded({causal_rows, 200, causal_features}, 2, -3, 3) * is_real, whole = model(x);
  const Predictor stream = stream_of(model, {.capacity = 200});
  std::mt19937 random(7);
  const Tensor in_pieces = in_random_pieces(stream, x, random, 90);
  CHECK(mismatch(in_pieces * is_real, whole * is_real, 1e-4) == "");
  // The padding's own outputs do not depend on the backend or on the pieces either.
  const DeviceScope on("reference");
  CHECK(mismatch(in_random_pieces(stream.new_stream(), x, random, 90), in_pieces, 1e-4) == "");
}

TEST_CASE("a stream refuses steps past its limit, and a call that fails leaves its state", "[streaming]") {
  const auto tokens_model = [](const std::string& layers) {
    return Network::from_config(
        parse_yaml("{input: {shape: [null], dtype: int32}, layers: [Embedding: {input_dim: 5, "
                   "output_dim: 4}, " +
                   layers + "]}"));
  };
  const std::string decoder = "TransformerDecoder: {intermediate_dim: 4, num_heads: 2}";
  const Network with_table = tokens_model("PositionEmbedding: {sequence_length: 6, name: places}, " + decoder);
  const Tensor ids = tensor({{1, 2, 3, 4, 0, 1, 2}, {4, 3, 2, 1, 0, 4, 3}}, DType::int32);
  const Tensor whole = with_table(steps_between(ids, 0, 6));
  for (const int64_t capacity : {5, 100}) {
    const Predictor stream = stream_of(with_table, {.capacity = capacity});
    CHECK(stream.capacity() == std::min<int64_t>(capacity, 6));
    stream.predict(steps_between(ids, 0, 3));
    CHECK_THAT(refusal([&] { stream.predict(steps_between(ids, 3, 7)); }),
               Says("has taken 3 steps, and 4 more") && Says(capacity == 5 ? "'capacity'" : "layer 'places'"));
    CHECK(mismatch(stream.predict(steps_between(ids, 3, 5))[0], steps_between(whole, 3, 5), 1e-5) == "");
  }
  CHECK(stream_of(tokens_model(decoder), {}).capacity() == 8192);
  CHECK(!stream_of(tokens_model("GRU: {units: 2}"), {}).capacity());
  CHECK_THAT(refusal([&] { stream_of(with_table, {.capacity = 0}); }), Says("'capacity' must be from 1"));
  CHECK_THAT(refusal([&] { Predictor(with_table, {.capacity = 5}); }), Says("needs 'stateful'"));

  // The lookup fails after the recurrence and the attention have run.
  const Tensor table = seeded({3, causal_features}, 1), input = Input({.shape = {unknown, causal_features}});
  const Tensor attended = self_attention("MultiHeadAttention: {num_heads: 1, key_dim: 2, sliding_window: 3}")(
      layer_in("GRU: {units: 4, return_sequences: true}")(input));
  const Tensor rows = lambda_layer("rows", [&](const Tensor& x) {
    return ops::gather(table, ops::cast(ops::abs(ops::sum(x, {.axis = -1})) / 4, DType::int32));
  })(layer_in("Add")({input, attended}));
  const Network failing({input}, {attended, rows});
  const Tensor x = seeded({causal_rows, 9, causal_features}, 2);
  const Predictor stream = stream_of(failing, {.capacity = 4});
  stream.predict(steps_between(x, 0, 4));
  CHECK_THAT(refusal([&] { stream.predict(ops::full({causal_rows, 3, causal_features}, 50)); }), Says("out of range"));
  CHECK(mismatch(stream.predict(steps_between(x, 4, 9))[0], steps_between(failing({x})[0], 4, 9), 1e-5) == "");
}

TEST_CASE("a stream takes memory for the steps so far, and not for its capacity", "[streaming]") {
  const auto resident_bytes = [] {
    int64_t pages = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> pages >> resident;
    return resident * sysconf(_SC_PAGESIZE);
  };
  const Network model = network_of_blocks({self_attention("MultiHeadAttention: {num_heads: 8, key_dim: 32}")}, unknown);
  const Tensor x = seeded({causal_rows, 3, causal_features}, 1);
  model(x);
  const int64_t before = resident_bytes();
  // Each stream's caches have 512 MiB.
  const Predictor stream = stream_of(model, {.capacity = 1 << 17}), other = stream.new_stream();
  for (const Predictor& each : {stream, other}) {
    each.predict(x);
    each.reset_state();
    each.predict(x);
  }
  CHECK(resident_bytes() - before < 48 << 20);
}

TEST_CASE("a stream of tokens gives the scores of a long prompt's last token", "[streaming]") {
  const Network model = Network::from_config(parse_yaml(R"(
input: {shape: [null]}
layers:
  - Embedding: {input_dim: 7, output_dim: 8}
  - TransformerDecoder: {intermediate_dim: 4, num_heads: 2, rotary: true}
  - Dense: {units: 7}
)"));
  const Tensor ids = ops::floor(seeded({1, 301}, 1, 0, 7)), whole = model(ids);
  const std::vector<int32_t> tokens = ids.to_vector<int32_t>();
  detail::TokenStream stream = detail::TokenStream(model, 301).new_stream();
  const auto scores_after = [&](size_t first, size_t count) {
    const std::span<float> scores = stream.feed(std::span(tokens).subspan(first, count));
    return tensor(std::vector(scores.begin(), scores.end()), {1, 1, 7});
  };
  CHECK(mismatch(scores_after(0, 299), steps_between(whole, 298, 299), 1e-4) == "");
  CHECK_THAT(refusal([&] { scores_after(0, 3); }), Says("at most 301 tokens, got 302"));
  CHECK(mismatch(scores_after(299, 1), steps_between(whole, 299, 300), 1e-4) == "");
  stream.reset();
  CHECK(mismatch(scores_after(0, 5), steps_between(whole, 4, 5), 1e-4) == "");
}

}  // namespace
}  // namespace lamina::test
