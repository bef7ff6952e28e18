#include <lamina/graph/error.h>
#include <lamina/graph/shape.h>

#include <algorithm>

namespace lamina {
namespace {

// Leaves room to count bytes, and sums of them, in 64 bits.
constexpr int64_t most_elements = int64_t{1} << 48;

}  // namespace

void Dim::throw_unknown() {
  refuse("the length of this axis is not known while tracing. Use -1 in a reshape, or ops::size for its value.");
}

bool Shape::known() const {
  return std::all_of(begin(), end(), [](Dim dim) { return dim.known(); });
}

Dim Shape::elements() const {
  int64_t product = 1;
  for (const Dim dim : *this) {
    if (!dim.known()) return unknown;
    if (__builtin_mul_overflow(product, dim.code(), &product) || product > most_elements) {
      refuse("a tensor of shape {} is too large.", *this);
    }
  }
  return product;
}

int Shape::axis(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "axis {} is out of range for shape {}.", axis, *this);
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

bool compatible(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Dim x, Dim y) { return compatible(x, y); });
}

std::string to_text(Dim dim) { return dim.known() ? std::to_string(dim.code()) : "None"; }

std::string to_text(const Shape& shape) {
  return "(" + to_text(static_cast<const std::vector<Dim>&>(shape)) + (shape.rank() == 1 ? ",)" : ")");
}

std::string to_text(const Spec& spec) { return to_text(spec.dtype) + " " + to_text(spec.shape); }

}  // namespace lamina
