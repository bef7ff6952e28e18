#include "federated/executors/tokens.h"

namespace lamina::federated {
namespace {

Token token_of(const Held& in_target) { return std::make_shared<const Held>(in_target); }
Held untransformed(const Held& value) { return *kept<Held>(value); }

class TransformingExecutor : public ExecutorBody {
 public:
  TransformingExecutor(Executor target, std::function<Computation(const Computation&)> rewrite)
      : target_(std::move(target)), rewrite_(std::move(rewrite)) {
    require(rewrite_ != nullptr, "a transforming executor needs a rewrite.");
  }

  Future<Token> create_value(const Value& value, const Type& type) override {
    return target_.create_value(rewritten(value), type).then(token_of);
  }

  Future<Token> create_call(const Held& function, const Held& argument) override {
    return target_.create_call(untransformed(function), untransformed(argument)).then(token_of);
  }

  Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) override {
    return target_.create_struct(each_of(items, untransformed), names).then(token_of);
  }

  Future<Token> create_selection(const Held& source, size_t index) override {
    return target_.create_selection(untransformed(source), index).then(token_of);
  }

  Future<Value> compute(const Held& value) override { return untransformed(value).compute(); }

 private:
  Value rewritten(const Value& value) const {
    if (value.kind() == Value::Kind::structure && !value.node().is_data)
      return Value::structure(each_of(value.items(), [&](const Value& item) { return rewritten(item); }),
                              value.names());
    if (value.kind() != Value::Kind::computation) return value;
    const Type& before = value.computation().type();
    const Computation after = rewrite_(value.computation());
    require(before.accepts(after.type()), "a rewrite must keep a computation's type, but made {} of {}.", after.type(),
            before);
    return after;
  }

  const Executor target_;
  const std::function<Computation(const Computation&)> rewrite_;
};

}  // namespace

Executor transforming_executor(Executor target, std::function<Computation(const Computation&)> rewrite) {
  return Executor(std::make_shared<TransformingExecutor>(std::move(target), std::move(rewrite)));
}

}  // namespace lamina::federated
