// Attention as a scan over tiles of queries. Its memory grows with the length, and its graph does not grow at all.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/ops.h>

#include "backends/cuda/attention.h"
#include "backends/cuda/workspace.h"
#include "base/lists.h"
#include "base/whole_numbers.h"

namespace lamina::cuda {
namespace {

// Fewer rows would not fill the tiles of a matrix product. So many scores take about as much memory as the keys.
constexpr int64_t least_tile_queries = 128;
// The backward pass holds up to four arrays of scores, and larger tiles than these gain no speed.
constexpr int64_t score_arrays = 4, most_score_bytes = 256 << 20;

int64_t tile_count(const AttentionCall& call) {
  const Shape& query = call.query.shape();
  const auto bytes_of_query =
      static_cast<int64_t>(Spec{{query[0], query[2], call.key.shape()[1]}, call.query.dtype()}.bytes());
  if (bytes_of_query == 0) return 1;
  const int64_t bytes = std::min(workspace_limit() / score_arrays, most_score_bytes);
  return divide_up(query[1], std::max(least_tile_queries, bytes / bytes_of_query));
}

Tensors attend_at_once(const AttentionCall& call, DType products) {
  Tensors inputs = detail::joined(Tensors{call.query, call.key, call.value}, call.masks);
  if (!call.doutput.defined()) return call.op.decompose(inputs, products);
  inputs.push_back(call.doutput);
  return prim::DotProductAttentionGrad{call.op}.decompose(inputs, products);
}

struct QueryTiles {
  int64_t queries, count;
  /// Rows that are aligned keep the products on their fastest kernels.
  int64_t rows = round_up(divide_up(queries, count), 8);

  /// `x` cut along the axis of its queries, with the tiles on a new first axis. Zeros fill the last tile, and as
  /// gradients of the output they add nothing to those of the keys and values.
  Tensor cut(Tensor x, int axis) const {
    Shape shape = x.shape();
    shape[axis] = count * rows - queries;
    if (shape[axis] != 0) x = ops::concatenate({x, ops::zeros(shape, x.dtype())}, axis);
    shape[axis] = rows;
    shape.insert(shape.begin() + axis, count);
    return ops::moveaxis(ops::reshape(x, shape), axis, 0);
  }

  /// Undoes `cut` for (batch, queries, heads, depth).
  Tensor join(const Tensor& tiles) const {
    const Shape& shape = tiles.shape();
    const Tensor padded = ops::reshape(ops::moveaxis(tiles, 0, 1), {shape[1], count * rows, shape[3], shape[4]});
    return count * rows == queries ? padded : ops::slice(padded, {.axis = 1, .stop = queries});
  }
};

}  // namespace

Tensors attend_in_tiles(const AttentionCall& call, DType products) {
  const QueryTiles tiles{call.query.shape()[1], std::max<int64_t>(1, tile_count(call))};
  if (tiles.count == 1) return attend_at_once(call, products);

  const bool is_gradient = call.doutput.defined();
  Tensors sums, shared_masks, sequences = {tiles.cut(call.query, 1)};
  sequences.push_back(ops::reshape(ops::arange(tiles.count * tiles.rows), {tiles.count, tiles.rows}));
  if (is_gradient) {
    sequences.push_back(tiles.cut(call.doutput, 1));
    sums = {ops::zeros_like(call.key), ops::zeros_like(call.value)};
  }
  const size_t first_mask = sequences.size();
  for (const Tensor& mask : call.masks)
    mask.shape()[2] == 1 ? shared_masks.push_back(mask) : sequences.push_back(tiles.cut(mask, 2));

  const auto round = [&](const Tensors& now) {
    const Tensors slices = detail::part(now, sums.size());
    AttentionCall tile = {{.scale = call.op.scale, .zeroes_blind_queries = call.op.zeroes_blind_queries},
                          slices[0],
                          call.key,
                          call.value,
                          detail::joined(shared_masks, detail::part(slices, first_mask)),
                          is_gradient ? slices[2] : Tensor()};
    if (const Tensor band = call.op.band(slices[1], call.key.shape()[1]); band.defined()) tile.masks.push_back(band);
    const Tensors results = attend_at_once(tile, products);
    return is_gradient ? Tensors{now[0] + results[1], now[1] + results[2], results[0]} : results;
  };
  const Tensors results = detail::flat_scan(round, sums, sequences, false);
  return detail::joined(Tensors{tiles.join(results.back())}, detail::part(results, 0, sums.size()));
}

}  // namespace lamina::cuda
