#pragma once

#include <lamina/graph/op.h>
#include <lamina/graph/variable.h>

#include <memory>

namespace lamina {

namespace detail {
class Recording;
}

struct GradientOptions {
  /// The gradient of each target. Default: ones, which differentiates the sum of all targets.
  Tensors output_gradients = {};
  /// Gives zeros, not an undefined tensor, for a source that no target depends on.
  bool unconnected_zeros = false;
};

/// Remembers the ops of this thread while it lives, in eager code and in traces alike, so as to differentiate them.
/// Taking a gradient is recorded too, so a gradient can be differentiated again.
class GradientTape {
 public:
  GradientTape();
  ~GradientTape();
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;

  /// Gives the gradient for each source. A variable's gradient sums over its reads. Integer tensors carry none.
  Tensors gradients(const TensorList& targets, const Variables& sources, const GradientOptions& options = {}) const;
  Tensors gradients(const TensorList& targets, const Tensors& sources, const GradientOptions& options = {}) const;
  Tensors gradients(const TensorList& targets, std::initializer_list<Variable> sources,
                    const GradientOptions& options = {}) const {
    return gradients(targets, Variables(sources), options);
  }
  Tensor gradient(const TensorList& targets, const Variable& source, const GradientOptions& options = {}) const;
  Tensor gradient(const TensorList& targets, const Tensor& source, const GradientOptions& options = {}) const;

  /// Forward mode: the derivative of each target along `tangents`, which has one for each source. It is zeros for a
  /// target that depends on no source. With gradients as the targets, this is a Hessian-vector product.
  Tensors jvp(const TensorList& targets, const Variables& sources, const TensorList& tangents) const;
  Tensors jvp(const TensorList& targets, const Tensors& sources, const TensorList& tangents) const;
  Tensors jvp(const TensorList& targets, std::initializer_list<Variable> sources, const TensorList& tangents) const {
    return jvp(targets, Variables(sources), tangents);
  }

 private:
  std::unique_ptr<detail::Recording> recording_;
};

using TensorFunction = std::function<TensorList(const TensorList& inputs)>;
/// Gives a gradient for each input, or no tensor where there is none.
using GradientFunction = std::function<Tensors(const Backward& backward)>;

struct Duals {
  TensorList outputs, tangents;
};
/// Calls `function`, and gives its derivatives along `tangents` too.
Duals jvp(const TensorFunction& function, const TensorList& inputs, const TensorList& tangents);

/// `function`, with `gradient` in place of its own gradient for its inputs. Variables and other tensors that it uses
/// keep their true gradients. An unused output's gradient is zeros here. Under a tape both are traced, in eager code
/// too.
TensorFunction custom_gradient(TensorFunction function, GradientFunction gradient);

/// A gradient that is zero but for some rows, as that of `gather` is. Where an index repeats, its rows add up.
struct SparseRows {
  Tensor rows, indices;
};
/// The parts of a sparse gradient; nothing for a dense one. A sparse gradient is a Tensor like any other, but its dense
/// values are built only if an op reads them.
std::optional<SparseRows> sparse_rows(const Tensor& gradient);

struct GradientRule {
  GradientFunction vjp = {};
  /// The inputs and outputs whose values `vjp` uses; default: all. Of the others, a tape keeps only shape and type.
  std::optional<std::vector<size_t>> used_inputs = {}, used_outputs = {};
};

/// Gives ops of this name a gradient, which goes before their own. Replacing a registered one warns. Like the two
/// below, it is safe across threads, and takes effect at the next call of functions that are compiled already.
void register_gradient(const std::string& op, GradientRule rule);
/// Throws NotFoundError if none is registered. The op's own gradient, if it has one, holds again.
void unregister_gradient(const std::string& op);
std::optional<GradientRule> find_gradient(std::string_view op);

}  // namespace lamina
