#include "functions/control/loop.h"

#include "functions/bodies/checks.h"
#include "functions/control/round.h"

namespace lamina::detail {
namespace {

class LoopKernel {
 public:
  LoopKernel(const Loop& loop, const KernelRequest& request)
      : settings_(loop.options),
        round_(loop.bodies[0]->graph(), loop.round_inputs(request.inputs), settings_.carries, request.backend),
        input_bytes_(bytes_of_each(loop.round_inputs(request.inputs))),
        length_(settings_.sequences > 0 ? int64_t{request.inputs[settings_.carries].shape[0]} : 0) {
    for (const Spec& stacked : part(request.outputs, settings_.carries))
      result_bytes_.push_back(length_ > 0 ? stacked.bytes() / length_ : 0);
  }

  size_t scratch_bytes() const { return round_.scratch_bytes(); }

  void run(const KernelArgs& args) const {
    const Round::Frame values(round_, args.scratch);
    const BackendMemory memory = round_.memory();
    std::copy_n(args.inputs, values.inputs.size(), values.inputs.begin());
    for (int i = 0; i < settings_.carries; ++i) {
      memory.copy(args.outputs[i], args.inputs[i], input_bytes_[i]);
      values.inputs[i] = args.outputs[i];
    }
    while (settings_.sequences == 0 && memory.is_true(args.outputs[0])) values.run();

    for (size_t count = 0; count < length_; ++count) {
      const size_t slice = settings_.reverse ? length_ - 1 - count : count;
      for (int i = settings_.carries; i < settings_.carries + settings_.sequences; ++i)
        values.inputs[i] = offset_by(args.inputs[i], slice * input_bytes_[i]);
      for (size_t i = 0; i < result_bytes_.size(); ++i)
        values.results[i] = offset_by(args.outputs[settings_.carries + i], slice * result_bytes_[i]);
      values.run();
    }
  }

 private:
  LoopSettings settings_;
  Round round_;
  /// The size of each input and result of one round.
  std::vector<size_t> input_bytes_, result_bytes_;
  size_t length_;
};

}  // namespace

Specs Loop::round_inputs(Specs inputs) const {
  for (int i = options.carries; i < options.carries + options.sequences; ++i)
    inputs.at(i).shape.erase(inputs[i].shape.begin());
  return inputs;
}

Specs Loop::infer(const Specs& inputs) const {
  const size_t carry_count = options.carries, output_count = bodies.at(0)->graph().outputs.size();
  require(carry_count + options.sequences <= inputs.size() &&
              (options.sequences > 0 ? carry_count <= output_count : carry_count == output_count && carry_count > 0),
          "{} does not fit its body.", name());
  if (options.sequences == 0) check_predicate(inputs[0], "while_loop");
  const Dim length = common_length(part(inputs, carry_count, options.sequences));

  Specs outputs = bodies[0]->infer(round_inputs(inputs));
  check_carries(part(inputs, 0, carry_count), outputs, options.sequences > 0);
  std::copy_n(inputs.begin(), carry_count, outputs.begin());
  for (size_t i = carry_count; i < outputs.size(); ++i) outputs[i].shape.insert(outputs[i].shape.begin(), length);
  return outputs;
}

Kernel Loop::plan(const KernelRequest& request) const {
  const auto loop = std::make_shared<const LoopKernel>(*this, request);
  Kernel kernel{[loop](const KernelArgs& args) { loop->run(args); }, loop->scratch_bytes()};
  for (size_t i = 0; i < static_cast<size_t>(options.carries); ++i) kernel.in_place.push_back({i, i});
  return kernel;
}

}  // namespace lamina::detail
