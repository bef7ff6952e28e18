#include "backends/cpu/matmul/cross_entropy_in_pieces.h"

#include <algorithm>
#include <unordered_set>

#include "backends/cpu/matmul/matmul_plan.h"
#include "backends/cpu/norm/softmax.h"
#include "backends/cpu/runtime/kernels.h"
#include "ops/projected_cross_entropy.h"
#include "ops/softmax.h"

namespace lamina::cpu {
namespace {

using Projected = prim::ProjectedCrossEntropy;

/// Each piece reads and packs the whole table, which takes about as long as multiplying 16 rows with it.
constexpr int64_t most_piece_rows = 256;
/// A piece's logits take at most 64 MiB, unless that leaves it too few rows to repay the packing.
constexpr int64_t most_piece_floats = 16 << 20, least_piece_rows = 64;

/// Takes the rows that count a piece at a time. A piece's logits become their own gradient, which the other products
/// then read. The pieces depend on the rows alone, so the number of threads changes no bit.
class CrossEntropyInPieces {
 public:
  CrossEntropyInPieces(const Projected& op, const KernelRequest& request, ScratchLayout& layout)
      : op_(op),
        rows_(rows_of(request.inputs[Projected::x])),
        depth_(request.inputs[Projected::x].shape.back()),
        classes_(request.inputs[Projected::table].shape[op.transposed ? 0 : 1]),
        piece_rows_(even_piece(rows_, std::clamp(most_piece_floats / classes_, least_piece_rows, most_piece_rows))),
        last_input_(request.inputs.size() - 1),
        last_output_(request.outputs.size() - 1),
        counted_(layout.add<int64_t>(rows_)),
        x_(layout.add(piece_rows_ * depth_)),
        logits_(layout.add(piece_rows_ * classes_)),
        each_row_(piece_rows_, piece_rows_ * classes_ * 4),
        each_class_(classes_, piece_rows_ / 4, 64) {
    const Spec& table = request.inputs[Projected::table];
    const auto with_table = [&](int64_t depth, int64_t columns, bool transposed) {
      return plan_product(
          {.rows = piece_rows_, .depth = depth, .columns = columns, .transpose_b = transposed, .b_dtype = table.dtype},
          layout);
    };
    logits_product_ = with_table(depth_, classes_, op.transposed);
    if (op.gives_dx) dx_product_ = with_table(classes_, depth_, !op.transposed);
    if (!op.gives_dtable) return;
    dtable_product_ = plan_product({.rows = table.shape[0],
                                    .depth = piece_rows_,
                                    .columns = table.shape[1],
                                    .transpose_a = true,
                                    .has_epilogue = true},
                                   layout);
  }

  void operator()(const KernelArgs& args) const {
    const std::span<const int64_t> counted = list_rows(args);
    if (op_.gives_dbias) std::fill_n(args.out<float>(last_output_), classes_, 0.0F);
    if (op_.gives_dtable && counted.empty()) std::fill_n(args.out<float>(Projected::dtable), classes_ * depth_, 0.0F);
    const size_t size = even_piece(std::ssize(counted), piece_rows_);
    for (size_t first = 0; first < counted.size(); first += size)
      run_piece(args, counted.subspan(first, std::min(size, counted.size() - first)), first == 0);
  }

 private:
  /// Gives the rows that count, and writes the outputs of the others.
  std::span<const int64_t> list_rows(const KernelArgs& args) const {
    int64_t* const counted = counted_.in(args.scratch);
    size_t count = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      if (args.in<bool>(Projected::counts)[row]) {
        prim::check_label(args.in<int32_t>(Projected::labels)[row], classes_, row);
        counted[count++] = row;
        continue;
      }
      args.out<float>(Projected::loss)[row] = 0;
      args.out<int32_t>(Projected::likeliest)[row] = 0;
      if (op_.gives_dx) std::fill_n(args.out<float>(Projected::dx) + row * depth_, depth_, 0.0F);
    }
    return {counted, count};
  }

  void run_piece(const KernelArgs& args, std::span<const int64_t> rows, bool is_first) const {
    const int64_t count = std::ssize(rows);
    float *const x = x_.in(args.scratch), *const logits = logits_.in(args.scratch);
    const void* const table = args.inputs[Projected::table];
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(args.in<float>(Projected::x) + rows[i] * depth_, depth_, x + i * depth_);
    logits_product_({.a = x, .b = table, .c = logits, .scratch = args.scratch, .rows = count});
    for_each_row(count, [&](int64_t i) { score_row(args, rows[i], logits + i * classes_); });
    if (!op_.gives_dx) return;

    if (op_.gives_dbias) add_columns(logits, count, args.out<float>(last_output_));
    if (op_.has_scales) for_each_row(count, [&](int64_t i) { scale_row(args, logits + i * classes_); });
    if (op_.gives_dtable) {
      auto* const dtable = args.out<float>(Projected::dtable);
      dtable_product_({.a = op_.transposed ? logits : x,
                       .b = op_.transposed ? x : logits,
                       .c = dtable,
                       .scratch = args.scratch,
                       .epilogue = {.addend = is_first ? nullptr : dtable},
                       .depth = count});
    }
    dx_product_({.a = logits, .b = table, .c = x, .scratch = args.scratch, .rows = count});
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(x + i * depth_, depth_, args.out<float>(Projected::dx) + rows[i] * depth_);
  }

  /// Deals a short piece's rows evenly to the tasks of a full one.
  template <class Body>
  void for_each_row(int64_t count, const Body& body) const {
    each_row_.run([&](int64_t task, int) {
      if (const int64_t row = task * count / piece_rows_; (task + 1) * count / piece_rows_ > row) body(row);
    });
  }

  void scale_row(const KernelArgs& args, float* values) const {
    std::transform(values, values + classes_, args.in<float>(Projected::table + 1), values, std::multiplies());
  }

  void score_row(const KernelArgs& args, int64_t row, float* logits) const {
    if (op_.has_scales) scale_row(args, logits);
    if (op_.has_bias) std::transform(logits, logits + classes_, args.in<float>(op_.bias_input()), logits, std::plus());
    const RowScore score = cross_entropy_in_place(logits, classes_, args.in<int32_t>(Projected::labels)[row],
                                                  op_.gives_dx ? args.in<float>(last_input_)[row] : 1);
    args.out<float>(Projected::loss)[row] = score.loss;
    args.out<int32_t>(Projected::likeliest)[row] = score.likeliest;
  }

  void add_columns(const float* dlogits, int64_t count, float* sums) const {
    each_class_.run([&](int64_t first, int64_t width) {
      for (int64_t i = 0; i < count; ++i)
        std::transform(sums + first, sums + first + width, dlogits + i * classes_ + first, sums + first, std::plus());
    });
  }

  Projected op_;
  int64_t rows_, depth_, classes_, piece_rows_;
  size_t last_input_, last_output_;
  ScratchArray<int64_t> counted_;
  /// A piece's `x` is replaced by its `dx`.
  ScratchArray<float> x_, logits_;
  Schedule each_row_;
  Chunks each_class_;
  MatMulPlan logits_product_, dx_product_, dtable_product_;
};

bool leads_to(const detail::GraphEditor& editor, const detail::Node& from, const detail::Node& to) {
  std::unordered_set<const detail::Node*> seen = {&from};
  for (std::vector<const detail::Node*> open = {&from}; !open.empty();) {
    const detail::Node* node = open.back();
    open.pop_back();
    for (const Tensor& output : node->outputs) {
      for (const detail::Node* reader : editor.readers(output)) {
        if (seen.insert(reader).second) open.push_back(reader);
      }
    }
  }
  return seen.contains(&to);
}

}  // namespace

void merge_projected_cross_entropies(detail::GraphEditor& editor, const detail::Node& node) {
  const auto* op = node.op->as<Projected>();
  if (op == nullptr || op->gives_dx) return;
  for (const detail::Node* other : editor.readers(node.inputs[Projected::x])) {
    const auto* whole = other->op->as<Projected>();
    const bool is_its_gradient =
        whole != nullptr && whole->gives_dx && whole->transposed == op->transposed && whole->has_bias == op->has_bias &&
        std::ranges::equal(node.inputs, std::span(other->inputs).first(other->inputs.size() - 1), {}, &Tensor::identity,
                           &Tensor::identity);
    if (!is_its_gradient || leads_to(editor, node, *other)) continue;
    for (const size_t output : {Projected::loss, Projected::likeliest})
      editor.replace(node.outputs[output], other->outputs[output]);
    return;
  }
}

void add_projected_cross_entropy_kernels(KernelTable& table) {
  table.add<Projected>(DType::float32, [](const Projected& op, const KernelRequest& request) -> std::optional<Kernel> {
    if (elements(request.inputs[Projected::x]) == 0) return {};
    ScratchLayout layout;
    CrossEntropyInPieces pieces(op, request, layout);
    return Kernel{.run = std::move(pieces), .scratch_bytes = layout.bytes()};
  });
}

}  // namespace lamina::cpu
