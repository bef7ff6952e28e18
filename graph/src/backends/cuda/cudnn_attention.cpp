// Plans and runs cuDNN's fused attention, on the operands as they lie in memory.

#include <algorithm>
#include <numeric>

#include "backends/cuda/attention.h"
#include "backends/cuda/attention_graph.h"
#include "backends/cuda/declined.h"
#include "backends/cuda/device.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "backends/cuda/workspace.h"
#include "base/recent_list.h"

namespace lamina::cuda {
namespace {

// Up to 9.15.0, NVIDIA's frontend works around a fault of the backward pass where the keys are no multiple of 128.
constexpr size_t least_attention_version = 91501;
// Runs of this size fill the largest GPU, so more would only take memory.
constexpr int64_t most_run_bytes = int64_t{1} << 30;
// A kernel may lay the batch along an axis of its grid, which is no longer than this.
constexpr int64_t most_run_items = 65535;

/// The part of the batch and of the keys' heads that one call of cuDNN takes.
struct Run {
  int64_t items, heads;
};

/// The length of the fewest equal runs that cover `count`, if none may be longer than `most`.
int64_t even_run(int64_t count, int64_t most) { return divide_up(count, divide_up(count, std::max<int64_t>(most, 1))); }

Run run_of(const FusedAttention& attention, bool is_backward) {
  const int64_t batch = attention.query[0], heads = attention.key[2], group = attention.query[2] / attention.key[2];
  if (!is_backward) return {even_run(batch, most_run_items), heads};
  // The workspace holds the gradient of all of a run's scores, in 16 bits and in blocks of 128.
  const int64_t bytes_of_head = 2 * group * round_up(attention.query[1], 128) * round_up(attention.key[1], 128);
  // Half of the limit is left for the rest of the workspace.
  const int64_t fitting = std::min(workspace_limit() / 2, most_run_bytes) / bytes_of_head;
  return fitting >= heads ? Run{even_run(batch, fitting / heads), heads} : Run{1, even_run(heads, fitting)};
}

/// The arrays of a kernel, and where each run finds its part of them. An array's id is its place in this list.
class RunLayout {
 public:
  RunLayout(const FusedAttention& attention, Run run) : whole_{attention.key[0], attention.key[2]}, run_(run) {}

  /// Adds an array of (batch, positions, heads, depth).
  CudnnTensor add_by_position(const Shape& shape, DType dtype) {
    Ints lengths = lengths_of(shape), strides = strides_of(shape);
    for (Ints* list : {&lengths, &strides}) std::swap((*list)[1], (*list)[2]);
    return add(lengths, strides, dtype);
  }
  /// Adds an array of (batch, heads, queries, any), whose first two axes may broadcast.
  CudnnTensor add_by_head(const Shape& shape, DType dtype) { return add(lengths_of(shape), strides_of(shape), dtype); }

  /// Calls `action` with each run's addresses. A last run that would be short starts earlier instead, and writes some
  /// results again, so that all runs share one plan.
  template <class Action>
  void for_each_run(const std::vector<void*>& arrays, const Action& action) const {
    for (int64_t item = 0; item < whole_.items; item += run_.items) {
      for (int64_t head = 0; head < whole_.heads; head += run_.heads) {
        std::vector<void*> addresses = arrays;
        for (size_t i = 0; i < steps_.size(); ++i) {
          addresses[i] = static_cast<std::byte*>(arrays[i]) +
                         std::min(item, whole_.items - run_.items) * steps_[i].items +
                         std::min(head, whole_.heads - run_.heads) * steps_[i].heads;
        }
        action(addresses);
      }
    }
  }

  Ints uids() const {
    Ints all(steps_.size());
    std::iota(all.begin(), all.end(), 1);
    return all;
  }

  /// Adds memory that each run uses anew.
  CudnnTensor add_scratch(CudnnTensor like) {
    steps_.push_back({0, 0});
    like.uid = std::ssize(steps_);
    like.alignment = 16;
    return like;
  }

 private:
  CudnnTensor add(Ints lengths, const Ints& strides, DType dtype) {
    const auto bytes = static_cast<int64_t>(size_of(dtype));
    Run& step = steps_.emplace_back(Run{0, 0});
    if (run_.items < whole_.items && lengths[0] > 1) {
      step.items = strides[0] * bytes;
      lengths[0] = run_.items;
    }
    if (run_.heads < whole_.heads && lengths[1] > 1) {
      const int64_t group = lengths[1] / whole_.heads;
      step.heads = group * strides[1] * bytes;
      lengths[1] = group * run_.heads;
    }
    return {std::ssize(steps_), cudnn_type(dtype), lengths, strides, alignment_of(step.items | step.heads)};
  }

  Run whole_, run_;
  /// For each array, the bytes from one item of the batch to the next, and from one of the keys' heads to the next.
  std::vector<Run> steps_;
};

/// Adds the arrays of the forward pass, in the order of its op's inputs and outputs.
AttentionGraph::Operands add_operands(RunLayout& layout, const FusedAttention& attention) {
  AttentionGraph::Operands operands{};
  operands.query = layout.add_by_position(attention.query, attention.dtype);
  operands.key = layout.add_by_position(attention.key, attention.dtype);
  operands.value = layout.add_by_position(attention.value, attention.dtype);
  if (attention.bias) {
    CudnnTensor& bias = operands.bias.emplace(layout.add_by_head(*attention.bias, attention.dtype));
    // The kernels take a row for each query, but it may be the same row.
    if (bias.lengths[2] == 1) bias.strides[2] = 0;
    bias.lengths[2] = attention.query[1];
  }
  operands.output = layout.add_by_position(attention.output(), attention.dtype);
  operands.statistics = layout.add_by_head(attention.statistics(), DType::float32);
  return operands;
}

/// Why cuDNN is not asked; empty if it is. Its own checks let some of these through.
std::string obstacle_to(const FusedAttention& attention, bool is_backward) {
  const int generation = Device::get().architecture() / 10;
  const int64_t depth = attention.query[3], value_depth = attention.value[3], most_depth = generation == 9 ? 256 : 128;
  if (api().cudnnGetVersion() < least_attention_version) return "it needs cuDNN 9.15.1";
  if (generation < 8) return "it needs compute capability 8.0";
  if (depth % 8 != 0 || value_depth % 8 != 0 || std::max(depth, value_depth) > most_depth)
    return format_text("the depth of a head must be a multiple of 8, up to {}", most_depth);
  if (attention.op.window > 0 && attention.query[1] > attention.key[1])
    return "a window needs at least as many keys as queries";
  // A fused kernel may take the largest score before they scale it.
  if (attention.op.scale <= 0) return "the scale must be positive";
  if (is_backward && generation != 8 && generation != 9 && generation != 12)
    return "its bits are not known to repeat on this GPU";
  return "";
}

std::string description_of(const FusedAttention& attention, bool is_backward) {
  return format_text("{}attention of the query {}, the key {} and the value {} in {}{}",
                     is_backward ? "the gradient of " : "", attention.query, attention.key, attention.value,
                     attention.dtype, attention.bias ? format_text(" with the mask {}", *attention.bias) : "");
}

detail::OpCall replaced_call(const FusedAttention& attention, bool is_backward) {
  Specs inputs = {
      {attention.query, DType::float32}, {attention.key, DType::float32}, {attention.value, DType::float32}};
  if (!is_backward) return {std::make_shared<OpOf<prim::DotProductAttention>>(attention.op), inputs};
  inputs.push_back({attention.output(), DType::float32});
  return {std::make_shared<OpOf<prim::DotProductAttentionGrad>>(prim::DotProductAttentionGrad{attention.op}), inputs};
}

OpPtr plan_attention(const FusedAttention& attention, bool is_backward) {
  const std::string work = description_of(attention, is_backward);
  if (const std::string obstacle = obstacle_to(attention, is_backward); !obstacle.empty()) {
    warn_of_decline("cuDNN", work, obstacle);
    return nullptr;
  }
  const DType dtype = attention.dtype;
  RunLayout layout(attention, run_of(attention, is_backward));
  const AttentionGraph::Operands operands = add_operands(layout, attention);
  Specs outputs = {{attention.output(), dtype}, {attention.statistics(), DType::float32}};
  AttentionGraph::Gradients gradients{};
  int64_t row_sum_bytes = 0;
  if (is_backward) {
    outputs = {{attention.query, dtype}, {attention.key, dtype}, {attention.value, dtype}};
    gradients.output = layout.add_by_position(attention.output(), dtype);
    gradients.query = layout.add_by_position(attention.query, dtype);
    gradients.key = layout.add_by_position(attention.key, dtype);
    gradients.value = layout.add_by_position(attention.value, dtype);
    gradients.row_sums = layout.add_scratch(operands.statistics);
    row_sum_bytes = round_up(gradients.row_sums.lengths[0] * gradients.row_sums.strides[0] * 4, 256);
  }
  const AttentionGraph graph =
      is_backward ? AttentionGraph(attention.op, operands, gradients) : AttentionGraph(attention.op, operands);
  const std::optional<CudnnPlan> plan =
      CudnnPlan::of(graph.operations, {.may_compile = true, .most_workspace_bytes = workspace_limit()}, work);
  if (!plan) return nullptr;

  const size_t input_count = (attention.bias ? 4 : 3) + (is_backward ? 3 : 0), output_count = outputs.size();
  Ints uids = layout.uids();
  for (const AttentionGraph::Scalar& scalar : graph.scalars) uids.push_back(scalar.uid);
  const auto run = [=, plan = *plan, scalars = graph.scalars](const KernelArgs& args) {
    std::vector<void*> arrays(args.inputs, args.inputs + input_count);
    arrays.insert(arrays.end(), args.outputs, args.outputs + output_count);
    if (is_backward) arrays.push_back(args.scratch);
    // cuDNN only reads them.
    for (const AttentionGraph::Scalar& scalar : scalars) arrays.push_back(const_cast<uint32_t*>(&scalar.bits));
    const Device::Lock lock;
    layout.for_each_run(arrays,
                        [&](const auto& addresses) { plan.run(uids, addresses, args.scratch + row_sum_bytes); });
  };
  Kernel kernel{run, static_cast<size_t>(row_sum_bytes) + plan->scratch_bytes()};
  return std::make_shared<PlannedOp>(
      is_backward ? "cudnn_attention_grad" : "cudnn_attention", write_options(attention.op), outputs,
      [kernel](const KernelRequest&) { return kernel; }, std::vector{replaced_call(attention, is_backward)});
}

OpPtr known_attention(const FusedAttention& attention, bool is_backward) {
  using Entry = std::pair<std::string, OpPtr>;
  static auto* const known = new detail::RecentList<Entry>(256);
  const std::string key =
      format_text("{} {} {}", description_of(attention, is_backward), write_options(attention.op), workspace_limit());
  const Device::Lock lock;
  const auto found = known->find([&](const Entry& entry) { return entry.first == key; });
  return (found != nullptr ? found : known->add({key, plan_attention(attention, is_backward)}))->second;
}

}  // namespace

OpPtr cudnn_attention(const FusedAttention& attention) { return known_attention(attention, false); }
OpPtr cudnn_attention_grad(const FusedAttention& attention) { return known_attention(attention, true); }

}  // namespace lamina::cuda
