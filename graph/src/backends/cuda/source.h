#pragma once

// Pieces of the text that is generated for a kernel.

#include "backends/cuda/launch.h"
#include "base/whole_numbers.h"

namespace lamina::cuda {

const char* type_name(DType dtype);
/// Whether the type is a 16-bit float, which kernels hold as its bits.
inline bool is_half(DType dtype) { return is_floating(dtype) && size_of(dtype) == 2; }
/// The type of a kernel's indices: 32 bits where those hold all counts up to `largest`, with room for a sign and a step
/// too far.
const char* index_type(int64_t largest);
/// The exact value of a tensor of one element.
std::string literal(const Tensor& value);

struct AxisRun {
  int64_t length, stride;
};
/// The axes from the innermost outwards, merged where they run on, and without those of one element.
std::vector<AxisRun> runs_of(const Ints& lengths, const Ints& strides);
/// Where a position in an array of `lengths` lies in another array. `position` is a name, and the result is that name
/// if the two agree.
std::string offset_text(const std::string& position, const Ints& lengths, const Ints& strides);
Ints lengths_of(const Shape& shape);
Ints strides_of(const Shape& shape);
/// The strides with which the positions of `to` find their elements in `from`.
Ints broadcast_strides(const Shape& from, const Shape& to);

/// The struct `Shapes` that the templates in kernels/ take. Its `T` is the type of the first output.
class Shapes {
 public:
  /// `reach` is any count beyond the sizes of the request's tensors that an `Index` must hold.
  explicit Shapes(const KernelRequest& request, int64_t reach = 0);

  Shapes& count(const char* name, int64_t value);
  Shapes& flag(const char* name, bool value);
  Shapes& member(const std::string& declaration);
  std::string text() const { return text_ + "};\n"; }

 private:
  std::string text_;
};

/// A run of `for_each_element`.
struct Loop {
  std::string part;
  int64_t count;
  /// The turns that a thread takes if there are enough for all.
  int64_t each = 1;
};
/// One launch for loops that do not depend on each other. Its extras start at the slot `first_extra`.
Launch loop_launch(const std::string& definitions, const std::vector<Loop>& loops, size_t first_extra,
                   std::vector<uint64_t> extras = {});
inline size_t scratch_slot(const KernelRequest& request) { return request.inputs.size() + request.outputs.size(); }
/// The launch of an op that is one loop over its output.
Launches one_loop(const KernelRequest& request, const Shapes& shapes, const std::string& part,
                  std::vector<uint64_t> extras = {});

/// The host's counterpart of `Layout` in kernels/reduce.h.
struct Layout {
  int64_t kept, reduced;
  bool is_kept_fast;
  int64_t width, kept_lanes = 1, reduced_lanes = 1, splits = 1;

  /// `kept` counts packs of `width` results.
  Layout(int64_t kept, int64_t reduced, bool is_kept_fast, bool may_split, int64_t width = 1);
  std::string text() const;
  /// A launch whose `run` makes `call`.
  Launch launch(const std::string& definitions, const std::string& call, std::vector<uint64_t> extras) const;
};
/// A run of `reduce`, and of its second stage if it has one. `totals` is the part's `count`, and a thread
/// takes `each` turns at a time.
Launches reduction(const std::string& definitions, const std::string& part, const Layout& layout, size_t totals,
                   size_t scratch_slot, const std::vector<uint64_t>& extras = {}, int64_t each = 4);

}  // namespace lamina::cuda
