// A task of attention takes some tiles of the queries that share one head of the keys. It holds the scores of one tile,
// and the gradient works them out again.

#include <algorithm>
#include <array>
#include <functional>
#include <numbers>
#include <utility>

#include "backends/cpu/rules/packed_attention.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/sequence/attention_plan.h"

namespace lamina::cpu {
namespace {

class AttentionTask {
 public:
  AttentionTask(const AttentionPlan& plan, const KernelArgs& args, int64_t task, int worker)
      : plan_(plan),
        args_(args),
        own_(plan.workers.in(args.scratch, worker)),
        part_(task % plan.head_tasks),
        key_head_(task / plan.head_tasks % plan.key.heads),
        batch_(task / plan.head_tasks / plan.key.heads),
        key_rows_(plan.key_rows(args, batch_)),
        keys_(plan.key.dense(scratch(plan.keys))),
        values_(plan.value.dense(scratch(plan.values))),
        blind_(plan.value.dense(scratch(plan.blind))) {
    std::fill_n(blind_.data, blind_.stride, 0.0F);
    if (!plan.reads_in_place) return;
    keys_ = plan.key.in_place(static_cast<float*>(args.inputs[1]), key_head_, *key_rows_);
    values_ = plan.value.in_place(static_cast<float*>(args.inputs[2]), key_head_, *key_rows_);
    end_key_ = plan.shape.keys;
  }

  void attend() { run_slice(part_); }

  /// Works out all slices of a head, one after the other.
  void differentiate_head() {
    float *total = scratch(plan_.key_gradients), *terms = total + plan_.key_gradients.stride;
    differentiate_slice(0, total);
    for (int64_t slice = 1; slice < plan_.slices; ++slice) {
      differentiate_slice(slice, terms);
      aim_key_gradients(total);
      add_key_gradients(0, plan_.shape.keys, plan_.key_gradients.stride);
    }
    write_key_gradients(0, plan_.shape.keys);
  }

  /// Works out this task's slice of the wave that starts at `first_slice`.
  void differentiate_in_wave(int64_t first_slice) {
    if (first_slice + part_ < plan_.slices)
      differentiate_slice(first_slice + part_, shared_gradients(part_ + (first_slice > 0 ? 1 : 0)));
  }

  /// Adds a wave's terms to the total, for this task's share of the keys.
  void sum_wave(int64_t first_slice) {
    const int64_t keys = plan_.shape.keys, end_slice = std::min(first_slice + plan_.head_tasks, plan_.slices);
    const int64_t first = keys * part_ / plan_.head_tasks, end = keys * (part_ + 1) / plan_.head_tasks;
    aim_key_gradients(shared_gradients(0));
    for (int64_t copy = 1; copy <= end_slice - std::max<int64_t>(first_slice, 1); ++copy)
      add_key_gradients(first, end, copy * plan_.key_gradients.stride);
    if (end_slice == plan_.slices) write_key_gradients(first, end);
  }

 private:
  float* scratch(const ScratchArray<float>& array) const { return array.in(own_); }

  /// Copy 0 is the head's total, with which the first slice starts.
  float* shared_gradients(int64_t copy) const {
    return plan_.key_gradients.in(args_.scratch,
                                  (batch_ * plan_.key.heads + key_head_) * plan_.gradient_copies() + copy);
  }

  /// Slices take turns at the tiles, so that a causal mask leaves each the same work.
  void run_slice(int64_t slice) {
    const int64_t tiles = plan_.tiles();
    for (int64_t tile = slice; tile < plan_.group * tiles;) {
      const int64_t member = tile / tiles, head = key_head_ * plan_.group + member;
      HeadMasks masks(plan_.masks, args_, own_, batch_, head, plan_.is_packed ? key_rows_ : nullptr);
      for (; tile / tiles == member; tile += plan_.slices) run_tile(head, tile % tiles * plan_.tile_length, masks);
    }
  }

  void differentiate_slice(int64_t slice, float* sums) {
    aim_key_gradients(sums);
    has_terms_ = has_blind_ = false;
    run_slice(slice);
    if (has_blind_) spread_blind_gradient(nullptr);
    start_key_gradients(0, 0);
  }

  void run_tile(int64_t head, int64_t first, HeadMasks& masks) {
    const int32_t* query_rows = plan_.query_rows(args_, batch_);
    std::array<int32_t, tile_queries> rows;
    int64_t count = 0;
    for (int64_t query = first; query < std::min(first + plan_.tile_length, plan_.shape.queries); ++query) {
      if (query_rows[query] < 0) continue;
      if (masks.add(query)) {
        rows[count++] = query_rows[query];
      } else {
        run_blind_query(head, query_rows + query, plan_.op.zeroes_blind_queries ? nullptr : masks.kept_by(query));
      }
    }
    if (count == 0) return;

    const AttentionKernels& kernels = plan_.kernels;
    const AttentionPlan::TileArrays &forward = plan_.forward, &backward = plan_.backward;
    const TileKeys visible = masks.finish_tile();
    if (!std::exchange(has_announced_, true)) announce();
    gather_keys(visible.first, visible.end);
    const AttentionTile tile{count,
                             visible,
                             plan_.query.dense(scratch(forward.queries)),
                             keys_,
                             values_,
                             scratch(forward.transposed),
                             scratch(forward.scores),
                             &upcoming_};
    kernels.gather(plan_.query.of(args_.in<float>(0), head, rows.data(), count),
                   static_cast<float>(plan_.op.scale * std::numbers::log2e), tile.queries);
    if (!plan_.is_gradient) {
      const DenseRows outputs = plan_.output.dense(scratch(forward.outputs));
      kernels.attend(tile, outputs);
      return kernels.scatter(outputs, 1, plan_.output.of(args_.out<float>(), head, rows.data(), count));
    }
    const TileGradients gradients{plan_.output.dense(scratch(backward.outputs)),
                                  plan_.query.dense(scratch(backward.queries)),
                                  dkeys_,
                                  dvalues_,
                                  has_terms_,
                                  scratch(backward.transposed),
                                  scratch(backward.scores)};
    kernels.gather(plan_.output.of(args_.in<float>(plan_.doutput_input), head, rows.data(), count), 1,
                   gradients.doutput);
    start_key_gradients(tile.visible.first, tile.visible.end);
    kernels.differentiate(tile, gradients);
    kernels.scatter(gradients.dqueries, static_cast<float>(plan_.op.scale),
                    plan_.query.of(args_.out<float>(0), head, rows.data(), count));
  }

  /// Copies those of the keys and values that no earlier tile has needed.
  void gather_keys(int64_t first, int64_t end) {
    if (first_key_ == end_key_) first_key_ = end_key_ = first;
    const auto gather = [&](int64_t from, int64_t to) {
      if (from >= to) return;
      plan_.kernels.gather(plan_.key.of(args_.in<float>(1), key_head_, key_rows_ + from, to - from), 1,
                           keys_.from(from));
      plan_.kernels.gather(plan_.value.of(args_.in<float>(2), key_head_, key_rows_ + from, to - from), 1,
                           values_.from(from));
    };
    gather(first, first_key_);
    gather(end_key_, end);
    first_key_ = std::min(first_key_, first);
    end_key_ = std::max(end_key_, end);
  }

  void aim_key_gradients(float* sums) {
    dkeys_ = plan_.key.dense(sums);
    dvalues_ = plan_.value.dense(dkeys_.row(plan_.shape.keys));
  }

  /// Before a slice's first terms, which overwrite the rows of this range, it clears all others.
  void start_key_gradients(int64_t first, int64_t end) {
    if (std::exchange(has_terms_, true)) return;
    for (const DenseRows& rows : {dkeys_, dvalues_}) {
      std::fill(rows.data, rows.row(first), 0.0F);
      std::fill(rows.row(end), rows.row(plan_.shape.keys), 0.0F);
    }
  }

  /// Adds another slice's terms, which lie `distance` further on.
  void add_key_gradients(int64_t first, int64_t end, int64_t distance) const {
    for (const DenseRows& rows : {dkeys_, dvalues_})
      std::transform(rows.row(first), rows.row(end), rows.row(first) + distance, rows.row(first), std::plus());
  }

  void write_key_gradients(int64_t first, int64_t end) const {
    // The copy of the queries holds the scale, but also the factor that leads to powers of 2.
    plan_.kernels.scatter(dkeys_.from(first), std::numbers::ln2_v<float>,
                          plan_.key.of(args_.out<float>(1), key_head_, key_rows_ + first, end - first));
    plan_.kernels.scatter(dvalues_.from(first), 1,
                          plan_.value.of(args_.out<float>(2), key_head_, key_rows_ + first, end - first));
  }

  /// Asks for this task's results and for the operands of the next, which most likely has the next head.
  void announce() {
    if (plan_.head_tasks > 1) return;
    const auto add = [&](const float* array, const HeadRows& operand, bool of_keys, int64_t ahead) {
      const int64_t next = batch_ * plan_.key.heads + key_head_ + ahead, batch = next / plan_.key.heads;
      if (batch == plan_.shape.batch) return;
      const int32_t* rows = of_keys ? plan_.key_rows(args_, batch) : plan_.query_rows(args_, batch);
      const int32_t* end = std::partition_point(rows, rows + (of_keys ? plan_.shape.keys : plan_.shape.queries),
                                                [](int32_t row) { return row >= 0; });
      const int64_t width = operand.depth * (of_keys ? 1 : plan_.group), stride = operand.heads * operand.depth;
      upcoming_.add(array, *rows * stride + next % plan_.key.heads * width, width, end - rows, stride);
    };
    add(args_.out<float>(0), plan_.is_gradient ? plan_.query : plan_.output, false, 0);
    if (plan_.is_gradient) {
      add(args_.out<float>(1), plan_.key, true, 0);
      add(args_.out<float>(2), plan_.value, true, 0);
      add(args_.in<float>(plan_.doutput_input), plan_.output, false, 1);
    }
    add(args_.in<float>(0), plan_.query, false, 1);
    add(args_.in<float>(1), plan_.key, true, 1);
    add(args_.in<float>(2), plan_.value, true, 1);
  }

  /// A query that sees no key gives 0 or the mean of the values. `blind_` holds that mean, or the sum of its gradients;
  /// but with dropout, which `kept` tells of, each query has a mean of its own.
  void run_blind_query(int64_t head, const int32_t* row, const uint32_t* kept) {
    const bool takes_mean = !plan_.op.zeroes_blind_queries;
    if (!plan_.is_gradient) {
      if (takes_mean && (kept != nullptr || !has_blind_)) take_blind_mean(kept);
      has_blind_ = true;
      return plan_.kernels.scatter(blind_, 1, plan_.output.of(args_.out<float>(), head, row, 1));
    }
    std::fill_n(args_.out<float>(0) + (*row * plan_.query.heads + head) * plan_.query.depth, plan_.query.depth, 0.0F);
    if (!takes_mean) return;
    const float* doutput = args_.in<float>(plan_.doutput_input) + (*row * plan_.output.heads + head) * blind_.columns;
    for (int64_t i = 0; i < blind_.columns; ++i) blind_.data[i] += doutput[i];
    has_blind_ = kept == nullptr;
    if (kept != nullptr) spread_blind_gradient(kept);
  }

  float blind_weight(const uint32_t* kept, int64_t key) const {
    const bool keeps = kept == nullptr || (kept[key / keys_per_word * tile_queries] >> key % keys_per_word & 1) != 0;
    return keeps ? static_cast<float>(1 / ((1 - plan_.op.dropout) * static_cast<double>(plan_.shape.keys))) : 0;
  }

  void take_blind_mean(const uint32_t* kept) {
    gather_keys(0, plan_.shape.keys);
    std::fill_n(blind_.data, blind_.columns, 0.0F);
    for (int64_t key = 0; key < plan_.shape.keys; ++key)
      add_times(values_.row(key), blind_weight(kept, key), blind_.data);
  }

  void spread_blind_gradient(const uint32_t* kept) {
    start_key_gradients(0, 0);
    for (int64_t key = 0; key < plan_.shape.keys; ++key)
      add_times(blind_.data, blind_weight(kept, key), dvalues_.row(key));
    std::fill_n(blind_.data, blind_.columns, 0.0F);
  }

  void add_times(const float* row, float factor, float* sums) const {
    for (int64_t i = 0, depth = blind_.columns; i < depth; ++i) sums[i] += row[i] * factor;
  }

  const AttentionPlan& plan_;
  const KernelArgs& args_;
  std::byte* own_;
  /// Which of its head's tasks this is.
  int64_t part_;
  int64_t key_head_, batch_;
  const int32_t* key_rows_;
  DenseRows keys_, values_, blind_, dkeys_ = {}, dvalues_ = {};
  /// The range of the keys and values that have been copied.
  int64_t first_key_ = 0, end_key_ = 0;
  /// Whether `blind_` holds something, and whether `dkeys_` and `dvalues_` do.
  bool has_blind_ = false, has_terms_ = false;
  Prefetcher upcoming_;
  bool has_announced_ = false;
};

void run_attention(const AttentionPlan& plan, const KernelArgs& args) {
  for (size_t i = 0; i < plan.clearing.size(); ++i)
    plan.clearing[i].run([&](int64_t first, int64_t count) { std::fill_n(args.out<float>(i) + first, count, 0.0F); });
  const auto run = [&](const Schedule& schedule, auto step, auto... arguments) {
    schedule.run([&](int64_t task, int worker) { (AttentionTask(plan, args, task, worker).*step)(arguments...); });
  };
  if (!plan.is_gradient) return run(plan.schedule, &AttentionTask::attend);
  if (plan.head_tasks == 1) return run(plan.schedule, &AttentionTask::differentiate_head);
  for (int64_t first_slice = 0; first_slice < plan.slices; first_slice += plan.head_tasks) {
    run(plan.schedule, &AttentionTask::differentiate_in_wave, first_slice);
    run(plan.summing, &AttentionTask::sum_wave, first_slice);
  }
}

std::optional<Kernel> plan_attention(const AttentionForm& form, const KernelRequest& request) {
  if (std::ranges::any_of(request.inputs, [](const Spec& spec) { return elements(spec) == 0; })) return {};
  // Rows are numbered in 32 bits.
  if (std::max(rows_of(request.inputs[0]), rows_of(request.inputs[1])) > INT32_MAX) return {};
  AttentionPlan planned(form, request);
  const size_t scratch_bytes = planned.layout.bytes();
  auto run = [plan = std::move(planned)](const KernelArgs& args) { run_attention(plan, args); };
  return Kernel{.run = std::move(run), .scratch_bytes = scratch_bytes};
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add<prim::DotProductAttention>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_attention({op, false}, request);
  });
  table.add<prim::DotProductAttentionGrad>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_attention({op.attention, true}, request);
  });
  table.add<PackedAttention>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_attention({op.attention, false, true, !op.leaves_unnamed_rows}, request);
  });
  table.add<PackedAttentionGrad>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_attention({op.attention, true, true, !op.leaves_unnamed_rows}, request);
  });
}

}  // namespace lamina::cpu
