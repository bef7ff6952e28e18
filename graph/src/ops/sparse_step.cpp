// An optimizer's step from a sparse gradient. Keras's momentum and Adam move every row, touched or not, so the dense
// step runs on one block of rows after another, and only that block's gradient exists at a time.

#include "ops/sparse_step.h"

#include <lamina/graph/detail/optimizer_steps.h>
#include <lamina/graph/detail/trace.h>

#include <cstring>
#include <numeric>

#include "autodiff/sparse.h"
#include "control/round.h"
#include "host_kernel.h"
#include "lists.h"
#include "ops/arrange.h"

namespace lamina::prim {
namespace {

using detail::joined;
using detail::part;
using detail::Round;

// With its weights and slots, a block stays in the second-level cache.
constexpr size_t most_block_bytes = 64 << 10;
enum Input : uint8_t { weight_input, rows_input, indices_input, step_size_input, first_slot_input };

/// The step on `row_count` rows, as a round whose carries are the weight and the slots.
Round plan_block(const OpPtr& step, const KernelRequest& request, int64_t row_count) {
  Spec block = request.outputs[0];
  block.shape[0] = row_count;
  const size_t carry_count = request.outputs.size();
  const Specs specs = joined(Specs(carry_count + 1, block), Specs{request.inputs[step_size_input]});
  const detail::EagerScope apart;
  detail::Trace trace;
  const Tensors inputs = trace.add_inputs(specs);
  const Tensors in_order = joined(part(inputs, 0, 1), part(inputs, carry_count), part(inputs, 1, carry_count - 1));
  return {trace.finish(record_op(step, in_order)), specs, carry_count, request.backend};
}

class SparseStepKernel {
 public:
  SparseStepKernel(const OpPtr& step, const KernelRequest& request)
      : dtype_(request.outputs[0].dtype),
        carry_count_(request.outputs.size()),
        row_count_(request.outputs[0].shape[0]),
        index_count_(int64_t{request.inputs[indices_input].shape.elements()}),
        row_bytes_(request.outputs[0].bytes() / row_count_),
        // Plain SGD leaves a row with a zero gradient as it is.
        skips_untouched_(step->as<SgdStep>() != nullptr),
        block_rows_(skips_untouched_
                        ? 1
                        : std::clamp<int64_t>(static_cast<int64_t>(most_block_bytes / row_bytes_), 1, row_count_)),
        block_(plan_block(step, request, block_rows_)),
        last_block_(plan_block(step, request, (row_count_ - 1) % block_rows_ + 1)) {}

  size_t scratch_bytes() const {
    return order_bytes() + gradient_bytes() + std::max(block_.scratch_bytes(), last_block_.scratch_bytes());
  }

  void run(const KernelArgs& args) const {
    const auto* indices = args.in<int32_t>(indices_input);
    for (size_t i = 0; i < index_count_; ++i) check_row(indices[i], row_count_);
    // Rows of one index add up in their own order, as in scatter_add.
    const std::span order(reinterpret_cast<size_t*>(args.scratch), index_count_);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](size_t a, size_t b) { return std::pair(indices[a], a) < std::pair(indices[b], b); });
    for (size_t i = 0; i < carry_count_; ++i)
      detail::take_over(args.outputs[i], args.inputs[i == 0 ? 0 : first_slot_input + i - 1], row_count_ * row_bytes_);

    std::byte* const gradient = args.scratch + order_bytes();
    auto next = order.begin();
    for (int64_t first = 0; first < row_count_; first += block_rows_) {
      if (skips_untouched_ && next == order.end()) break;
      if (skips_untouched_) first = indices[*next];
      std::memset(gradient, 0, block_rows_ * row_bytes_);
      for (; next != order.end() && indices[*next] < first + block_rows_; ++next)
        add_row(gradient + (indices[*next] - first) * row_bytes_, args.in<std::byte>(rows_input) + *next * row_bytes_);
      step_block(args, first, gradient);
    }
  }

 private:
  size_t order_bytes() const { return Round::aligned(index_count_ * sizeof(size_t)); }
  size_t gradient_bytes() const { return Round::aligned(block_rows_ * row_bytes_); }

  void add_row(std::byte* sum, const std::byte* row) const {
    const auto add = [&]<class Float>(Float* to) {
      for (size_t i = 0; i < row_bytes_ / sizeof(Float); ++i) to[i] += reinterpret_cast<const Float*>(row)[i];
    };
    dtype_ == DType::float32 ? add(reinterpret_cast<float*>(sum)) : add(reinterpret_cast<double*>(sum));
  }

  void step_block(const KernelArgs& args, int64_t first, std::byte* gradient) const {
    const Round& round = first + block_rows_ < row_count_ ? block_ : last_block_;
    std::byte* const scratch = gradient + gradient_bytes();
    const std::span<void*> inputs = round.pointers(scratch).inputs;
    for (size_t i = 0; i < carry_count_; ++i) inputs[i] = detail::offset_by(args.outputs[i], first * row_bytes_);
    inputs[carry_count_] = gradient;
    inputs[carry_count_ + 1] = args.inputs[step_size_input];
    round.run(scratch);
  }

  DType dtype_;
  size_t carry_count_;
  int64_t row_count_;
  size_t index_count_, row_bytes_;
  bool skips_untouched_;
  int64_t block_rows_;
  Round block_, last_block_;
};

/// `step`, with rows and indices in the place of its gradient.
class SparseStep final : public Op, public detail::HostKernel {
 public:
  explicit SparseStep(OpPtr step) : step_(std::move(step)) {}

  std::string_view name() const override { return "sparse_step"; }
  Effect effect() const override { return Effect::pure; }
  Config attributes() const override {
    return Config::map({{"step", Config::map({{std::string(step_->name()), step_->attributes()}})}});
  }
  bool same_as(const Op& other) const override { return name() == other.name() && attributes() == other.attributes(); }

  Specs infer(const Specs& inputs) const override {
    require(inputs.size() > step_size_input, "{} needs a weight, rows, indices and a step size.", name());
    const Spec gradient = ScatterAdd{inputs[weight_input].shape}.infer(part(inputs, rows_input, 2));
    return step_->infer(joined(Specs{inputs[weight_input], gradient}, part(inputs, step_size_input)));
  }
  std::optional<Tensors> decompose(const Tensors& inputs) const override {
    const Tensor& weight = inputs[weight_input];
    const Tensor gradient = detail::from_sparse_rows({inputs[rows_input], inputs[indices_input]}, weight.shape());
    return record_op(step_, joined(Tensors{weight, gradient}, part(inputs, step_size_input)));
  }
  Kernel plan(const KernelRequest& request) const override {
    const auto own = std::make_shared<const SparseStepKernel>(step_, request);
    Kernel kernel{[own](const KernelArgs& args) { own->run(args); }, own->scratch_bytes(), {{0, weight_input}}};
    for (size_t i = 1; i < request.outputs.size(); ++i) kernel.in_place.push_back({i, first_slot_input + i - 1});
    return kernel;
  }

 private:
  OpPtr step_;
};

}  // namespace

Tensors record_step(const OpPtr& step, Tensors inputs) {
  const std::optional<SparseRows> sparse = sparse_rows(inputs.at(1));
  if (!sparse) return record_op(step, std::move(inputs));
  return record_op(std::make_shared<SparseStep>(step),
                   joined(Tensors{inputs[0], sparse->rows, sparse->indices}, part(inputs, 2)));
}

void add_sparse_step_op(Registry<OpPtr>& registry) {
  registry.add("sparse_step", [](const Config& attributes) -> OpPtr {
    return std::make_shared<SparseStep>(op_registry().make(attributes.at("step")));
  });
}

}  // namespace lamina::prim
