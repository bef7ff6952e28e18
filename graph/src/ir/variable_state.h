#pragma once

#include <lamina/graph/variable.h>

#include "ir/device_memory.h"
#include "ir/resource.h"
#include "ir/storage.h"
#include "ir/trace.h"

namespace lamina::detail {

/// The value moves to whichever device uses it, and can be on the host and an accelerator at once.
struct VariableState : Resource {
  Spec spec;
  VariableOptions options;
  /// The variable's `weight_path`; empty outside layers.
  std::string path;
  TracedFlag frozen{false};
  /// Its value may be held in bfloat16 (narrow_storage.h).
  bool may_be_narrow = false;
  /// While it is, `narrow` has the value, and this variable has none. `mutex` guards the handle.
  TracedFlag is_narrow{false};
  Variable narrow;
  /// How often a constructor has given it. Each time offers a shared one's first value to other ranks again.
  std::atomic<uint64_t> construction_count = 0;
  /// Grows with every write, so that what was computed from the value can tell that it is stale.
  std::atomic<uint64_t> write_count = 0;

  /// Guards the members below, and is taken after `writer`. A run that writes in place holds it throughout.
  std::recursive_mutex mutex;
  /// The value on the host. Snapshots share it, so it is written in place only while nothing else holds it. Null after
  /// a reset, and while only the accelerator has the value.
  Buffer buffer;
  /// The value's memory on the accelerator. No snapshot shares it, so its address lasts, as a captured step needs.
  Buffer device_buffer;
  /// The accelerator that has the value in `device_buffer`; null if none has.
  DeviceMemory* device = nullptr;

  bool has_value() const { return buffer != nullptr || device != nullptr; }
  void release() override;
  /// Gives the value on the host, and downloads it first if need be.
  Buffer load();
  void store(Buffer value);

  /// The present value as a tensor: on the accelerator, or on the host if that is null.
  Tensor snapshot(DeviceMemory* accelerator);
  void store(const Tensor& value);
  /// Brings the value, if there is one, to `device_buffer`. The caller holds `mutex`.
  const Buffer& device_buffer_on(DeviceMemory& accelerator);
  /// Marks the host's copy as stale. The caller holds `mutex`, and has queued a write to `device_buffer`.
  void note_write_on(DeviceMemory& accelerator);
};

}  // namespace lamina::detail
