#pragma once

// Low-rank adaptation (LoRA): a layer computes with `kernel + scale * a @ b`, and only `a` and `b` train.

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/layer.h>

namespace lamina::detail {

/// All that is needed to make an adapter again.
struct AdapterSettings {
  int rank = 0;
  double alpha = 0;
  /// `a` has this many of the kernel's first axes, and `b` has the others.
  int split = 0;
  /// The layer's own `lora_rank` describes it, so Keras makes it too when it loads the layer.
  bool is_in_config = false;

  bool operator==(const AdapterSettings&) const = default;
};

/// The body of the sublayer that holds a layer's adapter. Being a layer, it is frozen and thawed like any other.
struct AdapterBody : LayerBase {
  AdapterSettings settings;
  /// The kernel belongs to the adapted layer.
  Variable kernel, a, b;
  Regularizer regularizer;

  void build_many(const Specs& inputs) override;
  Config arguments() const override { return Config::map(); }

  double scale() const { return settings.alpha / settings.rank; }
  /// `kernel + scale * a @ b` for these values.
  Tensor merged(const Tensor& kernel_value, const Tensor& a_value, const Tensor& b_value) const;
};

/// A second base for the body of a layer that can take an adapter.
class LoraHost {
 public:
  virtual ~LoraHost() = default;

  /// The result is null if it has none. A trace that asks is recorded again once it has one.
  const AdapterBody* adapter() const { return has_adapter_.get() ? adapter_.get() : nullptr; }
  /// Where `split` makes an adapter of low rank from all the kernel's inputs to all its outputs, as in PEFT. Keras
  /// always splits off the last axis, which gives each head of an attention an `a` of its own.
  virtual int first_output_axis() const { return kernel.shape().rank() - 1; }
  /// Refuses a layer that cannot take an adapter now.
  void require_adaptable() const;
  void add_adapter(const AdapterSettings& settings);
  /// Adds Keras's adapter, and writes it into the layer's options.
  virtual void declare_adapter(int rank, std::optional<double> alpha) = 0;

  Variable kernel;

 protected:
  bool has_constraint = false;

 private:
  TracedFlag has_adapter_{false};
  std::shared_ptr<const AdapterBody> adapter_;
};

/// `Base` has the options `lora_rank` and `lora_alpha`.
template <class Base>
struct WithLora : Base, LoraHost {
  /// As in Keras, a config has the two only where there is an adapter.
  Config arguments() const override {
    Config all = Base::arguments();
    if (this->options.lora_rank) return all;
    all.take("lora_rank");
    all.take("lora_alpha");
    return all;
  }

  void declare_adapter(int rank, std::optional<double> alpha) override {
    add_adapter({rank, alpha.value_or(rank), kernel.shape().rank() - 1, true});
    this->options.lora_rank = rank;
    this->options.lora_alpha = alpha.value_or(rank);
  }

  /// For `build`, once the kernel is made.
  void build_adapter(const Constraint& kernel_constraint) {
    const auto& given = this->options;
    require(given.lora_rank || !given.lora_alpha, "its 'lora_alpha' has no effect without a 'lora_rank'.");
    has_constraint = static_cast<bool>(kernel_constraint);
    if (given.lora_rank) declare_adapter(*given.lora_rank, given.lora_alpha);
  }
};

/// The result is null for a layer that can take no adapter.
inline LoraHost* as_lora_host(const Layer& layer) { return dynamic_cast<LoraHost*>(&layer.body()); }
/// The result is null if the layer has none.
inline const AdapterBody* adapter_of(const Layer& layer) {
  const LoraHost* host = as_lora_host(layer);
  return host != nullptr ? host->adapter() : nullptr;
}
inline bool is_adapter(const Layer& layer) { return dynamic_cast<const AdapterBody*>(&layer.body()) != nullptr; }

}  // namespace lamina::detail
