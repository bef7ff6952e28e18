#include <bit>

#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/rules/gathered_matmul.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/elementwise.h"
#include "backends/cpu/simd/pack.h"
#include "ops/arrange.h"

namespace lamina::cpu {
namespace {

enum Input : uint8_t { table_input, indices_input, weights_input, bias_or_dy_input };
/// The distinct indices that are multiplied at a time.
constexpr int64_t block_rows = 96;

/// Groups the positions of equal indices.
class Repeats {
 public:
  struct Groups {
    /// Each group's first position, in rising order.
    std::span<const int64_t> firsts;
    /// For each position the next one of its group, or -1.
    const int64_t* next;
  };

  Repeats(const KernelRequest& request, ScratchLayout& layout)
      : count_(elements(request.inputs[indices_input])),
        table_rows_(request.inputs[table_input].shape[0]),
        slot_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(2 * count_)))),
        slots_(layout.add<int64_t>(int64_t{1} << slot_bits_)),
        lists_(layout.add<int64_t>(count_, 2)) {}

  Groups find(const KernelArgs& args) const {
    const auto* indices = args.in<int32_t>(indices_input);
    int64_t *latest = slots_.in(args.scratch), *firsts = lists_.in(args.scratch, 0), *next = lists_.in(args.scratch, 1);
    const uint64_t slot_mask = (uint64_t{1} << slot_bits_) - 1;
    std::fill_n(latest, slot_mask + 1, -1);
    size_t groups = 0;
    for (int64_t position = 0; position < count_; ++position) {
      prim::check_row(indices[position], table_rows_);
      // Fibonacci hashing, with the next free slot on a clash.
      uint64_t slot = static_cast<uint64_t>(indices[position]) * 0x9E3779B97F4A7C15 >> (64 - slot_bits_);
      while (latest[slot] >= 0 && indices[latest[slot]] != indices[position]) slot = (slot + 1) & slot_mask;
      (latest[slot] < 0 ? firsts[groups++] : next[latest[slot]]) = position;
      next[position] = -1;
      latest[slot] = position;
    }
    return {{firsts, groups}, next};
  }

 private:
  int64_t count_, table_rows_;
  int slot_bits_;
  ScratchArray<int64_t> slots_, lists_;
};

/// Multiplies rows with the weights, or with their transpose. It packs them as direct_product.cpp does under the same
/// name, so the two share a constant's copy, and must change together.
class RowsTimesWeights {
 public:
  RowsTimesWeights(const KernelRequest& request, bool transposes, ScratchLayout& layout)
      : gemm_(best_gemm()),
        transposes_(transposes),
        depth_(request.inputs[weights_input].shape[transposes ? 1 : 0]),
        panels_(request.inputs[weights_input].shape[transposes ? 0 : 1], gemm_.lanes, gemm_.panel_width),
        panel_stride_(odd_lines(depth_ * panels_.width)),
        packed_(constant_input(request, weights_input), {"matmul", {transposes ? 1 : 0, panels_.width}},
                panels_.count * panel_stride_, layout) {}

  const float* pack(const KernelArgs& args) const {
    return packed_.get(args.scratch, [&](float* to) {
      pack_panels({args.in<float>(weights_input), transposes_ ? depth_ : panels_.columns, to, panels_.width, depth_,
                   panels_.columns, transposes_},
                  panel_stride_);
    });
  }

  /// Row i of `a` gives row `places[i]` of `c`.
  void multiply(const float* a, std::span<const int64_t> a_rows, const float* packed, const float* bias, float* c,
                std::span<const int64_t> places, Prefetcher& upcoming) const {
    std::array<int64_t, block_rows> c_rows{};
    for (size_t row = 0; row < places.size(); ++row) c_rows[row] = places[row] * panels_.columns;
    GemmBlock block = GemmBlock::dense(a_rows, depth_, 1, panels_.width, c_rows);
    block.rows = std::ssize(places);
    block.a = a;
    block.upcoming = &upcoming;
    for (int64_t panel = 0; panel < panels_.count; ++panel) {
      block.columns = panels_.columns_of(panel);
      block.b = packed + panel * panel_stride_;
      block.c = c + panel * panels_.width;
      block.epilogue = Epilogue{bias}.at(panel * panels_.width, 0);
      gemm_.multiply(block);
    }
  }

 private:
  Gemm gemm_;
  bool transposes_;
  int64_t depth_;
  Panels panels_;
  int64_t panel_stride_;
  PackedWeights packed_;
};

Kernel plan_gathered(const GatheredMatMul& /*op*/, const KernelRequest& request) {
  const int64_t count = elements(request.inputs[indices_input]);
  const int64_t depth = request.inputs[weights_input].shape[0], columns = request.inputs[weights_input].shape[1];
  ScratchLayout layout;
  const Repeats repeats(request, layout);
  const RowsTimesWeights product(request, false, layout);
  // With repeats, the last tasks find nothing to do.
  const int64_t cycles = product_cycles(best_gemm(), count, columns, depth);
  const int64_t task_rows = std::clamp(round_up(count / parts_per_task(1, cycles), 12), int64_t{12}, block_rows);
  const Schedule schedule(divide_up(count, task_rows), cycles);
  const auto run = [=, has_bias = request.inputs.size() > bias_or_dy_input](const KernelArgs& args) {
    const Repeats::Groups groups = repeats.find(args);
    const float* weights = product.pack(args);
    float* y = args.out<float>();
    schedule.run([&](int64_t task, int) {
      const int64_t first = task * task_rows, rows = std::min(task_rows, std::ssize(groups.firsts) - first);
      if (rows <= 0) return;
      const std::span<const int64_t> places = groups.firsts.subspan(first, rows);
      std::array<int64_t, block_rows> table_rows{};
      for (int64_t row = 0; row < rows; ++row) table_rows[row] = args.in<int32_t>(indices_input)[places[row]] * depth;
      Prefetcher nothing;
      product.multiply(args.in<float>(table_input), table_rows, weights,
                       has_bias ? args.in<float>(bias_or_dy_input) : nullptr, y, places, nothing);
      for (const int64_t place : places) {
        for (int64_t duplicate = groups.next[place]; duplicate >= 0; duplicate = groups.next[duplicate])
          std::copy_n(y + place * columns, columns, y + duplicate * columns);
      }
    });
  };
  return {.run = run, .scratch_bytes = layout.bytes()};
}

/// A task takes a slice of the groups. For a block of them it adds up dy, and multiplies the sums both ways.
/// If there are more threads than slices, a slice has tasks for parts of its rows' gradient, and for parts of the
/// weights'.
class GatheredGradPlan {
 public:
  GatheredGradPlan(const KernelRequest& request, ScratchLayout& layout)
      : gemm_(best_gemm()),
        depth_(request.inputs[weights_input].shape[0]),
        panels_(request.inputs[weights_input].shape[1], gemm_.lanes, gemm_.panel_width),
        repeats_(request, layout),
        product_(request, true, layout),
        sum_stride_(odd_lines(panels_.columns)),
        row_stride_(odd_lines(depth_)),
        sum_rows_(multiples(block_rows, sum_stride_)),
        table_columns_(multiples(depth_, 1)),
        weight_rows_(multiples(depth_, panels_.columns)) {
    const int64_t count = elements(request.inputs[indices_input]), weights = depth_ * panels_.columns;
    const int64_t most_slices = std::clamp<int64_t>((1 << 20) / weights, 2, 64);
    slices_ = divide_up(count, shareable_piece(count, std::max(4 * block_rows, divide_up(count, most_slices))));
    partial_sums_ = PartialSums(slices_, weights, layout);
    const int64_t cycles = 2 * product_cycles(gemm_, count, panels_.columns, depth_), workers = useful_workers(cycles);
    parts_ = workers > slices_ ? std::min(divide_up(workers, 2 * slices_), panels_.count) : 0;
    schedule_ = Schedule(slices_ * std::max<int64_t>(2 * parts_, 1), cycles);
    sums_ = layout.add_private(block_rows * sum_stride_, schedule_.workers());
    rows_ = layout.add_private(block_rows * row_stride_, schedule_.workers());
  }

  void operator()(const KernelArgs& args) const {
    const Repeats::Groups groups = repeats_.find(args);
    const float* weights = product_.pack(args);
    schedule_.run([&](int64_t task, int worker) {
      const int64_t slice = task % slices_, part = task / slices_;
      const Places all = share_of(groups.firsts, slice, slices_);
      float* const term = partial_sums_.term(args.scratch, slice, args.out<float>());
      if (parts_ == 0) {
        run_task(args, all, groups.next, {weights, term, 0, panels_.count}, worker);
      } else if (part < parts_) {
        run_task(args, share_of(all, part, parts_), groups.next, {weights, nullptr, 0, panels_.count}, worker);
      } else {
        const int64_t first = panels_.count * (part - parts_) / parts_,
                      end = panels_.count * (part - parts_ + 1) / parts_;
        run_task(args, all, groups.next, {nullptr, term, first, end}, worker);
      }
    });
    partial_sums_.add_up(args.scratch, args.out<float>());
  }

 private:
  using Places = std::span<const int64_t>;
  struct Work {
    /// The packed weights, or null if the rows' gradient is not wanted.
    const float* weights;
    /// The slice's term of the weights' gradient, or null.
    float* term;
    int64_t first_panel, end_panel;
  };

  static Places share_of(Places places, int64_t index, int64_t shares) {
    const int64_t begin = std::ssize(places) * index / shares;
    return places.subspan(begin, std::ssize(places) * (index + 1) / shares - begin);
  }

  void run_task(const KernelArgs& args, Places all, const int64_t* next, const Work& work, int worker) const {
    const int64_t count = std::ssize(all), step = even_piece(count, block_rows);
    // An empty slice still has one round, which writes its zeros.
    for (int64_t first = 0; first == 0 || first < count; first += step) {
      const Places places = all.subspan(first, std::min(step, count - first));
      collect(args, places, next, work, worker);
      if (work.weights != nullptr && !places.empty()) {
        Prefetcher upcoming;
        upcoming.add(args.in<float>(bias_or_dy_input), (places.back() + 1) * panels_.columns, step * panels_.columns);
        product_.multiply(sums_.in(args.scratch, worker), sum_rows_, work.weights, nullptr, args.out<float>(1), places,
                          upcoming);
      }
      if (work.term != nullptr) add_weight_gradient(args, std::ssize(places), first > 0, work, worker);
    }
  }

  /// Fills the worker's rows of the table and sums of dy, and clears the results of the repeats.
  void collect(const KernelArgs& args, Places places, const int64_t* next, const Work& work, int worker) const {
    const int64_t column = work.first_panel * panels_.width, stride = panels_.columns;
    const int64_t columns = std::min(work.end_panel * panels_.width, stride) - column;
    float* const dy = static_cast<float*>(args.inputs[bias_or_dy_input]) + column;
    float *sum = sums_.in(args.scratch, worker) + column, *row = rows_.in(args.scratch, worker);
    for (const int64_t place : places) {
      std::copy_n(args.in<float>(table_input) + args.in<int32_t>(indices_input)[place] * depth_, depth_, row);
      pack_panel({dy + place * stride, 0, sum, 0, 1, columns});
      for (int64_t duplicate = next[place]; duplicate >= 0; duplicate = next[duplicate]) {
        add_({1, columns, {{{sum, 0, 1}, {sum, 0, 1}, {dy + duplicate * stride, 0, 1}}}});
        if (work.weights != nullptr) std::fill_n(args.out<float>(1) + duplicate * depth_, depth_, 0.0F);
      }
      sum += sum_stride_;
      row += row_stride_;
    }
  }

  void add_weight_gradient(const KernelArgs& args, int64_t groups, bool accumulate, const Work& work,
                           int worker) const {
    GemmBlock block = GemmBlock::dense(table_columns_, groups, row_stride_, sum_stride_, weight_rows_);
    block.rows = depth_;
    block.a = rows_.in(args.scratch, worker);
    block.accumulate = accumulate;
    for (int64_t panel = work.first_panel; panel < work.end_panel; ++panel) {
      block.columns = panels_.columns_of(panel);
      block.b = sums_.in(args.scratch, worker) + panel * panels_.width;
      block.c = work.term + panel * panels_.width;
      gemm_.multiply(block);
    }
  }

  Gemm gemm_;
  int64_t depth_;
  Panels panels_;
  Repeats repeats_;
  RowsTimesWeights product_;
  int64_t sum_stride_, row_stride_, slices_, parts_;
  std::vector<int64_t> sum_rows_, table_columns_, weight_rows_;
  StripFunction add_ = vector_function("add").run;
  ScratchArray<float> sums_, rows_;
  PartialSums partial_sums_;
  Schedule schedule_;
};

std::optional<Kernel> plan_gathered_gradient(const GatheredMatMulGrad& /*op*/, const KernelRequest& request) {
  if (elements(request.inputs[weights_input]) == 0) return {};
  ScratchLayout layout;
  GatheredGradPlan plan(request, layout);
  return Kernel{.run = std::move(plan), .scratch_bytes = layout.bytes()};
}

}  // namespace

void add_gathered_matmul_kernels(KernelTable& table) {
  table.add<GatheredMatMul>(DType::float32, plan_gathered);
  table.add<GatheredMatMulGrad>(DType::float32, plan_gathered_gradient);
}

}  // namespace lamina::cpu
