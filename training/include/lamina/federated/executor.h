#pragma once

// Executors hold typed values and run computations on them. They share one interface, and stack.

#include <lamina/federated/computation.h>
#include <lamina/federated/future.h>

#include <map>
#include <optional>

namespace lamina::federated {

class ExecutorBody;

/// A handle to a value that an executor holds, for as long as a copy of the handle lives.
class Held {
 public:
  /// What the executor keeps for the value. Only it knows what this points to.
  using Token = std::shared_ptr<const void>;

  const Type& type() const { return type_; }
  /// Brings the value out, with the names of its type and its tensors in the host's memory.
  Future<Value> compute() const;

  const Token& token() const { return token_; }

 private:
  friend class Executor;
  Held(std::shared_ptr<ExecutorBody> owner, Token token, Type type);

  std::shared_ptr<ExecutorBody> owner_;
  Token token_;
  Type type_;
};

/// A handle to an executor. Any number of threads may use it. Its methods do not wait, and all their errors come from
/// the future. Two calls whose order matters need a `get()` between them.
class Executor {
 public:
  explicit Executor(std::shared_ptr<ExecutorBody> body);

  /// A computation carries its own type, and any other value needs one.
  Future<Held> create_value(const Value& value, const std::optional<Type>& type = {}) const;
  /// Without an argument, the function gets the empty struct.
  Future<Held> create_call(const Held& function, const std::optional<Held>& argument = {}) const;
  Future<Held> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names = {}) const;
  Future<Held> create_selection(const Held& source, size_t index) const;
  Future<Held> create_selection(const Held& source, std::string_view name) const;

  /// Creates both, calls `function` and computes the result. This one waits.
  Value run(const Computation& function, const Value& argument = {}) const;

  const std::shared_ptr<ExecutorBody>& body() const { return body_; }

 private:
  Future<Held> holding(const Future<Held::Token>& token, Type type) const;
  void require_own(const Held& value) const;

  std::shared_ptr<ExecutorBody> body_;
};

/// What a kind of executor implements. `Executor` has already checked that the values are this executor's own and that
/// the types fit, and it works out the results' types. A method may throw, or give a future that does.
class ExecutorBody {
 public:
  using Token = Held::Token;
  virtual ~ExecutorBody() = default;

  virtual Future<Token> create_value(const Value& value, const Type& type) = 0;
  virtual Future<Token> create_call(const Held& function, const Held& argument) = 0;
  virtual Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) = 0;
  virtual Future<Token> create_selection(const Held& source, size_t index) = 0;
  virtual Future<Value> compute(const Held& value) = 0;
};

/// C++ code that stays with one local executor, together with all that it captures: a client's dataset, its model, its
/// optimizer. Only its name and type travel, as `Computation::host`, so each client answers to the same name with its
/// own data. It runs on the executor's device and in its container, on any thread, and is never cached.
struct HostFunction {
  /// From data to data. The result is checked against it.
  Type type;
  std::function<Value(const Value& argument)> run;
};

struct LocalOptions {
  /// Default: the current device, and the current container.
  std::optional<std::string> device = {}, container = {};
  std::map<std::string, HostFunction> functions = {};
};

/// Holds data, and runs graphs and host functions on one device.
Executor local_executor(LocalOptions options = {});

/// Evaluates lambdas, blocks and references with lexical scope, and passes the rest on to `target`.
Executor resolving_executor(Executor target);

/// Holds placed values in `server` and in one executor for each client, and runs the intrinsics. To map a lambda, those
/// must be resolving ones. An executor may stand for several clients. This one has no state of its own, so where
/// other clients take part in each round, make one for each round.
Executor federating_executor(Executor server, std::vector<Executor> clients);

struct CacheOptions {
  size_t max_entries = 1000;
  size_t max_bytes = size_t{256} << 20;
};

/// Asks `target` only once for equal values of equal types, and for equal calls of functions without state.
Executor caching_executor(Executor target, const CacheOptions& options = {});

/// Gives `target` what `rewrite` makes of each computation. That must keep its type.
Executor transforming_executor(Executor target, std::function<Computation(const Computation&)> rewrite);

}  // namespace lamina::federated
