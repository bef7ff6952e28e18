// The work of these kernels follows the number of steps so far, which they read when they run.

#include "backends/cpu/sequence/attention_cache.h"

#include <algorithm>
#include <cstring>
#include <numbers>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/cached_attention.h"
#include "ops/attention_cache.h"

namespace lamina::cpu {
namespace {

/// A task takes a few of the queries that share a head of the keys, in the order of their steps.
class CachedAttentionKernel {
  using Op = prim::CachedAttention;

 public:
  CachedAttentionKernel(const Op& op, const Specs& inputs)
      : op_(op),
        batch_(inputs[Op::query].shape[0]),
        steps_(inputs[Op::query].shape[1]),
        heads_(inputs[Op::query].shape[2]),
        key_heads_(inputs[Op::key].shape[2]),
        mask_heads_(inputs.size() > Op::key_mask ? int64_t{inputs[Op::key_mask].shape[2]} : 0),
        depth_(inputs[Op::key].shape[3]),
        value_depth_(inputs[Op::value].shape[3]),
        slots_(inputs[Op::key_cache].shape[2]),
        group_(heads_ / key_heads_),
        task_rows_(even_piece(steps_ * group_, QueryGroup::max_queries)),
        head_tasks_(divide_up(steps_ * group_, task_rows_)) {}

  void operator()(const KernelArgs& args) const {
    const int64_t count = *args.in<int32_t>(Op::count), keys = count + steps_ - first_seen_by(count);
    // A key costs its products, and the wait for memory if it has few queries.
    const int64_t key_cycles = (depth_ + value_depth_) * (steps_ * group_ + 8) / 8;
    Schedule(batch_ * key_heads_ * head_tasks_, batch_ * key_heads_ * keys * key_cycles).run([&](int64_t task, int) {
      attend(args, task / head_tasks_ / key_heads_, task / head_tasks_ % key_heads_, task % head_tasks_ * task_rows_);
    });
  }

 private:
  int64_t first_seen_by(int64_t position) const {
    return op_.window > 0 ? std::max<int64_t>(position - op_.window + 1, 0) : 0;
  }

  void attend(const KernelArgs& args, int64_t batch, int64_t key_head, int64_t first_row) const {
    const int64_t count = *args.in<int32_t>(Op::count), rows = std::min(task_rows_, steps_ * group_ - first_row);
    std::array<CachedQuery, QueryGroup::max_queries> queries = {};
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t step = (first_row + row) / group_, head = key_head * group_ + (first_row + row) % group_;
      const int64_t place = (batch * steps_ + step) * heads_ + head;
      queries[row] = {args.in<float>(Op::query) + place * depth_, args.out<float>() + place * value_depth_,
                      first_seen_by(count + step), count + step + 1, mask_heads_ > 1 ? head : 0};
    }
    const std::array runs = runs_between(args, batch, key_head, queries[0].first, queries[rows - 1].end);
    const auto has_seen = attend_to_runs({std::span(queries).first(rows), runs, depth_, value_depth_,
                                          static_cast<float>(op_.scale * std::numbers::log2e)});
    for (int64_t row = 0; row < rows && mask_heads_ > 0; ++row) {
      const CachedQuery& query = queries[row];
      const int64_t place = (batch * steps_ + query.end - 1 - count) * mask_heads_ + query.mask_head;
      if (!has_seen[row] || !args.in<bool>(Op::query_mask)[place]) write_blind(query, runs);
    }
  }

  /// The keys at a range of positions: up to the cache's end, from its start on, and among the new steps.
  std::array<KeyRun, 3> runs_between(const KernelArgs& args, int64_t batch, int64_t key_head, int64_t first,
                                     int64_t end) const {
    const int64_t count = *args.in<int32_t>(Op::count), first_new = std::max(first, count);
    const auto mask_at = [&](Op::Input input, int64_t place) {
      return mask_heads_ > 0 ? args.in<bool>(input) + place : nullptr;
    };
    const auto cached = [&](int64_t from, int64_t to) {
      const int64_t slot = from % slots_, row = (batch * key_heads_ + key_head) * slots_ + slot;
      return KeyRun{.first = from,
                    .count = to - from,
                    .keys = args.in<float>(Op::key_cache) + row * depth_,
                    .values = args.in<float>(Op::value_cache) + row * value_depth_,
                    .key_stride = depth_,
                    .value_stride = value_depth_,
                    .mask = mask_at(Op::mask_cache, batch * mask_heads_ * slots_ + slot),
                    .mask_stride = 1,
                    .mask_head_stride = slots_};
    };
    const int64_t wrap = std::min(first_new, (first / slots_ + 1) * slots_);
    const int64_t step = batch * steps_ + first_new - count, row = step * key_heads_ + key_head;
    return {cached(first, wrap), cached(wrap, first_new),
            KeyRun{.first = first_new,
                   .count = end - first_new,
                   .keys = args.in<float>(Op::key) + row * depth_,
                   .values = args.in<float>(Op::value) + row * value_depth_,
                   .key_stride = key_heads_ * depth_,
                   .value_stride = key_heads_ * value_depth_,
                   .mask = mask_at(Op::key_mask, step * mask_heads_),
                   .mask_stride = mask_heads_,
                   .mask_head_stride = 1}};
  }

  void write_blind(const CachedQuery& query, std::span<const KeyRun> runs) const {
    std::fill_n(query.output, value_depth_, 0.0F);
    if (op_.zeroes_blind_queries) return;
    const float weight = 1 / static_cast<float>(query.end - query.first);
    for (const KeyRun& run : runs) {
      for (int64_t at = std::max(query.first, run.first); at < std::min(query.end, run.first + run.count); ++at) {
        const float* value = run.values + (at - run.first) * run.value_stride;
        for (int64_t i = 0; i < value_depth_; ++i) query.output[i] += weight * value[i];
      }
    }
  }

  Op op_;
  /// `mask_heads_` is 0 without masks.
  int64_t batch_, steps_, heads_, key_heads_, mask_heads_, depth_, value_depth_, slots_;
  int64_t group_, task_rows_, head_tasks_;
};

Kernel plan_write_cache(const prim::WriteCache& /*op*/, const KernelRequest& request) {
  const Spec& cache = request.inputs[0];
  const int64_t batch = cache.shape[0], heads = cache.shape[1], slots = cache.shape[2];
  const int64_t steps = request.inputs[1].shape[1];
  const size_t row_bytes = cache.shape[3] * size_of(cache.dtype), bytes = cache.bytes();
  const auto run = [=](const KernelArgs& args) {
    if (args.outputs[0] != args.inputs[0]) std::memcpy(args.outputs[0], args.inputs[0], bytes);
    const int64_t count = *args.in<int32_t>(2);
    for (int64_t head = 0; head < batch * heads; ++head) {
      for (int64_t step = std::max<int64_t>(steps - slots, 0); step < steps; ++step) {
        std::memcpy(args.out<std::byte>() + (head * slots + (count + step) % slots) * row_bytes,
                    args.in<std::byte>(1) + ((head / heads * steps + step) * heads + head % heads) * row_bytes,
                    row_bytes);
      }
    }
  };
  return {.run = run, .in_place = {{.output = 0, .input = 0}}};
}

}  // namespace

void add_attention_cache_kernels(KernelTable& table) {
  table.add<prim::WriteCache>(plan_write_cache);
  table.add<prim::CachedAttention>(
      [](const prim::CachedAttention& op, const KernelRequest& request) -> std::optional<Kernel> {
        if (request.outputs[0].dtype != DType::float32) return {};
        return Kernel{.run = CachedAttentionKernel(op, request.inputs)};
      });
}

}  // namespace lamina::cpu
