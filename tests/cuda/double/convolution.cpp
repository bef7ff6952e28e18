#include "convolution.h"

#include <numeric>

namespace lamina::gpu_double {
namespace {

using Space = Convolution::Space;

int64_t positions_of(const Convolution::Operand& operand) {
  return operand.lengths[3] * operand.lengths[4] * operand.lengths[5];
}

Space point_of(const Convolution::Operand& operand, int64_t position) {
  const auto& lengths = operand.lengths;
  return {position / (lengths[4] * lengths[5]), position / lengths[5] % lengths[4], position % lengths[5]};
}

/// Where the elements lie, in the order of the first two axes, space and channel.
std::vector<int64_t> places_of(const Convolution::Operand& operand) {
  const auto &lengths = operand.lengths, &strides = operand.strides;
  std::vector<int64_t> places;
  for (int64_t outer = 0; outer < lengths[0] * lengths[1]; ++outer) {
    for (int64_t position = 0; position < positions_of(operand); ++position) {
      const Space point = point_of(operand, position);
      const int64_t first = std::inner_product(point.begin(), point.end(), strides.begin() + 3,
                                               outer / lengths[1] * strides[0] + outer % lengths[1] * strides[1]);
      for (int64_t channel = 0; channel < lengths[2]; ++channel) places.push_back(first + channel * strides[2]);
    }
  }
  return places;
}

/// Space, channel, group and filter, as in Keras.
Convolution::Operand with_filters_last(Convolution::Operand filter) {
  int64_t stride = 1;
  for (const int axis : {1, 0, 2, 5, 4, 3}) {
    filter.strides[axis] = stride;
    stride *= filter.lengths[axis];
  }
  return filter;
}

/// Adds to the result the terms of one position of y.
void add_terms(const Convolution& convolution, std::array<std::vector<double>, 3>& values, int64_t position) {
  const auto& [x, filter, y] = convolution.operands;
  const Space& pads = options().fault == Fault::swapped_pads ? convolution.pads_after : convolution.pads_before;
  const int64_t groups = x.lengths[1], channels = x.lengths[2], filters = y.lengths[2], taps = positions_of(filter);
  const Space target = point_of(y, position);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Space offset = point_of(filter, tap);
    int64_t source = 0;
    bool is_inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t place =
          target[axis] * convolution.strides[axis] + offset[axis] * convolution.dilations[axis] - pads[axis];
      is_inside &= place >= 0 && place < x.lengths[3 + axis];
      source = source * x.lengths[3 + axis] + place;
    }
    for (int64_t outer = 0; is_inside && outer < x.lengths[0] * groups; ++outer) {
      double* const inputs = &values[Convolution::x][(outer * positions_of(x) + source) * channels];
      for (int64_t k = 0; k < filters; ++k) {
        double* const weights = &values[Convolution::filter][((outer % groups * filters + k) * taps + tap) * channels];
        double& output = values[Convolution::y][(outer * positions_of(y) + position) * filters + k];
        if (convolution.result == Convolution::y) {
          output += std::transform_reduce(inputs, inputs + channels, weights, 0.0);
          continue;
        }
        const auto [sums, factors] =
            convolution.result == Convolution::x ? std::pair(inputs, weights) : std::pair(weights, inputs);
        for (int64_t channel = 0; channel < channels; ++channel) sums[channel] += output * factors[channel];
      }
    }
  }
}

}  // namespace

int64_t Convolution::Operand::extent() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < lengths.size(); ++axis) last += (lengths[axis] - 1) * strides[axis];
  return last + 1;
}

void Convolution::compute(const std::array<void*, 3>& addresses) const {
  const auto numbers_of = [&](Role role) {
    return Numbers(addresses[role], operands[role].format, operands[role].extent());
  };
  std::array<std::vector<int64_t>, 3> places;
  std::array<std::vector<double>, 3> values;
  for (const Role role : {x, filter, y}) {
    const bool is_misread = role == filter && options().fault == Fault::filter_layout;
    places[role] = places_of(is_misread ? with_filters_last(operands[role]) : operands[role]);
    values[role].resize(places[role].size());
    const Numbers numbers = numbers_of(role);
    for (size_t i = 0; role != result && i < places[role].size(); ++i) values[role][i] = numbers.get(places[role][i]);
  }
  for (int64_t position = 0; position < positions_of(operands[y]); ++position) add_terms(*this, values, position);
  const Numbers numbers = numbers_of(result);
  for (size_t i = 0; i < places[result].size(); ++i) numbers.set(places[result][i], values[result][i]);
}

}  // namespace lamina::gpu_double
