#include "backends/cpu/conv/depth_multiplier.h"

#include <array>
#include <type_traits>

#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/simd/scatter.h"

namespace lamina::cpu {
namespace {

/// Calls `body(count)`, with a constant for the common counts, whose loops the compiler can then vectorize.
template <class Body>
void with_repeat_count(int64_t count, const Body& body) {
  if (count == 2) return body(std::integral_constant<int64_t, 2>());
  if (count == 4) return body(std::integral_constant<int64_t, 4>());
  body(count);
}

/// A convolution's input, or its gradient, with repeated channels, in the scratch memory.
class RepeatedChannels {
 public:
  RepeatedChannels(const Volume& volume, int64_t filters, ScratchLayout& layout)
      : channels_(volume.channels),
        repeats_(filters / volume.channels),
        points_(volume.batch * volume.z.input * volume.y.input * volume.x.input),
        array_(layout.add(points_ * filters)),
        offsets_(multiples(points_at_once, channels_)),
        chunks_(points_, filters / 2 + 1) {}

  float* in(std::byte* scratch) const { return array_.in(scratch); }

  float* fill(const float* x, std::byte* scratch) const {
    chunks_.run([&](int64_t first, int64_t points) {
      const float* from = x + first * channels_;
      float* to = in(scratch) + first * channels_ * repeats_;
      with_repeat_count(repeats_, [=, count = points * channels_](auto repeats) {
        for (int64_t i = 0; i < count; ++i) {
          const float value = from[i];
          for (int64_t copy = 0; copy < repeats; ++copy) to[i * repeats + copy] = value;
        }
      });
    });
    return in(scratch);
  }

  /// Adds up each channel's repeats, in their own memory, and takes the sums through the epilogue.
  void add_up(const Epilogue& epilogue, float* dx, std::byte* scratch) const {
    chunks_.run([&](int64_t first, int64_t count) {
      float* const sums = in(scratch) + first * channels_ * repeats_;
      for (int64_t point = first; point < first + count; point += points_at_once) {
        const int64_t points = std::min(points_at_once, first + count - point);
        const float* from = in(scratch) + point * channels_ * repeats_;
        with_repeat_count(repeats_, [=, floats = points * channels_](auto repeats) {
          for (int64_t i = 0; i < floats; ++i) {
            float sum = from[i * repeats];
            for (int64_t copy = 1; copy < repeats; ++copy) sum += from[i * repeats + copy];
            sums[i] = sum;
          }
        });
        scatter_rows(sums, channels_, std::span(offsets_).first(points), epilogue.at(0, point * channels_),
                     dx + point * channels_);
      }
    });
  }

 private:
  static constexpr int64_t points_at_once = 16;

  int64_t channels_, repeats_, points_;
  ScratchArray<float> array_;
  std::vector<int64_t> offsets_;
  Chunks chunks_;
};

class RepeatingConvolver final : public Convolver {
 public:
  RepeatingConvolver(Direction direction, RepeatedChannels repeated, ConvolverPtr inner)
      : direction_(direction), repeated_(std::move(repeated)), inner_(std::move(inner)) {}

  std::vector<int64_t> band_starts() const override { return inner_->band_starts(); }

  void run(const Arrays& arrays) const override {
    if (direction_ == Direction::backward) {
      inner_->run({arrays.source, arrays.kernel, repeated_.in(arrays.scratch), {}, arrays.scratch});
      return repeated_.add_up(arrays.epilogue, arrays.result, arrays.scratch);
    }
    Arrays changed = arrays;
    changed.source = repeated_.fill(arrays.source, arrays.scratch);
    inner_->run(changed);
  }

 private:
  Direction direction_;
  RepeatedChannels repeated_;
  ConvolverPtr inner_;
};

}  // namespace

std::optional<Volume> repeated_volume(const Volume& volume, const Shape& kernel) {
  const int64_t filters = kernel.back(), repeats = filters / volume.channels;
  if (kernel[kernel.size() - 2] != 1 || volume.channels == 1 || repeats == 1 || repeats >= best_gemm().lanes) return {};
  Volume repeated = volume;
  repeated.channels = filters;
  return repeated;
}

ConvolverPtr with_repeats(Direction direction, const Volume& volume, int64_t filters, ConvolverPtr inner,
                          ScratchLayout& layout) {
  return std::make_shared<RepeatingConvolver>(direction, RepeatedChannels(volume, filters, layout), std::move(inner));
}

Kernel with_repeats(const Volume& volume, int64_t filters, Kernel inner) {
  ScratchLayout layout;
  layout.add<std::byte>(static_cast<int64_t>(inner.scratch_bytes));
  auto run = [repeated = RepeatedChannels(volume, filters, layout),
              inner = std::move(inner.run)](const KernelArgs& args) {
    const std::array<void*, 2> inputs{repeated.fill(args.in<float>(0), args.scratch), args.inputs[1]};
    inner({inputs.data(), args.outputs, args.scratch});
  };
  return {.run = std::move(run), .scratch_bytes = layout.bytes()};
}

}  // namespace lamina::cpu
