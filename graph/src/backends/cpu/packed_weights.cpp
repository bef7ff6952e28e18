#include "backends/cpu/packed_weights.h"

#include <lamina/graph/detail/storage.h>

#include <map>

namespace lamina::cpu {

PackedWeights::PackedWeights(const Tensor& constant, Form form, int64_t floats, ScratchLayout& layout) {
  if (!constant.defined()) {
    fresh_ = layout.add(floats);
    return;
  }
  static std::mutex mutex;
  static std::map<std::pair<const void*, Form>, std::weak_ptr<Kept>> known;
  static size_t size_when_swept = 0;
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
