// A worker holds the scores of one tile of one head's queries, and the gradient works them out again.

#include "ops/attention.h"

#include <algorithm>
#include <array>

#include "backends/cpu/norm/softmax.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// Forward, this many tiles share one packed copy of a head's keys and values.
constexpr int64_t tiles_per_task = 4;

/// Where the matrices of the heads lie in (batch, positions, heads, depth).
struct Heads {
  explicit Heads(const Spec& spec)
      : positions(spec.shape[1]),
        heads(spec.shape[2]),
        depth(spec.shape[3]),
        stride(heads * depth),
        rows(multiples(positions, stride)) {}
  int64_t at(int64_t batch, int64_t head, int64_t position = 0) const {
    return (batch * positions + position) * stride + head * depth;
  }

  void announce(const float* array, int64_t batch, int64_t head, Prefetcher& upcoming) const {
    upcoming.add(array, at(batch, head), depth, positions, stride);
  }

  int64_t positions, heads, depth, stride;
  std::vector<int64_t> rows;
};

/// A matrix whose element (r, c) is data[rows[r] + c * step].
template <class Element>
struct Strided {
  Element* data;
  const std::vector<int64_t>& rows;
  int64_t step = 1;
};

/// The right side of a product: its rows are whole vectors.
struct Packed {
  const float* data;
  int64_t rows, columns, stride;
};

struct Tile {
  int64_t batch, head, first_query, queries;
};

class AttentionPlan {
 public:
  AttentionPlan(const prim::DotProductAttention& op, const KernelRequest& request, bool is_gradient)
      : op_(op),
        gemm_(best_gemm()),
        query_(request.inputs[0]),
        key_(request.inputs[1]),
        value_(request.inputs[2]),
        output_(is_gradient ? request.inputs.back() : request.outputs[0]),
        is_gradient_(is_gradient),
        keys_(key_.positions),
        group_(query_.heads / key_.heads),
        tile_queries_(round_up(even_piece(query_.positions, max_tile_rows), 6)),
        runs_(divide_up(query_.positions, tile_queries_ * tiles_per_task)),
        score_stride_(odd_lines(keys_)),
        score_rows_(multiples(tile_queries_, score_stride_)),
        score_columns_(multiples(keys_, 1)) {
    for (size_t input = 3; input < request.inputs.size() - (is_gradient ? 1 : 0); ++input) {
      const Shape& shape = request.inputs[input].shape;
      std::array<int64_t, 4>& strides = mask_strides_.emplace_back();
      for (int axis = 0; axis < 4; ++axis) strides[axis] = shape[axis] == 1 ? 0 : elements_between(shape, axis + 1, 4);
    }
    const int64_t batch = request.inputs[0].shape[0], depth = std::max(key_.depth, value_.depth);
    const int64_t cycles = batch * query_.heads *
                           (2 * product_cycles(gemm_, query_.positions, keys_, depth) + 3 * query_.positions * keys_);
    // One task sums all terms of a key's gradient, so their order is fixed.
    schedule_ = is_gradient ? Schedule(batch * key_.heads, 3 * cycles) : Schedule(batch * query_.heads * runs_, cycles);

    const auto for_each_worker = [&](int64_t floats) { return layout_.add(floats, schedule_.workers()); };
    weights_ = for_each_worker(tile_queries_ * score_stride_);
    transposed_keys_ = for_each_worker(key_.depth * score_stride_);
    packed_values_ = for_each_worker(std::max(keys_ * padded(value_.depth), value_.depth * score_stride_));
    if (!is_gradient) return;
    dscores_ = for_each_worker(tile_queries_ * score_stride_);
    packed_keys_ = for_each_worker(keys_ * padded(key_.depth));
    packed_tile_ = for_each_worker(tile_queries_ * padded(depth));
  }

  size_t scratch_bytes() const { return layout_.bytes(); }

  void operator()(const KernelArgs& args) const {
    schedule_.run([&](int64_t task, int worker) {
      is_gradient_ ? differentiate(args, task, worker) : attend(args, task, worker);
    });
  }

 private:
  int64_t padded(int64_t columns) const { return round_up(columns, gemm_.lanes); }

  Packed pack(const float* from, const Heads& layout, int64_t positions, float* to) const {
    pack_panel({from, layout.stride, to, padded(layout.depth), positions, layout.depth});
    return {to, positions, layout.depth, padded(layout.depth)};
  }
  Packed pack_transposed(const float* from, const Heads& layout, float* to) const {
    pack_panel({from, layout.stride, to, score_stride_, layout.depth, keys_, true});
    return {to, layout.depth, keys_, score_stride_};
  }

  /// Packs the keys transposed, and multiplied by the scale of the scores.
  Packed pack_scaled_keys(const float* from, float* to) const {
    const Packed packed = pack_transposed(from, key_, to);
    const auto scale = static_cast<float>(op_.scale);
    for (int64_t row = 0, columns = keys_; row < packed.rows; ++row, to += score_stride_) {
      for (int64_t key = 0; key < columns; ++key) to[key] *= scale;
    }
    return packed;
  }

  void multiply(int64_t rows, const Strided<const float>& a, const Packed& b, const Strided<float>& c,
                Prefetcher& upcoming, bool accumulate = false) const {
    GemmBlock block = GemmBlock::dense(a.rows, b.rows, a.step, b.stride, c.rows);
    block.rows = rows;
    block.a = a.data;
    block.accumulate = accumulate;
    block.upcoming = &upcoming;
    // Scores have room for whole vectors.
    const bool makes_scores = &c.rows == &score_rows_;
    const int64_t columns = makes_scores ? padded(b.columns) : b.columns;
    for (int64_t column = 0; column < columns; column += gemm_.panel_width) {
      block.columns = std::min(gemm_.panel_width, columns - column);
      block.b = b.data + column;
      block.c = c.data + column;
      (columns % gemm_.lanes == 0 ? gemm_.multiply_plain : gemm_.multiply)(block);
    }
  }

  /// Puts `value` at the keys that one query of the tile does not see.
  void hide_in_row(const KernelArgs& args, const Tile& tile, int64_t index, float* row, float value) const {
    const int64_t query = tile.first_query + index;
    const int64_t window = op_.window > 0 ? std::min(op_.window, query + keys_) : query + keys_;
    std::fill(row, row + std::clamp<int64_t>(query - window + 1, 0, keys_), value);
    std::fill(row + std::min(query + (op_.is_causal ? 1 : window), keys_), row + keys_, value);
    for (size_t i = 0; i < mask_strides_.size(); ++i) {
      const std::array<int64_t, 4>& strides = mask_strides_[i];
      const uint8_t* seen =
          args.in<uint8_t>(3 + i) + tile.batch * strides[0] + tile.head * strides[1] + query * strides[2];
      if (strides[3] != 0) {
        for (int64_t key = 0, keys = keys_; key < keys; ++key) row[key] = seen[key] != 0 ? row[key] : value;
      } else if (*seen == 0) {
        std::fill_n(row, keys_, value);
      }
    }
  }

  void hide(const KernelArgs& args, const Tile& tile, float* scores, float value) const {
    if (!op_.is_causal && op_.window == 0 && mask_strides_.empty()) return;
    for (int64_t index = 0; index < tile.queries; ++index)
      hide_in_row(args, tile, index, scores + score_rows_[index], value);
  }

  void weigh(const KernelArgs& args, const Tile& tile, const Packed& transposed_keys, float* weights,
             Prefetcher& upcoming) const {
    const float* queries = args.in<float>(0) + query_.at(tile.batch, tile.head, tile.first_query);
    multiply(tile.queries, {queries, query_.rows}, transposed_keys, {weights, score_rows_}, upcoming);
    hide(args, tile, weights, static_cast<float>(prim::hidden_score));
    softmax_in_place({tile.queries, keys_, score_stride_}, weights);
    if (op_.zeroes_blind_queries) hide(args, tile, weights, 0);
  }

  void announce_next_head(const KernelArgs& args, int64_t batch, int64_t shared_head, Prefetcher& upcoming) const {
    const int64_t next = batch * key_.heads + shared_head + 1;
    key_.announce(args.in<float>(1), next / key_.heads, next % key_.heads, upcoming);
    value_.announce(args.in<float>(2), next / key_.heads, next % key_.heads, upcoming);
    query_.announce(args.in<float>(0), next / key_.heads, next % key_.heads * group_, upcoming);
    if (is_gradient_)
      output_.announce(args.in<float>(3 + mask_strides_.size()), next / key_.heads, next % key_.heads * group_,
                       upcoming);
  }

  void attend(const KernelArgs& args, int64_t task, int worker) const {
    const int64_t run = task % runs_, head = task / runs_ % query_.heads, batch = task / runs_ / query_.heads;
    const Packed transposed_keys =
        pack_scaled_keys(args.in<float>(1) + key_.at(batch, head / group_), transposed_keys_.in(args.scratch, worker));
    const Packed values = pack(args.in<float>(2) + value_.at(batch, head / group_), value_, keys_,
                               packed_values_.in(args.scratch, worker));
    float* weights = weights_.in(args.scratch, worker);
    Prefetcher upcoming;
    if (runs_ == 1) {
      output_.announce(args.out<float>(), batch, head, upcoming);
      announce_next_head(args, batch, head / group_, upcoming);
    }
    const int64_t run_queries = tile_queries_ * tiles_per_task;
    const int64_t end = std::min(query_.positions, (run + 1) * run_queries);
    for (int64_t first = run * run_queries; first < end; first += tile_queries_) {
      const Tile tile{batch, head, first, std::min(tile_queries_, end - first)};
      weigh(args, tile, transposed_keys, weights, upcoming);
      multiply(tile.queries, {weights, score_rows_}, values,
               {args.out<float>() + output_.at(batch, head, first), output_.rows}, upcoming);
    }
  }

  void differentiate(const KernelArgs& args, int64_t task, int worker) const {
    const int64_t shared_head = task % key_.heads, batch = task / key_.heads;
    const int64_t key_offset = key_.at(batch, shared_head), value_offset = value_.at(batch, shared_head);
    const auto scratch = [&](const ScratchArray<float>& array) { return array.in(args.scratch, worker); };
    const Packed keys = pack(args.in<float>(1) + key_offset, key_, keys_, scratch(packed_keys_));
    const Packed transposed_keys = pack_scaled_keys(args.in<float>(1) + key_offset, scratch(transposed_keys_));
    const Packed transposed_values = pack_transposed(args.in<float>(2) + value_offset, value_, scratch(packed_values_));
    const Strided<float> dkeys{args.out<float>(1) + key_offset, key_.rows};
    const Strided<float> dvalues{args.out<float>(2) + value_offset, value_.rows};
    float *weights = scratch(weights_), *dscores = scratch(dscores_);

    Prefetcher upcoming;
    value_.announce(args.out<float>(2), batch, shared_head, upcoming);
    query_.announce(args.out<float>(0), batch, shared_head * group_, upcoming);
    key_.announce(args.out<float>(1), batch, shared_head, upcoming);
    announce_next_head(args, batch, shared_head, upcoming);
    bool has_terms = false;
    for (int64_t head = shared_head * group_; head < (shared_head + 1) * group_; ++head) {
      for (int64_t first = 0; first < query_.positions; first += tile_queries_, has_terms = true) {
        const Tile tile{batch, head, first, std::min(tile_queries_, query_.positions - first)};
        const int64_t query_offset = query_.at(batch, head, first);
        const float* doutput = args.in<float>(3 + mask_strides_.size()) + output_.at(batch, head, first);
        weigh(args, tile, transposed_keys, weights, upcoming);
        multiply(keys_, {weights, score_columns_, score_stride_},
                 pack(doutput, output_, tile.queries, scratch(packed_tile_)), dvalues, upcoming, has_terms);
        multiply(tile.queries, {doutput, output_.rows}, transposed_values, {dscores, score_rows_}, upcoming);
        softmax_gradient_in_place({tile.queries, keys_, score_stride_}, weights, static_cast<float>(op_.scale),
                                  dscores);
        hide(args, tile, dscores, 0);
        multiply(tile.queries, {dscores, score_rows_}, keys, {args.out<float>(0) + query_offset, query_.rows},
                 upcoming);
        multiply(keys_, {dscores, score_columns_, score_stride_},
                 pack(args.in<float>(0) + query_offset, query_, tile.queries, scratch(packed_tile_)), dkeys, upcoming,
                 has_terms);
      }
    }
  }

  prim::DotProductAttention op_;
  Gemm gemm_;
  Heads query_, key_, value_, output_;
  bool is_gradient_;
  int64_t keys_;
  /// How many query heads share one key head.
  int64_t group_;
  int64_t tile_queries_, runs_, score_stride_;
  std::vector<int64_t> score_rows_, score_columns_;
  /// The strides of each mask; 0 along an axis that is broadcast.
  std::vector<std::array<int64_t, 4>> mask_strides_;
  Schedule schedule_;
  ScratchLayout layout_;
  ScratchArray<float> weights_, dscores_, transposed_keys_, packed_keys_, packed_values_, packed_tile_;
};

std::optional<Kernel> plan_attention(const prim::DotProductAttention& op, const KernelRequest& request,
                                     bool is_gradient) {
  const auto is_empty = [](const Spec& spec) { return elements(spec) == 0; };
  if (op.dropout > 0 || std::any_of(request.inputs.begin(), request.inputs.end(), is_empty)) return {};
  AttentionPlan plan(op, request, is_gradient);
  const size_t scratch_bytes = plan.scratch_bytes();
  return Kernel{.run = std::move(plan), .scratch_bytes = scratch_bytes};
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add<prim::DotProductAttention>(
      DType::float32, [](const auto& op, const KernelRequest& request) { return plan_attention(op, request, false); });
  table.add<prim::DotProductAttentionGrad>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_attention(op.attention, request, true);
  });
}

}  // namespace lamina::cpu
