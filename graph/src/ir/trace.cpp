#include "ir/trace.h"

#include <algorithm>

#include "ir/replay.h"
#include "ir/tensor_state.h"

namespace lamina::detail {
namespace {

struct RootFrame : Frame {};

thread_local Frame* innermost_frame = nullptr;
thread_local OriginPtr innermost_origin;
std::atomic<int64_t> last_symbol = unknown.code();

/// Visits the traces whose tensors are visible now, from the inside out.
template <class Visit>
void for_each_open_trace(Visit&& visit) {
  for (Frame* frame = &Frame::current(); frame != nullptr && frame->trace() != nullptr; frame = frame->outer()) {
    visit(*frame->trace());
  }
}

}  // namespace

bool TracedFlag::get() const {
  const bool value = *value_;
  for_each_open_trace([&](Trace& trace) {
    if (trace.seen_flags_.try_emplace(identity(), *this).second) trace.guards_.push_back({*this, value});
  });
  return value;
}

void TracedFlag::set(bool value) const {
  // What a trace reads after its own write does not depend on the value before the call.
  for_each_open_trace([&](Trace& trace) { trace.seen_flags_.try_emplace(identity(), *this); });
  *value_ = value;
}

bool all_hold(const std::vector<Guard>& guards) {
  return std::all_of(guards.begin(), guards.end(),
                     [](const Guard& guard) { return guard.flag.get() == guard.expected; });
}

Frame& Frame::current() {
  thread_local RootFrame root;
  return innermost_frame != nullptr ? *innermost_frame : root;
}

void Frame::enter(Trace* trace) {
  trace_ = trace;
  outer_ = std::exchange(innermost_frame, this);
}

void Frame::leave() { innermost_frame = outer_; }

void Frame::notify_recordings(const Node& node) const {
  for (Recording* recording : recordings_) recording->nodes.push_back(node);
}

Trace::Trace(Kind kind) : kind_(kind), id_(next_serial()), last_older_symbol_(last_symbol) { enter(this); }

Trace::~Trace() { leave(); }

Tensor Trace::make_value(Spec spec) const {
  name_unknown_dims(spec.shape);
  return Tensor(std::make_shared<TensorState>(TensorState{.spec = std::move(spec), .trace = id_}));
}

Tensor Trace::add_input(Spec spec) { return graph_.inputs.emplace_back(make_value(std::move(spec))); }

Tensors Trace::add_inputs(const Specs& specs) {
  Tensors inputs;
  for (const Spec& spec : specs) inputs.push_back(add_input(spec));
  return inputs;
}

bool Trace::owns(const Tensor& tensor) const { return tensor.defined() && tensor.identity()->trace == id_; }

bool Trace::is_older(const Tensor& tensor) const { return serial_of(tensor) < id_; }

Tensor Trace::constant_value(const Tensor& tensor) {
  Graph part{.inputs = {}, .nodes = {}, .outputs = {tensor}};
  for_each_open_trace([&](const Trace& trace) {
    std::vector<Node> pure;
    std::copy_if(trace.nodes().begin(), trace.nodes().end(), std::back_inserter(pure),
                 [](const Node& node) { return node.op->effect() == Effect::pure; });
    part.nodes.insert(part.nodes.begin(), pure.begin(), pure.end());
  });
  prune(part);
  if (!tensor.shape().known() || !free_values(part).empty()) return {};
  const EagerScope now;
  return replay(part, {})[0];
}

void Trace::note_new_variable(const std::string& description) {
  for_each_open_trace([&](Trace& trace) {
    if (!trace.new_variable_.empty()) return;
    const Origin* layer = innermost_layer();
    trace.new_variable_ = layer != nullptr ? format_text("{} in layer '{}'", description, layer->name) : description;
  });
}

bool Trace::sees(const Tensor& tensor) const {
  if (kind_ == Kind::compiler || tensor.concrete() || owns(tensor)) return true;
  bool visible = false;
  for_each_open_trace([&](const Trace& trace) { visible |= trace.kind_ == Kind::compiler || trace.owns(tensor); });
  return visible;
}

void Trace::require_visible(const Tensor& tensor) const {
  require(sees(tensor),
          "a tensor of {} comes from outside this trace. Pass it as an argument, or keep it in a Variable.",
          tensor.spec());
}

Tensors Trace::append(const OpPtr& op, Tensors inputs, Specs outputs) {
  for (const Tensor& input : inputs) require_visible(input);
  Node node{op, std::move(inputs), {}, innermost_origin};
  for (Spec& spec : outputs) node.outputs.push_back(make_value(std::move(spec)));
  notify_recordings(node);
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

Graph Trace::finish(Tensors outputs) {
  for (const Tensor& output : outputs) require_visible(output);
  graph_.outputs = std::move(outputs);
  return std::exchange(graph_, {});
}

EagerScope::EagerScope() : outer_origin_(std::exchange(innermost_origin, nullptr)) { enter(nullptr); }

EagerScope::~EagerScope() {
  leave();
  innermost_origin = std::move(outer_origin_);
}

Recording::Recording() : frame_(Frame::current()) { frame_.recordings_.push_back(this); }
Recording::~Recording() { std::erase(frame_.recordings_, this); }

OriginScope::OriginScope(Origin::Kind kind, std::string name, bool training)
    : OriginScope(std::make_shared<Origin>(Origin{kind, std::move(name), innermost_origin, training})) {}
OriginScope::OriginScope(OriginPtr origin) : outer_(std::exchange(innermost_origin, std::move(origin))) {}
OriginScope::~OriginScope() { innermost_origin = std::move(outer_); }

const OriginPtr& current_origin() { return innermost_origin; }

const Origin* innermost_layer() {
  for (const Origin* origin = innermost_origin.get(); origin != nullptr; origin = origin->outer.get()) {
    if (origin->kind == Origin::Kind::layer) return origin;
  }
  return nullptr;
}

void name_unknown_dims(Shape& shape) {
  for (Dim& dim : shape) {
    if (dim == unknown) dim = --last_symbol;
  }
}

Spec without_symbols(Spec spec) {
  for (Dim& dim : spec.shape) dim = dim.known() ? dim : unknown;
  return spec;
}

}  // namespace lamina::detail
