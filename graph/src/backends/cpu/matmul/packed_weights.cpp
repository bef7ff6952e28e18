#include "backends/cpu/matmul/packed_weights.h"

#include <map>

#include "ir/storage.h"

namespace lamina::cpu {

struct PackedWeights::Cache {
  std::mutex mutex;
  std::map<std::pair<const void*, Form>, std::weak_ptr<Kept>> known;
  size_t size_when_swept = 0;

  static Cache& of_process() {
    static Cache cache;
    return cache;
  }
};

bool PackedWeights::has_room_for(const Tensor& constant, std::string_view form_name) {
  // A matrix gains the most from its layout while it stays in L2. All larger copies together stay below what the
  // program takes by itself.
  constexpr size_t small_bytes = 256 << 10, most_large_bytes = 8 << 20;
  size_t bytes = constant.spec().bytes();
  if (bytes <= small_bytes) return true;
  Cache& cache = Cache::of_process();
  const std::lock_guard lock(cache.mutex);
  for (const auto& [key, entry] : cache.known) {
    const std::shared_ptr<Kept> kept = key.second.name == form_name ? entry.lock() : nullptr;
    if (kept != nullptr && key.first != detail::bytes_of(constant) && kept->source.spec().bytes() > small_bytes)
      bytes += kept->packed.spec().bytes();
  }
  return bytes <= most_large_bytes;
}

PackedWeights::PackedWeights(const Tensor& constant, Form form, int64_t floats, ScratchLayout& layout) {
  if (!constant.defined()) {
    fresh_ = layout.add(floats);
    return;
  }
  auto& [mutex, known, size_when_swept] = Cache::of_process();
  const std::lock_guard lock(mutex);
  if (known.size() > 2 * size_when_swept) {
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    size_when_swept = known.size();
  }
  form.parameters.insert(form.parameters.end(), constant.shape().begin(), constant.shape().end());
  std::weak_ptr<Kept>& entry = known[{detail::bytes_of(constant), std::move(form)}];
  kept_ = entry.lock();
  if (kept_ != nullptr) return;
  kept_ = std::make_shared<Kept>();
  kept_->source = constant;
  kept_->packed = detail::allocate_tensor({{floats}, DType::float32});
  kept_->floats = reinterpret_cast<float*>(detail::bytes_of(kept_->packed));
  entry = kept_;
}

}  // namespace lamina::cpu
