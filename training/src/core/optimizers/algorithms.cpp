#include "core/optimizers/algorithms.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>

#include <algorithm>
#include <cmath>

namespace lamina::detail {
namespace {

using Step = Optimizer::Step;

/// A moving average, in the two forms whose rounding Keras has.
Tensor approach(const Tensor& mean, const Tensor& value, double beta) { return mean + (value - mean) * (1 - beta); }
Tensor blend(const Tensor& mean, const Tensor& value, const Operand& beta, const Operand& rest) {
  return beta * mean + rest * value;
}
Tensor blend(const Tensor& mean, const Tensor& value, double beta) { return blend(mean, value, beta, 1 - beta); }

/// What a moving average that started at zero has reached of its full size.
Tensor filled(double beta, const Step& step) { return 1 - ops::power(beta, step.number); }

Tensor norm(const Tensor& x) { return ops::sqrt(ops::sum(ops::square(x))); }
Tensor root_mean_square(const Tensor& x) { return ops::sqrt(ops::mean(ops::square(x))); }

Method adam_method(double beta_1, double beta_2, double epsilon, bool amsgrad, double rate_ratio = 1) {
  const auto rule = [=](const Step& step) -> Tensors {
    const Tensor rate = rate_ratio != 1 ? step.learning_rate * rate_ratio : step.learning_rate;
    // Keras puts both bias corrections into the step size. The compiler computes it once for all weights.
    const Tensor step_size = rate * ops::sqrt(filled(beta_2, step)) / filled(beta_1, step);
    if (!amsgrad) {
      return record(prim::AdamStep{beta_1, beta_2, epsilon},
                    {step.weight, step.gradient, step_size, step.slots[0], step.slots[1]});
    }
    const Tensor momentum = approach(step.slots[0], step.gradient, beta_1);
    const Tensor velocity = approach(step.slots[1], ops::square(step.gradient), beta_2);
    const Tensor highest = ops::maximum(step.slots[2], velocity);
    return {step.weight - momentum * step_size / (ops::sqrt(highest) + epsilon), momentum, velocity, highest};
  };
  Method method{{{"momentum"}, {"velocity"}}, rule, Reach::own_row};
  if (amsgrad) method.slots.push_back({"velocity_hat", 1});
  return method;
}

/// Newton-Schulz iterations, which bring the singular values near 1.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& options) {
  const bool is_tall = int64_t{matrix.shape()[0]} > int64_t{matrix.shape()[1]};
  Tensor x = is_tall ? ops::transpose(matrix) : matrix;
  x = x / (norm(x) + 1e-7);
  for (int i = 0; i < options.ns_steps; ++i) {
    const Tensor gram = ops::matmul(x, ops::transpose(x));
    x = options.muon_a * x + ops::matmul(options.muon_b * gram + ops::matmul(options.muon_c * gram, gram), x);
  }
  return is_tall ? ops::transpose(x) : x;
}

}  // namespace

Algorithm algorithm_of(const SGDOptions& options) {
  const auto plain = [](const Step& step) -> Tensors {
    return record(prim::SgdStep{}, {step.weight, step.gradient, step.learning_rate});
  };
  const auto with_momentum = [op =
                                  prim::MomentumStep{options.momentum, options.nesterov}](const Step& step) -> Tensors {
    return record(op, {step.weight, step.gradient, step.learning_rate, step.slots[0]});
  };
  return for_all_weights(options.momentum > 0 ? Method{{{"momentum"}}, with_momentum, Reach::own_row}
                                              : Method{{}, plain, Reach::own_row_if_touched});
}

Algorithm algorithm_of(const AdamOptions& options) {
  return for_all_weights(adam_method(options.beta_1, options.beta_2, options.epsilon, options.amsgrad));
}

Algorithm algorithm_of(const AdamWOptions& options) {
  return for_all_weights(adam_method(options.beta_1, options.beta_2, options.epsilon, options.amsgrad));
}

Algorithm algorithm_of(const AdadeltaOptions& options) {
  const auto rule = [rho = options.rho, epsilon = options.epsilon](const Step& step) -> Tensors {
    const Tensor squares = blend(step.slots[0], ops::square(step.gradient), rho);
    const Tensor descent = ops::sqrt(step.slots[1] + epsilon) * step.gradient / ops::sqrt(squares + epsilon);
    return {step.weight - step.learning_rate * descent, squares, blend(step.slots[1], ops::square(descent), rho)};
  };
  return for_all_weights({{{"accumulated_grad"}, {"accumulated_delta_var"}}, rule, Reach::own_row});
}

Algorithm algorithm_of(const AdafactorOptions& options) {
  const auto rule = [options](const Step& step) -> Tensors {
    const Tensor beta = 1 - ops::power(step.number, options.beta_2_decay), rest = 1 - beta;
    const Tensor squares = ops::square(step.gradient) + options.epsilon_1;
    Tensor rows = step.slots[0], columns = step.slots[1], velocity;
    if (step.weight.rank() >= 2) {
      rows = blend(rows, ops::mean(squares, {.axis = -1}), beta, rest);
      columns = blend(columns, ops::mean(squares, {.axis = -2}), beta, rest);
      const Tensor shares = rows / ops::mean(rows, {.axis = -1, .keepdims = true});
      velocity = ops::expand_dims(shares, -1) * ops::expand_dims(columns, -2);
    } else {
      velocity = blend(step.slots[2], squares, beta, rest);
    }
    // Where a row and a column without gradients cross, their product underflows, and 0 / 0 would follow.
    const Tensor descent = step.gradient / ops::sqrt(ops::maximum(velocity, std::numeric_limits<float>::min()));
    // Keras caps the rate like this whatever `relative_step` says.
    const Tensor rate = ops::minimum(step.learning_rate, 1 / ops::sqrt(step.number));
    const Tensor size = ops::maximum(options.epsilon_2, root_mean_square(step.weight)) * rate;
    const Tensor excess = ops::maximum(1, root_mean_square(descent) / options.clip_threshold);
    return {step.weight - descent * (size / excess), rows, columns, velocity};
  };
  return {[rule](const Variable& weight) {
    // Keras's files have two unused integers for a weight that is not factored.
    Spec rows{{}, DType::int32}, columns = rows;
    if (weight.spec().rank() >= 2) {
      rows = columns = weight.spec();
      rows.shape.pop_back();
      columns.shape.erase(columns.shape.end() - 2);
    }
    return Method{{{.name = "rows", .spec = rows}, {.name = "columns", .spec = columns}, {"velocity"}}, rule};
  }};
}

Algorithm algorithm_of(const AdagradOptions& options) {
  const auto rule = [epsilon = options.epsilon](const Step& step) -> Tensors {
    const Tensor squares = step.slots[0] + ops::square(step.gradient);
    return {step.weight - step.learning_rate * step.gradient / ops::sqrt(squares + epsilon), squares};
  };
  return for_all_weights(
      {{{.name = "accumulator", .first_value = options.initial_accumulator_value}}, rule, Reach::own_row_if_touched});
}

Algorithm algorithm_of(const AdamaxOptions& options) {
  const auto rule = [options](const Step& step) -> Tensors {
    const Tensor momentum = approach(step.slots[0], step.gradient, options.beta_1);
    const Tensor peak = ops::maximum(options.beta_2 * step.slots[1], ops::abs(step.gradient));
    const Tensor step_size = step.learning_rate / filled(options.beta_1, step);
    return {step.weight - momentum * step_size / (peak + options.epsilon), momentum, peak};
  };
  return for_all_weights({{{"momentum"}, {"norm"}}, rule, Reach::own_row});
}

Algorithm algorithm_of(const FtrlOptions& options) {
  require(options.learning_rate_power <= 0, "Ftrl's 'learning_rate_power' must be at most 0, got {}.",
          options.learning_rate_power);
  const auto rule = [options](const Step& step) -> Tensors {
    const auto root = [power = -options.learning_rate_power](const Tensor& x) {
      return power == 0.5 ? ops::sqrt(x) : ops::power(x, power);
    };
    const Tensor& rate = step.learning_rate;
    const Tensor squares = step.slots[0] + ops::square(step.gradient), new_root = root(squares);
    const Tensor shrunk = step.gradient + 2 * options.l2_shrinkage_regularization_strength * step.weight;
    const Tensor linear = step.slots[1] + (shrunk - (new_root - root(step.slots[0])) / rate * step.weight);
    const Tensor quadratic = new_root / rate + (2 * options.l2_regularization_strength + options.beta / rate);
    const double l1 = options.l1_regularization_strength;
    return {(ops::clip(linear, -l1, l1) - linear) / quadratic, squares, linear};
  };
  return for_all_weights(
      {{{.name = "accumulator", .first_value = options.initial_accumulator_value}, {"linear"}}, rule, Reach::own_row});
}

Algorithm algorithm_of(const LambOptions& options) {
  const auto rule = [options](const Step& step) -> Tensors {
    const Tensor momentum = approach(step.slots[0], step.gradient, options.beta_1);
    const Tensor velocity = approach(step.slots[1], ops::square(step.gradient), options.beta_2);
    const Tensor descent = momentum / filled(options.beta_1, step) /
                           (ops::sqrt(velocity / filled(options.beta_2, step)) + options.epsilon);
    const Tensor weight_norm = norm(step.weight), descent_norm = norm(descent);
    const Tensor trust = ops::where(ops::logical_and(weight_norm > 0, descent_norm > 0), weight_norm / descent_norm, 1);
    return {step.weight - trust * step.learning_rate * descent, momentum, velocity};
  };
  return for_all_weights({{{"momentum"}, {"velocity"}}, rule});
}

Algorithm algorithm_of(const LionOptions& options) {
  const auto rule = [beta_1 = options.beta_1, beta_2 = options.beta_2](const Step& step) -> Tensors {
    return {step.weight - step.learning_rate * ops::sign(blend(step.slots[0], step.gradient, beta_1)),
            blend(step.slots[0], step.gradient, beta_2)};
  };
  return for_all_weights({{{"momentum"}}, rule, Reach::own_row});
}

Algorithm algorithm_of(const MuonOptions& options) {
  const auto rule = [options](const Step& step) -> Tensors {
    const Tensor momentum = step.gradient + options.momentum * step.slots[0];
    const Tensor direction = options.nesterov ? step.gradient + options.momentum * momentum : momentum;
    const int64_t longer_side = std::max<int64_t>(step.weight.shape()[0], step.weight.shape()[1]);
    const double scale = options.rms_rate ? *options.rms_rate * std::sqrt(longer_side) : 1;
    return {step.weight - step.learning_rate * scale * orthogonalized(direction, options), momentum};
  };
  Method adam = adam_method(options.adam_beta_1, options.adam_beta_2, options.epsilon, false, options.adam_lr_ratio);
  adam.weight_decay = options.adam_weight_decay.value_or(0);
  std::vector<std::string> patterns = options.exclude_layers;
  if (options.exclude_embeddings) patterns.emplace_back("[Ee][Mm][Bb][Ee][Dd][Dd][Ii][Nn][Gg]");
  return {[rule, adam, is_excluded = name_filter(patterns, "exclude_layers")](const Variable& weight) {
    return weight.spec().rank() != 2 || is_excluded(weight_path(weight)) ? adam : Method{{{"momentum"}}, rule};
  }};
}

Algorithm algorithm_of(const NadamOptions& options) {
  const auto beta_at = [beta_1 = options.beta_1](const Tensor& number) {
    return beta_1 * (1 - 0.5 * ops::power(0.96, number));
  };
  const Variable beta_product = state_variable(tensor(1), "u_product");
  const auto rule = [=](const Step& step) -> Tensors {
    const Tensor beta = beta_at(step.number), next_beta = beta_at(step.number + 1);
    const Tensor product = ops::cast(beta_product, step.weight.dtype());
    const Tensor momentum = approach(step.slots[0], step.gradient, options.beta_1);
    const Tensor velocity = approach(step.slots[1], ops::square(step.gradient), options.beta_2);
    const Tensor ahead =
        blend(momentum, step.gradient, next_beta / (1 - product * next_beta), (1 - beta) / (1 - product));
    const Tensor spread = ops::sqrt(velocity / filled(options.beta_2, step)) + options.epsilon;
    return {step.weight - ahead * step.learning_rate / spread, momentum, velocity};
  };
  Algorithm algorithm = for_all_weights({{{"momentum"}, {"velocity"}}, rule, Reach::own_row});
  algorithm.shared = {beta_product};
  algorithm.begin_update = [=](const Tensor& number) {
    beta_product.assign(beta_product * beta_at(ops::cast(number, DType::float32)));
  };
  return algorithm;
}

Algorithm algorithm_of(const RMSpropOptions& options) {
  const auto rule = [options](const Step& step) {
    Tensors updated(1 + step.slots.size());
    Tensor spread = updated[1] = blend(step.slots[0], ops::square(step.gradient), options.rho);
    if (options.centered) {
      updated.back() = blend(step.slots.back(), step.gradient, options.rho);
      spread = spread - ops::square(updated.back());
    }
    Tensor descent = step.learning_rate * step.gradient / ops::sqrt(spread + options.epsilon);
    if (options.momentum > 0) descent = updated[2] = options.momentum * step.slots[1] + descent;
    updated[0] = step.weight - descent;
    return updated;
  };
  Method method{{{"velocity"}}, rule, Reach::own_row};
  if (options.momentum > 0) method.slots.push_back({"momentum", 1});
  if (options.centered) method.slots.push_back({"average_gradient", 2});
  return for_all_weights(std::move(method));
}

}  // namespace lamina::detail
