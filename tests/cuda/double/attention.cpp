#include "attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace lamina::gpu_double {
namespace {

using GraphTensor = AttentionGraph::Tensor;
using Operation = AttentionGraph::Operation;
using Point = std::array<int64_t, 4>;
/// A tensor's elements, in the order of its listed axes.
using Values = std::vector<double>;

const Attributes& part_of(const Attributes& whole, cudnnBackendAttributeName_t name) {
  expect(whole.parts.contains(name), "an operation of cuDNN lacks a part");
  return whole.parts.find(name)->second;
}

int64_t number_of(const Attributes& attributes, cudnnBackendAttributeName_t name) {
  return attributes.numbers.contains(name) ? attributes.numbers.at(name).at(0) : 0;
}

GraphTensor tensor_in(const Attributes& operation, cudnnBackendAttributeName_t name) {
  const Attributes& set = part_of(operation, name);
  GraphTensor tensor = {number_of(set, CUDNN_ATTR_TENSOR_UNIQUE_ID),
                        number_of(set, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                        static_cast<cudnnDataType_t>(number_of(set, CUDNN_ATTR_TENSOR_DATA_TYPE)),
                        set.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS),
                        set.numbers.at(CUDNN_ATTR_TENSOR_STRIDES),
                        number_of(set, CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
                        number_of(set, CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0};
  expect(tensor.lengths.size() == 4, "a tensor of attention has four axes");
  return tensor;
}

Operation operation_of(const Attributes& set) {
  switch (set.type) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return {set.type,
              {tensor_in(set, CUDNN_ATTR_OPERATION_MATMUL_ADESC), tensor_in(set, CUDNN_ATTR_OPERATION_MATMUL_BDESC)},
              tensor_in(set, CUDNN_ATTR_OPERATION_MATMUL_CDESC)};
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return {set.type,
              {tensor_in(set, CUDNN_ATTR_OPERATION_RESHAPE_XDESC)},
              tensor_in(set, CUDNN_ATTR_OPERATION_RESHAPE_YDESC)};
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return {set.type,
              {tensor_in(set, CUDNN_ATTR_OPERATION_REDUCTION_XDESC)},
              tensor_in(set, CUDNN_ATTR_OPERATION_REDUCTION_YDESC),
              number_of(part_of(set, CUDNN_ATTR_OPERATION_REDUCTION_DESC), CUDNN_ATTR_REDUCTION_OPERATOR)};
    default: break;
  }
  const Attributes& kind = part_of(set, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  Operation pointwise = {set.type,
                         {},
                         tensor_in(set, CUDNN_ATTR_OPERATION_POINTWISE_YDESC),
                         number_of(kind, CUDNN_ATTR_POINTWISE_MODE),
                         number_of(kind, CUDNN_ATTR_POINTWISE_AXIS)};
  for (const auto name : {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                          CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    if (set.parts.contains(name)) pointwise.inputs.push_back(tensor_in(set, name));
  }
  return pointwise;
}

bool is_product(const Operation& operation) { return operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR; }
bool is_16_bits(const GraphTensor& x) { return x.type == CUDNN_DATA_HALF || x.type == CUDNN_DATA_BFLOAT16; }

Format format_of(const GraphTensor& x) {
  expect(is_16_bits(x) || x.type == CUDNN_DATA_FLOAT, "attention keeps only floats in memory");
  if (x.type == CUDNN_DATA_FLOAT) return Format::float32;
  return x.type == CUDNN_DATA_HALF ? Format::float16 : Format::bfloat16;
}

double rounded_for(const GraphTensor& x, double value) {
  const auto single = static_cast<float>(value);
  if (x.type == CUDNN_DATA_HALF) return half::from_float16(half::to_float16(single));
  return x.type == CUDNN_DATA_BFLOAT16 ? half::from_bfloat16(half::to_bfloat16(single)) : single;
}

template <class Action>
void for_each_point(const GraphTensor& x, const Action& action) {
  for (int64_t a = 0; a < x.lengths[0]; ++a) {
    for (int64_t b = 0; b < x.lengths[1]; ++b) {
      for (int64_t c = 0; c < x.lengths[2]; ++c) {
        for (int64_t d = 0; d < x.lengths[3]; ++d) action(Point{a, b, c, d});
      }
    }
  }
}

int64_t offset_in(const GraphTensor& x, const Point& point) {
  return std::inner_product(point.begin(), point.end(), x.strides.begin(), int64_t{0});
}
int64_t extent_in(const GraphTensor& x) {
  return 1 + offset_in(x, {x.lengths[0] - 1, x.lengths[1] - 1, x.lengths[2] - 1, x.lengths[3] - 1});
}
size_t bytes_in(const GraphTensor& x) { return extent_in(x) * size_of(format_of(x)); }

/// The place among `x`'s values for a point of `whole`. An axis of length 1 broadcasts, and neighbouring heads share
/// one.
int64_t place_in(const GraphTensor& x, const GraphTensor& whole, Point point) {
  point[1] /= whole.lengths[1] / x.lengths[1];
  int64_t place = 0;
  for (size_t axis = 0; axis < 4; ++axis) place = place * x.lengths[axis] + (x.lengths[axis] == 1 ? 0 : point[axis]);
  return place;
}

double pointwise_value(int64_t mode, const std::array<double, 3>& in) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return in[0] + in[1];
    case CUDNN_POINTWISE_SUB: return in[0] - in[1];
    case CUDNN_POINTWISE_MUL: return in[0] * in[1];
    case CUDNN_POINTWISE_DIV: return in[0] / in[1];
    case CUDNN_POINTWISE_EXP: return std::exp(in[0]);
    case CUDNN_POINTWISE_LOG: return std::log(in[0]);
    case CUDNN_POINTWISE_CMP_GE: return in[0] >= in[1] ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT: return in[0] > in[1] ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return in[2] != 0 ? in[0] : in[1];
    default: throw Misuse("it does not know this pointwise operation");
  }
}

Values computed(const Operation& operation, const std::vector<Values>& in) {
  const GraphTensor &x = operation.inputs.at(0), &y = operation.output;
  Values out;
  if (operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    Values memory(extent_in(x), NAN);
    for_each_point(x, [&](const Point& at) { memory[offset_in(x, at)] = in[0][place_in(x, x, at)]; });
    for_each_point(y, [&](const Point& at) { out.push_back(memory.at(offset_in(y, at))); });
  } else if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    const bool sums = operation.mode == CUDNN_REDUCE_TENSOR_ADD;
    expect(sums || operation.mode == CUDNN_REDUCE_TENSOR_MAX, "it does not know this reduction");
    for_each_point(y, [&](const Point& /*at*/) { out.push_back(sums ? 0 : -INFINITY); });
    for_each_point(x, [&](const Point& at) {
      const double term = in[0][place_in(x, x, at)];
      double& total = out.at(place_in(y, x, at));
      total = sums ? total + term : std::max(total, term);
    });
  } else if (is_product(operation)) {
    for_each_point(y, [&](const Point& at) {
      const int64_t row = place_in(x, y, {at[0], at[1], at[2], 0});
      const int64_t column = place_in(operation.inputs[1], y, {at[0], at[1], 0, at[3]});
      double total = 0;
      for (int64_t i = 0; i < x.lengths[3]; ++i) total += in[0].at(row + i) * in[1].at(column + i * y.lengths[3]);
      out.push_back(total);
    });
  } else {
    for_each_point(y, [&](const Point& at) {
      std::array<double, 3> operands{};
      for (size_t i = 0; i < in.size(); ++i) operands.at(i) = in[i].at(place_in(operation.inputs[i], y, at));
      out.push_back(operation.mode == CUDNN_POINTWISE_GEN_INDEX ? static_cast<double>(at.at(operation.axis))
                                                                : pointwise_value(operation.mode, operands));
    });
  }
  for (double& value : out) value = rounded_for(y, value);
  return out;
}

/// `known` has the numbers that were passed by value.
void run_operations(const std::vector<Operation>& operations, const std::map<int64_t, void*>& addresses,
                    std::map<int64_t, Values> known) {
  for (const Operation& operation : operations) {
    std::vector<Values> inputs;
    for (const GraphTensor& x : operation.inputs) {
      if (x.is_virtual || x.is_by_value) {
        expect(known.contains(x.uid), "an operation of attention comes before one that it reads");
        inputs.push_back(known.at(x.uid));
        continue;
      }
      const Numbers memory(addresses.at(x.uid), format_of(x), extent_in(x));
      Values& values = inputs.emplace_back();
      for_each_point(x, [&](const Point& at) { values.push_back(memory.get(offset_in(x, at))); });
    }
    const GraphTensor& y = operation.output;
    const Values& values = known[y.uid] = computed(operation, inputs);
    if (y.is_virtual) continue;
    const Numbers memory(addresses.at(y.uid), format_of(y), extent_in(y));
    for_each_point(y, [&](const Point& at) { memory.set(offset_in(y, at), values[place_in(y, y, at)]); });
  }
}

}  // namespace

AttentionGraph::AttentionGraph(const Attributes& graph) {
  for (const auto& [name, operation] : graph.parts) operations_.push_back(operation_of(operation));
  for (const Operation& operation : operations_) {
    if (!is_product(operation)) continue;
    expect(operation.output.is_virtual || is_16_bits(operation.output),
           "attention would add up a gradient in float32 memory, in no fixed order");
    for (const GraphTensor& x : operation.inputs) {
      if (x.is_virtual) continue;
      const int64_t depth = x.strides[3] == 1 ? x.lengths[3] : x.lengths[2];
      expect(is_16_bits(x) && depth % 8 == 0 && x.alignment >= 16, "attention loads 16 bytes of 16-bit floats at once");
    }
  }
}

// The real backward pass keeps the gradient of all scores, and has five products where the forward pass has two.
int64_t AttentionGraph::workspace_bytes() const {
  constexpr int64_t own_bytes = 256, block = 128;
  if (std::ranges::count_if(operations_, is_product) == 2) return own_bytes;
  const std::vector<int64_t>& scores = std::ranges::find_if(operations_, is_product)->output.lengths;
  const auto padded = [](int64_t length) { return (length + block - 1) / block * block; };
  return own_bytes + 2 * scores[0] * scores[1] * padded(scores[2]) * padded(scores[3]);
}

std::function<void()> AttentionGraph::bind(const std::map<int64_t, void*>& addresses, const void* workspace) const {
  std::map<int64_t, Values> scalars;
  std::map<int64_t, GraphTensor> in_memory;
  for (const Operation& operation : operations_) {
    std::vector<GraphTensor> tensors = operation.inputs;
    tensors.push_back(operation.output);
    for (const GraphTensor& x : tensors) {
      if (x.is_virtual) continue;
      expect(addresses.contains(x.uid), "a tensor of attention has no address");
      const void* address = addresses.at(x.uid);
      if (x.is_by_value) {
        scalars[x.uid] = {x.type == CUDNN_DATA_INT32 ? static_cast<double>(*static_cast<const int32_t*>(address))
                                                     : *static_cast<const float*>(address)};
        continue;
      }
      expect(is_aligned(address, x.alignment), "a tensor is less aligned than its descriptor promised");
      expect(!overlap(address, bytes_in(x), workspace, workspace_bytes()), "a tensor lies in the workspace");
      in_memory.emplace(x.uid, x);
    }
  }
  for (const Operation& operation : operations_) {
    const GraphTensor& y = operation.output;
    for (const auto& [uid, x] : in_memory) {
      expect(y.is_virtual || uid == y.uid || !overlap(addresses.at(uid), bytes_in(x), addresses.at(y.uid), bytes_in(y)),
             "attention overwrites an operand");
    }
  }
  return [operations = operations_, addresses, scalars] { run_operations(operations, addresses, scalars); };
}

}  // namespace lamina::gpu_double
