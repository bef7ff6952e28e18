#pragma once

#include <cstdint>

namespace lamina::detail {

/// Replaces each of the numbers that make up the state of `next_random_seed`.
void change_seed_sequence(uint64_t (*change)(uint64_t));

}  // namespace lamina::detail
