// Rows of a batch never meet, so a task runs the whole time loop of some rows, and threads wait for each other once.

#include "ops/recurrence.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/rules/lean_recurrence.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/sequence/step_product.h"
#include "backends/cpu/simd/gates.h"

namespace lamina::cpu {
namespace {

using prim::Recurrence;
using prim::RecurrenceGrad;

/// With fewer rows, a product waits for its own sums.
constexpr int64_t least_task_rows = 4;
constexpr int64_t gate_cycles_per_unit = 8;

/// An array of (batch, time, floats), or null.
struct StepArray {
  const float* values;
  int64_t floats;
  bool is_written = false;
};

/// What both directions share: the sizes, the tasks, and the product with the recurrent kernel.
class TimeLoop {
 public:
  /// A task's rows of the batch. Their states, carries and products lie side by side in the worker's own memory.
  struct Task {
    int64_t count;
    std::array<int64_t, StepProduct::max_rows> rows;
    /// The mask of the steps that need no product, or null.
    const bool* mask;
    const float* packed;
    float *states, *carries, *products, *buffer;
  };

  TimeLoop(const Recurrence& op, const Spec& gates, bool is_backward, const Tensor& constant_kernel,
           ScratchLayout& layout)
      : is_lstm(op.is_lstm()),
        batch(gates.shape[0]),
        length(gates.shape[1]),
        width(gates.shape[2]),
        units(width / op.gate_count()),
        is_backward_(is_backward),
        counts_down_(op.reverse != is_backward),
        product_({batch, is_backward ? width : units, is_backward ? units : width, is_backward}, constant_kernel,
                 layout),
        order_(layout.add<int64_t>(batch, 2)) {
    const int64_t cycles =
        length * (product_cycles(best_gemm(), batch, width, units) + batch * units * gate_cycles_per_unit);
    const int64_t share = std::clamp(divide_up(batch, useful_workers(cycles)), least_task_rows, StepProduct::max_rows);
    task_rows_ = round_up(shareable_piece(batch, share), product_.group_rows());
    tasks_ = divide_up(batch, task_rows_);
    schedule_ = Schedule(tasks_, cycles);

    ScratchLayout own;
    states_ = own.add(task_rows_ * units, 2);
    products_ = own.add(task_rows_ * width);
    buffer_ = own.add(product_.buffer_floats(task_rows_));
    workers_ = layout.add_private<std::byte>(static_cast<int64_t>(own.bytes()), schedule_.workers());
  }

  /// The states and carries before and after the loop, each of (batch, units). A GRU's carries are null.
  struct Ends {
    const float *first_states, *first_carries;
    float *last_states, *last_carries;
  };

  /// Calls `step(task, time)` for each task's steps in their order.
  template <class Step>
  void run(const float* recurrent_kernel, const bool* mask, const Ends& ends, std::byte* scratch,
           const Step& step) const {
    const float* const packed = product_.pack(recurrent_kernel, scratch);
    if (mask != nullptr) sort_rows(mask, scratch);
    schedule_.run([&](int64_t index, int worker) {
      std::byte* const own = workers_.in(scratch, worker);
      Task task{0, {}, mask, packed, states_.in(own, 0), states_.in(own, 1), products_.in(own), buffer_.in(own)};
      deal_rows(index, scratch, task);
      for (int64_t i = 0; i < task.count; ++i) {
        std::copy_n(ends.first_states + task.rows[i] * units, units, task.states + i * units);
        if (is_lstm) std::copy_n(ends.first_carries + task.rows[i] * units, units, task.carries + i * units);
      }
      for (int64_t count = 0; count < length; ++count) step(task, counts_down_ ? length - 1 - count : count);
      for (int64_t i = 0; i < task.count; ++i) {
        std::copy_n(task.states + i * units, units, ends.last_states + task.rows[i] * units);
        if (is_lstm) std::copy_n(task.carries + i * units, units, ends.last_carries + task.rows[i] * units);
      }
    });
  }

  /// Forward: products = states × kernel + bias. Backward: states' gradients += products' gradients × its transpose.
  /// Meanwhile it prefetches the task's rows of `needed`, for the gates that come next.
  void multiply(const Task& task, int64_t time, const float* bias, std::initializer_list<StepArray> needed) const {
    int64_t rows = task.count, lines = 0;
    Prefetcher upcoming;
    if (task.mask != nullptr) {
      while (rows > 0 && !task.mask[task.rows[rows - 1] * length + time]) --rows;
      rows = std::min(task.count, round_up(rows, product_.group_rows()));
    } else {
      const int64_t next = !is_backward_ ? time : counts_down_ ? time - 1 : time + 1;
      for (const auto& [values, floats, is_written] : needed) {
        upcoming.add(values, (task.rows[0] * length + next) * floats, floats, rows, length * floats, is_written);
        lines += values != nullptr ? rows * (divide_up(floats, 16) + 1) : 0;
      }
    }
    product_.multiply({rows, is_backward_ ? task.products : task.states, task.packed,
                       is_backward_ ? task.states : task.products, is_backward_, bias, task.buffer, &upcoming, lines});
  }

  bool is_lstm;
  int64_t batch, length, width, units;

 private:
  /// Puts the rows with the most steps first. Under padding, a step's masked rows are then the last of their task.
  void sort_rows(const bool* mask, std::byte* scratch) const {
    int64_t *const order = order_.in(scratch, 0), *const steps = order_.in(scratch, 1);
    for (int64_t row = 0; row < batch; ++row)
      steps[row] = std::count(mask + row * length, mask + (row + 1) * length, true);
    std::iota(order, order + batch, 0);
    std::sort(order, order + batch,
              [&](int64_t a, int64_t b) { return steps[a] != steps[b] ? steps[a] > steps[b] : a < b; });
  }

  /// Sorted rows are dealt to the tasks in turns, so that all get about as many steps.
  void deal_rows(int64_t index, std::byte* scratch, Task& task) const {
    const int64_t group = product_.group_rows();
    for (; task.count < task_rows_; ++task.count) {
      const int64_t i = task.count;
      const int64_t place =
          task.mask != nullptr ? (i / group * tasks_ + index) * group + i % group : index * task_rows_ + i;
      if (place >= batch) return;
      task.rows[i] = task.mask != nullptr ? order_.in(scratch)[place] : place;
    }
  }

  bool is_backward_, counts_down_;
  StepProduct product_;
  ScratchArray<int64_t> order_;
  int64_t task_rows_ = 1, tasks_ = 0;
  Schedule schedule_;
  ScratchArray<std::byte> workers_;
  ScratchArray<float> states_, products_, buffer_;
};

/// Row `at` of an array that may be null.
template <class Float>
Float* step_of(Float* array, int64_t at, int64_t floats) {
  return array != nullptr ? array + at * floats : nullptr;
}

void pass_masked_step(const GateStep& step, int64_t width) {
  if (step.output != nullptr) std::copy_n(step.state, step.units, step.output);
  if (step.gates == nullptr) return;
  std::copy_n(step.state, step.units, step.earlier_state);
  std::fill_n(step.gates, width, 0.0F);
  std::fill_n(step.inner, step.units, 0.0F);
}

Kernel plan_recurrence(const LeanRecurrence& op, bool skips_masked, const KernelRequest& request) {
  ScratchLayout layout;
  const TimeLoop loop(op.recurrence, request.inputs[Recurrence::projected], false,
                      constant_input(request, Recurrence::recurrent_kernel), layout);
  const std::vector<size_t> kept = op.kept_outputs();
  const auto run = [=, is_masked = request.inputs.size() > Recurrence::mask](const KernelArgs& args) {
    std::array<float*, Recurrence::last_carry + 1> outputs{};
    for (size_t i = 0; i < kept.size(); ++i) outputs[kept[i]] = args.out<float>(i);
    const int64_t units = loop.units, width = loop.width;
    const float *const projected = args.in<float>(Recurrence::projected), *const second =
                                                                              args.in<float>(Recurrence::second);
    const bool* const mask = is_masked ? args.in<bool>(Recurrence::mask) : nullptr;
    const auto step = [&](const TimeLoop::Task& task, int64_t time) {
      loop.multiply(task, time, loop.is_lstm ? nullptr : second,
                    {{projected, width, projected == outputs[Recurrence::gates]},
                     {outputs[Recurrence::inner], units, true},
                     {outputs[Recurrence::earlier_states], units, true},
                     {outputs[Recurrence::states], units, true}});
      for (int64_t i = 0; i < task.count; ++i) {
        const int64_t at = task.rows[i] * loop.length + time;
        const GateStep arrays{
            .units = units,
            .is_active = mask == nullptr || mask[at],
            .projected = projected + at * width,
            .product = task.products + i * width,
            .state = task.states + i * units,
            .carry = task.carries + i * units,
            .gates = step_of(outputs[Recurrence::gates], at, width),
            .inner = step_of(outputs[Recurrence::inner], at, units),
            .earlier_state = step_of(outputs[Recurrence::earlier_states], at, units),
            .output = step_of(outputs[Recurrence::states], at, units),
        };
        if (skips_masked && !arrays.is_active) {
          pass_masked_step(arrays, width);
        } else {
          (loop.is_lstm ? lstm_step : gru_step)(arrays);
        }
      }
    };
    loop.run(args.in<float>(Recurrence::recurrent_kernel), skips_masked ? mask : nullptr,
             {args.in<float>(Recurrence::first_state), second, outputs[Recurrence::last_state],
              outputs[Recurrence::last_carry]},
             args.scratch, step);
  };
  Kernel kernel{run, layout.bytes()};
  if (const auto gates = std::ranges::find(kept, Recurrence::gates); gates != kept.end())
    kernel.in_place = {{static_cast<size_t>(gates - kept.begin()), Recurrence::projected}};
  return kernel;
}

Kernel plan_recurrence_grad(const RecurrenceGrad& op, const KernelRequest& request) {
  using Grad = RecurrenceGrad;
  ScratchLayout layout;
  const TimeLoop loop(op.forward, request.inputs[Grad::gates], true, constant_input(request, Grad::recurrent_kernel),
                      layout);
  const auto run = [loop, op](const KernelArgs& args) {
    const int64_t units = loop.units, width = loop.width;
    const float *const gates = args.in<float>(Grad::gates), *const inner = args.in<float>(Grad::inner),
                       *const earlier_states = args.in<float>(Grad::earlier_states),
                       *const incoming = op.has_step_gradients ? args.in<float>(op.step_gradients()) : nullptr;
    float* const of_products = loop.is_lstm ? nullptr : args.out<float>(Grad::second);
    const bool* const mask = op.is_masked ? args.in<bool>(Grad::optional_inputs) : nullptr;
    const auto step = [&](const TimeLoop::Task& task, int64_t time) {
      for (int64_t i = 0; i < task.count; ++i) {
        const int64_t at = task.rows[i] * loop.length + time;
        (loop.is_lstm ? lstm_gradient_step : gru_gradient_step)({
            .units = units,
            .is_active = mask == nullptr || mask[at],
            .gates = gates + at * width,
            .inner = inner + at * units,
            .earlier_state = earlier_states + at * units,
            .output_gradient = step_of(incoming, at, units),
            .state_gradient = task.states + i * units,
            .carry_gradient = task.carries + i * units,
            .projected_gradient = args.out<float>(Grad::projected) + at * width,
            .product_gradient = task.products + i * width,
        });
        if (!loop.is_lstm) std::copy_n(task.products + i * width, width, of_products + at * width);
      }
      loop.multiply(task, time, nullptr,
                    {{gates, width, gates == args.out<float>(Grad::projected)},
                     {inner, units},
                     {incoming, units},
                     {loop.is_lstm ? nullptr : earlier_states, units},
                     {of_products, width, true}});
    };
    loop.run(args.in<float>(Grad::recurrent_kernel), mask,
             {args.in<float>(Grad::last_state), args.in<float>(Grad::last_carry), args.out<float>(Grad::first_state),
              args.out<float>(Grad::second)},
             args.scratch, step);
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
  table.add<Recurrence>(DType::float32, [](const Recurrence& op, const KernelRequest& request) {
    return plan_recurrence({op, true, true}, false, request);
  });
  table.add<LeanRecurrence>(DType::float32, [](const LeanRecurrence& op, const KernelRequest& request) {
    return plan_recurrence(op, true, request);
  });
  table.add<RecurrenceGrad>(DType::float32, plan_recurrence_grad);
  table.add<prim::ReverseTime>(DType::float32, plan_reverse_time);
}

}  // namespace lamina::cpu
