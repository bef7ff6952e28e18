#pragma once

// What an op is, for those who write one. Tensors' everyday functions are in ops.h.

#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>
#include <lamina/graph/tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace lamina {

enum class Effect : uint8_t {
  pure,         ///< may be dropped, merged with an equal op or run again
  reads_state,  ///< keeps its place among writes, and may be dropped
  stateful,     ///< writes state or has an outside effect: it runs once, in program order
};

/// What an op's `vjp` is given. It returns a gradient for each input, or no tensor where there is none.
struct Backward {
  const Tensors& inputs;
  const Tensors& outputs;
  /// The gradient of each output. At least one is defined; an unused output has none.
  const Tensors& gradients;
  /// Whether each input's gradient is needed.
  const std::vector<bool>& needs;

  const Tensor& x(size_t index = 0) const { return inputs[index]; }
  const Tensor& y() const { return outputs[0]; }
  const Tensor& dy() const { return gradients[0]; }
};

/// What an op's `jvp` is given. It returns a tangent for each output, or no tensor where there is none.
struct Forward {
  const Tensors& inputs;
  const Tensors& outputs;
  /// The tangent of each input. At least one is defined.
  const Tensors& tangents;
};

class Op;
using OpPtr = std::shared_ptr<const Op>;
/// Gives what a symbolic dimension stands for now, or the same dimension.
using DimResolver = std::function<Dim(Dim)>;

/// An op with its attributes. `record` makes one from a plain struct that has
///  - `name`, and `effect` (an op that says nothing counts as stateful);
///  - its attributes, if any, as LAMINA_OPTIONS;
///  - `Specs infer(const Specs&)`, or `Spec` for one output;
///  - optionally `takes_storage_types = true`. Without it, inputs such as int8 are first widened to their arithmetic
///  type;
///  - optionally `Tensors vjp(const Backward&)`;
///  - optionally `Tensors jvp(const Forward&)`. Without it, forward mode transposes the `vjp`;
///  - optionally `Tensors decompose(const Tensors&)`: the same in smaller ops. A backend without a kernel falls back on
///    it, and so does differentiation where there is no `vjp`.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  virtual Effect effect() const = 0;
  virtual Specs infer(const Specs& inputs) const = 0;
  virtual bool takes_storage_types() const { return true; }
  virtual Config attributes() const { return Config::map(); }
  virtual std::optional<Tensors> vjp(const Backward& /*backward*/) const { return {}; }
  virtual std::optional<Tensors> jvp(const Forward& /*forward*/) const { return {}; }
  virtual std::optional<Tensors> decompose(const Tensors& /*inputs*/) const { return {}; }
  /// A copy with the symbolic dimensions among its attributes resolved; null if that changes nothing.
  virtual OpPtr resolve(const DimResolver& /*resolver*/) const { return nullptr; }
  /// Whether both ops give the same outputs for the same inputs.
  virtual bool same_as(const Op& other) const { return this == &other; }

  /// The struct that this op was made from, if it is a `Definition`.
  template <class Definition>
  const Definition* as() const;
};

template <class Definition>
class OpOf final : public Op {
 public:
  explicit OpOf(Definition definition) : definition_(std::move(definition)) {}
  const Definition& definition() const { return definition_; }

  std::string_view name() const override { return Definition::name; }
  Effect effect() const override {
    if constexpr (requires { Definition::effect; }) return Definition::effect;
    return Effect::stateful;
  }
  Specs infer(const Specs& inputs) const override { return Specs{definition_.infer(inputs)}; }
  bool takes_storage_types() const override {
    if constexpr (requires { Definition::takes_storage_types; }) return Definition::takes_storage_types;
    return false;
  }
  Config attributes() const override {
    if constexpr (Options<Definition>) return write_options(definition_);
    return Config::map();
  }
  std::optional<Tensors> vjp([[maybe_unused]] const Backward& backward) const override {
    if constexpr (requires { definition_.vjp(backward); }) return definition_.vjp(backward);
    return {};
  }
  std::optional<Tensors> jvp([[maybe_unused]] const Forward& forward) const override {
    if constexpr (requires { definition_.jvp(forward); }) return definition_.jvp(forward);
    return {};
  }
  std::optional<Tensors> decompose([[maybe_unused]] const Tensors& inputs) const override {
    if constexpr (requires { definition_.decompose(inputs); }) return definition_.decompose(inputs);
    return {};
  }
  OpPtr resolve([[maybe_unused]] const DimResolver& resolver) const override {
    if constexpr (Options<Definition>) {
      Definition copy = definition_;
      bool changed = false;
      Definition::describe(copy, [&]<class Value>(const char*, Value& value, const auto&...) {
        if constexpr (std::same_as<Value, Shape>) {
          for (Dim& dim : value) {
            const Dim resolved = dim.known() ? dim : resolver(dim);
            changed |= resolved != dim;
            dim = resolved;
          }
        }
      });
      if (changed) return std::make_shared<OpOf>(std::move(copy));
    }
    return nullptr;
  }
  bool same_as(const Op& other) const override {
    // Members that are not declared as options cannot be compared.
    if (!Options<Definition> && !std::is_empty_v<Definition>) return this == &other;
    return other.as<Definition>() != nullptr && attributes() == other.attributes();
  }

 private:
  Definition definition_;
};

template <class Definition>
const Definition* Op::as() const {
  if (name() != Definition::name) return nullptr;
  const auto* op = dynamic_cast<const OpOf<Definition>*>(this);
  return op != nullptr ? &op->definition() : nullptr;
}

/// Runs the op at once or, inside a trace, appends a node.
TensorList record_op(const OpPtr& op, Tensors inputs);

template <class Definition>
TensorList record(Definition definition, Tensors inputs) {
  return record_op(std::make_shared<OpOf<Definition>>(std::move(definition)), std::move(inputs));
}

/// Makes ops from their names and attributes, which is how a stored graph is read.
Registry<OpPtr>& op_registry();

template <class... Definitions>
void register_ops(Registry<OpPtr>& registry = op_registry()) {
  (registry.add(Definitions::name,
                []([[maybe_unused]] const Config& attributes) -> OpPtr {
                  Definitions definition{};
                  if constexpr (Options<Definitions>)
                    definition = read_options<Definitions>(attributes, Definitions::name);
                  return std::make_shared<OpOf<Definitions>>(std::move(definition));
                }),
   ...);
}

}  // namespace lamina
