#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/elementwise/random.h"
#include "backends/cpu/int8/product.h"
#include "backends/cpu/live_rows/live_rows.h"
#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/matmul/matmul.h"
#include "backends/cpu/rules/rules.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/simd/reduce.h"
#include "compiler/kernel_registry.h"
#include "ops/softmax.h"

namespace lamina::cpu {
namespace {

size_t row_bytes_of(const Spec& spec) { return elements_between(spec.shape, 1, spec.rank()) * size_of(spec.dtype); }

/// Runs a row-wise op's own kernel on one block of rows after another. The last rows go in smaller blocks.
class BlockwisePlan {
 public:
  /// As many as a chain's task has, so that a block stays on its thread.
  static constexpr int64_t block_elements = 8192;
  /// Each block's sum is added to its task's, which costs as much as one more row.
  static constexpr int64_t least_summed_rows = 16;
  static constexpr int64_t most_tasks = 256, most_summing_tasks = 64;
  static constexpr size_t most_arrays = 32;

  static std::optional<Kernel> plan(const OnLiveRows& op, const KernelRequest& request) {
    if (request.inputs.size() + request.outputs.size() > most_arrays) return {};
    const auto plan = std::make_shared<BlockwisePlan>(op, request);
    if (std::ranges::any_of(plan->blocks_, [](const Block& block) { return !block.kernel.run; })) return {};
    Kernel kernel{[plan](const KernelArgs& args) { plan->run(args); }, plan->layout_.bytes(), {}};
    for (const Kernel::InPlace& pair : plan->blocks_[0].kernel.in_place) {
      const auto is_pair = [&](const auto& other) { return other.input == pair.input && other.output == pair.output; };
      const auto allows = [&](const Block& block) { return std::ranges::any_of(block.kernel.in_place, is_pair); };
      if (op.input_has_rows[pair.input] && op.output_has_rows[pair.output] &&
          std::ranges::all_of(plan->blocks_, allows))
        kernel.in_place.push_back(pair);
    }
    return kernel;
  }

  BlockwisePlan(const OnLiveRows& op, const KernelRequest& request) : input_count_(op.input_has_rows.size()) {
    const Specs arrays = detail::joined(detail::part(request.inputs, 0, input_count_), request.outputs);
    const detail::Mask has_rows = detail::joined(op.input_has_rows, op.output_has_rows);
    int64_t capacity = 0, widest = 1, moved = 0;
    for (size_t i = 0; i < arrays.size(); ++i) {
      row_bytes_.push_back(has_rows[i] ? row_bytes_of(arrays[i]) : 0);
      if (!has_rows[i]) continue;
      capacity = arrays[i].shape[0];
      widest = std::max(widest, elements(arrays[i]) / capacity);
      moved += elements(arrays[i]);
    }
    const bool sums = std::ranges::count(op.output_has_rows, false) > 0;
    block_rows_ = std::min(capacity, std::max(block_elements / widest, sums ? least_summed_rows : 1));
    size_t scratch_bytes = 0;
    for (int64_t rows = block_rows_; blocks_.empty() || blocks_.back().rows > 1; rows = rows < 32 ? 1 : rows / 8) {
      blocks_.push_back({rows, plan_for(op, request, rows)});
      scratch_bytes = std::max(scratch_bytes, blocks_.back().kernel.scratch_bytes);
    }
    tasks_ = std::min(divide_up(capacity, block_rows_), sums ? most_summing_tasks : most_tasks);
    schedule_ = Schedule(tasks_, moved);
    own_scratch_ = layout_.add<std::byte>(static_cast<int64_t>(scratch_bytes), schedule_.workers());
    for (size_t output = 0; output < request.outputs.size(); ++output) {
      const int64_t size = elements(request.outputs[output]);
      if (!op.output_has_rows[output])
        sums_.push_back({output, size, layout_.add(size, tasks_), layout_.add(size, schedule_.workers())});
    }
  }

 private:
  struct Block {
    int64_t rows;
    Kernel kernel;
  };
  struct Summed {
    size_t output;
    int64_t size;
    ScratchArray<float> of_task, of_block;
  };

  static Kernel plan_for(const OnLiveRows& op, const KernelRequest& request, int64_t rows) {
    const OpPtr resized = for_rows(op.op, rows);
    const Specs inputs = op.inputs_for(rows);
    Specs outputs = request.outputs;
    for (const int64_t i : detail::positions_of(op.output_has_rows)) outputs[i].shape[0] = rows;
    if (resized->infer(inputs) != outputs) return {};
    return detail::plan_kernel({*resized, inputs, outputs, request.backend}).value_or(Kernel{});
  }

  void run(const KernelArgs& args) const {
    const int64_t count = *args.in<int32_t>(input_count_), blocks = divide_up(count, block_rows_);
    // The live blocks are spread over all tasks, since each thread starts on its own part of those.
    const auto start_of = [&](int64_t task) { return std::min(count, blocks * task / tasks_ * block_rows_); };
    schedule_.run([&](int64_t task, int worker) { run_task(args, task, worker, start_of(task), start_of(task + 1)); });
    if (sums_.empty()) return;
    run_here([&] {
      for (const Summed& sum : sums_)
        sum_each_column({sum.of_task.in(args.scratch), tasks_, sum.size, sum.of_task.stride},
                        args.out<float>(sum.output));
    });
  }

  void run_task(const KernelArgs& args, int64_t task, int worker, int64_t first, int64_t end) const {
    for (const Summed& sum : sums_) std::fill_n(sum.of_task.in(args.scratch, task), sum.size, 0.0F);
    std::array<void*, most_arrays> arrays{};
    for (auto block = blocks_.begin(); first < end; first += block->rows) {
      while (block->rows > end - first) ++block;
      for (size_t i = 0; i < row_bytes_.size(); ++i)
        arrays[i] = static_cast<std::byte*>(i < input_count_ ? args.inputs[i] : args.outputs[i - input_count_]) +
                    first * row_bytes_[i];
      for (const Summed& sum : sums_) arrays[input_count_ + sum.output] = sum.of_block.in(args.scratch, worker);
      block->kernel.run({arrays.data(), arrays.data() + input_count_, own_scratch_.in(args.scratch, worker)});

      for (const Summed& sum : sums_) {
        float* total = sum.of_task.in(args.scratch, task);
        std::transform(total, total + sum.size, sum.of_block.in(args.scratch, worker), total, std::plus<>());
      }
    }
  }

  size_t input_count_;
  /// For each input and then each output; 0 for one without rows.
  std::vector<size_t> row_bytes_;
  int64_t block_rows_, tasks_;
  /// From `block_rows_` down to one row.
  std::vector<Block> blocks_;
  Schedule schedule_;
  ScratchLayout layout_;
  ScratchArray<std::byte> own_scratch_;
  std::vector<Summed> sums_;
};

std::optional<Kernel> plan_on_live_rows(const KernelRequest& request) {
  const auto& op = dynamic_cast<const OnLiveRows&>(request.op);
  if (!is_dense_product(*op.op)) return BlockwisePlan::plan(op, request);
  if (request.outputs[0].dtype != DType::float32) return {};
  const KernelRequest product{*op.op, request.inputs, request.outputs, request.backend, request.values};
  if (const auto quantized = as_fused<prim::QuantizedMatMul>(*op.op))
    return int8::plan_product(*quantized, product, true);
  return plan_counted_matmul(product);
}

Kernel plan_find_rows(const FindRows& op, const KernelRequest& request) {
  return {[capacity = op.capacity, rows = elements(request.inputs[0])](const KernelArgs& args) {
    auto *sources = args.out<int32_t>(0), *places = args.out<int32_t>(1);
    int32_t count = 0;
    for (int32_t row = 0; row < rows; ++row) {
      const bool is_live = args.in<uint8_t>(0)[row] != 0 && count < capacity;
      places[row] = is_live ? count : -1;
      if (is_live) sources[count++] = row;
    }
    std::fill(sources + count, sources + capacity, -1);
    *args.out<int32_t>(2) = count;
  }};
}

Kernel plan_take_rows(const TakeRows& /*op*/, const KernelRequest& request) {
  const size_t bytes = row_bytes_of(request.outputs[0]);
  const Chunks chunks(request.outputs[0].shape[0], 10 + static_cast<int64_t>(bytes) / 8);
  return {[=](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      for (int64_t row = first; row < first + count; ++row) {
        const int64_t source = args.in<int32_t>(1)[row];
        std::byte* to = args.out<std::byte>() + row * bytes;
        source < 0 ? std::memset(to, 0, bytes) : std::memcpy(to, args.in<std::byte>(0) + source * bytes, bytes);
      }
    });
  }};
}

Kernel plan_packed_dropout(const PackedDropout& op, const KernelRequest& request) {
  const int64_t rows = request.outputs[0].shape[0], width = elements(request.outputs[0]) / rows;
  const auto run = [rate = op.rate, width, chunks = Chunks(rows, 2 * width)](const KernelArgs& args) {
    const auto* sources = args.in<int32_t>(2);
    chunks.run([&](int64_t first, int64_t count) {
      // Rows that were neighbours draw their bits together.
      for (int64_t row = first, end = row + 1; row < first + count; row = end++) {
        float* y = args.out<float>() + row * width;
        if (sources[row] < 0) {
          std::fill_n(y, width, 0.0F);
          continue;
        }
        while (end < first + count && sources[end] == sources[end - 1] + 1) ++end;
        drop_out(args.in<int64_t>(1), sources[row] * width, (end - row) * width, rate, args.in<float>(0) + row * width,
                 y);
      }
    });
  };
  return {.run = run, .in_place = {{.output = 0, .input = 0}}};
}

Kernel plan_check_labels(const CheckLabels& op, const KernelRequest& request) {
  return {[classes = op.classes, rows = elements(request.inputs[0])](const KernelArgs& args) {
    for (int64_t row = 0; row < rows; ++row) {
      prim::check_label(args.in<int32_t>(0)[row], classes, row);
      args.out<int32_t>()[row] = args.in<int32_t>(0)[row];
    }
  }};
}

}  // namespace

void add_packed_kernels(KernelTable& table) {
  table.add<CheckLabels>(plan_check_labels);
  table.add<FindRows>(plan_find_rows);
  table.add(OnLiveRows::op_name, plan_on_live_rows);
  table.add<PackedDropout>(DType::float32, plan_packed_dropout);
  table.add<TakeRows>(plan_take_rows);
}

}  // namespace lamina::cpu
