// Chooses the launches of kernels/scatter.h and kernels/sort.h. No choice depends on the GPU, so sums have the same
// order on all.

#include "backends/cuda/scatter.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/source.h"
#include "compiler/accelerator.h"
#include "ops/arrange.h"
#include "ops/sparse_gradients.h"

namespace lamina::cuda {
namespace {

// A block sorts this many keys in its shared memory, in 55 steps.
constexpr int64_t most_tile_keys = 1024;
// A merge's work grows with its ways. So only the last is wide, which sorts up to 32,768 keys in two launches.
constexpr int64_t most_merged_runs = 32, usual_merged_runs = 8;
// A thread holds a piece's terms in registers, and adds up at most this many heads.
constexpr int64_t piece_length = 32, most_joined_pieces = 512;
// Small blocks spread a few thousand keys over all of a GPU.
constexpr int64_t key_threads = 128;
constexpr int64_t cleared_by_thread = 8;
// Six blocks with this many bytes of bins fit into a multiprocessor of an H100, and these blocks fill it.
constexpr int64_t most_bin_bytes = 32 << 10, bin_threads = 256, most_bin_blocks = 768;

int64_t power_of_two_for(int64_t count) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))); }

/// (rows, indices) -> (sums, places), such that their gather is the scatter_add into `shape`. Rows of `sums` that no
/// place names are not written.
struct CompactSums {
  static constexpr auto name = "compact_scatter_add";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Shape, shape, {}))

  Specs infer(const Specs& inputs) const {
    Spec sums{shape, inputs[0].dtype};
    sums.shape[0] = int64_t{inputs[1].shape.elements()} + 1;
    return {sums, {{shape[0]}, DType::int32}};
  }
};

/// The sizes of a scatter.
struct Scatter {
  int64_t indices, rows, width, element_bytes;

  Scatter(const Shape& table, const Spec& given_indices, DType dtype)
      : indices(given_indices.shape.elements()),
        rows(table[0]),
        width(strides_of(table)[0]),
        element_bytes(static_cast<int64_t>(size_of(dtype))) {}

  /// The columns that a block of `sum_into_bins` takes, and how many copies of their bins it has room for.
  int64_t bin_columns() const { return power_of_two_for(std::min<int64_t>(width, 32)); }
  int64_t bin_copies() const {
    const auto fitting = static_cast<uint64_t>(most_bin_bytes / (rows * bin_columns() * element_bytes));
    return std::min(static_cast<int64_t>(std::bit_floor(fitting)), bin_threads / bin_columns());
  }
  /// With fewer copies, too few threads would load terms.
  bool has_few_bins() const { return bin_copies() >= 4 && bin_copies() * bin_columns() >= 16; }
};

/// Collects an op's launches, and lays out its scratch memory.
class ScatterLaunches {
 public:
  ScatterLaunches(const Scatter& scatter, const KernelRequest& request)
      : scatter_(scatter),
        request_(request),
        shapes_(Shapes(request, scatter.rows)
                    .count("indices", scatter.indices)
                    .count("rows", scatter.rows)
                    .count("width", scatter.width)
                    .text()),
        fault_(format_text("at<Uint64>(p, {})", scratch_slot(request) + 1)) {
    require(scatter.indices < INT32_MAX, "{} on a GPU takes fewer than {} indices, got {}.", request.op.name(),
            INT32_MAX, scatter.indices);
  }

  void add_bins() {
    const int64_t columns = scatter_.bin_columns(), strips = divide_up(scatter_.width, columns);
    const int64_t copies = std::min(scatter_.bin_copies(), power_of_two_for(divide_up(scatter_.indices, 16)));
    // A block should read more terms than it writes totals.
    const int64_t most_stretches =
        std::max<int64_t>(1, std::min(most_bin_blocks / strips, scatter_.indices / (4 * scatter_.rows)));
    const int64_t terms = round_up(divide_up(scatter_.indices, copies * most_stretches), 16);
    const int64_t stretches = divide_up(scatter_.indices, copies * terms), size = scatter_.rows * scatter_.width;
    const std::string totals = stretches == 1 ? first_output : scratch("Shapes::T", stretches * size);
    add(stretches * strips, bin_threads,
        format_text("sum_into_bins<Shapes, {}, {}, {}, {}>(at<Shapes::T>(p, 0), at<int>(p, 1), {}, {})", bin_threads,
                    columns, copies, terms, totals, fault_));
    if (stretches == 1) return;
    const int64_t lanes = std::min<int64_t>(power_of_two_for(divide_up(stretches, 4)), 32);
    add(divide_up(size * lanes, bin_threads), bin_threads,
        format_text("sum_tables<Shapes, {}, {}, {}>({}, {})", bin_threads / lanes, lanes, stretches, totals,
                    first_output));
  }

  void add_sorted_sums(bool is_compact) {
    const std::string places = is_compact ? "at<int>(p, 3)" : "nullptr";
    const std::string keys =
        is_compact ? add_sort(places, scatter_.rows) : add_sort(first_output, scatter_.rows * scatter_.width);
    int64_t pieces = divide_up(scatter_.indices, piece_length);
    const std::string sums =
        format_text("SortedSums<Shapes, {}, {}, {}>{{{}, {}, {}, {}}}", key_threads, piece_length, is_compact, keys,
                    first_output, scratch("Shapes::T", pieces * scatter_.width), places);
    add(divide_up(pieces * scatter_.width, key_threads), key_threads, sums + ".sum_pieces(at<Shapes::T>(p, 0))");
    for (int64_t span = piece_length; pieces > 1;) {
      const int64_t ways = std::min(power_of_two_for(pieces), most_joined_pieces);
      add(divide_up((pieces - 1) * scatter_.width, key_threads), key_threads,
          format_text("{}.join_pieces<{}, {}>()", sums, span, ways));
      span *= ways;
      pieces = divide_up(pieces, ways);
    }
  }

  void add_set_rows() {
    add(divide_up(scatter_.indices * scatter_.width, bin_threads), bin_threads,
        format_text("set_rows<Shapes, {}>(at<int>(p, 1), at<Shapes::T>(p, 2), at<Shapes::T>(p, 3), {})", bin_threads,
                    fault_));
  }

  Kernel kernel() const { return launching(launches_, request_); }

 private:
  /// Of both kinds of scatter_add.
  static constexpr auto first_output = "at<Shapes::T>(p, 2)";

  /// Gives the sorted keys. Other blocks of its first launch zero `count` elements of `cleared`.
  std::string add_sort(const std::string& cleared, int64_t count) {
    const int64_t tile = std::clamp<int64_t>(power_of_two_for(scatter_.indices), 64, most_tile_keys);
    const int64_t threads = tile / 2, tiles = divide_up(scatter_.indices, tile);
    std::string keys = scratch("Uint64", scatter_.indices);
    add(tiles + divide_up(count, threads * cleared_by_thread), threads,
        format_text("if (block() < {0}) return sort_tile<Shapes, {1}>(at<int>(p, 1), {2}, {3}); "
                    "clear_share<{1}, {4}>({5}, Shapes::Index{{{6}}}, Shapes::Index{{block()}} - {0})",
                    tiles, threads, keys, fault_, cleared_by_thread, cleared, count));
    std::string spare = tiles > 1 ? scratch("Uint64", scatter_.indices) : "";
    for (int64_t length = tile; length < scatter_.indices;) {
      const int64_t runs = divide_up(scatter_.indices, length);
      const int64_t ways = runs <= most_merged_runs ? runs : usual_merged_runs;
      add(divide_up(scatter_.indices, key_threads), key_threads,
          format_text("merge_runs<Shapes, {}, {}, {}>({}, {})", key_threads, length, ways, keys, spare));
      std::swap(keys, spare);
      length *= ways;
    }
    return keys;
  }

  /// Reserves an array of keys or of floats, and gives the text for its address.
  std::string scratch(const std::string& type, int64_t count) {
    const int64_t bytes = count * (type == "Uint64" ? 8 : scatter_.element_bytes);
    const size_t offset = launches_.scratch_bytes;
    launches_.scratch_bytes += round_up(bytes, 256);
    return format_text("reinterpret_cast<{}*>(at<char>(p, {}) + {})", type, scratch_slot(request_), offset);
  }

  void add(int64_t blocks, int64_t threads, const std::string& statements) {
    launches_.steps.push_back({shapes_ + "inline void run(Pointers p) { " + statements + "; }\n",
                               blocks,
                               static_cast<int>(threads),
                               {fault_address(Checked::row, scatter_.rows)}});
  }

  Scatter scatter_;
  const KernelRequest& request_;
  std::string shapes_, fault_;
  Launches launches_;
};

Kernel plan_scatter_add(const prim::ScatterAdd& op, const KernelRequest& request) {
  const Scatter scatter(op.shape, request.inputs[1], request.inputs[0].dtype);
  ScatterLaunches launches(scatter, request);
  if (scatter.indices == 0) return launching({.steps = {}, .clears_output = true}, request);
  scatter.has_few_bins() ? launches.add_bins() : launches.add_sorted_sums(false);
  return launches.kernel();
}

Kernel plan_compact_sums(const CompactSums& op, const KernelRequest& request) {
  ScatterLaunches launches({op.shape, request.inputs[1], request.inputs[0].dtype}, request);
  launches.add_sorted_sums(true);
  return launches.kernel();
}

Kernel plan_set_rows(const prim::SetRows& /*op*/, const KernelRequest& request) {
  const Spec& table = request.inputs[0];
  ScatterLaunches launches({table.shape, request.inputs[1], table.dtype}, request);
  launches.add_set_rows();
  const auto run = [set = launches.kernel().run, bytes = table.bytes(),
                    memory = detail::BackendMemory(detail::accelerator_of(request.backend))](const KernelArgs& args) {
    memory.copy(args.outputs[0], args.inputs[0], bytes);
    set(args);
  };
  return {run, 0, {{0, 0}}};
}

}  // namespace

void add_scatter_kernels(KernelTable& table) {
  table.add<prim::ScatterAdd>(plan_scatter_add);
  table.add<CompactSums>(plan_compact_sums);
  table.add<prim::SetRows>(plan_set_rows);
}

void keep_sums_sparse(detail::GraphEditor& editor, const detail::Node& node) {
  const auto* op = node.op->as<prim::ScatterAdd>();
  if (op == nullptr || node.inputs[0].shape().elements() == 0) return;
  const Scatter scatter(op->shape, node.inputs[1].spec(), node.inputs[0].dtype());
  // The places of narrow rows would be as large as the table. A result of the graph is stored anyway.
  if (scatter.indices >= scatter.rows || scatter.width < 2 || scatter.has_few_bins() ||
      editor.readers(node.outputs[0]).size() != editor.use_count(node.outputs[0]))
    return;
  editor.replace(node.outputs[0], record(prim::Gather{}, record(CompactSums{op->shape}, node.inputs)));
}

}  // namespace lamina::cuda
