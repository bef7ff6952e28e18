#pragma once

// What the layers over space axes share.

#include <lamina/layers/data_format.h>

#include <algorithm>

#include "built_in/built_in.h"

namespace lamina::detail {

inline int channel_axis(DataFormat format) { return format.channels_first() ? 1 : -1; }
inline int first_space_axis(DataFormat format) { return format.channels_first() ? 2 : 1; }
/// Ops take and give channels last.
inline Tensor to_channels_last(const Tensor& x, DataFormat format) {
  return ops::moveaxis(x, channel_axis(format), -1);
}
inline Tensor from_channels_last(const Tensor& y, DataFormat format) {
  return ops::moveaxis(y, -1, channel_axis(format));
}

/// A class name as a template argument, for classes that differ in little else.
template <size_t Size>
struct ClassName {
  constexpr ClassName(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size] = {};
};

/// `Body` has the members `rank` and `own_class`, so that its code exists once for all ranks.
template <class Body, ClassName Name, int Rank>
struct OfRank : Body {
  static constexpr const char* class_name = Name.text;
  OfRank() {
    this->own_class = class_name;
    this->rank = Rank;
  }
};

template <class LayerOptions>
struct SpatialBody : LayerBody<LayerOptions> {
  const char* own_class = nullptr;
  /// The number of space axes.
  int rank = 0;

  void spell_out(IntList& values, const char* argument) const { detail::spell_out(values, rank, own_class, argument); }
};

}  // namespace lamina::detail
