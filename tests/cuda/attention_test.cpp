// Attention and its gradient, through cuDNN and in tiles, against the reference backend.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/network_ops.h>
#include <lamina/graph/ops.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "backends/cuda/workspace.h"
#include "compiler/plan.h"
#include "ir/trace.h"
#include "program.h"

namespace lamina::cuda_test {
namespace {

using detail::Precision;

enum class Masking : uint8_t { none, right_padding, left_padding, queries, random, random_by_head };

struct AttentionCase {
  int64_t batch, queries, keys, heads, key_heads, depth, value_depth;
  Masking masking = Masking::none;
  bool is_causal = false;
  int64_t window = 0;
  bool zeroes_blind_queries = false;

  std::string text() const {
    return format_text(
        "batch {}, {} queries, {} keys, {} on {} heads of {} and {}, masking {}, causal {}, window {}, zeroes {}",
        batch, queries, keys, heads, key_heads, depth, value_depth, static_cast<int>(masking), is_causal, window,
        zeroes_blind_queries);
  }

  /// The query, the key, the value and the output's gradient.
  Specs specs() const {
    return {{{batch, queries, heads, depth}, DType::float32},
            {{batch, keys, key_heads, depth}, DType::float32},
            {{batch, keys, key_heads, value_depth}, DType::float32},
            {{batch, queries, heads, value_depth}, DType::float32}};
  }

  /// Each kind leaves some queries without any key.
  Tensors masks(cpu_test::Dice& dice) const {
    const auto padding = [&](int64_t length) {
      const Tensor kept = ops::reshape(ops::arange(batch) * length / std::max<int64_t>(batch - 1, 1), {batch, 1, 1, 1});
      const Tensor positions = ops::arange(length);
      return (masking == Masking::left_padding ? length - 1 - positions : positions) < length - kept * 1.01;
    };
    const auto of_queries = [&] { return ops::moveaxis(padding(queries), 3, 2); };
    switch (masking) {
      case Masking::none: return {};
      case Masking::right_padding: return {of_queries(), padding(keys)};
      case Masking::left_padding: return {padding(keys)};
      case Masking::queries: return {of_queries()};
      case Masking::random: return {dice.floats({batch, 1, queries, keys}) > dice.floats({queries, 1}, -1, 1.3)};
      default: return {dice.floats({1, heads, queries, keys}) > dice.floats({queries, 1}, -1, 1.3)};
    }
  }

  Tensors inputs() const {
    const DeviceScope device("cpu");
    cpu_test::Dice dice(21);
    Tensors all;
    for (const Spec& spec : specs()) all.push_back(dice.floats(spec.shape, -2, 2));
    for (const Tensor& mask : masks(dice)) all.push_back(mask);
    return all;
  }

  /// Gives the output, and the gradients of the query, the key and the value.
  TensorFunction body(Precision precision) const {
    return [*this, precision](const Tensors& in) {
      const detail::PrecisionScope scope(precision);
      const Tensors operands(in.begin(), in.begin() + 3);
      const GradientTape tape;
      const Tensor output = ops::dot_product_attention(
          in[0], in[1], in[2], {{in.begin() + 4, in.end()}, {}, is_causal, window, zeroes_blind_queries});
      Tensors results = tape.gradients(ops::sum(output * in[3]), operands);
      results.insert(results.begin(), output);
      return results;
    };
  }
};
using AttentionCases = std::vector<AttentionCase>;

std::map<std::string, int> op_counts(const TensorFunction& body, const Specs& specs) {
  std::map<std::string, int> found;
  for (const detail::Node& node : lowered_for_gpu(body, specs).nodes) {
    ++found[std::string(node.op->name())];
    found["half_matmul"] += node.op->name() == "cublas_matmul" && size_of(node.inputs[0].dtype()) == 2 ? 1 : 0;
  }
  return found;
}

/// A result in 16 bits may be off by a unit in the last place of its largest value for each of three roundings: of the
/// weights or their gradient, of the output that the gradient reads, and its own. Sums in float32 get more units.
void check_results(const Tensors& found, const Tensors& expected, Precision precision) {
  const double unit = precision == Precision::full ? 0x1p-18 : (precision == Precision::float16 ? 0x1p-10 : 0x1p-7);
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(found.at(i).spec() == expected[i].spec());
    const std::span<const float> values = found[i].values<float>(), wanted = expected[i].values<float>();
    double largest = 0;
    for (const float value : wanted) largest = std::max<double>(largest, std::abs(value));
    int64_t wrong = 0, not_finite = 0;
    std::string first;
    for (size_t at = 0; at < wanted.size(); ++at) {
      not_finite += std::isfinite(values[at]) ? 0 : 1;
      if (std::abs(values[at] - wanted[at]) <= 3 * unit * largest || wrong++ > 0) continue;
      first = format_text("at {} is {}, not {}", at, values[at], wanted[at]);
    }
    INFO(
        format_text("the {} of {} in precision {}, up to {}, has {} values that are not finite; the first wrong one {}",
                    std::array{"output", "query's gradient", "key's gradient", "value's gradient"}.at(i),
                    expected[i].shape(), static_cast<int>(precision), largest, not_finite, first));
    CHECK(wrong == 0);
  }
}

/// Puts the workspace limit back at its end.
struct AttentionOnGpu : OnGpu {
  int64_t usual_limit = cuda::workspace_limit();
  ~AttentionOnGpu() { cuda::workspace_limit() = usual_limit; }

  /// Checks the results, and that the first run, the captured one and its replay give the same bits. Gives the counts
  /// of the lowered ops.
  static std::map<std::string, int> check(const AttentionCase& call, Precision precision,
                                          const std::string& oracle = "reference") {
    const Tensors inputs = call.inputs();
    const auto compiled = function(call.body(precision));
    const Tensors found = on_host(compiled(inputs));
    for (size_t run = 0; run < share(4, 1, 1); ++run) CHECK(cpu_test::same_bits(on_host(compiled(inputs)), found));
    const Tensors expected = [&] {
      const DeviceScope device(oracle);
      return call.body(precision)(inputs);
    }();
    check_results(found, expected, precision);
    return op_counts(call.body(precision), specs_of(inputs));
  }

  /// The two precisions take turns.
  static void check_fused(const AttentionCases& calls, const std::string& oracle = "reference") {
    for (size_t i = 0; i < calls.size(); ++i) {
      INFO(calls[i].text());
      std::map<std::string, int> ops = check(calls[i], i % 2 == 0 ? Precision::bfloat16 : Precision::float16, oracle);
      CHECK(ops["cudnn_attention"] == 1);
      CHECK(ops["cudnn_attention_grad"] == 1);
      CHECK(ops["matmul"] + ops["cublas_matmul"] == 0);
    }
  }
};

/// On a GPU, a length of several of its kernels' blocks, but no multiple of them.
int64_t some(int64_t length) { return has_real_gpu() ? 21 * length : length; }

TEST_CASE_METHOD(AttentionOnGpu, "cuDNN's attention agrees with the reference backend without masks", "[cuda]") {
  check_fused({{2, some(13), some(13), 2, 2, 64, 64}, {3, 5, some(9), 6, 2, 8, 24}});
}

TEST_CASE_METHOD(AttentionOnGpu, "cuDNN's attention agrees with the reference backend in causal and sliding bands",
                 "[cuda]") {
  check_fused({{2, some(13), some(7), 2, 1, 16, 16, Masking::none, true},
               {1, some(13), some(13), 2, 2, 16, 16, Masking::none, true, 4},
               {1, some(9), some(13), 2, 2, 16, 16, Masking::none, false, 3}});
}

TEST_CASE_METHOD(AttentionOnGpu, "cuDNN's attention agrees with the reference backend with padding", "[cuda]") {
  check_fused({{4, some(13), some(13), 4, 2, 16, 8, Masking::right_padding},
               {4, some(16), some(16), 2, 2, 64, 64, Masking::left_padding, true},
               {3, some(7), some(9), 2, 2, 8, 8, Masking::queries, false, 0, true}});
}

TEST_CASE_METHOD(AttentionOnGpu, "cuDNN's attention agrees with the reference backend with any mask", "[cuda]") {
  check_fused({{2, some(13), some(11), 2, 2, 16, 16, Masking::random, false, 0, true},
               {2, some(11), some(16), 4, 2, 8, 8, Masking::random_by_head, true, 5}});
}

TEST_CASE_METHOD(AttentionOnGpu, "cuDNN's attention takes the batch or the heads in runs that fit the workspace",
                 "[cuda]") {
  // The gradient of one head's scores takes 32 KiB, so four heads fit.
  cuda::workspace_limit() = 256 << 10;
  check_fused({{5, 12, 8, 2, 2, 8, 8, Masking::right_padding}, {2, 7, 9, 10, 5, 8, 8, Masking::random_by_head}});
}

TEST_CASE_METHOD(AttentionOnGpu, "cuDNN's attention repeats its bits at the sizes of real models", "[cuda]") {
  const auto length = static_cast<int64_t>(share(2048, 8, 4));
  check_fused({{2, length, length, 16, 16, 64, 64}, {2, length / 2, length / 2, 8, 2, 128, 128, Masking::none, true}},
              "cpu");
}

TEST_CASE_METHOD(AttentionOnGpu, "attention in tiles of queries agrees with the reference backend", "[cuda]") {
  cuda::settings().cudnn = false;
  cuda::workspace_limit() = 0;
  const AttentionCases calls = {{2, 137, 5, 2, 1, 3, 2, Masking::right_padding},
                                {1, 256, 6, 2, 2, 2, 2, Masking::random, true, 200, true}};
  for (size_t i = 0; i < calls.size(); ++i) {
    INFO(calls[i].text());
    CHECK(check(calls[i], i == 0 ? Precision::full : Precision::float16)["scan"] == 2);
  }
}

TEST_CASE_METHOD(AttentionOnGpu, "short attention without cuDNN is one tile, and multiplies its weights in 16 bits",
                 "[cuda]") {
  cuda::settings().cudnn = false;
  std::map<std::string, int> ops = check({2, 9, 7, 4, 2, 5, 3, Masking::left_padding, true}, Precision::bfloat16);
  CHECK(ops["scan"] == 0);
  CHECK(ops["half_matmul"] == 4);
}

TEST_CASE_METHOD(AttentionOnGpu, "attention's memory grows with the length, and its graph does not", "[cuda]") {
  const Precision precision = GENERATE(Precision::full, Precision::bfloat16);
  cuda::workspace_limit() = 64 << 20;
  cuda::settings().overlap = false;
  const auto plan_at = [&](int64_t length) {
    const AttentionCase call = {4, length, length, 8, 8, 64, 64, Masking::none, true};
    return detail::make_plan(lowered_for_gpu(call.body(precision), call.specs()), {}, "cuda");
  };
  const detail::Plan shorter = plan_at(2048), longer = plan_at(4096);
  CHECK(longer.arena_bytes <= 2 * shorter.arena_bytes);
  CHECK(longer.steps.size() == shorter.steps.size());
}

TEST_CASE_METHOD(AttentionOnGpu, "attention that cuDNN declines gives the same results in tiles", "[cuda]") {
  // cuDNN takes neither this depth, nor a window with more queries than keys.
  const AttentionCase call =
      GENERATE(AttentionCase{2, 9, 7, 2, 2, 20, 20}, AttentionCase{2, 9, 4, 2, 2, 8, 8, Masking::none, false, 3});
  CHECK(check(call, Precision::float16)["cudnn_attention"] == 0);
}

TEST_CASE_METHOD(AttentionOnGpu, "a forward pass through cuDNN goes with a gradient in tiles if one head is too large",
                 "[cuda]") {
  cuda::workspace_limit() = 8 << 10;
  std::map<std::string, int> ops = check({1, 130, 6, 2, 2, 8, 8}, Precision::bfloat16);
  CHECK(ops["cudnn_attention"] == 1);
  CHECK(ops["cudnn_attention_grad"] == 0);
  CHECK(ops["scan"] == 1);
}

TEST_CASE_METHOD(AttentionOnGpu, "attention whose result is not rounded stays in float32", "[cuda]") {
  const auto body = [](const Tensors& in) {
    const Tensor x = detail::rounded(in[0], Precision::bfloat16);
    return Tensors{ops::dot_product_attention(x, x, x)};
  };
  const Tensors inputs = {test::seeded({2, 9, 2, 8}, 1)};
  check_results(run_compiled(body, inputs), run_reference(body, inputs), Precision::full);
}

TEST_CASE_METHOD(OnGpu, "the workspace limit is a 32nd of the GPU's memory", "[cuda]") {
  if (lacks_double()) return;
  CHECK(std::cmp_equal(32 * cuda::workspace_limit(), double_options().memory_bytes));
}

TEST_CASE_METHOD(OnGpu, "cuDNN plans common convolutions in all three directions", "[cuda]") {
  const Precision precision = GENERATE(Precision::full, Precision::float16, Precision::bfloat16);
  cuda::settings().tf32 = GENERATE(false, true);
  for (const auto& [size, channels, filters, stride] : {std::array{7, 3, 64, 2}, {1, 64, 256, 2}, {3, 128, 128, 2}}) {
    const auto body = [&, step = stride](const Tensors& in) {
      const detail::PrecisionScope scope(precision);
      const GradientTape tape;
      const Tensor y = ops::conv(in[0], in[1], {.strides = step, .padding = ops::Padding::same});
      return tape.gradients(ops::sum(y * y), in);
    };
    CAPTURE(size, channels, filters, stride, precision, cuda::settings().tf32);
    std::map<std::string, int> ops =
        op_counts(body, {{{32, 56, 56, channels}, DType::float32}, {{size, size, channels, filters}, DType::float32}});
    for (const char* op : {"cudnn_conv", "cudnn_conv_input_grad", "cudnn_conv_kernel_grad"}) CHECK(ops[op] == 1);
  }
}

TEST_CASE_METHOD(Program, "training says once what cuDNN declines, and nothing where it plans", "[cuda]") {
  if (lacks_double()) return;
  folder.write("train.yaml", R"(
model:
  dtype: mixed_bfloat16
  input: {shape: [2]}
  layers:
    - Reshape: {target_shape: [2, 1]}
    - Conv1D: {filters: 8, kernel_size: 2, padding: same, name: x}
    - MultiHeadAttention: {num_heads: 1, key_dim: 8, inputs: [x, x], name: y}
    - MultiHeadAttention: {num_heads: 1, key_dim: 8, inputs: [y, y]}
    - Flatten
    - Dense: {units: 1}
compile: {optimizer: sgd, loss: mse}
data: {train: {csv: data.csv, target: y}}
fit: {batch_size: 4}
)");
  const Outcome planned = train("cuda", {"LAMINA_DOUBLE_LOG=1"});
  CHECK(planned.status == 0);
  CHECK_THAT(planned.err, Says("cuDNN attention") && Says("cuDNN convolution") && !Says("has no plan"));
  const Outcome declined = train("cuda", {"LAMINA_DOUBLE_FAULT=no_plan"});
  CHECK(declined.status == 0);
  for (const char* work : {"for the convolution of (4, 2, 1) with the kernel (2, 1, 8) in bfloat16",
                           "for attention of the query (4, 2, 1, 8)"}) {
    CHECK_THAT(declined.err, Says(work) && Says("CUDNN_STATUS_NOT_SUPPORTED"));
    CHECK(declined.err.find(work) == declined.err.rfind(work));
  }
}

}  // namespace
}  // namespace lamina::cuda_test
