#include <set>

#include "functions/bodies/call.h"
#include "functions/call_target.h"

namespace lamina {
namespace {

using detail::Body;

/// A port for each value. Given names are kept where they can be; the others are numbered.
std::vector<ConcreteFunction::Port> ports(const Tensors& values, const std::vector<std::string>& names,
                                          const char* stem) {
  const std::set<std::string> given(names.begin(), names.end());
  std::set<std::string> taken;
  std::vector<ConcreteFunction::Port> all;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_named = i < names.size() && !names[i].empty();
    std::string name = is_named ? names[i] : "";
    for (size_t number = is_named ? 1 : i; name.empty() || taken.contains(name); ++number) {
      name = format_text("{}_{}", is_named ? names[i] : stem, number);
      if (given.contains(name)) name.clear();
    }
    taken.insert(name);
    all.push_back({name, detail::without_symbols(values[i].spec())});
  }
  return all;
}

bool reaches(const ConcreteFunction& from, const ConcreteFunction& to, std::set<const Body*>& seen) {
  if (from == to) return true;
  if (!seen.insert(from.body().get()).second) return false;
  std::vector<ConcreteFunction> next = from.callees();
  for (const auto& entry : from.attributes()) {
    if (const auto* function = std::get_if<ConcreteFunction>(&entry.second)) next.push_back(*function);
  }
  return std::any_of(next.begin(), next.end(), [&](const ConcreteFunction& each) { return reaches(each, to, seen); });
}

void list_once(const ConcreteFunction& function, std::set<const Body*>& seen, std::string& text) {
  if (!seen.insert(function.body().get()).second) return;
  const detail::Program& program = function.body()->program;
  text += format_text("{}function {}\n", text.empty() ? "" : "\n", function.name());
  for (size_t i = 0; i < program.variables.size(); ++i)
    text += format_text("variable %{} is '{}'\n", program.argument_count() + i, program.variables[i].name());
  for (size_t i = 0; i < program.written.size(); ++i) {
    text += format_text("result {} is assigned to '{}'\n", program.result_count() + i,
                        program.variables[program.written[i]].name());
  }
  text += detail::listing(program.graph);
  for (const ConcreteFunction& callee : function.callees()) list_once(callee, seen, text);
}

}  // namespace

TensorList ConcreteFunction::operator()(const TensorList& arguments) const {
  const Tensors& own = body_->graph().inputs;
  const size_t count = body_->program.argument_count() - body_->captures.size();
  require(arguments.size() == count, "the function '{}' takes {} tensors, got {}.", name(), count, arguments.size());
  for (size_t i = 0; i < count; ++i) {
    if (arguments[i].dtype() == own[i].dtype() && compatible(arguments[i].shape(), own[i].shape())) continue;
    refuse("the function '{}' takes {} as '{}', got {}.", name(), own[i].spec(), inputs()[i].name, arguments[i].spec());
  }
  const detail::CallTarget* const remote = detail::CallTarget::take_for_call();
  return remote != nullptr ? remote->call(body_, arguments) : detail::call_function(body_, arguments);
}

const std::string& ConcreteFunction::name() const { return body_->name; }
const Variables& ConcreteFunction::variables() const { return body_->program.variables; }
const std::vector<std::string>& ConcreteFunction::stateful_ops() const { return body_->stateful_ops; }

std::vector<ConcreteFunction::Port> ConcreteFunction::inputs() const {
  return ports(detail::part(body_->graph().inputs, 0, body_->program.argument_count() - body_->captures.size()),
               body_->input_names, "input");
}

std::vector<ConcreteFunction::Port> ConcreteFunction::outputs() const {
  return ports(detail::part(body_->graph().outputs, 0, body_->program.result_count()), body_->output_names, "output");
}

std::vector<ConcreteFunction> ConcreteFunction::callees() const {
  std::set<const Body*> seen;
  std::vector<ConcreteFunction> found;
  for (const detail::Node& node : body_->graph().nodes) {
    const detail::BodyOp* op = detail::as_body_op(*node.op);
    if (op == nullptr) continue;
    for (const detail::BodyPtr& body : op->bodies) {
      if (seen.insert(body.get()).second) found.emplace_back(body);
    }
  }
  return found;
}

std::string ConcreteFunction::listing() const {
  std::set<const Body*> seen;
  std::string text;
  list_once(*this, seen, text);
  return text;
}

std::map<std::string, ConcreteFunction::Attribute> ConcreteFunction::attributes() const {
  const std::lock_guard lock(body_->mutex);
  Body::Attributes all = body_->attributes;
  all.insert(body_->derived_attributes.begin(), body_->derived_attributes.end());
  return all;
}

void ConcreteFunction::set_attribute(const std::string& name, Attribute value) const {
  const auto* function = std::get_if<ConcreteFunction>(&value);
  std::set<const Body*> seen;
  require(function == nullptr || !reaches(*function, *this, seen),
          "the attribute '{}' would make the function '{}' refer to itself. Give the other's name instead.", name,
          this->name());
  const std::lock_guard lock(body_->mutex);
  body_->attributes.insert_or_assign(name, std::move(value));
}

}  // namespace lamina
