#pragma once

// How attention is cut into tasks, and where their scratch memory lies.

#include <lamina/graph/kernel.h>

#include <vector>

#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/sequence/attention_masks.h"
#include "backends/cpu/simd/attention.h"
#include "ops/attention.h"

namespace lamina::cpu {

/// An operand, as rows of (heads, depth).
struct HeadRows {
  HeadRows(const Spec& spec, int64_t lanes);

  template <class Element>
  IndexedRows<Element> of(Element* array, int64_t head, const int32_t* rows, int64_t count) const {
    return {array + head * depth, heads * depth, rows, count};
  }
  /// A head's rows in scratch memory, and in the operand itself.
  DenseRows dense(float* data) const { return {data, depth, padded_depth}; }
  DenseRows in_place(float* array, int64_t head, int64_t row) const {
    return {array + (row * heads + head) * depth, depth, heads * depth};
  }

  int64_t heads, depth, padded_depth;
};

struct AttentionForm {
  prim::DotProductAttention op;
  bool is_gradient;
  /// Whether the inputs 3 and 4 are tables of rows, as in PackedAttention.
  bool is_packed = false;
  bool clears_results = false;
};

struct AttentionPlan : AttentionForm {
  struct TileArrays {
    ScratchArray<float> queries, outputs, transposed, scores;
  };

  AttentionPlan(const AttentionForm& form, const KernelRequest& request);

  /// How many tiles one head of the queries has.
  int64_t tiles() const { return divide_up(shape.queries, tile_length); }
  /// A head's `key_gradients` are one copy for each of its tasks, and one more for the total if there are several
  /// waves.
  int64_t gradient_copies() const { return head_tasks + (head_tasks < slices ? 1 : 0); }
  const int32_t* query_rows(const KernelArgs& args, int64_t batch) const {
    return (is_packed ? args.in<int32_t>(3) : counting.data()) + batch * shape.queries;
  }
  const int32_t* key_rows(const KernelArgs& args, int64_t batch) const {
    return (is_packed ? args.in<int32_t>(4) : counting.data()) + batch * shape.keys;
  }

  AttentionKernels kernels;
  HeadRows query, key, value, output;
  size_t doutput_input;
  /// How many query heads share one key head.
  int64_t group;
  ScoresShape shape = {};
  /// 0, 1, 2, …: the table of rows that are not packed.
  std::vector<int32_t> counting;
  std::vector<Chunks> clearing;
  /// How many positions a tile covers.
  int64_t tile_length = tile_queries;
  /// The tiles that share a head of the keys are dealt out to slices. Its tasks take a slice each, in waves.
  int64_t slices = 1, head_tasks = 1;
  Schedule schedule, summing;

  /// The scratch memory, and the part of it that each of the `workers` has.
  ScratchLayout layout, own;
  ScratchArray<std::byte> workers;
  MaskPlan masks;
  TileArrays forward, backward;
  /// Whether `keys` and `values` are left empty, since no copy is made.
  bool reads_in_place = false;
  ScratchArray<float> keys, values, blind;
  /// The gradients of a head's keys, then those of its values. They are a worker's own if a head has one task.
  ScratchArray<float> key_gradients;

 private:
  void split();
  void lay_out();
};

}  // namespace lamina::cpu
