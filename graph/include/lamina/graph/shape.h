#pragma once

#include <lamina/graph/dtype.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

/// The length of an axis: a constant, or a symbol for a length that is known only when a trace is run.
/// A symbol can be passed on in shapes, as in `reshape(x, {x.shape()[0], -1})`. Arithmetic on it throws.
class Dim {
 public:
  constexpr Dim() = default;
  /// -1 is the unknown length without a name.
  template <std::integral Integer>
  constexpr Dim(Integer length) : code_(static_cast<int64_t>(length)) {}

  constexpr bool known() const { return code_ >= 0; }
  operator int64_t() const {
    if (!known()) throw_unknown();
    return code_;
  }
  /// The length, or a negative number that identifies the symbol.
  constexpr int64_t code() const { return code_; }

  friend constexpr bool operator==(Dim a, Dim b) { return a.code_ == b.code_; }
  template <std::integral Integer>
  friend constexpr bool operator==(Dim a, Integer b) {
    return a.code_ == static_cast<int64_t>(b);
  }

 private:
  [[noreturn]] static void throw_unknown();

  int64_t code_ = -1;
};

/// Keras's None in a shape.
inline constexpr Dim unknown;

class Shape : public std::vector<Dim> {
 public:
  using std::vector<Dim>::vector;

  int rank() const { return static_cast<int>(size()); }
  bool known() const;
  /// The product of the lengths; unknown if one of them is.
  Dim elements() const;
  /// `axis` counted from the front. Negative axes count from the back; one out of range is refused.
  int axis(int64_t axis) const;
};

/// Whether the two lengths can turn out equal.
constexpr bool compatible(Dim a, Dim b) { return !a.known() || !b.known() || a == b; }
bool compatible(const Shape& a, const Shape& b);

/// What is known of a tensor without its values.
struct Spec {
  Shape shape = {};
  DType dtype = DType::float32;

  int rank() const { return shape.rank(); }
  size_t bytes() const { return static_cast<size_t>(int64_t{shape.elements()}) * size_of(dtype); }
  bool operator==(const Spec&) const = default;
};
using Specs = std::vector<Spec>;
using Ints = std::vector<int64_t>;

std::string to_text(Dim dim);
std::string to_text(const Shape& shape);
std::string to_text(const Spec& spec);

}  // namespace lamina
