#include "core/datasets/row_order.h"

#include <bit>
#include <numeric>
#include <random>
#include <utility>

namespace lamina::detail {
namespace {

/// SplitMix64's finalizer.
uint64_t mixed(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

std::mt19937_64 engine_for(int64_t seed, int epoch) {
  std::seed_seq seeds{seed, seed >> 32, int64_t{epoch}};
  return std::mt19937_64(seeds);
}

}  // namespace

int64_t derived_seed(int64_t seed, int64_t number) {
  return static_cast<int64_t>(mixed(mixed(seed) + (static_cast<uint64_t>(number) + 1) * 0x9e3779b97f4a7c15) >> 1U);
}

std::vector<int64_t> shuffled_rows(int64_t rows, int64_t seed, int epoch) {
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  // The standard fixes the engine's output, but not what std::shuffle makes of it.
  std::mt19937_64 engine = engine_for(seed, epoch);
  for (uint64_t left = rows; left > 1; --left) std::swap(order[left - 1], order[engine() % left]);
  return order;
}

RowOrder::RowOrder(int64_t rows, int64_t seed, int epoch) : rows_(rows) {
  if (rows <= int64_t{1} << 20) {
    listed_ = shuffled_rows(rows, seed, epoch);
    return;
  }
  half_bits_ = (std::bit_width(rows_ - 1) + 1) / 2;
  std::mt19937_64 engine = engine_for(seed, epoch);
  for (uint64_t& key : keys_) key = engine();
}

// A Feistel network permutes the numbers below a power of four. Applied until it gives a row, it permutes the rows.
int64_t RowOrder::computed(int64_t place) const {
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  auto number = static_cast<uint64_t>(place);
  do {
    uint64_t high = number >> half_bits_, low = number & mask;
    for (const uint64_t key : keys_) high = std::exchange(low, high ^ (mixed(low ^ key) & mask));
    number = high << half_bits_ | low;
  } while (number >= rows_);
  return static_cast<int64_t>(number);
}

}  // namespace lamina::detail
