#include <lamina/graph/device.h>
#include <lamina/graph/internal/functions.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/serving.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>
#include <lamina/training/predictor.h>

#include "../support/allocations.h"
#include "../support/catch.h"
#include "../support/heap.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "../support/threads.h"

namespace lamina::test {
namespace {

using Floats = std::vector<float>;

/// With weights and statistics that all matter.
Network network_of(const std::string& yaml) {
  Network network = Network::from_config(parse_yaml(yaml));
  uint64_t seed = 0;
  for (const Variable& weight : network.weights())
    weight.assign(seeded(weight.shape(), ++seed, weight.trainable() ? -0.5 : 0.2, 0.6));
  return network;
}

Network convnet() {
  return network_of(R"(
input: {shape: [null, 6, 2]}
layers:
  - Conv2D: {filters: 4, kernel_size: 3, padding: same}
  - BatchNormalization
  - ReLU
  - Conv2D: {filters: 4, kernel_size: 3, padding: same, groups: 4, use_bias: false}
  - BatchNormalization: {scale: false}
  - Dense: {units: 5}
  - BatchNormalization
  - Dropout: {rate: 0.5}
  - GlobalAveragePooling2D
  - Dense: {units: 3, activation: softmax}
)");
}

Tensor predicted(const Predictor& predictor, const Tensor& x) {
  const Shape shape = predictor.outputs_for({x.shape()}).at(0).shape;
  Floats y(int64_t{shape.elements()});
  predictor.run({x.values<float>(), x.shape()}, y);
  return tensor(y, shape);
}

std::vector<std::string> frozen_ops(const Network& network) {
  detail::Trace trace;
  const detail::FrozenGraph frozen(trace.finish({network(trace.add_input(network.inputs()[0].spec()))}));
  std::vector<std::string> names;
  for (const detail::Node& node : frozen.graph().nodes) names.emplace_back(node.op->name());
  return names;
}

TEST_CASE("a predictor gives the model's outputs, from the model, its file or its bytes", "[predictor]") {
  const Network network = convnet();
  const Scratch folder;
  Model(network.inputs(), network.outputs()).save(folder / "model.keras");
  const std::string bytes = folder.read("model.keras");
  const std::vector<Predictor> predictors = {Predictor(network), Predictor(folder / "model.keras"),
                                             Predictor::from_bytes(std::as_bytes(std::span(bytes)))};
  const Tensors inputs = {seeded({1, 4, 6, 2}, 1), seeded({5, 7, 6, 2}, 2)};
  const Tensors expected = {network(inputs[0]), network(inputs[1])};
  network.weights()[0].assign(0);
  for (const Predictor& predictor : predictors) {
    CHECK(predictor.inputs() == Specs{{{unknown, unknown, 6, 2}}});
    CHECK(predictor.outputs() == Specs{{{unknown, 3}}});
    CHECK(mismatch({predicted(predictor, inputs[0]), predicted(predictor, inputs[1])}, expected, 1e-6) == "");
  }
  CHECK_THAT(refusal([&] { Predictor::from_bytes(std::as_bytes(std::span(bytes).first(bytes.size() / 2))); }),
             Says("damaged"));
}

TEST_CASE("batch normalization is folded into the product before it, unless that has another reader", "[predictor]") {
  const std::vector<std::string> folded = frozen_ops(convnet());
  CHECK(std::count(folded.begin(), folded.end(), "multiply") == 0);
  CHECK(std::count(folded.begin(), folded.end(), "add") == 4);

  const Network forked = network_of(R"(
input: {shape: [3]}
layers: [Dense: {units: 3, name: a}, BatchNormalization: {name: b}, Add: {inputs: [a, b]}]
)");
  const std::vector<std::string> kept = frozen_ops(forked);
  CHECK(std::count(kept.begin(), kept.end(), "multiply") == 1);
  CHECK(mismatch(predicted(Predictor(forked), seeded({2, 3}, 1)), forked(seeded({2, 3}, 1)), 1e-6) == "");
}

TEST_CASE("a predictor allocates nothing after its first call at a shape", "[predictor]") {
  const Predictor predictor(GENERATE(false, true) ? convnet() : network_of(R"(
input: {shape: [null, 6, 2]}
layers: [TimeDistributed: {layer: Flatten}, GRU: {units: 4, return_sequences: true}, SimpleRNN: {units: 3}]
)"));
  const Shape small = {1, 4, 6, 2}, large = {64, 20, 6, 2};
  const Floats x(int64_t{large.elements()});
  Floats y(192);
  const auto run_both = [&] {
    predictor.run({std::span(x).first(48), small}, y);
    predictor.run({x, large}, y);
  };
  const size_t at_start = allocation_count();
  run_both();
  const size_t after_first = allocation_count();
  for (int round = 0; round < 5; ++round) run_both();
  const size_t at_end = allocation_count();
  CHECK(after_first > at_start);
  CHECK(at_end == after_first);
}

TEST_CASE("threads and shapes share one copy of the weights", "[predictor][threads]") {
  // ThreadSanitizer cannot see where the system's oneTBB joins its tasks, and the cpu would use them at this size.
  const DeviceScope set_up_on("reference");
  const Network network = network_of("{input: {shape: [2000]}, layers: [Dense: {units: 500}, BatchNormalization]}");
  const size_t weight_bytes = network.weights()[0].spec().bytes();
  const Tensor x = seeded({1, 2000}, 1);
  const Tensor expected = network(x);
  const size_t before = heap_bytes_in_use();
  const Predictor predictor(network);
  std::array<Floats, 4> outputs;
  on_threads(4, [&](int thread) {
    const DeviceScope device("reference");
    outputs.at(thread).resize(500);
    predictor.outputs_for({{thread + 2, 2000}});
    predictor.new_stream().run(x.values<float>(), outputs.at(thread));
  });
  CHECK(heap_bytes_in_use() < before + weight_bytes * 3 / 2);
  for (const Floats& output : outputs) CHECK(mismatch(tensor(output, {1, 500}), expected, 1e-4) == "");
}

TEST_CASE("a recurrent model streams step by step, with state that each stream has for itself", "[predictor]") {
  const Network network = network_of(R"(
input: {shape: [5, 2]}
layers: [LSTM: {units: 4, return_sequences: true}, GRU: {units: 3, return_sequences: true}]
)");
  const Tensor x = seeded({1, 5, 2}, 1), whole = network(x);
  const auto at = [](const Tensor& steps, int time) {
    return ops::slice(steps, {.axis = 1, .start = time, .stop = time + 1});
  };
  const Predictor stream(network, {.input_shapes = {{1, 1, 2}}, .stateful = true});
  for (int round = 0; round < 2; ++round) {
    for (int time = 0; time < 5; ++time) {
      CHECK(mismatch(predicted(stream, at(x, time)), at(whole, time), 1e-6) == "");
      CHECK(mismatch(predicted(stream.new_stream(), at(x, 0)), at(whole, 0), 1e-6) == "");
    }
    stream.reset_state();
  }
  CHECK_THAT(refusal([&] {
               Predictor(network, {.input_shapes = {{1, 1, 3}}});
             }),
             Says("'kernel' would have shape (3, 16), not (2, 16)"));
  const Network both_ways = network_of("{input: {shape: [5, 2]}, layers: [Bidirectional: {layer: {GRU: {units: 3}}}]}");
  CHECK_THAT(refusal([&] {
               Predictor(both_ways, {.input_shapes = {{1, 1, 2}}, .stateful = true});
             }),
             Says("cannot be streamed"));
}

TEST_CASE("a predictor takes several buffers, and refuses those that do not fit", "[predictor]") {
  const Predictor sums(network_of(R"(
inputs: {a: {shape: [2]}, b: {shape: [2]}}
layers: [Add: {inputs: [a, b], name: sum}, Concatenate: {inputs: [sum, a], name: all}]
outputs: [sum, all]
)"));
  const Floats a = {1, 2}, b = {10, 20};
  Floats sum(2), all(5, -1);
  sums.run(std::vector<InputBuffer>{a, b}, std::vector<OutputBuffer>{sum, all});
  CHECK(sum == Floats{11, 22});
  CHECK(all == Floats{11, 22, 1, 2, -1});

  const auto refused = [&](const std::vector<InputBuffer>& inputs, const std::vector<OutputBuffer>& outputs) {
    return refusal([&] { sums.run(inputs, outputs); });
  };
  CHECK(refused({a}, {sum, all}) == "the model has 2 inputs, got 1.");
  CHECK(refused({a, b}, {sum}) == "the model has 2 outputs, got room for 1.");
  CHECK(refused({a, all}, {sum, all}) == "the input 'b' got 5 values, which do not fill the shape (None, 2).");
  CHECK(refused({a, {b, Shape{2, 1}}}, {sum, all}) == "the input 'b' has shape (None, 2), got (2, 1).");
  CHECK(refused({a, std::vector<double>(2)}, {sum, all}) == "the input 'b' takes float32, got float64.");
  CHECK(refused({a, b}, {all, sum}) == "output 1 is float32 (1, 4), but its buffer holds 2 values of float32.");
  CHECK_THAT(refusal([&] { Predictor(convnet()).run(Floats(12), all); }), Says("give the buffer its shape"));
}

}  // namespace
}  // namespace lamina::test
