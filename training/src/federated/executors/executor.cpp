// The checks that all executors share.

#include <lamina/federated/executor.h>

#include "federated/executors/nodes.h"

namespace lamina::federated {
namespace {

/// What `begin` throws comes from the future instead.
template <class Begin>
auto with_errors_deferred(const Begin& begin) {
  using Started = decltype(begin());
  try {
    return begin();
  } catch (...) {
    return Started::deferred(
        [error = std::current_exception()]() -> decltype(begin().get()) { std::rethrow_exception(error); });
  }
}

}  // namespace

Held::Held(std::shared_ptr<ExecutorBody> owner, Token token, Type type)
    : owner_(std::move(owner)), token_(std::move(token)), type_(std::move(type)) {}

Future<Value> Held::compute() const {
  return with_errors_deferred([&] {
    return owner_->compute(*this).then([self = *this](const Value& value) { return fitted(value, self.type_); });
  });
}

Executor::Executor(std::shared_ptr<ExecutorBody> body) : body_(std::move(body)) {
  require(body_ != nullptr, "an executor needs a body.");
}

Future<Held> Executor::holding(const Future<Held::Token>& token, Type type) const {
  return token.then(
      [body = body_, type = std::move(type)](Held::Token made) { return Held(body, std::move(made), type); });
}

void Executor::require_own(const Held& value) const {
  require(value.owner_ == body_, "this value of {} belongs to another executor. Compute it there, and create it here.",
          value.type());
}

Future<Held> Executor::create_value(const Value& value, const std::optional<Type>& type) const {
  return with_errors_deferred([&] {
    require(type || value.kind() == Value::Kind::computation,
            "the value {} needs a type: only a computation carries its own.", value);
    const Type& known = type ? *type : value.computation().type();
    return holding(body_->create_value(fitted(value, known), known), known);
  });
}

Future<Held> Executor::create_call(const Held& function, const std::optional<Held>& argument) const {
  return with_errors_deferred([&] {
    require_own(function);
    if (argument) require_own(*argument);
    const Type& result = type_of_call(function.type(), argument ? argument->type() : Type());
    if (argument) return holding(body_->create_call(function, *argument), result);
    return Future<Held>::start(
        [self = *this, function] { return self.create_call(function, self.create_struct({}).get()).get(); });
  });
}

Future<Held> Executor::create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) const {
  return with_errors_deferred([&] {
    for (const Held& item : items) require_own(item);
    const Type type = Type::structure(each_of(items, &Held::type), names);
    return holding(body_->create_struct(items, names), type);
  });
}

Future<Held> Executor::create_selection(const Held& source, size_t index) const {
  return with_errors_deferred([&] {
    require_own(source);
    const Type& type = type_of_selection(source.type(), index);
    return holding(body_->create_selection(source, index), type);
  });
}

Future<Held> Executor::create_selection(const Held& source, std::string_view name) const {
  return with_errors_deferred([&] { return create_selection(source, source.type().index_of(name)); });
}

Value Executor::run(const Computation& function, const Value& argument) const {
  const std::vector<Held> both =
      Future<Held>::get_all({create_value(function), create_value(argument, function.type().parameter())});
  return create_call(both[0], both[1]).get().compute().get();
}

}  // namespace lamina::federated
