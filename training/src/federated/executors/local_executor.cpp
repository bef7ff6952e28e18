#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/ir.h>

#include "federated/executors/stored_graph.h"
#include "federated/executors/tokens.h"

namespace lamina::federated {
namespace {

struct LocalValue;
using LocalPtr = std::shared_ptr<const LocalValue>;

struct LocalValue {
  Value value;
  /// The items of a struct that is not just data.
  std::vector<LocalPtr> items = {};
  std::optional<ConcreteFunction> graph = {};
};

LocalPtr share(LocalValue value) { return std::make_shared<const LocalValue>(std::move(value)); }

class LocalExecutor : public ExecutorBody, public std::enable_shared_from_this<LocalExecutor> {
 public:
  explicit LocalExecutor(LocalOptions options)
      : device_(options.device.value_or(current_device())),
        container_(options.container.value_or(current_container())),
        functions_(std::move(options.functions)) {
    const DeviceScope known_device(device_);
    const ContainerScope named_container(container_);
    for (const auto& [name, function] : functions_) {
      Computation::host(name, function.type);  // Refuses a type that no computation could name.
      require(function.run != nullptr, "the host function '{}' has nothing to run.", name);
    }
  }

  Future<Token> create_value(const Value& value, const Type& /*type*/) override {
    if (value.node().is_data) return Future<Token>::ready(share({value}));
    return start([this, value] { return load(value); });
  }

  Future<Token> create_call(const Held& function, const Held& argument) override {
    return start([this, function = kept<LocalValue>(function), argument = kept<LocalValue>(argument)] {
      return share({call(*function, argument->value)});
    });
  }

  Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) override {
    std::vector<LocalPtr> own = each_of(items, kept<LocalValue>);
    return Future<Token>::ready(share({Value::structure(each_of(own, &LocalValue::value), names), std::move(own)}));
  }

  Future<Token> create_selection(const Held& source, size_t index) override {
    const LocalPtr whole = kept<LocalValue>(source);
    return Future<Token>::ready(whole->items.empty() ? share({whole->value[index]}) : whole->items[index]);
  }

  Future<Value> compute(const Held& value) override { return Future<Value>::ready(kept<LocalValue>(value)->value); }

 private:
  Future<Token> start(std::function<LocalPtr()> work) const {
    return Future<Token>::start([self = shared_from_this(), work = std::move(work)] {
      // The thread may be one that waits, in the middle of anything.
      const detail::EagerScope apart;
      const DeviceScope device(self->device_);
      const ContainerScope container(self->container_);
      return work();
    });
  }

  LocalPtr load(const Value& value) const {
    if (value.node().is_data || value.kind() == Value::Kind::placement) return share({value});
    if (value.kind() == Value::Kind::structure)
      return share({value, each_of(value.items(), [&](const Value& item) { return load(item); })});
    require(value.kind() == Value::Kind::computation, "a local executor cannot hold {}. That needs a federating one.",
            value);
    const Computation& computation = value.computation();
    if (computation.kind() == Computation::Kind::graph)
      return share({.value = value, .graph = computation.node().graph->load(computation.type())});
    require(computation.kind() == Computation::Kind::host,
            "a local executor runs graphs and host functions, not {}. That needs a resolving one.", computation);
    const Type& own = host_function(computation.name()).type;
    require(computation.type().accepts(own), "the host function '{}' has the type {}, not {}.", computation.name(), own,
            computation.type());
    return share({value});
  }

  const HostFunction& host_function(const std::string& name) const {
    if (const auto found = functions_.find(name); found != functions_.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& entry : functions_) names.push_back(entry.first);
    throw NotFoundError(format_text("this executor has no host function '{}'.{}", name, suggest(name, names)));
  }

  Value call(const LocalValue& function, const Value& argument) const {
    const Computation& computation = function.value.computation();
    if (function.graph) return value_of_tensors(computation.type().result(), (*function.graph)(argument.tensors()));
    const HostFunction& host = host_function(computation.name());
    const Value result = host.run(fitted(argument, host.type.parameter()));
    try {
      require(result.node().is_data, "it must be made of tensors, structs and sequences, got {}.", result);
      return fitted(result, host.type.result());
    } catch (InputError& error) {
      error.add_context(format_text("the result of the host function '{}': ", computation.name()));
      throw;
    }
  }

  const std::string device_, container_;
  const std::map<std::string, HostFunction> functions_;
};

}  // namespace

Executor local_executor(LocalOptions options) { return Executor(std::make_shared<LocalExecutor>(std::move(options))); }

}  // namespace lamina::federated
