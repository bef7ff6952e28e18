#pragma once

#include <lamina/graph/concrete_function.h>
#include <lamina/graph/detail/tree.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace lamina {

struct FunctionOptions {
  std::string name = "function";
  /// One spec for each tensor among the arguments, in order. All that fit share one trace, and the rest are refused.
  std::optional<Specs> input_signature = {};
  /// For the concrete functions, a name for each tensor. Missing and repeated ones are generated.
  std::vector<std::string> input_names = {}, output_names = {};
};

namespace detail {

/// What tracing a callable gives: its tensors, and the whole result to put new tensors into.
struct TracedResult {
  Tensors tensors;
  std::shared_ptr<const void> tree;
};

/// The part of a Function that does not depend on its types.
class FunctionCore {
 public:
  using Tracer = std::function<TracedResult(const Tensors& inputs)>;

  explicit FunctionCore(FunctionOptions options);
  TracedResult call(const Flattened& arguments, const Tracer& tracer) const;
  /// The bytes of working memory that a call with arguments of these shapes takes. Runs nothing.
  size_t plan_bytes(const Flattened& arguments, const Tracer& tracer) const;
  ConcreteFunction concrete(const Flattened& arguments, const Tracer& tracer) const;
  void cancel() const;
  size_t trace_count() const;
  std::string last_retrace_reason() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Lends this thread's spare Flattened, so that a call allocates none.
class BorrowedFlattened {
 public:
  BorrowedFlattened();
  ~BorrowedFlattened();
  BorrowedFlattened(const BorrowedFlattened&) = delete;
  BorrowedFlattened& operator=(const BorrowedFlattened&) = delete;

  Flattened flat;
};

}  // namespace detail

template <class Signature>
class Function;

/// A handle to a compiled function. It runs its callable once for each kind of arguments, to record the ops, and from
/// then on runs only the plan made from them. Any number of threads may call it.
template <class Result, class... Parameters>
class Function<Result(Parameters...)> {
  static_assert((detail::is_tree<Parameters>() && ...),
                "a compiled function takes tensors, variables, plain values, and vectors, tuples and maps of them; "
                "capture anything else");

 public:
  explicit Function(std::function<Result(Parameters...)> callable, FunctionOptions options = {})
      : callable_(std::make_shared<const Callable>(std::move(callable))), core_(std::move(options)) {}

  Result operator()(const std::remove_cvref_t<Parameters>&... arguments) const {
    const detail::TracedResult result = enter(&detail::FunctionCore::call, arguments...);
    if constexpr (!std::is_void_v<Result>) {
      return detail::with_tensors(*static_cast<const Result*>(result.tree.get()), result.tensors.begin());
    }
  }

  /// Traces and plans for arguments like these without running, and gives the bytes of working memory a call takes.
  size_t prepare(const std::remove_cvref_t<Parameters>&... arguments) const {
    return enter(&detail::FunctionCore::plan_bytes, arguments...);
  }

  /// The trace for arguments like these, which is made if need be.
  ConcreteFunction concrete(const std::remove_cvref_t<Parameters>&... arguments) const {
    return enter(&detail::FunctionCore::concrete, arguments...);
  }

  /// Ends the calls that are running now, on other threads, with a CancelledError. As in eager code, writes that they
  /// had come to may have been made. Later calls work.
  void cancel() const { core_.cancel(); }

  size_t trace_count() const { return core_.trace_count(); }
  /// Why the function was last traced again; empty until there is a second trace.
  std::string last_retrace_reason() const { return core_.last_retrace_reason(); }

 private:
  using Callable = std::function<Result(Parameters...)>;
  using Arguments = std::tuple<std::remove_cvref_t<Parameters>...>;

  template <class Method>
  auto enter(Method method, const std::remove_cvref_t<Parameters>&... arguments) const {
    detail::BorrowedFlattened borrowed;
    (borrowed.flat.add(arguments), ...);
    const auto tracer = [&](const Tensors& inputs) {
      Arguments symbolic = detail::with_tensors(Arguments(arguments...), inputs.begin());
      auto tree = std::apply([&](auto&... each) { return detail::call_for_tree(*callable_, each...); }, symbolic);
      Tensors tensors = detail::flatten(tree).tensors;
      return detail::TracedResult{std::move(tensors), std::make_shared<const decltype(tree)>(std::move(tree))};
    };
    return (core_.*method)(borrowed.flat, std::cref(tracer));
  }

  std::shared_ptr<const Callable> callable_;
  detail::FunctionCore core_;
};

namespace detail {
template <class Signature>
Function<Signature> make_function(std::function<Signature> callable, FunctionOptions options) {
  return Function<Signature>(std::move(callable), std::move(options));
}
}  // namespace detail

/// Compiles a callable whose parameters have named types (no `auto`).
template <class Callable>
auto function(Callable callable, FunctionOptions options = {}) {
  return detail::make_function(std::function(std::move(callable)), std::move(options));
}

}  // namespace lamina
