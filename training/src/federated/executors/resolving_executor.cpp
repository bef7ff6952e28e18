#include "federated/executors/tokens.h"

namespace lamina::federated {
namespace {

/// Lambdas that call each other can go deeper than any one computation is nested. This keeps them within the stack.
constexpr int most_evaluation_levels = 4 * most_levels;

struct Resolved;
using ResolvedPtr = std::shared_ptr<const Resolved>;
using Scope = std::map<std::string, ResolvedPtr>;

/// A value of the target, a lambda with what it refers to, or else a struct.
struct Resolved {
  std::optional<Held> in_target = {};
  std::optional<Computation> lambda = {};
  Scope captures = {};
  std::vector<ResolvedPtr> items = {};
  int levels = 0;
};

ResolvedPtr share(Resolved value) {
  for (const auto& entry : value.captures) value.levels = std::max(value.levels, level_above(entry.second->levels));
  for (const ResolvedPtr& item : value.items) value.levels = std::max(value.levels, level_above(item->levels));
  return std::make_shared<const Resolved>(std::move(value));
}

ResolvedPtr of_target(const Held& value) { return share({value}); }
Token token_of_target(const Held& value) { return of_target(value); }

/// The part of `scope` that `computation` refers to.
Scope used_by(const Computation& computation, const Scope& scope) {
  Scope used;
  for (const auto& entry : computation.node().unbound) used.emplace(entry.first, scope.at(entry.first));
  return used;
}

/// A computation that needs no scope. It is how a lambda leaves this executor.
Computation closed(const ResolvedPtr& value) {
  if (value->in_target) return Computation::constant(value->in_target->compute().get(), value->in_target->type());
  if (!value->lambda) return Computation::structure(each_of(value->items, closed));
  if (value->captures.empty()) return *value->lambda;
  std::vector<Computation::Local> locals;
  for (const auto& [name, capture] : value->captures) locals.emplace_back(name, closed(capture));
  return Computation::block(locals, *value->lambda);
}

Value value_of_resolved(const ResolvedPtr& value) {
  if (value->in_target) return value->in_target->compute().get();
  return value->lambda ? Value(closed(value)) : Value::structure(each_of(value->items, value_of_resolved));
}

/// It waits for each step of the target, so that steps with state happen in the order written.
struct Evaluator {
  Executor target;

  ResolvedPtr create(const Value& value, const Type& type) const {
    if (value.kind() == Value::Kind::computation) return evaluate(value.computation(), {}, 0);
    if (value.kind() != Value::Kind::structure || value.node().is_data)
      return of_target(target.create_value(value, type).get());
    Resolved whole;
    for (size_t i = 0; i < value.items().size(); ++i) whole.items.push_back(create(value[i], type.items()[i]));
    return share(std::move(whole));
  }

  ResolvedPtr evaluate(const Computation& computation, const Scope& scope, int level) const {
    require(level < most_evaluation_levels, "the evaluation of a computation may go at most {} levels deep.",
            most_evaluation_levels);
    const std::vector<Computation>& parts = computation.parts();
    const auto here = [&](const Computation& part) { return evaluate(part, scope, level + 1); };
    switch (computation.kind()) {
      case Computation::Kind::constant: return create(*computation.node().constant, computation.type());
      case Computation::Kind::reference: return scope.at(computation.name());
      case Computation::Kind::lambda: return share({.lambda = computation, .captures = used_by(computation, scope)});
      case Computation::Kind::block: return evaluate_block(computation, used_by(computation, scope), level + 1);
      case Computation::Kind::call: {
        const ResolvedPtr function = here(parts[0]);
        return call(*function, here(parts[1]), level + 1);
      }
      case Computation::Kind::structure: return share({.items = each_of(parts, here)});
      case Computation::Kind::selection: {
        const ResolvedPtr source = here(parts[0]);
        const size_t index = computation.node().index;
        return source->in_target ? of_target(target.create_selection(*source->in_target, index).get())
                                 : source->items[index];
      }
      default: return of_target(target.create_value(computation).get());
    }
  }

  ResolvedPtr evaluate_block(const Computation& block, Scope scope, int level) const {
    const std::vector<std::string>& names = block.node().local_names;
    for (size_t i = 0; i < names.size(); ++i)
      scope.insert_or_assign(names[i], evaluate(block.parts()[i], scope, level));
    return evaluate(block.parts().back(), scope, level);
  }

  ResolvedPtr call(const Resolved& function, const ResolvedPtr& argument, int level) const {
    if (function.in_target) return of_target(target.create_call(*function.in_target, lowered(argument)).get());
    Scope scope = function.captures;
    scope.emplace(function.lambda->name(), argument);
    return evaluate(function.lambda->parts()[0], scope, level);
  }

  Held lowered(const ResolvedPtr& value) const {
    if (value->in_target) return *value->in_target;
    if (value->lambda) return target.create_value(closed(value)).get();
    return target.create_struct(each_of(value->items, [&](const ResolvedPtr& item) { return lowered(item); })).get();
  }
};

/// Where there is nothing to resolve, the target gets the request at once: it may be far away.
class ResolvingExecutor : public ExecutorBody {
 public:
  explicit ResolvingExecutor(Executor target) : target_(std::move(target)) {}

  Future<Token> create_value(const Value& value, const Type& type) override {
    if (value.node().is_data) return target_.create_value(value, type).then(token_of_target);
    return Future<Token>::start(
        [evaluator = Evaluator{target_}, value, type] { return evaluator.create(value, type); });
  }

  Future<Token> create_call(const Held& function, const Held& argument) override {
    const ResolvedPtr callee = kept<Resolved>(function), given = kept<Resolved>(argument);
    if (callee->in_target && given->in_target)
      return target_.create_call(*callee->in_target, given->in_target).then(token_of_target);
    return Future<Token>::start(
        [evaluator = Evaluator{target_}, callee, given] { return evaluator.call(*callee, given, 0); });
  }

  Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& /*names*/) override {
    return Future<Token>::ready(share({.items = each_of(items, kept<Resolved>)}));
  }

  Future<Token> create_selection(const Held& source, size_t index) override {
    const ResolvedPtr whole = kept<Resolved>(source);
    if (whole->in_target) return target_.create_selection(*whole->in_target, index).then(token_of_target);
    return Future<Token>::ready(whole->items[index]);
  }

  Future<Value> compute(const Held& value) override {
    const ResolvedPtr own = kept<Resolved>(value);
    return own->in_target ? own->in_target->compute() : Future<Value>::start([own] { return value_of_resolved(own); });
  }

 private:
  const Executor target_;
};

}  // namespace

Executor resolving_executor(Executor target) {
  return Executor(std::make_shared<ResolvingExecutor>(std::move(target)));
}

}  // namespace lamina::federated
