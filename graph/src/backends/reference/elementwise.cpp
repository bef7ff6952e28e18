#include "ops/elementwise.h"

#include <cmath>

#include "backends/reference/reference.h"
#include "ops/hash_bucket.h"

namespace lamina::reference {
namespace {

/// The type in which arithmetic on T is defined even where it overflows.
template <class T>
auto wrapping(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<uint64_t>(value);
  } else {
    return value;
  }
}

template <class Op, class Function>
void add_unary(KernelTable& table, Function function) {
  table.add<Op>([function](const Op&, const KernelRequest& request) {
    const auto make = [&]<class T>(T) {
      return [function, count = int64_t{request.outputs[0].shape.elements()}](const KernelArgs& args) {
        for (int64_t i = 0; i < count; ++i) args.out<T>()[i] = static_cast<T>(function(args.in<T>(0)[i]));
      };
    };
    if constexpr (std::derived_from<Op, prim::FloatUnary>) {
      return for_float_type(request.inputs[0].dtype, make);
    } else {
      return for_any_type(request.inputs[0].dtype, make);
    }
  });
}

Walk operand_walk(const KernelRequest& request, size_t input) {
  return Walk::broadcast(request.inputs[input].shape, request.outputs[0].shape);
}

template <class Op, class Function>
void add_binary(KernelTable& table, Function function) {
  table.add<Op>([function](const Op&, const KernelRequest& request) {
    const auto make = [&]<class T>(T) {
      using Result = std::conditional_t<std::derived_from<Op, prim::Comparison>, bool, T>;
      return [function, a = operand_walk(request, 0), b = operand_walk(request, 1)](const KernelArgs& args) {
        for (int64_t i = 0, count = a.count(); i < count; ++i) {
          args.out<Result>()[i] = static_cast<Result>(function(args.in<T>(0)[a(i)], args.in<T>(1)[b(i)]));
        }
      };
    };
    if constexpr (std::derived_from<Op, prim::FloatBinary>) {
      return for_float_type(request.inputs[0].dtype, make);
    } else {
      return for_any_type(request.inputs[0].dtype, make);
    }
  });
}

Kernel plan_where(const prim::Where& /*op*/, const KernelRequest& request) {
  return for_any_type(request.outputs[0].dtype, [&]<class T>(T) {
    return [condition = operand_walk(request, 0), a = operand_walk(request, 1),
            b = operand_walk(request, 2)](const KernelArgs& args) {
      for (int64_t i = 0, count = a.count(); i < count; ++i) {
        args.out<T>()[i] = args.in<bool>(0)[condition(i)] ? args.in<T>(1)[a(i)] : args.in<T>(2)[b(i)];
      }
    };
  });
}

Kernel plan_cast(const prim::Cast& op, const KernelRequest& request) {
  return {[from = request.inputs[0], to = op.dtype](const KernelArgs& args) {
    detail::convert_elements(args.inputs[0], from.dtype, args.outputs[0], to, from.shape.elements());
  }};
}

Kernel plan_hash_bucket(const prim::HashBucket& op, const KernelRequest& request) {
  return {[op, count = int64_t{request.outputs[0].shape.elements()}](const KernelArgs& args) {
    for (int64_t i = 0; i < count; ++i) args.out<int64_t>()[i] = op.bucket_of(std::to_string(args.in<int64_t>(0)[i]));
  }};
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
  add_unary<prim::Negative>(table, [](auto x) { return -wrapping(x); });
  add_unary<prim::Abs>(table,
                       []<class T>(T x) { return std::signbit(static_cast<double>(x)) ? -wrapping(x) : wrapping(x); });
  add_unary<prim::Sign>(table, [](double x) { return x > 0 ? 1 : (x < 0 ? -1 : x); });
  add_unary<prim::Relu>(table, []<class T>(T x) { return x <= T{} ? T{} : x; });
#define LAMINA_ADD(Name, ...) add_unary<prim::Name>(table, [](double x) { return prim::Name{}(x); });
  LAMINA_FLOAT_FUNCTIONS(LAMINA_ADD)
#undef LAMINA_ADD

  add_binary<prim::Add>(table, [](auto a, auto b) { return wrapping(a) + wrapping(b); });
  add_binary<prim::Subtract>(table, [](auto a, auto b) { return wrapping(a) - wrapping(b); });
  add_binary<prim::Multiply>(table, [](auto a, auto b) { return wrapping(a) * wrapping(b); });
  add_binary<prim::Maximum>(table, [](auto a, auto b) { return a >= b || is_nan(a) ? a : b; });
  add_binary<prim::Minimum>(table, [](auto a, auto b) { return a <= b || is_nan(a) ? a : b; });
  add_binary<prim::Divide>(table, [](auto a, auto b) { return a / b; });
  add_binary<prim::Power>(table, [](double a, double b) { return std::pow(a, b); });
  add_binary<prim::ReluGrad>(table, [](auto y, auto dy) { return y <= 0 ? 0 : dy; });
  add_binary<prim::Equal>(table, [](auto a, auto b) { return a == b; });
  add_binary<prim::Less>(table, [](auto a, auto b) { return a < b; });
  add_binary<prim::LessEqual>(table, [](auto a, auto b) { return a <= b; });

  table.add<prim::Where>(plan_where);
  table.add<prim::Cast>(plan_cast);
  table.add<prim::HashBucket>(plan_hash_bucket);
}

}  // namespace lamina::reference
