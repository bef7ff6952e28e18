#include <lamina/graph/conv_ops.h>
#include <lamina/graph/function.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>
#include <lamina/training/predictor.h>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/probe_ops.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

constexpr int64_t stream_rows = 2, stream_steps = 6;

Network streamed_network(const std::string& layers, const std::string& inputs = "input: {shape: [6, 2]}") {
  Network network = Network::from_config(parse_yaml("{" + inputs + ", layers: [" + layers + "]}"));
  uint64_t seed = 0;
  for (const Variable& weight : network.weights())
    weight.assign(seeded(weight.shape(), ++seed, weight.trainable() ? -0.5 : 0.2, 0.6));
  return network;
}

Network with_own_layer(const std::function<Tensor(const Tensor&)>& action) {
  const Tensor x = Input({.shape = {unknown, 2}});
  return {x, lambda_layer("mine", action)(x)};
}

/// Some of its steps are zeros, also where a chunk begins.
Tensor stream_input() {
  return seeded({stream_rows, stream_steps, 2}, 1) *
         ops::expand_dims(tensor({{1, 1, 0, 0, 1, 1}, {0, 1, 1, 0, 1, 0}}), -1);
}

/// `others` are the same at each call. An output without a time axis is that of the last call.
void check_stream(const Network& model, const Tensor& x = stream_input(), const Tensors& others = {}) {
  const auto with_others = [&](const Tensor& steps) {
    Tensors all = others;
    all.insert(all.begin(), steps);
    return all;
  };
  const Tensor whole = model(with_others(x));
  for (const int64_t chunk : {1, 3}) {
    CAPTURE(chunk);
    std::vector<Shape> shapes;
    for (const Tensor& input : with_others(x)) shapes.push_back(input.shape());
    shapes[0][1] = chunk;
    const Predictor stream(model, {.input_shapes = shapes, .stateful = true});
    for (int round = 0; round < 2; ++round) {
      Tensors parts;
      for (int64_t time = 0; time < stream_steps; time += chunk)
        parts.push_back(
            stream.predict(with_others(ops::slice(x, {.axis = 1, .start = time, .stop = time + chunk})))[0]);
      CHECK(mismatch(whole.rank() > 2 ? ops::concatenate(parts, 1) : parts.back(), whole, 1e-5) == "");
      stream.reset_state();
    }
  }
}

void check_refused(const Network& model, const std::string& layer) {
  for (const int64_t chunk : {1, 3}) {
    CHECK_THROWS_WITH(Predictor(model, {.input_shapes = {{stream_rows, chunk, 2}}, .stateful = true}),
                      Says("cannot be streamed") && Says("'" + layer + "'"));
  }
}

TEST_CASE("a stream gives the numbers of the whole sequence", "[streaming]") {
  for (const char* layers : {
           "Conv1D: {filters: 3, kernel_size: 3, padding: causal, dilation_rate: 2}, BatchNormalization, "
           "SimpleRNN: {units: 2, return_sequences: true}",
           "Conv1D: {filters: 2, kernel_size: 2, padding: causal, name: c}, Add: {inputs: [input, c]}, "
           "Conv1D: {filters: 2, kernel_size: 1}, LayerNormalization, Dense: {units: 3, activation: softmax}",
           "Masking, LSTM: {units: 3, return_sequences: true}, GRU: {units: 2}, Dense: {units: 1}",
           "Masking, RNN: {cell: {StackedRNNCells: {cells: [GRUCell: {units: 2}, LSTMCell: {units: 2}]}}, "
           "return_sequences: true}, Concatenate: {inputs: [masking, rnn]}",
           "GRU: {units: 2, return_sequences: true}, ops.GetItem: {key: [{}, -1]}",
           // These recurrent layers do not run along the stream, and so start anew at each call.
           "GRU: {units: 2}, RepeatVector: {n: 3}, LSTM: {units: 2}",
           "Reshape: {target_shape: [-1, 2, 1]}, TimeDistributed: {layer: {Bidirectional: {layer: {LSTM: {units: "
           "2}}}}}",
           "Reshape: {target_shape: [-1, 2, 1]}, TimeDistributed: {layer: {SimpleRNN: {units: 2}}}",
           "Reshape: {target_shape: [-1, 2, 1]}, ConvLSTM1D: {filters: 2, kernel_size: 2, padding: same}, Flatten",
           "Embedding: {input_dim: 6, output_dim: 2, inputs: [{value: [[0, 1, 2, 3, 4, 5]], dtype: int32}]}, "
           "Add: {inputs: [input, embedding]}",
           "Reshape: {target_shape: [6, 1, 2]}, Dense: {units: 1}",
           "UpSampling1D, Sequential: {layers: [GRU: {units: 2, return_sequences: true}]}",
       }) {
    CAPTURE(layers);
    check_stream(streamed_network(layers));
  }
}

TEST_CASE("what attention gives at masked steps must not reach the others", "[streaming]") {
  const std::string attention =
      "Masking, MultiHeadAttention: {num_heads: 1, key_dim: 2, inputs: [masking, masking], call: {use_causal_mask: "
      "true}";
  const std::string conv = "Conv1D: {filters: 2, kernel_size: 2, padding: causal, name: it}";
  for (const std::string& layers : std::vector<std::string>{
           conv, "Dense: {units: 2}, ops.Cumsum: {axis: 1, name: it}", "ops.Tanh, GRU: {units: 2, name: it}",
           "ops.Tanh: {name: bare}, MultiHeadAttention: {num_heads: 1, key_dim: 2, inputs: [bare, bare], name: it, "
           "call: {use_causal_mask: true}}"}) {
    CAPTURE(layers);
    check_refused(streamed_network(format_text("{}}}, {}", attention, layers)), "it");
  }
  check_stream(streamed_network(attention + "}, GRU: {units: 2, return_sequences: true}, " + conv));
  check_stream(streamed_network(attention + ", dropout: 0.1}, " + conv));
}

TEST_CASE("a stream takes ids, and its initial state at the first call alone", "[streaming]") {
  const Network decoder = streamed_network(
      "Embedding: {input_dim: 4, output_dim: 2, mask_zero: true, inputs: [ids]}, "
      "GRU: {units: 3, return_sequences: true, call: {initial_state: [state]}}",
      "inputs: {ids: {shape: [null], dtype: int32}, state: {shape: [3]}}");
  check_stream(decoder, tensor({{1, 2, 3, 0, 1, 0}, {0, 3, 0, 2, 2, 1}}, DType::int32), {seeded({stream_rows, 3}, 2)});
}

TEST_CASE("a layer that cannot be streamed is refused by name", "[streaming]") {
  for (const char* layer : {
           "Conv1D: {filters: 2, kernel_size: 3, padding: same, name: it}",
           "Conv1D: {filters: 2, kernel_size: 2, padding: causal, strides: 2, name: it}",
           "MultiHeadAttention: {num_heads: 1, key_dim: 2, inputs: [input, input], name: it}",
           "Attention: {inputs: [input, input], name: it}",
           "GlobalAveragePooling1D: {name: it}",
           "MaxPooling1D: {name: it}",
           "Cropping1D: {name: it}",
           "ZeroPadding1D: {name: it}",
           "Softmax: {axis: 1, name: it}",
           "GroupNormalization: {groups: 1, name: it}",
           "Flatten, Dense: {units: 1, name: it}",
           "Permute: {dims: [2, 1]}, Dense: {units: 1, name: it}",
           "SimpleRNN: {units: 1, go_backwards: true, name: it}",
           "GRU: {units: 2}, Add: {inputs: [input, gru], name: it}",
           "ops.GetItem: {key: [{}, 0], name: it}",
       }) {
    CAPTURE(layer);
    check_refused(streamed_network(layer), "it");
  }
}

TEST_CASE("a user's layer is streamed or refused by what it computes", "[streaming]") {
  const Tensor kernel = seeded({3, 2, 2}, 3);
  check_stream(with_own_layer([&](const Tensor& x) { return ops::tanh(ops::causal_conv(x, kernel)) * x; }));
  check_stream(with_own_layer(function([&](const Tensor& x) { return ops::causal_conv(x, kernel); })));
  check_stream(with_own_layer([](const Tensor& x) { return x - ops::mean(x, {.axis = -1, .keepdims = true}); }));

  check_refused(with_own_layer([](const Tensor& x) { return x - ops::mean(x, {.axis = 1, .keepdims = true}); }),
                "mine");
  check_refused(with_own_layer([](const Tensor& x) { return x / ops::size(x, 1, x.dtype()); }), "mine");
  check_refused(with_own_layer([](const Tensor& x) { return noted<PureNote>(x); }), "mine");
}

}  // namespace
}  // namespace lamina::test
