#pragma once

#include "loop.h"
#include "ops/text_hashes.h"

/// `Shapes` has the op's `buckets()`.
template <class Shapes>
struct HashBucket : WritesTo<Shapes, 1> {
  static Int64 compute(Pointers p, typename Shapes::Index i) {
    return static_cast<Int64>(Shapes::buckets().of_number(at<Int64>(p, 0)[i]));
  }
};
