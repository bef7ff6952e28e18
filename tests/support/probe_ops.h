#pragma once

// Ops as a user writes them, which let a test see what runs.

#include <lamina/graph/device.h>
#include <lamina/graph/kernel.h>
#include <lamina/graph/ops.h>

namespace lamina::test {

/// Gives its float32 input, and notes its first value in `log`. It declares no effect, so it counts as stateful.
struct Note {
  static constexpr auto name = "test_note";
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
  static Tensors vjp(const Backward& backward) { return {backward.dy()}; }
  static inline thread_local std::vector<float> log;
};

/// The same, but pure, and without a gradient.
struct PureNote {
  static constexpr auto name = "test_pure_note";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
};

template <class Definition = Note>
Tensor noted(const Tensor& x) {
  [[maybe_unused]] static const bool is_registered = [] {
    KernelTable("reference").add<Definition>([](const Definition&, const KernelRequest& request) {
      return Kernel{[count = int64_t{request.inputs[0].shape.elements()}](const KernelArgs& args) {
        Note::log.push_back(*args.in<float>(0));
        std::copy_n(args.in<float>(0), count, args.out<float>());
      }};
    });
    return true;
  }();
  return record(Definition{}, {x});
}

/// What was noted since the last time.
inline std::vector<float> take_notes() { return std::exchange(Note::log, {}); }

}  // namespace lamina::test
