#pragma once

#include <lamina/graph/config.h>
#include <lamina/graph/variable.h>

#include <functional>
#include <map>
#include <memory>
#include <variant>

namespace lamina {

namespace detail {
struct Body;
}

/// A handle to one trace of a function: a graph from a flat list of tensors to another.
class ConcreteFunction {
 public:
  using Attribute = std::variant<bool, int64_t, double, std::string, ConcreteFunction>;
  struct Port {
    std::string name;
    Spec spec;
  };

  explicit ConcreteFunction(std::shared_ptr<const detail::Body> body) : body_(std::move(body)) {}

  TensorList operator()(const TensorList& arguments) const;

  /// A name that no other function of this process has.
  const std::string& name() const;
  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  /// The variables that it reads or writes, the oldest first.
  const Variables& variables() const;
  /// The ops that write state or have an outside effect, in program order, as "assign to 'mean' in layer 'bn'".
  const std::vector<std::string>& stateful_ops() const;
  /// The functions, branches and loop bodies that its own ops call, each once.
  std::vector<ConcreteFunction> callees() const;
  /// The graph as text, with a line for each op, followed by each function that it reaches.
  std::string listing() const;

  std::map<std::string, Attribute> attributes() const;
  void set_attribute(const std::string& name, Attribute value) const;

  /// The whole function, with its constants and its variables' present values. `save_function` writes this to a file.
  Config config() const;
  /// The function gets a new name and new variables; a shared variable is found by its name. Users' ops must be in
  /// `op_registry`.
  static ConcreteFunction from_config(const Config& config);

  bool operator==(const ConcreteFunction& other) const { return body_ == other.body_; }
  const std::shared_ptr<const detail::Body>& body() const { return body_; }

 private:
  std::shared_ptr<const detail::Body> body_;
};

/// `callback` sees each trace of a compiled function, and each forward and backward function made for one. Returns the
/// number that `remove_function_callback` takes.
uint64_t add_function_callback(std::function<void(const ConcreteFunction&)> callback);
/// Throws NotFoundError if no callback has this number.
void remove_function_callback(uint64_t number);

}  // namespace lamina
