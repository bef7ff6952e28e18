// Rows of a batch never meet, so a task runs the whole time loop of some rows, and threads wait for each other once.

#include "ops/recurrence.h"

#include <cstring>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/simd/gates.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

using prim::Recurrence;
using prim::RecurrenceGrad;

/// With more rows, a task's states and products would leave L2.
constexpr int64_t max_task_rows = 96;
constexpr int64_t gate_cycles_per_unit = 8;

/// What both directions share: the sizes, the tasks, and the recurrent kernel in panels.
class TimeLoop {
 public:
  TimeLoop(const Recurrence& op, const Spec& gates, bool is_backward, ScratchLayout& layout)
      : is_lstm(op.is_lstm()),
        batch(gates.shape[0]),
        length(gates.shape[1]),
        width(gates.shape[2]),
        units(width / op.gate_count()),
        is_backward_(is_backward),
        counts_down_(op.reverse != is_backward),
        gemm_(best_gemm()),
        panels_(is_backward ? units : width, gemm_.lanes, gemm_.panel_width_for(batch)),
        depth_(is_backward ? width : units),
        packed_(layout.add(depth_ * panels_.width, panels_.count)),
        packing_(panels_.count, units * width / 4) {
    const int64_t cycles = length * (product_cycles(gemm_, batch, width, units) + batch * units * gate_cycles_per_unit);
    task_rows = even_piece(batch, std::clamp(divide_up(batch, useful_workers(cycles)), gemm_.tile_rows, max_task_rows));
    schedule_ = Schedule(divide_up(batch, task_rows), cycles);
    a_rows_ = multiples(task_rows, is_backward ? length * width : units);
    c_rows_ = multiples(task_rows, panels_.columns);
  }

  /// Calls `step(first_row, row_count, time, worker)` for each task's steps in their order.
  template <class Step>
  void run(const float* recurrent_kernel, std::byte* scratch, const Step& step) const {
    packing_.run([&](int64_t panel, int) {
      const float* from = recurrent_kernel + panel * panels_.width * (is_backward_ ? width : 1);
      pack_panel(
          {from, width, packed_.in(scratch, panel), panels_.width, depth_, panels_.columns_of(panel), is_backward_});
    });
    schedule_.run([&](int64_t task, int worker) {
      const int64_t first = task * task_rows;
      for (int64_t count = 0; count < length; ++count)
        step(first, std::min(task_rows, batch - first), counts_down_ ? length - 1 - count : count, worker);
    });
  }

  /// Forward: products = states * kernel + bias. Backward: states' gradients += products' gradients * its transpose.
  void multiply(std::byte* scratch, int64_t rows, const float* a, float* c, const float* bias,
                Prefetcher& upcoming) const {
    GemmBlock block = GemmBlock::dense(a_rows_, depth_, 1, panels_.width, c_rows_);
    block.rows = rows;
    block.accumulate = is_backward_;

    block.upcoming = &upcoming;
    for (int64_t panel = 0; panel < panels_.count; ++panel) {
      const int64_t column = panel * panels_.width;
      block.columns = panels_.columns_of(panel);
      block.a = a;
      block.b = packed_.in(scratch, panel);
      block.c = c + column;
      block.epilogue = Epilogue{bias}.at(column, 0);
      (bias == nullptr && block.columns % gemm_.lanes == 0 ? gemm_.multiply_plain : gemm_.multiply)(block);
    }
  }

  /// Asks to prefetch some rows of one step of an array of (batch, time, floats).
  void announce(const float* array, int64_t floats, int64_t first, int64_t rows, int64_t time,
                Prefetcher& upcoming) const {
    upcoming.add(array, (first * length + time) * floats, floats, rows, length * floats);
  }
  int64_t after(int64_t time) const { return counts_down_ ? time - 1 : time + 1; }

  void copy_states(const KernelArgs& args, size_t input, size_t output) const {
    std::copy_n(args.in<float>(input), batch * units, args.out<float>(output));
  }
  int workers() const { return schedule_.workers(); }

  bool is_lstm;
  int64_t batch, length, width, units, task_rows = 1;

 private:
  bool is_backward_, counts_down_;
  Gemm gemm_;
  Panels panels_;
  int64_t depth_;
  ScratchArray<float> packed_;
  Schedule packing_, schedule_;
  std::vector<int64_t> a_rows_, c_rows_;
};

Kernel plan_recurrence(const Recurrence& op, const KernelRequest& request) {
  ScratchLayout layout;
  const TimeLoop loop(op, request.inputs[Recurrence::projected], false, layout);
  const ScratchArray<float> products = layout.add(loop.task_rows * loop.width, loop.workers());
  const auto run = [loop, products, is_masked = request.inputs.size() > Recurrence::mask](const KernelArgs& args) {
    const int64_t units = loop.units, width = loop.width;
    loop.copy_states(args, Recurrence::first_state, Recurrence::last_state);
    if (loop.is_lstm) loop.copy_states(args, Recurrence::second, Recurrence::last_carry);
    float* const states = args.out<float>(Recurrence::last_state);
    float* const carries = loop.is_lstm ? args.out<float>(Recurrence::last_carry) : states;
    const float* const bias = loop.is_lstm ? nullptr : args.in<float>(Recurrence::second);
    const auto step = [&](int64_t first, int64_t rows, int64_t time, int worker) {
      float* const product = products.in(args.scratch, worker);
      Prefetcher upcoming;
      loop.announce(args.in<float>(Recurrence::projected), width, first, rows, time, upcoming);
      for (const size_t output : {Recurrence::inner, Recurrence::earlier_states, Recurrence::states})
        loop.announce(args.out<float>(output), units, first, rows, time, upcoming);
      loop.multiply(args.scratch, rows, states + first * units, product, bias, upcoming);
      for (int64_t row = first; row < first + rows; ++row) {
        const int64_t at = row * loop.length + time;
        (loop.is_lstm ? lstm_step : gru_step)({
            .units = units,
            .is_active = !is_masked || args.in<bool>(Recurrence::mask)[at],
            .projected = args.in<float>(Recurrence::projected) + at * width,
            .product = product + (row - first) * width,
            .state = states + row * units,
            .carry = carries + row * units,
            .gates = args.out<float>(Recurrence::gates) + at * width,
            .inner = args.out<float>(Recurrence::inner) + at * units,
            .earlier_state = args.out<float>(Recurrence::earlier_states) + at * units,
            .output = args.out<float>(Recurrence::states) + at * units,
        });
      }
    };
    loop.run(args.in<float>(Recurrence::recurrent_kernel), args.scratch, step);
  };
  return {run, layout.bytes(), {{Recurrence::gates, Recurrence::projected}}};
}

Kernel plan_recurrence_grad(const RecurrenceGrad& op, const KernelRequest& request) {
  using Grad = RecurrenceGrad;
  ScratchLayout layout;
  const TimeLoop loop(op.forward, request.inputs[Grad::gates], true, layout);
  const auto run = [loop, op](const KernelArgs& args) {
    const int64_t units = loop.units, width = loop.width;
    loop.copy_states(args, Grad::last_state, Grad::first_state);
    if (loop.is_lstm) loop.copy_states(args, Grad::last_carry, Grad::second);
    float* const states = args.out<float>(Grad::first_state);
    float* const carries = loop.is_lstm ? args.out<float>(Grad::second) : states;
    float* const products = args.out<float>(loop.is_lstm ? Grad::projected : Grad::second);
    const auto step = [&](int64_t first, int64_t rows, int64_t time, int /*worker*/) {
      for (int64_t row = first; row < first + rows; ++row) {
        const int64_t at = row * loop.length + time;
        (loop.is_lstm ? lstm_gradient_step : gru_gradient_step)({
            .units = units,
            .is_active = !op.is_masked || args.in<bool>(Grad::optional_inputs)[at],
            .gates = args.in<float>(Grad::gates) + at * width,
            .inner = args.in<float>(Grad::inner) + at * units,
            .earlier_state = args.in<float>(Grad::earlier_states) + at * units,
            .output_gradient = op.has_step_gradients ? args.in<float>(op.step_gradients()) + at * units : nullptr,
            .state_gradient = states + row * units,
            .carry_gradient = carries + row * units,
            .projected_gradient = args.out<float>(Grad::projected) + at * width,
            .product_gradient = products + at * width,
        });
      }
      Prefetcher upcoming;
      const auto announce = [&](const float* array, int64_t floats) {
        loop.announce(array, floats, first, rows, loop.after(time), upcoming);
      };
      announce(args.in<float>(Grad::gates), width);
      announce(args.in<float>(Grad::inner), units);
      if (op.has_step_gradients) announce(args.in<float>(op.step_gradients()), units);
      if (!loop.is_lstm) announce(args.in<float>(Grad::earlier_states), units);
      if (!loop.is_lstm) announce(products, width);
      loop.multiply(args.scratch, rows, products + (first * loop.length + time) * width, states + first * units,
                    nullptr, upcoming);
    };
    loop.run(args.in<float>(Grad::recurrent_kernel), args.scratch, step);
  };
  return {run, layout.bytes(), {{Grad::projected, Grad::gates}}};
}

Kernel plan_reverse_time(const prim::ReverseTime& /*op*/, const KernelRequest& request) {
  const Spec& x = request.inputs[0];
  const int64_t length = x.shape[1], width = elements_between(x.shape, 2, x.rank());
  return {[length, width, chunks = Chunks(x.shape[0] * length, width / 4)](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      for (int64_t at = first; at < first + count; ++at) {
        const int64_t mirrored = at + length - 1 - 2 * (at % length);
        std::memcpy(args.out<float>() + at * width, args.in<float>(0) + mirrored * width, width * sizeof(float));
      }
    });
  }};
}

}  // namespace

void add_recurrence_kernels(KernelTable& table) {
  table.add<Recurrence>(DType::float32, plan_recurrence);
  table.add<RecurrenceGrad>(DType::float32, plan_recurrence_grad);
  table.add<prim::ReverseTime>(DType::float32, plan_reverse_time);
}

}  // namespace lamina::cpu
