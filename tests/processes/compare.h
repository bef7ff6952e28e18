#pragma once

#include <lamina/lamina.h>

#include "support/catch.h"
#include "support/tensors.h"

namespace lamina::test {

/// What a training has left.
struct Result {
  Tensors values;
  History history = {};
};

inline Tensors values_of(const Variables& variables) { return {variables.begin(), variables.end()}; }

/// Whether all ranks have the same bits.
bool agree(const Tensors& values);

/// Trains once alone and once on all ranks, from the same seed.
void check_like_one_process(const std::function<Result()>& train, const DataParallelOptions& options = {});

}  // namespace lamina::test
