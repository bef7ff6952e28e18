#include "oracle.h"

#include <hwy/targets.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/kernel.h>

#include <cmath>
#include <cstring>
#include <limits>

namespace lamina::cpu_test {

using detail::bytes_of;

Tensors run_cpu_kernel(const Case& call, bool in_place) {
  const std::string backend = "cpu";
  const Specs input_specs = specs_of(call.inputs);
  const Specs output_specs = call.op->infer(input_specs);
  const KernelPlanner planner = KernelTable(backend).find(call.op->name());
  const KernelRequest request{*call.op, input_specs, output_specs, backend,
                              std::span(call.inputs).first(in_place ? call.inputs.size() : 0)};
  const std::optional<Kernel> kernel = planner ? planner(request) : std::nullopt;
  if (!kernel) throw Error("the cpu backend declines " + describe(call));

  Tensors outputs;
  for (const Spec& spec : output_specs) {
    std::memset(bytes_of(outputs.emplace_back(detail::allocate_tensor(spec))), 0xFF, spec.bytes());
  }
  std::vector<void*> pointers;
  for (const Tensor& input : call.inputs) pointers.push_back(bytes_of(input));
  for (const Tensor& output : outputs) pointers.push_back(bytes_of(output));
  std::vector<bool> is_shared(outputs.size(), !in_place);
  for (const auto [output, input] : kernel->in_place) {
    if (is_shared[output]) continue;
    is_shared[output] = true;
    pointers[input] = std::memcpy(bytes_of(outputs[output]), pointers[input], output_specs[output].bytes());
  }
  const detail::Buffer scratch = detail::allocate_buffer(kernel->scratch_bytes);
  std::memset(scratch.get(), 0xFF, kernel->scratch_bytes);
  kernel->run({pointers.data(), pointers.data() + call.inputs.size(), scratch.get()});
  return outputs;
}

Tensors widened(const Tensors& tensors) {
  Tensors result;
  for (const Tensor& one : tensors) {
    result.push_back(is_floating(one.dtype()) ? detail::converted(one, DType::float64) : one);
  }
  return result;
}

Tensors run_reference(const Case& call) {
  const DeviceScope device("reference");
  return record_op(call.op, widened(call.inputs));
}

std::string difference(const Tensors& found, const Tensors& expected, int64_t terms) {
  constexpr double epsilon = std::numeric_limits<float>::epsilon();
  constexpr double flushed = std::numeric_limits<float>::min();
  if (found.size() != expected.size()) return format_text("{} outputs, not {}", found.size(), expected.size());
  for (size_t output = 0; output < found.size(); ++output) {
    if (found[output].shape() != expected[output].shape()) return format_text("output {} has another shape", output);
    if (!is_floating(found[output].dtype())) {
      if (!same_bits({found[output]}, {expected[output]})) return format_text("output {} differs", output);
      continue;
    }
    const Tensor rounded = detail::converted(expected[output], DType::float32);
    const float* values = found[output].values<float>().data();
    const float* wanted = rounded.values<float>().data();
    for (int64_t i = 0, count = rounded.shape().elements(); i < count; ++i) {
      const double value = values[i];
      const double want = wanted[i];
      if (value == want || (std::isnan(value) && std::isnan(want))) continue;
      const double tolerance = epsilon * (8 * std::fabs(want) + 2 * static_cast<double>(terms)) + flushed;
      if (std::isfinite(want) && std::fabs(value - want) <= tolerance) continue;
      return format_text("element {} of output {} is {}, not {} within {}", i, output, value, want, tolerance);
    }
  }
  return "";
}

bool same_bits(const Tensors& a, const Tensors& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Tensor& x, const Tensor& y) {
    return x.spec() == y.spec() && std::memcmp(bytes_of(x), bytes_of(y), x.spec().bytes()) == 0;
  });
}

void for_each_instruction_set(const std::function<void(const std::string&)>& check) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  } const restore;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    check(hwy::TargetName(target));
  }
}

ThreadCountScope::ThreadCountScope(int count) { set_thread_count(count); }
ThreadCountScope::~ThreadCountScope() { set_thread_count(0); }

}  // namespace lamina::cpu_test
