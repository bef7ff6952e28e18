#include <lamina/graph/detail/replay.h>
#include <lamina/graph/detail/sketch.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>

#include "function/plan_cache.h"
#include "state/variable_state.h"

namespace lamina::detail {
namespace {

constexpr size_t most_traces = 64;
// With this many traces that differ only in lengths, the next one leaves those lengths open.
constexpr size_t traces_before_relaxing = 2;

/// All that a trace depends on, apart from the arguments' shapes.
struct Context {
  std::string structure;
  const std::string* device;
  bool inside_layer;
  std::vector<Guard> guards;
};

struct CachedTrace {
  Context context;
  Specs inputs;
  Graph graph;
  Program program;
  std::shared_ptr<const void> result_tree;
  std::unique_ptr<PlanCache> plans = std::make_unique<PlanCache>();
};

/// Null if nothing differs.
const char* context_difference(const Context& context, const Flattened& arguments) {
  if (context.structure != arguments.structure) return "the arguments' structure, plain values or variables changed";
  if (context.device != &current_device()) return "the device changed";
  if (context.inside_layer != inside_layer_call()) return "it is called both inside and outside a layer";
  if (!all_hold(context.guards)) return "a layer's `trainable` changed";
  return nullptr;
}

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
  /// Held while tracing, and guards the members below.
  std::recursive_mutex mutex;
  bool is_tracing = false, can_relax = true;
  size_t trace_count = 0;
  std::string retrace_reason;

  TracePtr find(const Flattened& arguments) {
    return traces.find([&](const CachedTrace& trace) {
      return covers(trace.inputs, arguments.tensors) && context_difference(trace.context, arguments) == nullptr;
    });
  }

  TracePtr get(const Flattened& arguments, const Tracer& tracer) {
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

  std::string reason_for_trace(const Flattened& arguments, const Specs& specs) const {
    const std::vector<TracePtr> known = traces.all();
    if (known.empty()) return "";
    if (const char* difference = context_difference(known[0]->context, arguments)) return difference;
    size_t i = 0;
    while (covers(known[0]->inputs[i], specs[i])) ++i;
    return format_text("tensor {} changed from {} to {}", i, known[0]->inputs[i], specs[i]);
  }

  std::optional<Specs> relaxed(const Flattened& arguments, Specs specs) const {
    size_t alike = 0;
    for (const TracePtr& known : traces.all()) {
      if (context_difference(known->context, arguments) != nullptr || !differ_only_in_lengths(known->inputs, specs))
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

  TracePtr trace(const Flattened& arguments, const Specs& specs, const Tracer& tracer) {
    const std::unique_ptr<bool, void (*)(bool*)> tracing(&(is_tracing = true), [](bool* flag) { *flag = false; });
    CachedTrace made{.context = {arguments.structure, &current_device(), inside_layer_call(), {}},
                     .inputs = specs,
                     .graph = {},
                     .program = {},
                     .result_tree = {}};
    {
      Trace trace;
      const OriginScope origin(Origin::Kind::function, options.name);
      TracedResult result = tracer(trace.add_inputs(specs));
      made.graph = trace.finish(std::move(result.tensors));
      made.result_tree = std::move(result.tree);
      made.context.guards = trace.guards();
    }
    made.program = functionalize(made.graph);
    ++trace_count;
    return traces.add(std::move(made));
  }
};

FunctionCore::FunctionCore(FunctionOptions options) : state_(std::make_shared<State>()) {
  state_->options = std::move(options);
}

TracedResult FunctionCore::call(const Flattened& arguments, const Tracer& tracer) const {
  const auto trace = state_->get(arguments, tracer);
  const Frame& frame = Frame::current();
  if (frame.trace() != nullptr || frame.is_recorded() || any_in_sketch(arguments.tensors)) {
    return {replay(trace->graph, arguments.tensors), trace->result_tree};
  }
  return {trace->plans->get(trace->program, arguments.tensors)->run(arguments.tensors), trace->result_tree};
}

size_t FunctionCore::plan_bytes(const Flattened& arguments, const Tracer& tracer) const {
  const auto trace = state_->get(arguments, tracer);
  return trace->plans->get(trace->program, arguments.tensors)->plan().arena_bytes;
}

size_t FunctionCore::trace_count() const {
  const std::lock_guard lock(state_->mutex);
  return state_->trace_count;
}

std::string FunctionCore::last_retrace_reason() const {
  const std::lock_guard lock(state_->mutex);
  return state_->retrace_reason;
}

}  // namespace lamina::detail
