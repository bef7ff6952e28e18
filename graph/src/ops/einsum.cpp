// einsum, as one matrix product between transposes.

#include <lamina/graph/error.h>
#include <lamina/graph/network_ops.h>

#include <algorithm>

namespace lamina {
namespace {

constexpr std::string_view three_dots = "...";

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// The number of axes that a term's ellipsis stands for.
int elided_in(std::string_view term, int rank) {
  return term.find(three_dots) == std::string_view::npos ? 0 : std::max<int>(0, rank - (std::ssize(term) - 3));
}

/// A label for each axis. Those of an ellipsis are no letters, and count from its end.
std::string labels_of(std::string term, int elided) {
  const size_t dots = term.find(three_dots);
  if (dots != std::string::npos) term.erase(dots, three_dots.size());
  for (const char c : term) {
    require(is_letter(c) && std::count(term.begin(), term.end(), c) == 1,
            "einsum needs different letters and at most one '...' in each term, got '{}'.", term);
  }
  for (int back = 1; dots != std::string::npos && back <= elided; ++back) term.insert(dots, 1, static_cast<char>(back));
  return term;
}

struct Labelled {
  Tensor tensor;
  std::string labels;

  Dim length(char label) const { return tensor.shape()[labels.find(label)]; }

  Tensor ordered(const std::string& order) const {
    Ints axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return ops::transpose(tensor, axes);
  }

  /// (batch…, rows, columns), summed over the axes that none of them names.
  Tensor matrices(const std::string& batch, const std::string& rows, const std::string& columns) const {
    std::string order = batch + rows + columns;
    const int first_row = static_cast<int>(batch.size()), first_column = first_row + static_cast<int>(rows.size());
    const int end = static_cast<int>(order.size());
    std::copy_if(labels.begin(), labels.end(), std::back_inserter(order), [&](char c) { return !has(order, c); });
    Tensor x = ordered(order);
    if (x.rank() > end) x = ops::sum(detail::merge_axes(x, end, x.rank()), {.axis = -1});
    return detail::merge_axes(detail::merge_axes(x, first_column, end), first_row, first_column);
  }
};

}  // namespace

Tensor ops::einsum(std::string_view equation, const Tensor& a, const Tensor& b) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t comma = text.find(','), arrow = text.find("->");
  require(arrow != std::string::npos && comma < arrow, "einsum needs an equation such as 'ab,bc->ac', got '{}'.", text);
  const std::string first = text.substr(0, comma), second = text.substr(comma + 1, arrow - comma - 1);
  const int in_a = elided_in(first, a.rank()), in_b = elided_in(second, b.rank());
  const Labelled left{a, labels_of(first, in_a)}, right{b, labels_of(second, in_b)};
  const std::string result = labels_of(text.substr(arrow + 2), std::max(in_a, in_b));

  bool fits = std::ssize(left.labels) == a.rank() && std::ssize(right.labels) == b.rank();
  std::string batch, rows, depth, columns;
  for (const char label : left.labels) {
    if (!has(right.labels, label)) continue;
    fits = fits && compatible(left.length(label), right.length(label));
    if (!has(result, label)) depth += label;
  }
  require(fits, "the equation '{}' does not fit the shapes {} and {}.", text, a.shape(), b.shape());
  for (const char label : result) {
    const bool in_left = has(left.labels, label), in_right = has(right.labels, label);
    require(in_left || in_right, "the result of '{}' has a letter that neither operand has.", text);
    (in_left && in_right ? batch : (in_left ? rows : columns)) += label;
  }

  const Tensor product = matmul(left.matrices(batch, rows, depth), right.matrices(batch, depth, columns));
  Shape shape(product.shape().begin(), product.shape().end() - 2);
  for (const char label : rows) shape.push_back(left.length(label));
  for (const char label : columns) shape.push_back(right.length(label));
  return Labelled{reshape(product, shape), batch + rows + columns}.ordered(result);
}

}  // namespace lamina
