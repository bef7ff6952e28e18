#include "backends/cuda/source.h"

#include <algorithm>
#include <array>
#include <bit>

namespace lamina::cuda {
namespace {

constexpr int64_t block_threads = 256, warp_threads = 32;
// About what the largest GPUs run at once. It is a constant so that sums have the same order on all.
constexpr int64_t wanted_blocks = 1024;
// A reduction's block ends in a slow exchange between its threads, so fewer and longer ones are faster.
constexpr int64_t wanted_reducing_blocks = 256;
// The largest `Item` of a reducer.
constexpr size_t most_item_bytes = 16;

int64_t lanes_for(int64_t count, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, most))));
}

}  // namespace

const char* type_name(DType dtype) {
  return std::array{"float", "double", "int", "Int64", "bool", "unsigned char", "signed char", "Half", "Half"}.at(
      static_cast<size_t>(dtype));
}

const char* index_type(int64_t largest) { return largest < int64_t{1} << 30 ? "unsigned" : "Uint64"; }

std::string literal(const Tensor& value) {
  switch (value.dtype()) {
    case DType::float32: return format_text("float_of({}U)", std::bit_cast<uint32_t>(value.item<float>()));
    case DType::float64: return format_text("double_of({}ULL)", std::bit_cast<uint64_t>(value.item<double>()));
    case DType::float16:
    case DType::bfloat16: return format_text("static_cast<Half>({}U)", int{*detail::elements_of<uint16_t>(value)});
    default:
      return format_text("static_cast<{}>({}ULL)", type_name(value.dtype()),
                         static_cast<uint64_t>(value.item<int64_t>()));
  }
}

std::vector<AxisRun> runs_of(const Ints& lengths, const Ints& strides) {
  std::vector<AxisRun> runs;
  for (size_t i = lengths.size(); i-- > 0;) {
    if (lengths[i] == 1) continue;
    if (!runs.empty() && strides[i] == runs.back().length * runs.back().stride) {
      runs.back().length *= lengths[i];
    } else {
      runs.push_back({lengths[i], strides[i]});
    }
  }
  return runs;
}

std::string offset_text(const std::string& position, const Ints& lengths, const Ints& strides) {
  const std::vector<AxisRun> axes = runs_of(lengths, strides);
  std::string text;
  int64_t inner = 1;
  for (const auto& axis : axes) {
    const auto [length, stride] = axis;
    if (stride != 0) {
      text += (text.empty() ? "" : " + ") + position;
      if (inner != 1) text += format_text(" / {}", inner);
      if (&axis != &axes.back()) text += format_text(" % {}", length);
      if (stride != 1) text += format_text(" * {}", stride);
    }
    inner *= length;
  }
  return text.empty() ? "0" : text;
}

Ints lengths_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Ints strides_of(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Ints broadcast_strides(const Shape& from, const Shape& to) {
  Ints strides = strides_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Shapes::Shapes(const KernelRequest& request, int64_t reach) {
  for (const Specs* specs : {&request.inputs, &request.outputs}) {
    for (const Spec& spec : *specs) reach = std::max<int64_t>(reach, spec.shape.elements());
  }
  text_ = format_text("struct Shapes {{\n  using T = {};\n  using Index = {};\n", type_name(request.outputs[0].dtype),
                      index_type(reach));
}

Shapes& Shapes::count(const char* name, int64_t value) {
  return member(format_text("static constexpr Index {} = {};", name, value));
}
Shapes& Shapes::flag(const char* name, bool value) {
  return member(format_text("static constexpr bool {} = {};", name, value));
}

Shapes& Shapes::member(const std::string& declaration) {
  text_ += "  " + declaration + "\n";
  return *this;
}

Launch loop_launch(const std::string& definitions, const std::vector<Loop>& loops, size_t first_extra,
                   std::vector<uint64_t> extras) {
  const int64_t largest = std::ranges::max(loops, {}, &Loop::count).count;
  const int64_t threads = largest <= 32 ? 32 : block_threads;
  std::string source = definitions + "inline void run(Pointers p) {\n";
  int64_t blocks = 0;
  for (const Loop& loop : loops) {
    const int64_t each = loop.count >= wanted_blocks * block_threads ? loop.each : 1;
    const int64_t first = std::exchange(blocks, blocks + divide_up(loop.count, threads * each));
    // As an argument, the count lets one kernel serve many sizes.
    const std::string count =
        loops.size() > 1 ? to_text(loop.count) : format_text("number(p, {})", first_extra + extras.size());
    if (&loop != &loops.back()) source += format_text("  if (block() < {})", blocks);
    source += format_text("  return for_each_element<{}, {}, {}, {}>(p, block() - {}, {});\n", loop.part, threads, each,
                          each > 1 && loop.count % (threads * each) == 0, first, count);
  }
  if (loops.size() == 1) extras.push_back(largest);
  return {source + "}\n", blocks, static_cast<int>(threads), std::move(extras)};
}

Launches one_loop(const KernelRequest& request, const Shapes& shapes, const std::string& part,
                  std::vector<uint64_t> extras) {
  return {{loop_launch(shapes.text(), {{part, request.outputs[0].shape.elements()}}, scratch_slot(request) + 1,
                       std::move(extras))}};
}

Layout::Layout(int64_t kept, int64_t reduced, bool is_kept_fast, bool may_split, int64_t width)
    : kept(kept), reduced(reduced), is_kept_fast(is_kept_fast), width(width) {
  // Memory delivers 32 bytes at least. A large tensor is better read in whole lines.
  const bool is_large = kept * width * reduced > 1 << 20;
  const int64_t side_by_side = width > 1 ? (is_large ? 16 : 2) : (is_large ? 32 : 8);
  reduced_lanes = is_kept_fast ? lanes_for(divide_up(reduced, 4), block_threads / lanes_for(kept, side_by_side))
                               : std::max(lanes_for(divide_up(reduced, 4), block_threads), lanes_for(reduced, 8));
  if (reduced_lanes < width) reduced_lanes = 1;
  kept_lanes = std::max(lanes_for(kept, block_threads / reduced_lanes), divide_up(warp_threads, reduced_lanes));
  const int64_t turns = divide_up(reduced, reduced_lanes);
  if (!may_split || turns <= 16) return;
  const int64_t wanted = divide_up(wanted_reducing_blocks, divide_up(kept, kept_lanes));
  if (wanted > 1) splits = divide_up(turns, round_up(divide_up(turns, wanted), 4));
}

std::string Layout::text() const {
  return format_text("Layout<{}, {}, {}, {}, {}, {}, {}>", kept, reduced, kept_lanes, reduced_lanes, splits,
                     is_kept_fast, width);
}

Launch Layout::launch(const std::string& definitions, const std::string& call, std::vector<uint64_t> extras) const {
  return {definitions + "inline void run(Pointers p) { " + call + "(p); }\n", divide_up(kept, kept_lanes) * splits,
          static_cast<int>(kept_lanes * reduced_lanes), std::move(extras)};
}

Launches reduction(const std::string& definitions, const std::string& part, const Layout& layout, size_t totals,
                   size_t scratch_slot, const std::vector<uint64_t>& extras, int64_t each) {
  const auto stage = [&](const std::string& of, const Layout& how, int64_t turns) {
    return how.launch(definitions, format_text("reduce<{}, {}, {}, {}>", of, how.text(), scratch_slot, turns), extras);
  };
  if (layout.splits == 1) return {{stage(part, layout, each)}};
  const std::string partials = format_text("Partials<{}, {}, {}>", part, layout.text(), scratch_slot);
  const int64_t results = layout.kept * layout.width;
  return {{stage(part, layout, each), stage(partials, Layout(results, layout.splits, false, false), 4)},
          totals * results * layout.splits * most_item_bytes};
}

}  // namespace lamina::cuda
