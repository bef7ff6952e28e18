#include "backends/cpu/sequence/step_product.h"

#include <algorithm>

#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

const PairedGemm* paired_gemm_for(const StepProduct::Form& form, const Gemm& gemm) {
  const PairedGemm* const paired = best_paired_gemm();
  if (paired == nullptr || !paired->pays || std::min(form.depth, form.columns) < 64) return nullptr;
  // Pairing gains about an eighth, which its larger tiles must not waste, on two threads.
  const int64_t padded =
      round_up(form.batch, 2 * PairedGemm::tile_rows) * round_up(form.columns, PairedGemm::panel_width);
  return 8 * padded < 9 * form.batch * round_up(form.columns, gemm.lanes) ? paired : nullptr;
}

}  // namespace

StepProduct::StepProduct(const Form& form, const Tensor& constant, ScratchLayout& layout)
    : form_(form),
      gemm_(best_gemm()),
      paired_(paired_gemm_for(form, gemm_)),
      panels_(form.columns, gemm_.lanes,
              paired_ != nullptr ? PairedGemm::panel_width : gemm_.panel_width_for(form.batch)),
      // Only a second tile finds a piece in L1.
      piece_depth_(form.batch <= gemm_.tile_rows ? form.depth
                                                 : PairedGemm::padded(even_piece(form.depth, PairedGemm::max_depth))),
      pieces_(divide_up(form.depth, piece_depth_)),
      piece_floats_(paired_ != nullptr ? PairedGemm::panel_floats(piece_depth_) : piece_depth_ * panels_.width),
      packed_(constant,
              {"recurrence", {form.transposes ? 1 : 0, paired_ != nullptr ? 1 : 0, panels_.width, piece_depth_}},
              place_of(panels_.count, 0), layout),
      packing_(panels_.count, form.depth * form.columns / 4),
      a_rows_(multiples(std::min(form.batch, max_rows), form.depth)),
      c_rows_(multiples(std::min(form.batch, max_rows), form.columns)) {}

int64_t StepProduct::buffer_floats(int64_t rows) const {
  if (paired_ == nullptr) return 0;
  return pieces_ * round_up(rows, PairedGemm::panel_width) / PairedGemm::tile_rows *
         PairedGemm::tile_floats(piece_depth_);
}

const float* StepProduct::pack(const float* matrix, std::byte* scratch) const {
  const int64_t stride = form_.transposes ? form_.depth : form_.columns;
  return packed_.get(scratch, [&](float* packed) {
    packing_.run([&](int64_t panel, int) {
      const int64_t column = panel * panels_.width, columns = panels_.columns_of(panel);
      for (int64_t piece = 0; piece < pieces_; ++piece) {
        const int64_t step = piece * piece_depth_;
        const float* const from = matrix + (form_.transposes ? column * stride + step : step * stride + column);
        float* const to = packed + place_of(panel, piece);
        if (paired_ != nullptr) {
          paired_->pack_columns({from, columns, depth_of(piece), !form_.transposes, stride}, to);
        } else {
          pack_panel({from, stride, to, panels_.width, depth_of(piece), columns, form_.transposes});
        }
      }
    });
  });
}

void StepProduct::multiply(const Operands& operands) const {
  if (operands.rows == 0) return;
  paired_ != nullptr ? multiply_in_pairs(operands) : multiply_directly(operands);
}

void StepProduct::multiply_directly(const Operands& operands) const {
  GemmBlock block = GemmBlock::dense(a_rows_, piece_depth_, 1, panels_.width, c_rows_);
  block.rows = operands.rows;
  block.upcoming = operands.upcoming;
  for (int64_t panel = 0; panel < panels_.count; ++panel) {
    const int64_t column = panel * panels_.width;
    block.columns = panels_.columns_of(panel);
    block.c = operands.c + column;
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      block.depth = depth_of(piece);
      block.a = operands.a + piece * piece_depth_;
      block.b = operands.packed + place_of(panel, piece);
      block.accumulate = operands.accumulate || piece > 0;
      block.epilogue = Epilogue{piece == 0 ? operands.bias : nullptr}.at(column, 0);
      const bool is_plain = block.epilogue.bias == nullptr && block.columns % gemm_.lanes == 0;
      (is_plain ? gemm_.multiply_plain : gemm_.multiply)(block);
    }
  }
}

void StepProduct::multiply_in_pairs(const Operands& operands) const {
  const int64_t piece_of_a = buffer_floats(operands.rows) / pieces_;
  for (int64_t piece = 0; piece < pieces_; ++piece) {
    paired_->pack_rows({operands.a + piece * piece_depth_, operands.rows, depth_of(piece), false, form_.depth},
                       operands.buffer + piece * piece_of_a);
  }
  const int64_t tiles = divide_up(operands.rows, PairedGemm::tile_rows) * panels_.count * pieces_;
  const int64_t lines = divide_up(operands.upcoming_lines, tiles);
  for (int64_t panel = 0; panel < panels_.count; ++panel) {
    const int64_t column = panel * panels_.width;
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      paired_->multiply({.rows = operands.rows,
                         .columns = panels_.columns_of(panel),
                         .depth = depth_of(piece),
                         .a = operands.buffer + piece * piece_of_a,
                         .b = operands.packed + place_of(panel, piece),
                         .rows_side_by_side = false,
                         .c = operands.c + column,
                         .c_stride = form_.columns,
                         .accumulate = operands.accumulate || piece > 0,
                         .epilogue = Epilogue{piece == 0 ? operands.bias : nullptr}.at(column, 0),
                         .is_last_panel = true,
                         .upcoming = operands.upcoming,
                         .upcoming_lines = lines});
    }
  }
}

}  // namespace lamina::cpu
