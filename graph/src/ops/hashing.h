#pragma once

// What the kernels of HashBucket share.

#include "ops/hash_bucket.h"
#include "ops/text_hashes.h"

namespace lamina::prim {

inline hashes::Buckets buckets_of(const HashBucket& op) {
  const auto key = [&](size_t index) { return op.key.empty() ? 0 : static_cast<hashes::Word>(op.key.at(index)); };
  return {static_cast<hashes::Word>(op.buckets), !op.key.empty(), key(0), key(1)};
}

}  // namespace lamina::prim
