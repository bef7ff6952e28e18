// An optimizer's step from a sparse gradient. Most of Keras's rules move every row, touched or not, so the dense step
// runs on one block of rows after another, and only that block's gradient exists at a time.

#include "ops/sparse_step.h"

#include <lamina/graph/detail/optimizer_steps.h>
#include <lamina/graph/device.h>

#include <array>
#include <cstring>
#include <numeric>

#include "autodiff/sparse.h"
#include "backends/cpu/simd/elementwise.h"
#include "backends/cpu/threads.h"
#include "control/round.h"
#include "ops/arrange.h"

namespace lamina {
namespace detail {
namespace {

// With its weights and slots, a block stays in the second-level cache.
constexpr size_t most_block_bytes = 32 << 10;
constexpr int64_t most_tasks = 256;
enum Input : uint8_t { rows_input, indices_input, first_state_input };

Spec with_rows(Spec spec, int64_t count) {
  require(spec.rank() > 0, "sparse_step needs tensors with rows.");
  spec.shape[0] = count;
  return spec;
}

const Spec& gradient_of(const Body& body) { return body.graph().inputs.at(0).spec(); }
int64_t rows_of(const Body& body) { return gradient_of(body).shape.at(0); }
int64_t last_block_rows(int64_t row_count, int64_t block_rows) { return (row_count - 1) % block_rows + 1; }

/// What a body takes, given what the op does.
Specs block_inputs(const Body& body, const Specs& inputs) {
  Specs specs = joined(Specs{gradient_of(body)}, part(inputs, first_state_input));
  for (size_t i = 1; i <= body.graph().outputs.size(); ++i) specs.at(i) = with_rows(specs.at(i), rows_of(body));
  return specs;
}

/// A round whose carries are the state. The gradient goes last.
Round plan_block(const Body& body, const KernelRequest& request) {
  Graph graph = body.graph();
  Specs specs = block_inputs(body, request.inputs);
  std::rotate(graph.inputs.begin(), graph.inputs.begin() + 1, graph.inputs.end());
  std::rotate(specs.begin(), specs.begin() + 1, specs.end());
  return {graph, specs, request.outputs.size(), request.backend};
}

class SparseStepKernel {
 public:
  SparseStepKernel(const SparseStep& op, const KernelRequest& request)
      : dtype_(request.inputs[rows_input].dtype),
        row_count_(request.outputs[0].shape[0]),
        block_rows_(rows_of(*op.bodies[0])),
        index_count_(int64_t{request.inputs[indices_input].shape.elements()}),
        row_bytes_(gradient_of(*op.bodies[0]).bytes() / block_rows_),
        state_bytes_(bytes_of_each(request.outputs)),
        skips_untouched_(op.options.skips_untouched),
        block_(plan_block(*op.bodies[0], request)),
        last_block_(plan_block(*op.bodies[1], request)),
        task_rows_(block_rows_ * divide_up(divide_up(row_count_, block_rows_), most_tasks)),
        tasks_(divide_up(row_count_, task_rows_)),
        schedule_(tasks_, static_cast<int64_t>((index_count_ + (skips_untouched_ ? 0 : row_count_)) * row_bytes_ / 2)) {
  }

  size_t scratch_bytes() const { return order_bytes() + schedule_.workers() * worker_bytes(); }

  void run(const KernelArgs& args) const {
    const auto* indices = args.in<int32_t>(indices_input);
    std::array<size_t, most_tasks + 1> ends{};
    for (size_t i = 0; i < index_count_; ++i) {
      prim::check_row(indices[i], row_count_);
      ++ends[indices[i] / task_rows_ + 1];
    }
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    auto* const order = reinterpret_cast<size_t*>(args.scratch);
    for (size_t i = 0; i < index_count_; ++i) order[ends[indices[i] / task_rows_]++] = i;
    for (size_t i = 0; i < state_bytes_.size(); ++i)
      block_.memory().copy(args.outputs[i], args.inputs[first_state_input + i], state_bytes_[i]);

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
    const auto* indices = args.in<int32_t>(indices_input);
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
        add_row(gradient + (indices[*next] - first) * row_bytes_, args.in<std::byte>(rows_input) + *next * row_bytes_);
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
    std::copy_n(args.inputs + first_state_input, inputs.size() - 1, inputs.begin());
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
  cpu::Schedule schedule_;
  cpu::StripFunction add_floats_ = cpu::vector_function("add").run;
};

}  // namespace

// A stored function may be damaged, so all that the kernel relies on is checked.
Specs SparseStep::infer(const Specs& inputs) const {
  const size_t state_count = bodies.at(0)->graph().outputs.size();
  require(state_count > 0 && inputs.size() >= first_state_input + state_count && inputs[first_state_input].rank() > 0,
          "{} needs rows, indices and state.", name());
  Specs state = part(inputs, first_state_input, state_count);
  const int64_t row_count = state[0].shape[0];
  for (const Spec& spec : state) require(spec == with_rows(spec, row_count), "{} needs state with equal rows.", name());
  for (const BodyPtr& body : bodies) {
    const Spec& block = gradient_of(*body);
    require(block.rank() > 0 && block.shape.known() && rows_of(*body) > 0 && is_floating(block.dtype),
            "{} cannot take blocks of {}.", name(), block);
    const Spec whole = with_rows(gradient_of(*bodies[0]), row_count);
    const Specs taken = block_inputs(*body, inputs);
    require(prim::ScatterAdd{whole.shape}.infer(part(inputs, 0, 2)) == with_rows(block, row_count) &&
                body->infer(taken) == part(taken, 1, state_count),
            "{} needs a step that keeps the types and shapes of its state, {}.", name(), state);
  }
  require(rows_of(*bodies.at(1)) == last_block_rows(row_count, rows_of(*bodies[0])),
          "the blocks of {} do not add up to {} rows.", name(), row_count);
  return state;
}

Kernel SparseStep::plan(const KernelRequest& request) const {
  const auto own = std::make_shared<const SparseStepKernel>(*this, request);
  Kernel kernel{[own](const KernelArgs& args) { own->run(args); }, own->scratch_bytes(), {}};
  for (size_t i = 0; i < request.outputs.size(); ++i) kernel.in_place.push_back({i, first_state_input + i});
  return kernel;
}

}  // namespace detail

Tensors prim::step_by_rows(const RowStep& step, const Tensor& gradient, const Tensors& state, bool skips_untouched) {
  using namespace detail;
  const std::optional<SparseRows> sparse = sparse_rows(gradient);
  if (!sparse || !gradient.shape().known() || gradient.shape().elements() == 0) return step(gradient, state);
  // An accelerator is better served by one dense pass than by many small ones.
  if (accelerator_of(current_device()) != nullptr) return step(gradient, state);

  const int64_t row_count = gradient.shape()[0];
  const auto fitting = static_cast<int64_t>(most_block_bytes * row_count / gradient.spec().bytes());
  const int64_t block_rows = skips_untouched ? 1 : std::clamp<int64_t>(fitting, 1, row_count);
  std::vector<Traced> traces;
  for (const int64_t rows : {block_rows, last_block_rows(row_count, block_rows)}) {
    Specs specs = specs_of(joined(Tensors{gradient}, state));
    for (Spec& spec : specs) spec = with_rows(spec, rows);
    traces.push_back(trace_body(specs, [&](const Tensors& block) { return step(block[0], part(block, 1)); }));
  }
  const auto bodies = make_bodies({"block", "last_block"}, part_kind(), std::move(traces));
  return record_op(std::make_shared<SparseStep>(Bodies{bodies[0], bodies[1]}, SparseStepSettings{skips_untouched}),
                   inputs_for(*bodies[0], joined(Tensors{sparse->rows, sparse->indices}, state)));
}

}  // namespace lamina
