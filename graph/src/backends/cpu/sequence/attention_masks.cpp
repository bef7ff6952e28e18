#include "backends/cpu/sequence/attention_masks.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "backends/cpu/elementwise/random.h"
#include "backends/cpu/runtime/kernels.h"
#include "ops/philox.h"

namespace lamina::cpu {
namespace {

/// The bits of a word whose keys are less than `end`.
uint32_t keys_before(int64_t end, int64_t word) {
  return (uint64_t{1} << std::clamp<int64_t>(end - word * keys_per_word, 0, keys_per_word)) - 1;
}

/// One word of a row of `keys` bools.
uint32_t word_of_bools(const uint8_t* row, int64_t keys, int64_t word) {
  const int64_t count = std::min(keys_per_word, keys - word * keys_per_word);
  row += word * keys_per_word;
  uint32_t bits = 0;
  int64_t i = 0;
  for (; std::endian::native == std::endian::little && i + 8 <= count; i += 8) {
    constexpr uint64_t low_bits = 0x7F7F7F7F7F7F7F7F;
    uint64_t bytes = 0;
    std::memcpy(&bytes, row + i, sizeof(bytes));
    // The sum sets the top bit of each byte that is not 0, and the product moves those eight bits next to each other.
    const uint64_t top_bits = (((bytes & low_bits) + low_bits) | bytes) & ~low_bits;
    bits |= top_bits * 0x0002040810204081 >> 56 << i;
  }
  for (; i < count; ++i) bits |= uint32_t{row[i] != 0} << i;
  return bits;
}

/// Widens the range of keys, which starts empty, by those of the next word.
void widen_by_word(int64_t& first, int64_t& end, uint32_t bits, int64_t word) {
  if (bits == 0) return;
  if (first == end) first = word * keys_per_word + std::countr_zero(bits);
  end = (word + 1) * keys_per_word - std::countl_zero(bits);
}

}  // namespace

MaskPlan::MaskPlan(const prim::DotProductAttention& attention, const ScoresShape& scores, const Specs& masks,
                   size_t first_input, ScratchLayout& layout)
    : op(attention),
      shape(scores),
      random_key_input(first_input + masks.size()),
      words(divide_up(scores.keys, keys_per_word)),
      common(layout.add<uint32_t>(words)),
      partly_hidden(layout.add<uint32_t>(words)),
      seen(layout.add<uint32_t>(words * tile_queries)),
      kept(layout.add<uint32_t>(op.dropout > 0 ? words * tile_queries : 0)),
      drawn(layout.add<uint64_t>(op.dropout > 0 ? (words / 2 + 2) * tile_queries + 2 : 0)) {
  for (size_t i = 0; i < masks.size(); ++i) {
    const Shape& lengths = masks[i].shape;
    Mask mask{first_input + i, {}};
    for (int axis = 0; axis < 4; ++axis)
      mask.strides[axis] = lengths[axis] == 1 ? 0 : elements_between(lengths, axis + 1, 4);
    (lengths[3] == 1 ? of_queries : lengths[2] == 1 ? of_keys : of_pairs).push_back(mask);
  }
}

HeadMasks::HeadMasks(const MaskPlan& plan, const KernelArgs& args, std::byte* scratch, int64_t batch, int64_t head,
                     const int32_t* key_rows)
    : plan_(plan),
      args_(args),
      batch_(batch),
      head_(head),
      common_(plan.common.in(scratch)),
      partly_hidden_(plan.partly_hidden.in(scratch)),
      seen_(plan.seen.in(scratch)),
      kept_(plan.op.dropout > 0 ? plan.kept.in(scratch) : nullptr),
      drawn_(plan.drawn.in(scratch)) {
  for (int64_t word = 0; word < plan.words; ++word) {
    uint32_t bits = keys_before(plan.shape.keys, word);
    for (const MaskPlan::Mask& mask : plan.of_keys) bits &= word_of_bools(row_of(mask, 0), plan.shape.keys, word);
    for (uint32_t left = key_rows != nullptr ? bits : 0; left != 0; left &= left - 1) {
      const int bit = std::countr_zero(left);
      bits ^= uint32_t{key_rows[word * keys_per_word + bit] < 0} << bit;
    }
    common_[word] = bits;
    widen_by_word(first_, end_, bits, word);
  }
}

const uint8_t* HeadMasks::row_of(const MaskPlan::Mask& mask, int64_t query) const {
  return args_.in<uint8_t>(mask.input) + batch_ * mask.strides[0] + head_ * mask.strides[1] + query * mask.strides[2];
}

bool HeadMasks::differs_by_query() const {
  return plan_.op.is_causal || plan_.op.window > 0 || !plan_.of_pairs.empty();
}

bool HeadMasks::add(int64_t query) {
  if (first_ == end_) return false;
  for (const MaskPlan::Mask& mask : plan_.of_queries) {
    if (*row_of(mask, query) == 0) return false;
  }
  if (differs_by_query()) {
    const int64_t keys = plan_.shape.keys;
    const int64_t window = plan_.op.window > 0 ? std::min(plan_.op.window, query + keys) : query + keys;
    const int64_t first = query - window + 1, end = query + (plan_.op.is_causal ? 1 : window);
    uint32_t any = 0;
    for (int64_t word = first_ / keys_per_word; word * keys_per_word < end_; ++word) {
      uint32_t bits = common_[word] & keys_before(end, word) & ~keys_before(first, word);
      for (size_t i = 0; bits != 0 && i < plan_.of_pairs.size(); ++i)
        bits &= word_of_bools(row_of(plan_.of_pairs[i], query), keys, word);
      seen_[word * tile_queries + count_] = bits;
      any |= bits;
    }
    if (any == 0) return false;
  }
  queries_[count_++] = query;
  return true;
}

TileKeys HeadMasks::finish_tile() {
  const int64_t count = std::exchange(count_, 0);
  int64_t first = 0, end = 0;
  for (int64_t word = first_ / keys_per_word; word * keys_per_word < end_; ++word) {
    uint32_t* seen = seen_ + word * tile_queries;
    if (!differs_by_query()) std::fill_n(seen, count, common_[word]);
    uint32_t by_any = 0, by_all = UINT32_MAX;
    for (int64_t i = 0; i < count; ++i) {
      by_any |= seen[i];
      by_all &= seen[i];
    }
    partly_hidden_[word] = ~by_all;
    widen_by_word(first, end, by_any, word);
  }
  if (kept_ != nullptr) draw(std::span(queries_).first(count), first, end);
  return {first, end, partly_hidden_, seen_, kept_, static_cast<float>(1 / (1 - plan_.op.dropout))};
}

const uint32_t* HeadMasks::kept_by(int64_t query) {
  if (kept_ != nullptr) draw({&query, 1}, 0, plan_.shape.keys);
  return kept_;
}

void HeadMasks::draw(std::span<const int64_t> queries, int64_t first_key, int64_t end_key) {
  constexpr uint64_t group = philox::group_elements;
  const ScoresShape shape = plan_.shape;
  // The groups that the queries need, each once. A word may reach past them, so one more place lies on each side.
  uint64_t* const drawn = drawn_;
  uint64_t end = 1;
  // The place among their bits that each query's key 0 has, or would have.
  std::array<uint64_t, tile_queries> starts;
  drawn[0] = UINT64_MAX;
  for (size_t i = 0; i < queries.size(); ++i) {
    const uint64_t row = ((batch_ * shape.heads + head_) * shape.queries + queries[i]) * shape.keys;
    uint64_t number = (row + first_key) / group;
    if (drawn[end - 1] == number) --end;
    starts[i] = row + (end - number) * group;
    for (; number * group < row + end_key; ++number) drawn[end++] = number;
  }
  drawn[end] = 0;
  draw_kept_bits(args_.in<int64_t>(plan_.random_key_input), plan_.op.dropout, {drawn + 1, drawn + end});
  for (int64_t word = first_key / keys_per_word; word * keys_per_word < end_key; ++word) {
    for (size_t i = 0; i < queries.size(); ++i) {
      const uint64_t bit = starts[i] + word * keys_per_word, shift = bit % group;
      kept_[word * tile_queries + i] = drawn[bit / group] >> shift | drawn[bit / group + 1] << 1 << (group - 1 - shift);
    }
  }
}

}  // namespace lamina::cpu
