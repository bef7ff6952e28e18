#include "backends/cpu/sequence/attention_plan.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/panels.h"
#include "base/lists.h"

namespace lamina::cpu {

// Rows that are a multiple of four cache lines apart would fall on few sets.
HeadRows::HeadRows(const Spec& spec, int64_t lanes)
    : heads(spec.shape.end()[-2]),
      depth(spec.shape.back()),
      padded_depth(depth % 64 == 0 ? odd_lines(depth) : round_up(depth, lanes)) {}

AttentionPlan::AttentionPlan(const AttentionForm& form, const KernelRequest& request)
    : AttentionForm(form),
      kernels(best_attention_kernels()),
      query(request.inputs[0], kernels.lanes),
      key(request.inputs[1], kernels.lanes),
      value(request.inputs[2], kernels.lanes),
      output(is_gradient ? request.inputs.back() : request.outputs[0], kernels.lanes),
      doutput_input(request.inputs.size() - 1),
      group(query.heads / key.heads) {
  const Shape &of_queries = request.inputs[is_packed ? 3 : 0].shape, &of_keys = request.inputs[is_packed ? 4 : 1].shape;
  shape = {of_queries[0], query.heads, of_queries[1], of_keys[1]};
  if (!is_packed) {
    counting.resize(shape.batch * std::max(shape.queries, shape.keys));
    std::iota(counting.begin(), counting.end(), 0);
  }
  for (size_t i = 0; clears_results && i < request.outputs.size(); ++i)
    clearing.emplace_back(elements(request.outputs[i]), 1, 16);
  split();
  const size_t first_mask = is_packed ? 5 : 3, others = (op.dropout > 0 ? 1 : 0) + (is_gradient ? 1 : 0);
  masks = MaskPlan(op, shape, detail::part(request.inputs, first_mask, request.inputs.size() - first_mask - others),
                   first_mask, own);
  lay_out();
}

void AttentionPlan::split() {
  // A task of fewer cycles is not worth its own copy of the keys.
  constexpr int64_t wanted_tasks = 32, least_task_cycles = 50000;
  const int64_t heads = shape.batch * key.heads;
  // Two multiply-adds run in a cycle, and the softmax takes about as long as 12.
  const int64_t cycles = heads * group * divide_up(shape.queries, kernels.lanes) * shape.keys *
                         ((is_gradient ? 5 : 2) * (key.depth + value.depth) / 2 + 12) / 2;
  // Tiles and the gradient's slices decide the order of the sums, so they follow from the shape alone.
  const int64_t wanted_slices = divide_up(std::clamp<int64_t>(cycles / least_task_cycles, 1, wanted_tasks), heads);
  if (group * tiles() < wanted_slices) tile_length = round_up(tile_queries / 2, kernels.lanes);
  slices = std::min(wanted_slices, group * tiles());

  // Where whole heads leave the threads idle for at most an eighth of the time, that costs less than more tasks.
  const int64_t threads = useful_workers(cycles);
  if (threads > 1 && (heads < 2 * threads || 8 * round_up(heads, threads) > 9 * heads))
    head_tasks = std::min(is_gradient ? slices : group * tiles(), divide_up(4 * threads, heads));
  if (!is_gradient) slices = head_tasks;
  schedule = Schedule(heads * head_tasks, head_tasks == 1 ? cycles : cycles / slices * head_tasks);
  if (is_gradient && head_tasks > 1)
    summing = Schedule(heads * head_tasks, heads * head_tasks * shape.keys * (key.depth + value.depth) / 4);
}

void AttentionPlan::lay_out() {
  const auto add_tile = [&] {
    return TileArrays{own.add(tile_queries * query.padded_depth), own.add(tile_queries * output.padded_depth),
                      own.add(tile_queries * std::max(key.depth, value.depth)), own.add(tile_queries * shape.keys)};
  };
  forward = add_tile();
  // A copy of the keys and values pays only if several tiles read it.
  reads_in_place =
      !is_packed && group * tiles() == head_tasks && key.depth % kernels.lanes == 0 && value.depth % kernels.lanes == 0;
  keys = own.add(reads_in_place ? 0 : shape.keys * key.padded_depth);
  values = own.add(reads_in_place ? 0 : shape.keys * value.padded_depth);
  blind = own.add(value.padded_depth);
  if (is_gradient) {
    backward = add_tile();
    const int64_t floats = shape.keys * (key.padded_depth + value.padded_depth);
    key_gradients = head_tasks == 1 ? own.add(floats, gradient_copies())
                                    : layout.add(floats, shape.batch * key.heads * gradient_copies());
  }
  // The processor prefetches past an array's end. With each array next to another worker's, two threads of a Zen 3
  // were a third slower.
  workers =
      layout.add<std::byte>(static_cast<int64_t>(own.bytes()) + 4096, std::max(schedule.workers(), summing.workers()));
}

}  // namespace lamina::cpu
