#include "federated/executors/reductions.h"

#include <lamina/graph/internal/ir.h>

#include <cmath>

#include "federated/executors/nodes.h"

namespace lamina::federated {
namespace {

template <class Float>
void add_floats(const Tensors& terms, const std::vector<double>& weights, double divisor, const Tensor& result) {
  std::vector<double> totals(result.values<Float>().size());
  for (size_t client = 0; client < terms.size(); ++client) {
    // A client without rows may well hold NaN.
    if (weights[client] == 0) continue;
    const Float* term = terms[client].values<Float>().data();
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += weights[client] * term[i];
  }
  std::transform(totals.begin(), totals.end(), detail::elements_of<Float>(result),
                 [&](double total) { return static_cast<Float>(total / divisor); });
}

template <class Integer>
void add_integers(const Tensors& terms, const Tensor& result) {
  const std::span totals(detail::elements_of<Integer>(result), result.values<Integer>().size());
  std::fill(totals.begin(), totals.end(), 0);
  for (const Tensor& each : terms) {
    const Integer* term = each.values<Integer>().data();
    for (size_t i = 0; i < totals.size(); ++i) {
      if (__builtin_add_overflow(totals[i], term[i], &totals[i]))
        refuse("federated_sum: the sum is too large for {}.", result.dtype());
    }
  }
}

Tensor added(const Tensors& terms, const std::vector<double>& weights, double divisor, const char* intrinsic) {
  for (size_t client = 1; client < terms.size(); ++client) {
    require(terms[client].shape() == terms[0].shape(),
            "{} needs equal shapes, but client 0 has {} and client {} has {}.", intrinsic, terms[0].shape(), client,
            terms[client].shape());
  }
  Tensor result = detail::allocate_tensor(terms[0].spec());
  switch (result.dtype()) {
    case DType::float32: add_floats<float>(terms, weights, divisor, result); break;
    case DType::float64: add_floats<double>(terms, weights, divisor, result); break;
    case DType::int32: add_integers<int32_t>(terms, result); break;
    default: add_integers<int64_t>(terms, result);
  }
  return result;
}

Value reduced(const std::vector<Value>& members, const std::vector<double>& weights, double divisor, const Type& type,
              const char* intrinsic) {
  const std::vector<Tensors> by_client = each_of(members, &Value::tensors);
  Tensors results(by_client[0].size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = added(each_of(by_client, [&](const Tensors& own) { return own[i]; }), weights, divisor, intrinsic);
  }
  return value_of_tensors(type, results);
}

}  // namespace

Value sum_of(const std::vector<Value>& members, const Type& type) {
  return reduced(members, std::vector<double>(members.size(), 1), 1, type, "federated_sum");
}

Value weighted_mean_of(const std::vector<Value>& members, const std::vector<double>& weights, const Type& type) {
  double total = 0;
  for (size_t client = 0; client < weights.size(); ++client) {
    require(std::isfinite(weights[client]) && weights[client] >= 0,
            "federated_weighted_mean needs finite weights of 0 or more, but client {} has {}.", client,
            weights[client]);
    total += weights[client];
  }
  require(total > 0 && std::isfinite(total), "federated_weighted_mean cannot divide by the weights' sum, which is {}.",
          total);
  return reduced(members, weights, total, type, "federated_weighted_mean");
}

}  // namespace lamina::federated
