// Tensors as text, in NumPy's layout.

#include <fmt/format.h>
#include <lamina/graph/tensor.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>

#include "ir/storage.h"

namespace lamina {
namespace {

constexpr int64_t most_printed_values = 1000, printed_at_each_end = 3;
constexpr size_t printed_line_width = 75;
constexpr int most_printed_decimals = 8;
/// Stands for the places that are left out of an axis.
constexpr int64_t elided = -1;

/// A number's text, cut where a column of numbers is aligned.
struct NumberParts {
  std::string whole, fraction;

  explicit NumberParts(const std::string& text) {
    const size_t end = std::min(text.find('e'), text.size()), point = std::min(text.find('.'), end);
    whole = text.substr(0, point);
    fraction = point < end ? text.substr(point + 1, end - point - 1) : "";
    fraction.erase(fraction.find_last_not_of('0') + 1);
  }
};

/// The fewest decimals that tell the number from its neighbours, up to the limit.
template <class Number>
NumberParts shortest_parts(Number value, bool is_scientific) {
  std::string text;
  for (int decimals = 0; decimals <= most_printed_decimals; ++decimals) {
    text = is_scientific ? fmt::format("{:.{}e}", value, decimals) : fmt::format("{:.{}f}", value, decimals);
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (static_cast<Number>(read) == value) break;
  }
  return NumberParts(text);
}

/// All numbers get one notation, and the same room for their fractions.
template <class Number>
std::vector<std::string> float_texts(const std::vector<Number>& values) {
  Number least = INFINITY, most = 0;
  for (const Number value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
  }
  const bool is_scientific = most >= 1e8 || least < static_cast<Number>(1e-4) || most / least > 1000;
  std::vector<NumberParts> all;
  size_t decimals = 0;
  for (const Number value : values)
    decimals = std::max(decimals, all.emplace_back(shortest_parts(value, is_scientific)).fraction.size());
  std::vector<std::string> texts;
  for (size_t i = 0; i < values.size(); ++i) {
    NumberParts& parts = all[i];
    parts.fraction.resize(decimals, ' ');
    if (!std::isfinite(values[i])) {
      texts.push_back(std::isnan(values[i]) ? "nan" : parts.whole);
    } else {
      texts.push_back(is_scientific ? fmt::format("{:#.{}e}", values[i], decimals)
                                    : parts.whole + "." + parts.fraction);
    }
  }
  return texts;
}

template <class Element>
std::vector<std::string> element_texts(const Tensor& x, const Ints& positions) {
  const std::span<const Element> all = x.values<Element>();
  std::vector<Element> values;
  for (const int64_t position : positions) values.push_back(all[position]);
  std::vector<std::string> texts;
  if constexpr (std::floating_point<Element>) {
    if (x.rank() > 0) return float_texts(values);
    const std::string text = std::isnan(values[0]) ? "nan" : fmt::format("{}", values[0]);
    texts.push_back(text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text);
  } else if constexpr (std::same_as<Element, bool>) {
    for (const bool value : values) texts.emplace_back(value ? (x.rank() > 0 ? " True" : "True") : "False");
  } else {
    for (const Element value : values) texts.push_back(std::to_string(value));
  }
  return texts;
}

class TensorPrinter {
 public:
  explicit TensorPrinter(const Tensor& x) : shape_(x.shape()) {
    Ints positions;
    add_positions(0, 0, positions);
    const Tensor wide = detail::widened(x);
    texts_ = detail::with_element_type(wide.dtype(),
                                       [&]<class Element>(Element) { return element_texts<Element>(wide, positions); });
    size_t width = 0;
    for (const std::string& text : texts_) width = std::max(width, text.size());
    for (std::string& text : texts_) text.insert(0, width - text.size(), ' ');
  }

  /// The text of the next block, which has the axes from `axis` on.
  std::string next_block(int axis) {
    if (axis == shape_.rank()) return texts_[next_++];
    const size_t inner_axes = shape_.rank() - 1 - axis, indent = axis + 1;
    std::string text;
    size_t column = indent;
    for (const int64_t place : places_on(axis)) {
      const std::string item = place == elided ? "..." : next_block(axis + 1);
      const bool fits = inner_axes == 0 && column + 1 + item.size() + shape_.size() <= printed_line_width;
      if (!text.empty() && fits) {
        text += ' ';
        ++column;
      } else if (!text.empty()) {
        text.erase(text.find_last_not_of(' ') + 1);
        text.append(std::max<size_t>(inner_axes, 1), '\n').append(indent, ' ');
        column = indent;
      }
      text += item;
      column += item.size();
    }
    return "[" + text + "]";
  }

 private:
  Ints places_on(int axis) const {
    const int64_t length = shape_[axis];
    const bool is_cut = shape_.elements() > most_printed_values && length > 2 * printed_at_each_end;
    Ints places;
    for (int64_t place = 0; place < length; ++place) {
      const bool is_at_gap = is_cut && place == printed_at_each_end;
      places.push_back(is_at_gap ? elided : place);
      if (is_at_gap) place = length - printed_at_each_end - 1;
    }
    return places;
  }

  void add_positions(int axis, int64_t block, Ints& positions) const {
    if (axis == shape_.rank()) return positions.push_back(block);
    for (const int64_t place : places_on(axis)) {
      if (place != elided) add_positions(axis + 1, block * shape_[axis] + place, positions);
    }
  }

  Shape shape_;
  std::vector<std::string> texts_;
  size_t next_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  if (!x.defined()) return out << "<undefined tensor>";
  if (!x.concrete()) return out << "<symbolic tensor of " + to_text(x.spec()) + ">";
  return out << (x.shape().elements() == 0 ? "[]" : TensorPrinter(x).next_block(0));
}

std::ostream& operator<<(std::ostream& out, const Tensors& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) out << (i > 0 ? "\n" : "") << tensors[i];
  return out;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_text(shape); }
std::ostream& operator<<(std::ostream& out, Dim length) { return out << to_text(length); }
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_text(dtype); }

}  // namespace lamina
