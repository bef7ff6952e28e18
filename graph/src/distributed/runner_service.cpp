// The target's side of remote_runner.cpp.

#include "distributed/remote_runner.h"
#include "functions/bodies/call.h"
#include "functions/stored_values.h"
#include "ir/codec.h"
#include "ir/variable_state.h"

namespace lamina::detail {
namespace {

/// The shared variable that `description` names. If it is not initialized, it takes the description's value, if there
/// is one.
Variable shared_variable(const Config& description) {
  const auto fresh = std::make_shared<VariableState>();
  fresh->spec = read_spec(description);
  fresh->options = {
      .name = description.at("name").as_text(), .container = description.at("container").as_text(), .shared = true};
  const VariableOptions& options = fresh->options;
  const auto state =
      std::static_pointer_cast<VariableState>(place(fresh, {"variable", options.name, options.container, true}));
  // Only the constructor gives a handle, and it initializes. Nobody may see that before it is undone.
  const std::lock_guard writing(state->writer);
  const std::lock_guard lock(state->mutex);
  const Config* value = description.find("value");
  const bool stays_empty = value == nullptr && !state->has_value();
  Variable variable(value != nullptr ? decoded_tensors(value->as_bytes()).at(0) : allocate_tensor(fresh->spec),
                    options);
  --state->construction_count;
  if (stays_empty) state->release();
  return variable;
}

/// The described function, with the caller's own variables as its last arguments and results.
BodyPtr bound_function(const Config& description) {
  const BodyPtr plain = ConcreteFunction::from_config(description.at("graph")).body();
  const std::vector<Config>& variables = description.at("variables").items();
  const std::vector<Config>& written = description.at("written").items();
  const Tensors captures = decoded_tensors(description.at("captures").as_bytes());
  const Tensors& inputs = plain->graph().inputs;
  const Tensors& outputs = plain->graph().outputs;
  const size_t first_read = inputs.size() - variables.size(), first_write = outputs.size() - written.size();

  Program program{plain->graph(), {}, {}};
  Graph& graph = program.graph;
  graph.inputs = part(inputs, 0, first_read - captures.size());
  graph.outputs = part(outputs, 0, first_write);
  // The shared variables are sorted by their ages on this rank, since a run locks them in that order.
  std::map<uint64_t, std::pair<Variable, size_t>> shared;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].is_null()) {
      graph.inputs.push_back(inputs[first_read + i]);
    } else {
      const Variable variable = shared_variable(variables[i]);
      shared[variable.identity()->id] = {variable, i};
    }
  }
  std::map<size_t, Tensor> writes;
  for (size_t i = 0; i < written.size(); ++i) {
    const auto position = static_cast<size_t>(written[i].as_integer());
    writes[position] = outputs[first_write + i];
    if (variables[position].is_null()) graph.outputs.push_back(writes[position]);
  }
  graph.inputs = joined(graph.inputs, part(inputs, first_read - captures.size(), captures.size()));
  for (const auto& entry : shared) {
    const auto& [variable, position] = entry.second;
    if (writes.contains(position)) {
      program.written.push_back(program.variables.size());
      graph.outputs.push_back(writes[position]);
    }
    program.variables.push_back(variable);
    graph.inputs.push_back(inputs[first_read + position]);
  }
  const auto body = std::make_shared<Body>(plain->stem, Body::Kind::function, std::move(program));
  body->captures = captures;
  return body;
}

class RunnerService {
 public:
  Config answer(int caller, const Config& request) {
    const std::string& task = request.at("do").as_text();
    if (task == "open") return open();
    if (task == "is_open") return runner_of(request).is_open();
    if (task == "call") return call(caller, request);
    if (task == "reset") return reset_here(request);
    if (task == "drop") drop(request);
    if (task == "load") load(caller, request);
    return {};
  }

 private:
  int64_t open() {
    const Runner runner;
    const std::lock_guard lock(mutex_);
    runners_.emplace(++last_runner_, runner);
    return last_runner_;
  }

  Runner runner_of(const Config& request) {
    const std::lock_guard lock(mutex_);
    return runners_.at(request.at("runner").as_integer());
  }

  void drop(const Config& request) {
    const std::lock_guard lock(mutex_);
    runners_.erase(request.at("runner").as_integer());
  }

  void load(int caller, const Config& request) {
    for (const Config& variable : request.at("first_values").items()) shared_variable(variable);
    const BodyPtr function = request.at("function").is_null() ? nullptr : bound_function(request.at("function"));
    const std::lock_guard lock(mutex_);
    for (const Config& name : request.at("ended").items()) functions_.erase({caller, name.as_text()});
    if (function != nullptr) functions_[{caller, request.at("name").as_text()}] = function;
  }

  Config call(int caller, const Config& request) {
    std::unique_lock lock(mutex_);
    const BodyPtr function = functions_.at({caller, request.at("name").as_text()});
    lock.unlock();
    return Config::bytes(
        encoded(runner_of(request).run(call_function, function, decoded_tensors(request.at("arguments").as_bytes()))));
  }

  static bool reset_here(const Config& request) {
    std::vector<std::string> containers;
    read_value(request.at("containers"), containers);
    try {
      reset(local_target, containers, std::chrono::milliseconds(request.at("ms").as_integer()));
      return true;
    } catch (const DeadlineExceededError&) {
      return false;
    }
  }

  std::mutex mutex_;
  int64_t last_runner_ = 0;
  std::map<int64_t, Runner> runners_;
  /// The loaded functions, by the caller's rank and their names there.
  std::map<std::pair<int, std::string>, BodyPtr> functions_;
};

}  // namespace

Service make_runner_service() {
  return [service = std::make_shared<RunnerService>()](int caller, const Config& request) {
    return service->answer(caller, request);
  };
}

}  // namespace lamina::detail
