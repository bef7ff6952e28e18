#pragma once

// Ops that only the cuda backend's lowering records.

#include <array>

#include "backends/cuda/launch.h"
#include "compiler/substitute_op.h"
#include "ops/matmul.h"
#include "ops/window.h"

namespace lamina::cuda {

/// An op whose kernel was planned when it was recorded: a fusion, or a call of one of NVIDIA's libraries.
class PlannedOp final : public detail::SubstituteOp {
 public:
  static constexpr std::array names = {"fusion",
                                       "join",
                                       "cublas_matmul",
                                       "plain_conv_kernel_grad",
                                       "cudnn_conv",
                                       "cudnn_conv_input_grad",
                                       "cudnn_conv_kernel_grad",
                                       "cudnn_attention",
                                       "cudnn_attention_grad"};
  using Planner = std::function<Kernel(const KernelRequest&)>;

  /// `name` is one of `names`. `attributes` and `replaced` are for profiles.
  PlannedOp(std::string name, Config attributes, Specs outputs, Planner plan, std::vector<detail::OpCall> replaced)
      : SubstituteOp(std::move(replaced)),
        plan(std::move(plan)),
        name_(std::move(name)),
        attributes_(std::move(attributes)),
        outputs_(std::move(outputs)) {}

  std::string_view name() const override { return name_; }
  Effect effect() const override { return Effect::pure; }
  Specs infer(const Specs& /*inputs*/) const override { return outputs_; }
  Config attributes() const override { return attributes_; }

  const Planner plan;

 private:
  std::string name_;
  Config attributes_;
  Specs outputs_;
};

struct Product {
  prim::MatMul op;
  Shape a, b;
  DType dtype;
  /// Whether a third input, of the same type, is added to each row.
  bool adds_bias = false;

  int64_t rows() const { return a.end()[op.transpose_a ? -1 : -2]; }
  int64_t depth() const { return a.end()[op.transpose_a ? -2 : -1]; }
  int64_t columns() const { return b.end()[op.transpose_b ? -2 : -1]; }
};
/// Plans the product through cuBLASLt. Gives nothing where that library is turned off or declines.
std::optional<Kernel> plan_with_cublas(const Product& product);

/// One of the three directions of a convolution. Its inputs are in the order of that direction's op.
struct Convolution {
  enum class Direction : uint8_t { forward, input_grad, kernel_grad };
  Direction direction;
  prim::Window window;
  Shape x, kernel, y;

  /// Describes the op; nothing if it is no convolution.
  static std::optional<Convolution> of(const Op& op, const Specs& inputs, const Spec& output);
  int64_t group_channels() const { return kernel.end()[-2]; }
};
/// Plans the convolution through cuDNN. Gives nothing where that library is turned off or declines. It takes and gives
/// the kernel with its filters first: (filters, sizes…, channels).
std::optional<Kernel> plan_with_cudnn(const Convolution& convolution, DType dtype);

/// What an array of this many bytes is aligned to, even where it is a slice that a loop takes.
constexpr uint32_t alignment_of(int64_t bytes) { return bytes % 16 == 0 ? 16 : static_cast<uint32_t>(bytes & -bytes); }

void add_picture_kernels(KernelTable& table);
void add_recurrence_kernels(KernelTable& table);
void add_window_kernels(KernelTable& table);

/// Whether the op is a recurrent pass or its gradient, and whether one kernel should run that. Else it is decomposed.
bool is_recurrence(const Op& op);
bool fits_one_block(const Specs& inputs);

}  // namespace lamina::cuda
