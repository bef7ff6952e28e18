#pragma once

// Operands of the pretended libraries, which compute in double.

#include <lamina/graph/internal/base.h>

#include <span>

#include "machine.h"

namespace lamina::gpu_double {

/// tf32 is stored as float32. A tensor core reads ten bits of its fraction.
enum class Format : uint8_t { float64, float32, tf32, float16, bfloat16 };

inline size_t size_of(Format format) { return format == Format::float64 ? 8 : (format >= Format::float16 ? 2 : 4); }

class Numbers {
 public:
  Numbers(const void* address, Format format, int64_t count)
      : data_(reach(address, count * size_of(format))), format_(format) {}

  double get(int64_t i) const {
    switch (format_) {
      case Format::float64: return at<double>(i);
      case Format::float32: return at<float>(i);
      case Format::tf32: return half::float_of(at<uint32_t>(i) & ~uint32_t{0x1FFF});
      case Format::float16: return half::from_float16(at<uint16_t>(i));
      default: return half::from_bfloat16(at<uint16_t>(i));
    }
  }

  void set(int64_t i, double value) const {
    const auto single = static_cast<float>(value);
    if (format_ == Format::float64) {
      at<double>(i) = value;
    } else if (size_of(format_) == 4) {
      at<float>(i) = single;
    } else {
      at<uint16_t>(i) = format_ == Format::float16 ? half::to_float16(single) : half::to_bfloat16(single);
    }
  }

 private:
  template <class T>
  T& at(int64_t i) const {
    return reinterpret_cast<T*>(data_)[i];
  }

  std::byte* data_;
  Format format_;
};

inline bool is_aligned(const void* address, uint64_t bytes) { return reinterpret_cast<uint64_t>(address) % bytes == 0; }

inline bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uint64_t>(a), second = reinterpret_cast<uint64_t>(b);
  return first < second + b_bytes && second < first + a_bytes;
}

}  // namespace lamina::gpu_double
