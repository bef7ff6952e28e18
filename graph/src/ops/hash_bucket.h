#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

/// int64 -> int64: the bucket of each number's decimal digits, as in TensorFlow's `to_hash_bucket_fast` (FarmHash's
/// Fingerprint64) or, with a `key` of two numbers, its `to_hash_bucket_strong` (SipHash-2-4).
struct HashBucket {
  static constexpr auto name = "hash_bucket";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((int64_t, buckets, 1, positive), (Ints, key, {}))
  Spec infer(const Specs& inputs) const;

  int64_t bucket_of(std::string_view text) const;
};

void add_hash_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
