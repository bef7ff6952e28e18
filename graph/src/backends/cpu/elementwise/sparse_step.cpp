// An optimizer's step on the rows that a sparse gradient touches, block by block.

#include "functions/control/sparse_step.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/elementwise.h"
#include "functions/control/round.h"
#include "ops/arrange.h"

namespace lamina::cpu {
namespace {

using detail::Body;
using detail::bytes_of_each;
using detail::offset_by;
using detail::Round;
using detail::SparseStep;

constexpr int64_t most_step_tasks = 256;

/// A round whose carries are the state. The gradient goes last.
Round plan_block(const Body& body, const KernelRequest& request) {
  detail::Graph graph = body.graph();
  Specs specs = SparseStep::block_inputs(body, request.inputs);
  std::rotate(graph.inputs.begin(), graph.inputs.begin() + 1, graph.inputs.end());
  std::rotate(specs.begin(), specs.begin() + 1, specs.end());
  return {graph, specs, request.outputs.size(), request.backend};
}

class SparseStepKernel {
 public:
  SparseStepKernel(const SparseStep& op, const KernelRequest& request)
      : dtype_(request.inputs[SparseStep::rows_input].dtype),
        row_count_(request.outputs[0].shape[0]),
        block_rows_(SparseStep::rows_of(*op.bodies[0])),
        index_count_(int64_t{request.inputs[SparseStep::indices_input].shape.elements()}),
        row_bytes_(SparseStep::gradient_of(*op.bodies[0]).bytes() / block_rows_),
        state_bytes_(bytes_of_each(request.outputs)),
        skips_untouched_(op.options.skips_untouched),
        block_(plan_block(*op.bodies[0], request)),
        last_block_(plan_block(*op.bodies[1], request)),
        task_rows_(block_rows_ * divide_up(divide_up(row_count_, block_rows_), most_step_tasks)),
        tasks_(divide_up(row_count_, task_rows_)),
        schedule_(tasks_, static_cast<int64_t>((index_count_ + (skips_untouched_ ? 0 : row_count_)) * row_bytes_ / 2)) {
  }

  size_t scratch_bytes() const { return order_bytes() + schedule_.workers() * worker_bytes(); }

  void run(const KernelArgs& args) const {
    const auto* indices = args.in<int32_t>(SparseStep::indices_input);
    std::array<size_t, most_step_tasks + 1> ends{};
    for (size_t i = 0; i < index_count_; ++i) {
      prim::check_row(indices[i], row_count_);
      ++ends[indices[i] / task_rows_ + 1];
    }
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    auto* const order = reinterpret_cast<size_t*>(args.scratch);
    for (size_t i = 0; i < index_count_; ++i) order[ends[indices[i] / task_rows_]++] = i;
    for (size_t i = 0; i < state_bytes_.size(); ++i)
      block_.memory().copy(args.outputs[i], args.inputs[SparseStep::first_state_input + i], state_bytes_[i]);

    schedule_.run([&](int64_t task, int worker) {
      run_task(args, task, {order + (task == 0 ? 0 : ends[task - 1]), order + ends[task]},
               args.scratch + order_bytes() + worker * worker_bytes());
    });
  }

 private:
  size_t order_bytes() const { return Round::aligned(index_count_ * sizeof(size_t)); }
  size_t gradient_bytes() const { return Round::aligned(block_rows_ * row_bytes_); }
  size_t worker_bytes() const {
    return gradient_bytes() + std::max(block_.scratch_bytes(), last_block_.scratch_bytes());
  }

  /// `order` has the positions of the indices that fall among the task's rows.
  void run_task(const KernelArgs& args, int64_t task, std::span<size_t> order, std::byte* gradient) const {
    const auto* indices = args.in<int32_t>(SparseStep::indices_input);
    // Rows of one index add up in their own order, as in scatter_add.
    std::sort(order.begin(), order.end(),
              [&](size_t a, size_t b) { return std::pair(indices[a], a) < std::pair(indices[b], b); });
    auto next = order.begin();
    const int64_t end = std::min(row_count_, (task + 1) * task_rows_);
    for (int64_t first = task * task_rows_; first < end; first += block_rows_) {
      if (skips_untouched_ && next == order.end()) break;
      if (skips_untouched_) first = indices[*next] / block_rows_ * block_rows_;
      std::memset(gradient, 0, block_rows_ * row_bytes_);
      for (; next != order.end() && indices[*next] < first + block_rows_; ++next)
        add_row(gradient + (indices[*next] - first) * row_bytes_,
                args.in<std::byte>(SparseStep::rows_input) + *next * row_bytes_);
      step_block(args, first, gradient);
    }
  }

  void add_row(std::byte* sum, const std::byte* row) const {
    const auto count = static_cast<int64_t>(row_bytes_ / size_of(dtype_));
    if (dtype_ == DType::float32)
      return add_floats_({1, count, {{{sum, 0, 1}, {sum, 0, 1}, {const_cast<std::byte*>(row), 0, 1}}}});
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<double*>(sum)[i] += reinterpret_cast<const double*>(row)[i];
  }

  void step_block(const KernelArgs& args, int64_t first, std::byte* gradient) const {
    const Round& round = first + block_rows_ < row_count_ ? block_ : last_block_;
    const Round::Frame frame(round, gradient + gradient_bytes());
    const std::span<void*> inputs = frame.inputs;
    std::copy_n(args.inputs + SparseStep::first_state_input, inputs.size() - 1, inputs.begin());
    for (size_t i = 0; i < state_bytes_.size(); ++i)
      inputs[i] = offset_by(args.outputs[i], state_bytes_[i] / row_count_ * first);
    inputs.back() = gradient;
    frame.run();
  }

  DType dtype_;
  int64_t row_count_, block_rows_;
  size_t index_count_, row_bytes_;
  std::vector<size_t> state_bytes_;
  bool skips_untouched_;
  Round block_, last_block_;
  int64_t task_rows_, tasks_;
  Schedule schedule_;
  StripFunction add_floats_ = vector_function("add").run;
};

Kernel plan_sparse_step(const KernelRequest& request) {
  const auto own = std::make_shared<const SparseStepKernel>(dynamic_cast<const SparseStep&>(request.op), request);
  Kernel kernel{[own](const KernelArgs& args) { own->run(args); }, own->scratch_bytes(), {}};
  for (size_t i = 0; i < request.outputs.size(); ++i) kernel.in_place.push_back({i, SparseStep::first_state_input + i});
  return kernel;
}

}  // namespace

void add_sparse_step_kernels(KernelTable& table) { table.add("sparse_step", plan_sparse_step); }

}  // namespace lamina::cpu
