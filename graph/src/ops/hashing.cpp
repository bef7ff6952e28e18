#include "ops/hashing.h"

#include "ops/checks.h"

namespace lamina::prim {

Spec HashBucket::infer(const Specs& inputs) const {
  require_count(inputs, 1, name);
  require(inputs[0].dtype == DType::int64, "hash_bucket needs int64, got {}.", inputs[0]);
  require(buckets > 0 && (key.empty() || key.size() == 2),
          "hash_bucket needs at least one bucket, and a key of two numbers or none; got {} and [{}].", buckets, key);
  return inputs[0];
}

int64_t HashBucket::bucket_of(std::string_view text) const {
  return static_cast<int64_t>(buckets_of(*this).of_text(text.data(), text.size()));
}

void add_hash_ops(Registry<OpPtr>& registry) { register_ops<HashBucket>(registry); }

}  // namespace lamina::prim
