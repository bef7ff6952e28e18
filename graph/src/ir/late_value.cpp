#include "ir/late_value.h"

#include "ir/variable_state.h"

namespace lamina::detail {

struct LateValue::State {
  std::unique_ptr<DeviceMemory::Readback> readback;
  DType dtype = DType::float32;
  bool is_on_its_way = false;
  double value = 0;
};

LateValue::LateValue() : state_(std::make_unique<State>()) {}
LateValue::LateValue(LateValue&&) noexcept = default;
LateValue::~LateValue() = default;

void LateValue::request(const Variable& variable) {
  VariableState& source = *variable.identity();
  const std::lock_guard lock(source.mutex);
  state_->dtype = variable.dtype();
  state_->is_on_its_way = source.buffer == nullptr && source.device != nullptr;
  if (!state_->is_on_its_way)
    return convert_elements(source.load().get(), state_->dtype, &state_->value, DType::float64, 1);
  if (state_->readback == nullptr) state_->readback = source.device->readback();
  state_->readback->request(source.device_buffer.get(), size_of(state_->dtype));
}

bool LateValue::is_on_its_way() const { return state_->is_on_its_way; }

double LateValue::get() {
  if (std::exchange(state_->is_on_its_way, false))
    convert_elements(state_->readback->receive(), state_->dtype, &state_->value, DType::float64, 1);
  return state_->value;
}

}  // namespace lamina::detail
