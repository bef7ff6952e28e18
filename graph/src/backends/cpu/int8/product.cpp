#include "backends/cpu/int8/product.h"

#include <hwy/targets.h>

#include "backends/cpu/matmul/few_rows_product.h"
#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/matmul/product_grid.h"
#include "backends/cpu/simd/quantize.h"

namespace lamina::cpu::int8 {
namespace {

struct Operands {
  const int8_t *a, *b;
  const float *row_scales, *column_scales;
  float* c;
  std::byte* scratch;
  Epilogue epilogue;
  /// Only so many rows are read and written.
  int64_t rows;
};

/// Turns sums into the result.
struct Finisher {
  int64_t all_columns;
  bool gelu;

  /// The sums' rows are `group_width` apart.
  void operator()(const Operands& operands, const int32_t* sums, int64_t row, int64_t rows, int64_t column,
                  int64_t columns) const {
    const int64_t place = row * all_columns + column;
    divide_by_scales({rows, columns, sums, group_width, operands.row_scales + row, operands.column_scales + column,
                      operands.c + place, all_columns, operands.epilogue.at(column, place), gelu});
  }
};

/// A task multiplies a block of rows with a group of panels.
class TiledProduct {
 public:
  TiledProduct(const ProductForm& form, const Method& method, Finisher finish, ScratchLayout& layout)
      : method_(&method),
        finish_(finish),
        runs_(divide_up(form.depth, run_depth)),
        group_bytes_(group_panels * Columns{nullptr, runs_}.panel_bytes()),
        is_transposed_(form.transpose_b),
        grid_{1, form.rows, form.depth, divide_up(form.columns, group_width)} {
    const int64_t cycles = form.rows * form.columns * (form.depth + 32) / 40;
    const int64_t tile_bytes = Tiles{nullptr, runs_}.tile_bytes();
    const bool keeps_b = form.constant_b.defined() && PackedWeights::has_room_for(form.constant_b, "int8");
    // A block's tiles stay in L2. Packing a group takes as long as multiplying 15 rows with it, so without a kept copy
    // the blocks are taller.
    const int64_t most_rows = std::clamp<int64_t>((256 << 10) / tile_bytes * tile_rows, chunk_rows, 256);
    grid_.block_rows =
        round_up(shareable_piece(form.rows, keeps_b ? std::min(most_rows, 3 * chunk_rows) : most_rows), tile_rows);
    schedule_ = Schedule(grid_.tasks(), cycles);
    own_ = layout.add_private<std::byte>(sizeof(Own) + grid_.block_rows / tile_rows * tile_bytes, schedule_.workers());
    if (keeps_b) {
      kept_b_ = PackedWeights(form.constant_b, {"int8", {is_transposed_ ? 1 : 0, reinterpret_cast<int64_t>(method_)}},
                              grid_.panels * group_bytes_ / int64_t{sizeof(float)}, layout);
      packing_ = Chunks(grid_.panels, group_bytes_ / 2);
    } else {
      own_b_ = layout.add_private<std::byte>(group_bytes_, schedule_.workers());
    }
  }

  void operator()(const Operands& operands) const {
    const ProductGrid grid = grid_.limited(operands.rows, grid_.depth, tile_rows, schedule_.workers());
    const Weights b{operands.b, grid.depth, finish_.all_columns, is_transposed_};
    std::byte* const kept = kept_b_.is_kept() ? packed_once(b, operands.scratch) : nullptr;
    for (int worker = 0; worker < schedule_.workers(); ++worker) own(operands, worker).first_row = -1;
    const int64_t planned = grid_.tasks();
    schedule_.run([&](int64_t planned_task, int worker) {
      const std::optional<int64_t> task = grid.task_for(planned_task, planned);
      if (!task) return;
      const ProductGrid::Block block = grid.block(*task);
      const Columns group{
          kept != nullptr ? kept + block.first_panel * group_bytes_ : own_b_.in(operands.scratch, worker), runs_};
      if (kept == nullptr) pack_group(*method_, b, block.first_panel * group_width, group);
      multiply(operands, block, group, own(operands, worker));
    });
  }

 private:
  /// The rows whose sums are finished together, while those are in L1.
  static constexpr int64_t chunk_rows = 32;

  /// A worker's memory. Its tiles follow, which serve all its tasks on one block of rows.
  struct alignas(64) Own {
    int32_t sums[chunk_rows * group_width];
    int64_t first_row;
  };
  Own& own(const Operands& operands, int worker) const {
    return *reinterpret_cast<Own*>(own_.in(operands.scratch, worker));
  }

  std::byte* packed_once(const Weights& b, std::byte* scratch) const {
    const float* packed = kept_b_.get(scratch, [&](float* to) {
      packing_.run([&](int64_t first, int64_t count) {
        for (int64_t group = first; group < first + count; ++group)
          pack_group(*method_, b, group * group_width,
                     {reinterpret_cast<std::byte*>(to) + group * group_bytes_, runs_});
      });
    });
    return reinterpret_cast<std::byte*>(const_cast<float*>(packed));
  }

  void multiply(const Operands& operands, const ProductGrid::Block& block, const Columns& group, Own& own) const {
    const Tiles tiles{reinterpret_cast<std::byte*>(&own + 1), runs_};
    if (std::exchange(own.first_row, block.row) != block.row)
      pack_tiles(*method_, operands.a + block.row * grid_.depth, block.rows, grid_.depth, tiles);
    const int64_t column = block.first_panel * group_width,
                  columns = std::min(group_width, finish_.all_columns - column);
    for (int64_t row = 0; row < block.rows; row += chunk_rows) {
      const int64_t rows = std::min(chunk_rows, block.rows - row);
      const int64_t stride = finish_.all_columns, place = (block.row + row) * stride + column;
      Prefetcher upcoming;
      upcoming.add(operands.c, place, columns, rows, stride, true);
      if (operands.epilogue.addend != operands.c) upcoming.add(operands.epilogue.addend, place, columns, rows, stride);
      method_->multiply(tiles.from(row / tile_rows), divide_up(rows, tile_rows), group, divide_up(columns, panel_width),
                        own.sums, upcoming);
      finish_(operands, own.sums, block.row + row, rows, column, columns);
    }
  }

  const Method* method_;
  Finisher finish_;
  int64_t runs_, group_bytes_;
  bool is_transposed_;
  /// Its panels are groups.
  ProductGrid grid_;
  ScratchArray<std::byte> own_, own_b_;
  PackedWeights kept_b_;
  Chunks packing_;
  Schedule schedule_;
};

/// Memory bounds a product of few rows, so it can multiply in float32, which is exact over slices of the depth.
class ThinProduct {
 public:
  ThinProduct(const ProductForm& form, Finisher finish, ScratchLayout& layout)
      : finish_(finish),
        depth_(form.depth),
        slices_(form, prim::QuantizedMatMul::exact_depth, layout),
        a_(layout.add(form.rows * form.depth)) {}

  void operator()(const Operands& operands) const {
    float* const a = a_.in(operands.scratch);
    std::copy_n(operands.a, operands.rows * depth_, a);
    const int64_t slices = slices_.compute({a, operands.b, nullptr, operands.scratch, {}, operands.rows});
    slices_.for_each_run(operands.rows, [&](int64_t row, int64_t first, int64_t count) {
      const float* terms = slices_.sums(operands.scratch) + row * finish_.all_columns;
      for (int64_t column = first; column < first + count; column += group_width) {
        int32_t sums[group_width];
        const int64_t columns = std::min(group_width, first + count - column);
        add_whole_terms(terms + column, slices, slices_.slice_stride(), columns, sums);
        finish_(operands, sums, row, 1, column, columns);
      }
    });
  }

 private:
  Finisher finish_;
  int64_t depth_;
  FewRowSums slices_;
  ScratchArray<float> a_;
};

Kernel plan_quantize_rows(const prim::QuantizeRows& /*op*/, const KernelRequest& request) {
  const int64_t columns = request.inputs[0].shape[1];
  return {[columns, chunks = Chunks(request.inputs[0].shape[0], 30 + columns / 2)](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      quantize_rows(args.in<float>(0) + first * columns, count, columns, args.out<int8_t>(0) + first * columns,
                    args.out<float>(1) + first);
    });
  }};
}

}  // namespace

const Method& best_method() {
  const std::vector<const Method*> methods = usable_methods();
  return (hwy::SupportedTargets() & (HWY_AVX3 | HWY_AVX2 | HWY_NEON)) != 0 ? *methods.front() : *methods.back();
}

Kernel plan_product(const Fused<prim::QuantizedMatMul>& op, const KernelRequest& request, bool is_counted,
                    const Method& method) {
  const ProductForm form{.rows = request.inputs[0].shape[0],
                         .depth = request.inputs[0].shape[1],
                         .columns = request.outputs[0].shape[1],
                         .transpose_b = op.product.transpose_b,
                         .constant_b = constant_input(request, 1),
                         .b_dtype = DType::int8};
  const Finisher finish{form.columns, op.gelu};
  ScratchLayout layout;
  std::function<void(const Operands&)> product;
  if (has_few_rows(form)) {
    product = ThinProduct(form, finish, layout);
  } else {
    product = TiledProduct(form, method, finish, layout);
  }
  constexpr size_t scales = Fused<prim::QuantizedMatMul>::scales;
  const auto run = [=, steps = op.steps, rows = form.rows, last = request.inputs.size() - 1](const KernelArgs& args) {
    product({args.in<int8_t>(0), args.in<int8_t>(1), args.in<float>(2), args.in<float>(3), args.out<float>(),
             args.scratch, steps.bind({args.inputs + scales, args.outputs, args.scratch}),
             is_counted ? *args.in<int32_t>(last) : rows});
  };
  Kernel kernel{run, layout.bytes(), op.steps.in_place()};
  for (Kernel::InPlace& pair : kernel.in_place) pair.input += scales;
  return kernel;
}

void add_kernels(KernelTable& table) {
  const auto plan = [](const Fused<prim::QuantizedMatMul>& op, const KernelRequest& request) -> std::optional<Kernel> {
    if (request.outputs[0].dtype != DType::float32) return {};
    return plan_product(op, request, false);
  };
  table.add<prim::QuantizeRows>(DType::float32, plan_quantize_rows);
  table.add<Fused<prim::QuantizedMatMul>>(plan);
  table.add<prim::QuantizedMatMul>(
      [plan](const prim::QuantizedMatMul& op, const KernelRequest& request) { return plan({.product = op}, request); });
}

}  // namespace lamina::cpu::int8
