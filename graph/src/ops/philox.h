#pragma once

// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).

#include <array>
#include <cstdint>

namespace lamina::philox {

inline constexpr uint32_t multiplier0 = 0xD2511F53, multiplier1 = 0xCD9E8D57;
inline constexpr uint32_t key_step0 = 0x9E3779B9, key_step1 = 0xBB67AE85;
inline constexpr int rounds = 10;

using Words = std::array<uint32_t, 4>;

/// The generator's key is the seed; its counter is the block's number and the draw's counter, low words first.
constexpr Words block(uint64_t seed, uint64_t counter, uint64_t number) {
  Words c = {static_cast<uint32_t>(number), static_cast<uint32_t>(number >> 32), static_cast<uint32_t>(counter),
             static_cast<uint32_t>(counter >> 32)};
  auto key0 = static_cast<uint32_t>(seed), key1 = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < rounds; ++round, key0 += key_step0, key1 += key_step1) {
    const uint64_t product0 = uint64_t{multiplier0} * c[0], product1 = uint64_t{multiplier1} * c[2];
    c = {static_cast<uint32_t>(product1 >> 32) ^ c[1] ^ key0, static_cast<uint32_t>(product1),
         static_cast<uint32_t>(product0 >> 32) ^ c[3] ^ key1, static_cast<uint32_t>(product0)};
  }
  return c;
}

/// Elements come in groups of 16 blocks: first the blocks' first words, then their second words, and so on. Vector code
/// can thus store whole registers.
inline constexpr uint64_t group_blocks = 16, group_elements = 4 * group_blocks;

constexpr uint32_t bits_of_element(uint64_t seed, uint64_t counter, uint64_t index) {
  return block(seed, counter,
               index / group_elements * group_blocks + index % group_blocks)[index % group_elements / group_blocks];
}

/// The top 24 bits, as a number in [0, 1).
constexpr float to_uniform(uint32_t bits) { return static_cast<float>(bits >> 8) * 0x1p-24F; }

}  // namespace lamina::philox
