#include <lamina/graph/function.h>

#include "autodiff/gradient_registry.h"
#include "base/cancellation.h"
#include "functions/bodies/call.h"
#include "functions/call_target.h"
#include "ir/context.h"
#include "ir/variable_state.h"
#include "ops/sparse_gradients.h"

namespace lamina::detail {
namespace {

constexpr size_t most_traces = 64;
// With this many traces that differ only in lengths, the next one leaves those lengths open.
constexpr size_t traces_before_relaxing = 2;

/// The arguments as a trace takes them.
struct Arguments {
  const std::string& structure;
  /// The tensors, with each sparse one as its parts.
  const Tensors& tensors;
  const SparseLayout& layout;
};

enum class Mode : uint8_t { outside_layers, inference, training };

Mode current_mode() {
  const Origin* layer = innermost_layer();
  if (layer == nullptr) return Mode::outside_layers;
  return layer->training ? Mode::training : Mode::inference;
}

/// All that a trace depends on, apart from the arguments' shapes.
struct Conditions {
  std::string structure;
  SparseLayout layout;
  Context context = captured_context();
  Mode mode = current_mode();
  uint64_t gradient_version = gradient_registry_version();
  std::vector<Guard> guards = {};
  Tensors symbolic_captures = {};
};

/// Why the trace cannot serve a call; null if it can.
const char* broken_condition(const Conditions& conditions, const Arguments& arguments) {
  if (conditions.structure != arguments.structure) return "the arguments' structure, plain values or variables changed";
  if (conditions.layout != arguments.layout) return "other arguments are sparse";
  if (conditions.context != thread_context()) return change_between(conditions.context, thread_context());
  if (conditions.mode != current_mode()) return "the training mode of the layer around it changed";
  if (conditions.gradient_version != gradient_registry_version()) return "the gradient registry changed";
  for (const Tensor& capture : conditions.symbolic_captures) {
    if (Trace::active() == nullptr || !Trace::active()->sees(capture))
      return "it uses a tensor of a trace that has ended";
  }
  return all_hold(conditions.guards) ? nullptr : "a layer's `trainable` changed";
}

/// What one run of the callable gave.
struct Recorded {
  BodyPtr body;
  SparseLayout result_layout;
  std::shared_ptr<const void> result_tree;
  /// The first variable that it made; empty if none.
  std::string new_variable;
};

struct CachedTrace {
  Conditions conditions;
  Specs inputs;
  Recorded steady;
  /// A trace that made variables may also set them up. It serves one call.
  struct First {
    Recorded recorded;
    std::atomic<bool> is_used = false;
  };
  std::shared_ptr<First> first;

  const Recorded& for_next_call() const {
    return first != nullptr && !first->is_used && !first->is_used.exchange(true) ? first->recorded : steady;
  }
};

bool covers(const Spec& general, const Spec& spec) {
  return general.dtype == spec.dtype &&
         std::equal(general.shape.begin(), general.shape.end(), spec.shape.begin(), spec.shape.end(),
                    [](Dim open, Dim dim) { return !open.known() || open == dim; });
}

bool covers(const Specs& general, const Tensors& tensors) {
  return std::equal(general.begin(), general.end(), tensors.begin(), tensors.end(),
                    [](const Spec& spec, const Tensor& tensor) { return covers(spec, tensor.spec()); });
}

bool differ_only_in_lengths(const Specs& a, const Specs& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Spec& x, const Spec& y) { return x.dtype == y.dtype && x.rank() == y.rank(); });
}

thread_local Flattened spare_flattened;

}  // namespace

uint64_t Flattened::id_of(const Variable& variable) { return variable.defined() ? variable.identity()->id : 0; }

BorrowedFlattened::BorrowedFlattened() : flat(std::move(spare_flattened)) {}

BorrowedFlattened::~BorrowedFlattened() {
  flat.tensors.clear();
  flat.structure.clear();
  spare_flattened = std::move(flat);
}

struct FunctionCore::State {
  using TracePtr = std::shared_ptr<const CachedTrace>;

  FunctionOptions options;
  RecentList<CachedTrace> traces{most_traces};
  std::atomic<uint64_t> cancellations = 0;
  /// Held while tracing, and guards the members below.
  std::recursive_mutex mutex;
  bool is_tracing = false, can_relax = true;
  size_t trace_count = 0;
  std::string retrace_reason;

  TracePtr find(const Arguments& arguments) {
    return traces.find([&](const CachedTrace& trace) {
      return covers(trace.inputs, arguments.tensors) && broken_condition(trace.conditions, arguments) == nullptr;
    });
  }

  TracePtr get(const Arguments& arguments, const Tracer& tracer) {
    if (TracePtr known = find(arguments)) return known;
    const std::lock_guard lock(mutex);
    if (TracePtr known = find(arguments)) return known;
    require(!is_tracing, "the function '{}' calls itself, which cannot be traced. Use while_loop.", options.name);

    const Specs exact = input_specs(arguments.tensors);
    const std::string reason = reason_for_trace(arguments, exact);
    TracePtr made;
    if (const std::optional<Specs> general = relaxed(arguments, exact)) {
      try {
        made = trace(arguments, *general, tracer);
      } catch (const InputError&) {
        can_relax = false;  // The callable needs the lengths; if that is not the cause, it throws again below.
      }
    }
    if (made == nullptr) made = trace(arguments, exact, tracer);
    retrace_reason = reason;
    return made;
  }

  Specs input_specs(const Tensors& tensors) const {
    Specs specs;
    for (const Tensor& tensor : tensors) specs.push_back(without_symbols(tensor.spec()));
    if (!options.input_signature) return specs;
    const Specs& signature = *options.input_signature;
    require(signature.size() == specs.size(), "the function '{}' takes {} tensors by its signature, got {}.",
            options.name, signature.size(), specs.size());
    for (size_t i = 0; i < specs.size(); ++i) {
      require(covers(signature[i], specs[i]), "the function '{}' takes {} as tensor {}, got {}.", options.name,
              signature[i], i, specs[i]);
      specs[i] = without_symbols(signature[i]);
    }
    return specs;
  }

  std::string reason_for_trace(const Arguments& arguments, const Specs& specs) const {
    const std::vector<TracePtr> known = traces.all();
    if (known.empty()) return "";
    if (const char* difference = broken_condition(known[0]->conditions, arguments)) return difference;
    size_t i = 0;
    while (covers(known[0]->inputs[i], specs[i])) ++i;
    return format_text("tensor {} changed from {} to {}", i, known[0]->inputs[i], specs[i]);
  }

  std::optional<Specs> relaxed(const Arguments& arguments, Specs specs) const {
    size_t alike = 0;
    for (const TracePtr& known : traces.all()) {
      if (broken_condition(known->conditions, arguments) != nullptr || !differ_only_in_lengths(known->inputs, specs))
        continue;
      ++alike;
      for (size_t i = 0; i < specs.size(); ++i) {
        for (int axis = 0; axis < specs[i].rank(); ++axis) {
          if (known->inputs[i].shape[axis] != specs[i].shape[axis]) specs[i].shape[axis] = unknown;
        }
      }
    }
    return can_relax && alike >= traces_before_relaxing ? std::optional(specs) : std::nullopt;
  }

  TracePtr trace(const Arguments& arguments, const Specs& specs, const Tracer& tracer) {
    const std::unique_ptr<bool, void (*)(bool*)> tracing(&(is_tracing = true), [](bool* flag) { *flag = false; });
    CachedTrace made{{arguments.structure, arguments.layout}, specs, {}, {}};
    made.steady = record(specs, tracer, made.conditions);
    if (!made.steady.new_variable.empty() && trace_count == 0) {
      made.first = std::make_shared<CachedTrace::First>();
      made.first->recorded = std::exchange(made.steady, record(specs, tracer, made.conditions));
    }
    require(made.steady.new_variable.empty(),
            "the function '{}' makes {} after its first trace, so its state would start anew. Make it once: outside "
            "the function, or only where it does not exist yet.",
            options.name, made.steady.new_variable);
    ++trace_count;
    TracePtr kept = traces.add(std::move(made));
    is_tracing = false;
    announce(kept->steady.body);
    return kept;
  }

  /// Runs the callable, and adds what the trace depends on to `conditions`.
  Recorded record(const Specs& specs, const Tracer& tracer, Conditions& conditions) const {
    Recorded recorded;
    Traced traced = trace_body(specs, [&](const Tensors& inputs) {
      const OriginScope origin(Origin::Kind::function, options.name);
      TracedResult result = tracer(conditions.layout.join(inputs));
      recorded.result_tree = std::move(result.tree);
      recorded.result_layout = SparseLayout(result.tensors);
      return recorded.result_layout.split(result.tensors);
    });
    recorded.new_variable = traced.new_variable;
    conditions.guards = traced.guards;
    std::copy_if(traced.captures.begin(), traced.captures.end(), std::back_inserter(conditions.symbolic_captures),
                 [](const Tensor& capture) { return !capture.concrete(); });
    const std::shared_ptr<Body> body = make_body(options.name, Body::Kind::function, std::move(traced));
    body->input_names = options.input_names;
    body->output_names = options.output_names;
    recorded.body = body;
    return recorded;
  }

  /// Gives `action` the trace for these arguments, and the tensors that it takes.
  template <class Action>
  auto with_trace(const Flattened& flat, const Tracer& tracer, const Action& action) {
    // A signature speaks of dense tensors.
    const SparseLayout layout = options.input_signature ? SparseLayout() : SparseLayout(flat.tensors);
    const Tensors parts = layout.empty() ? Tensors() : layout.split(flat.tensors);
    const Arguments arguments{flat.structure, layout.empty() ? flat.tensors : parts, layout};
    return action(*get(arguments, tracer), arguments.tensors);
  }
};

FunctionCore::FunctionCore(FunctionOptions options) : state_(std::make_shared<State>()) {
  state_->options = std::move(options);
}

TracedResult FunctionCore::call(const Flattened& arguments, const Tracer& tracer) const {
  const CancelWatch watch(state_->cancellations, state_->cancellations, CancelWatch::Reason::cancelled);
  const CallTarget* const remote = CallTarget::take_for_call();
  return state_->with_trace(arguments, tracer, [&](const CachedTrace& trace, const Tensors& tensors) {
    const Recorded& recorded = trace.for_next_call();
    Tensors results = remote != nullptr ? remote->call(recorded.body, tensors) : call_function(recorded.body, tensors);
    return TracedResult{recorded.result_layout.join(std::move(results)), recorded.result_tree};
  });
}

size_t FunctionCore::plan_bytes(const Flattened& arguments, const Tracer& tracer) const {
  return state_->with_trace(arguments, tracer, [](const CachedTrace& trace, const Tensors& tensors) {
    const Body& body = *trace.steady.body;
    return body.plans.get(body.program, joined(tensors, body.captures))->plan().arena_bytes;
  });
}

ConcreteFunction FunctionCore::concrete(const Flattened& arguments, const Tracer& tracer) const {
  return state_->with_trace(
      arguments, tracer, [](const CachedTrace& trace, const Tensors&) { return ConcreteFunction(trace.steady.body); });
}

void FunctionCore::cancel() const { signal_watchers(state_->cancellations); }

size_t FunctionCore::trace_count() const {
  const std::lock_guard lock(state_->mutex);
  return state_->trace_count;
}

std::string FunctionCore::last_retrace_reason() const {
  const std::lock_guard lock(state_->mutex);
  return state_->retrace_reason;
}

}  // namespace lamina::detail
