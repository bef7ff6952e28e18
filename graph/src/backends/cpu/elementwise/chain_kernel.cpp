#include <algorithm>

#include "backends/cpu/rules/chain.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/runtime/walk.h"
#include "backends/cpu/simd/elementwise.h"

namespace lamina::cpu {
namespace {

/// A dozen tiles fit L1.
constexpr int64_t tile_floats = 512, task_floats = 16 * tile_floats;

/// Reads an input as floats in the order of the result that it broadcasts to.
class Reader {
 public:
  Reader(const Spec& input, const Shape& result) : is_bool_(input.dtype == DType::boolean) {
    const Ints strides = Walk::dense(input, result.rank()).strides;
    for (int axis = result.rank() - 1; axis >= 0; --axis) {
      if (result[axis] == 1) continue;
      if (!axes_.empty() && strides[axis] == axes_.back().stride * axes_.back().length) {
        axes_.back().length *= result[axis];
      } else {
        axes_.push_back({result[axis], strides[axis]});
      }
    }
    while (axes_.size() < 2) axes_.push_back({1, 0});
  }

  void read(const void* input, int64_t first, int64_t count, float* to) const {
    is_bool_ ? read_from(static_cast<const uint8_t*>(input), first, count, to)
             : read_from(static_cast<const float*>(input), first, count, to);
  }

 private:
  struct Axis {
    int64_t length, stride;
  };

  template <class Element>
  void read_from(const Element* input, int64_t first, int64_t count, float* to) const {
    const Axis columns = axes_[0], rows = axes_[1];
    for (int64_t done = 0; done < count;) {
      int64_t rest = first + done, offset = 0;
      int64_t column = rest % columns.length, row = rest / columns.length % rows.length;
      for (const Axis& axis : axes_) {
        offset += rest % axis.length * axis.stride;
        rest /= axis.length;
      }
      for (offset -= column * columns.stride; row < rows.length && done < count; ++row, offset += rows.stride) {
        const int64_t length = std::min(columns.length - column, count - done);
        if (columns.stride == 0) {
          std::fill_n(to + done, length, static_cast<float>(input[offset]));
        } else {
          std::copy_n(input + offset + column, length, to + done);
        }
        done += length;
        column = 0;
      }
    }
  }

  bool is_bool_;
  /// The axes, innermost first. There are at least two.
  std::vector<Axis> axes_;
};

class ChainPlan {
 public:
  ChainPlan(const Chain& op, const KernelRequest& request, ScratchLayout& layout)
      : elements_(elements(request.outputs[0])), gives_bool_(op.gives_bool) {
    std::vector<Place> places;
    for (size_t input = 0; input < request.inputs.size(); ++input)
      places.push_back(add_input(request.inputs[input], input, op.shape));

    std::vector<size_t> last_use(places.size() + op.ops.size());
    for (size_t step = 0; step < op.ops.size(); ++step) {
      for (const int64_t number : op.operands_of(step)) last_use[number] = step;
    }
    std::vector<int64_t> free_tiles;
    int64_t cycles = cheap_vector_cycles * std::ssize(places);
    for (size_t index = 0; index < op.ops.size(); ++index) {
      const VectorFunction function = vector_function(op.ops[index]);
      cycles += function.cycles / 2;
      Step& step = steps_.emplace_back(Step{function.run, {{}}});
      for (const int64_t number : op.operands_of(index)) {
        step.places.push_back(places[number]);
        if (number < std::ssize(request.inputs) || last_use[number] != index) continue;
        free_tiles.push_back(places[number].index);
        last_use[number] = SIZE_MAX;
      }
      if (free_tiles.empty()) free_tiles.push_back(tile_count_++);
      step.places[0] = places.emplace_back(Place{Place::tile, free_tiles.back()});
      free_tiles.pop_back();
    }
    if (!gives_bool_) steps_.back().places[0].kind = Place::result;
    schedule_ = Schedule(divide_up(elements_, task_floats), divide_up(elements_, 16) * cycles);
    tiles_ = layout.add(tile_count_ * tile_floats, schedule_.workers());
  }

  void operator()(const KernelArgs& args) const {
    schedule_.run([&](int64_t task, int worker) {
      const int64_t begin = task * task_floats, end = std::min(elements_, begin + task_floats);
      float* tiles = tiles_.in(args.scratch, worker);
      for (int64_t first = begin; first < end; first += tile_floats) {
        const int64_t count = std::min(tile_floats, end - first);
        for (const Load& load : loads_) {
          if (first == begin || !load.is_same_in_all_tiles)
            load.reader.read(args.inputs[load.input], first, count, tiles + load.tile * tile_floats);
        }
        run_tile(args, first, count, tiles);
      }
    });
  }

 private:
  struct Place {
    enum Kind : uint8_t { input, tile, result } kind;
    int64_t index;
  };
  struct Step {
    StripFunction function;
    /// The result's place, then the operands'.
    std::vector<Place> places;
  };
  struct Load {
    Reader reader;
    size_t input;
    int64_t tile;
    bool is_same_in_all_tiles;
  };

  Place add_input(const Spec& spec, size_t input, const Shape& result) {
    const int64_t count = elements(spec);
    if (spec.dtype == DType::float32 && count == elements_) return {Place::input, static_cast<int64_t>(input)};
    const bool is_one_row = count == 1 || (spec.shape.back() == count && result.back() == count);
    loads_.push_back({Reader(spec, result), input, tile_count_, is_one_row && tile_floats % count == 0});
    return {Place::tile, tile_count_++};
  }

  void run_tile(const KernelArgs& args, int64_t first, int64_t count, float* tiles) const {
    const auto address = [&](const Place& place) {
      if (place.kind == Place::tile) return tiles + place.index * tile_floats;
      return static_cast<float*>(place.kind == Place::input ? args.inputs[place.index] : args.outputs[0]) + first;
    };
    Strip strip{1, count, {}};
    for (const Step& step : steps_) {
      for (size_t i = 0; i < step.places.size(); ++i) strip.arrays[i] = {address(step.places[i]), 0, 1};
      step.function(strip);
    }
    if (!gives_bool_) return;
    const float* truths = address(steps_.back().places[0]);
    std::transform(truths, truths + count, args.out<bool>() + first, [](float truth) { return truth != 0; });
  }

  int64_t elements_, tile_count_ = 0;
  bool gives_bool_;
  std::vector<Load> loads_;
  std::vector<Step> steps_;
  ScratchArray<float> tiles_;
  Schedule schedule_;
};

std::optional<Kernel> plan_chain(const Chain& op, const KernelRequest& request) {
  const Spec& result = request.outputs[0];
  Kernel kernel;
  for (size_t input = 0; input < request.inputs.size(); ++input) {
    const Spec& spec = request.inputs[input];
    if (spec.dtype == DType::float64) return {};
    if (spec.dtype == result.dtype && elements(spec) == elements(result)) kernel.in_place.push_back({0, input});
  }
  ScratchLayout layout;
  kernel.run = ChainPlan(op, request, layout);
  kernel.scratch_bytes = layout.bytes();
  return kernel;
}

}  // namespace

void add_chain_kernels(KernelTable& table) { table.add<Chain>(plan_chain); }

}  // namespace lamina::cpu
