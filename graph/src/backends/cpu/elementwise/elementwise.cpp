#include "ops/elementwise.h"

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/walk.h"
#include "backends/cpu/simd/elementwise.h"
#include "backends/cpu/simd/widen.h"
#include "ir/storage.h"
#include "ops/gelu.h"
#include "ops/hashing.h"

namespace lamina::cpu {
namespace {

/// The rough cost of 16 elements of a math function that runs as a scalar loop.
constexpr int64_t scalar_math_cycles = 320;

std::optional<Kernel> plan_strips(const KernelRequest& request, StripFunction function, int64_t vector_cycles) {
  if (function == nullptr) return {};
  const Spec& output = request.outputs[0];
  std::vector<Walk::Layout> layouts;
  layouts.reserve(Strip::max_arrays);
  layouts.push_back(Walk::dense(output, output.rank()));
  Kernel kernel;
  kernel.in_place.reserve(request.inputs.size());
  for (size_t input = 0; input < request.inputs.size(); ++input) {
    const Spec& spec = request.inputs[input];
    layouts.push_back(Walk::dense(spec, output.rank()));
    if (spec.dtype == output.dtype && elements(spec) == elements(output)) kernel.in_place.push_back({0, input});
  }
  kernel.run = [walk = Walk(output.shape, layouts, vector_cycles), function](const KernelArgs& args) {
    walk.run(function, args.outputs[0], args.inputs);
  };
  return kernel;
}

template <class Function, class Element>
void unary_strip(const Strip& strip) {
  const int64_t columns = strip.columns;
  for (int64_t row = 0; row < strip.rows; ++row) {
    auto* y = strip.arrays[0].row<Element>(row);
    const auto* x = strip.arrays[1].row<Element>(row);
    for (int64_t i = 0; i < columns; ++i) y[i] = Function{}(x[i]);
  }
}

template <class Function, class Element>
void binary_strip(const Strip& strip) {
  const int64_t columns = strip.columns;
  for (int64_t row = 0; row < strip.rows; ++row) {
    auto* y = strip.arrays[0].row<std::invoke_result_t<Function, Element, Element>>(row);
    const auto* a = strip.arrays[1].row<Element>(row);
    const auto* b = strip.arrays[2].row<Element>(row);
    // Three loops, because the compiler vectorizes only those with fixed strides.
    if (strip.arrays[1].column_stride == 0) {
      for (int64_t i = 0; i < columns; ++i) y[i] = Function{}(*a, b[i]);
    } else if (strip.arrays[2].column_stride == 0) {
      for (int64_t i = 0; i < columns; ++i) y[i] = Function{}(a[i], *b);
    } else {
      for (int64_t i = 0; i < columns; ++i) y[i] = Function{}(a[i], b[i]);
    }
  }
}

/// Selects bits with a mask: a branch on random conditions would be mispredicted half the time.
template <class Bits>
void where_strip(const Strip& strip) {
  const int64_t columns = strip.columns;
  const auto [result, conditions, if_true, if_false] = strip.arrays;
  for (int64_t row = 0; row < strip.rows; ++row) {
    auto* y = result.row<Bits>(row);
    const auto* condition = conditions.row<uint8_t>(row);
    const auto* a = if_true.row<Bits>(row);
    const auto* b = if_false.row<Bits>(row);
    for (int64_t i = 0; i < columns; ++i) {
      const auto mask = static_cast<Bits>(Bits{0} - condition[i * conditions.column_stride]);
      y[i] = (a[i * if_true.column_stride] & mask) | (b[i * if_false.column_stride] & ~mask);
    }
  }
}

/// The loop for this type, or null if `Function` does not take it.
template <class Function>
StripFunction scalar_function(DType dtype) {
  return detail::with_element_type(dtype, []<class Element>(Element) -> StripFunction {
    constexpr bool supported = !std::same_as<Element, double>;
    if constexpr (supported && std::invocable<Function, Element>) {
      return unary_strip<Function, Element>;
    } else if constexpr (supported && std::invocable<Function, Element, Element>) {
      return binary_strip<Function, Element>;
    } else {
      return nullptr;
    }
  });
}

/// Vector code for float32 where there is some, and else a loop over `Function`.
template <class Definition, class Function = std::nullptr_t>
void add_op(KernelTable& table, int64_t vector_cycles, Function /*function*/ = {}) {
  table.add(Definition::name, [vector_cycles](const KernelRequest& request) {
    const DType dtype = request.inputs[0].dtype;
    const bool is_all_floats = dtype == DType::float32 && request.outputs[0].dtype == dtype;
    const StripFunction vectorized = is_all_floats ? vector_function(Definition::name).run : nullptr;
    return plan_strips(request, vectorized != nullptr ? vectorized : scalar_function<Function>(dtype), vector_cycles);
  });
}

/// Integers wrap around, which C++ promises only for unsigned ones.
template <std::signed_integral Integer>
auto wrapping(Integer value) {
  return static_cast<std::make_unsigned_t<Integer>>(value);
}

void add_arithmetic(KernelTable& table) {
  using std::integral;
  using std::signed_integral;
  add_op<prim::Negative>(table, cheap_vector_cycles, []<signed_integral T>(T x) { return T(0 - wrapping(x)); });
  add_op<prim::Abs>(table, cheap_vector_cycles, []<signed_integral T>(T x) { return x < 0 ? T(0 - wrapping(x)) : x; });
  add_op<prim::Sign>(table, cheap_vector_cycles, []<signed_integral T>(T x) { return T{x > 0} - T{x < 0}; });
  add_op<prim::Relu>(table, cheap_vector_cycles, []<signed_integral T>(T x) { return std::max(x, T{0}); });
  add_op<prim::Add>(table, cheap_vector_cycles,
                    []<signed_integral T>(T a, T b) { return T(wrapping(a) + wrapping(b)); });
  add_op<prim::Subtract>(table, cheap_vector_cycles,
                         []<signed_integral T>(T a, T b) { return T(wrapping(a) - wrapping(b)); });
  add_op<prim::Multiply>(table, cheap_vector_cycles,
                         []<signed_integral T>(T a, T b) { return T(wrapping(a) * wrapping(b)); });
  add_op<prim::Maximum>(table, cheap_vector_cycles, []<integral T>(T a, T b) { return std::max(a, b); });
  add_op<prim::Minimum>(table, cheap_vector_cycles, []<integral T>(T a, T b) { return std::min(a, b); });
  add_op<prim::Divide>(table, cheap_vector_cycles);
  add_op<prim::ReluGrad>(table, cheap_vector_cycles);
  add_op<prim::Equal>(table, cheap_vector_cycles, []<class T>(T a, T b) { return a == b; });
  add_op<prim::Less>(table, cheap_vector_cycles, []<class T>(T a, T b) { return a < b; });
  add_op<prim::LessEqual>(table, cheap_vector_cycles, []<class T>(T a, T b) { return a <= b; });
}

/// A function without vector code runs as a loop.
template <class Definition>
void add_float_function(KernelTable& table, int cost) {
  table.add<Definition>(DType::float32, [cost](const Definition&, const KernelRequest& request) {
    if (const StripFunction vectorized = vector_function(Definition::name).run)
      return plan_strips(request, vectorized, vector_math_cycles);
    return plan_strips(request, unary_strip<Definition, float>, cost > 1 ? scalar_math_cycles : vector_math_cycles);
  });
}

void add_math(KernelTable& table) {
#define LAMINA_ADD(Name, text, cost, ...) add_float_function<prim::Name>(table, cost);
  LAMINA_FLOAT_FUNCTIONS(LAMINA_ADD)
#undef LAMINA_ADD
  add_op<prim::Gelu>(table, vector_math_cycles);
  add_op<prim::GeluGrad>(table, vector_math_cycles);
  add_op<prim::Power>(table, 4 * vector_math_cycles);
}

std::optional<Kernel> plan_where(const KernelRequest& request) {
  const DType dtype = request.outputs[0].dtype;
  if (dtype == DType::float64) return {};
  const size_t bytes = size_of(dtype);
  const StripFunction wide = bytes == 4 ? where_strip<uint32_t> : where_strip<uint64_t>;
  return plan_strips(request, bytes == 1 ? where_strip<uint8_t> : wide, vector_math_cycles);
}

std::optional<Kernel> plan_cast(const KernelRequest& request) {
  const DType from = request.inputs[0].dtype;
  const DType to = request.outputs[0].dtype;
  if (from == DType::float64 || to == DType::float64) return {};
  const bool widens =
      to == DType::float32 && (from == DType::int8 || from == DType::bfloat16 || from == DType::float16);
  return Kernel{.run = [=, chunks = Chunks(elements(request.outputs[0]), 1, 64)](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      if (widens) return widen(args.in<std::byte>(0) + first * size_of(from), from, count, args.out<float>() + first);
      detail::convert_elements(args.in<std::byte>(0) + first * size_of(from), from,
                               args.out<std::byte>() + first * size_of(to), to, count);
    });
  }};
}

Kernel plan_hash_bucket(const prim::HashBucket& op, const KernelRequest& request) {
  constexpr int64_t rough_cycles = 100;
  const Chunks chunks(elements(request.outputs[0]), rough_cycles);
  return {.run = [chunks, buckets = prim::buckets_of(op)](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; ++i)
        args.out<int64_t>()[i] = static_cast<int64_t>(buckets.of_number(args.in<int64_t>(0)[i]));
    });
  }};
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
  add_arithmetic(table);
  add_math(table);
  table.add(prim::Where::name, plan_where);
  table.add(prim::Cast::name, plan_cast);
  table.add<prim::HashBucket>(plan_hash_bucket);
}

}  // namespace lamina::cpu
