#pragma once

#include <lamina/graph/shape.h>

#include <memory>

namespace lamina::detail {

class Accelerator;
class BackendMemory;

/// What a rank gives to a transfer: arrays that follow each other in it.
struct Terms {
  const Specs& specs;
  void* const* values;
  /// For each array, whether it is multiplied by `share`. Such an array is float32, and in the host's memory.
  const std::vector<bool>& is_weighted;
  float share = 1;
};

/// Sums one array over all ranks, again and again. All ranks start their transfers in the same order.
class Transfer {
 public:
  virtual ~Transfer() = default;

  /// Where the caller puts its values before `start`, in the backend's memory.
  virtual std::byte* outbox() = 0;
  /// Starts the sum, and returns at once.
  virtual void start() = 0;
  /// Gives the sums, for all work that comes after it.
  virtual const std::byte* finish() = 0;

  /// Fills the outbox, and starts.
  virtual void start_with(const Terms& terms, const BackendMemory& memory);
  /// Finishes, and deals the sums out to an output for each term. Of the terms' values it reads only weighted ones,
  /// and an output may be its own term.
  virtual void finish_into(void* const* outputs, const Terms& terms, const BackendMemory& memory);
};

/// `array` has one axis, and is not boolean. `accelerator` is null for the host.
std::unique_ptr<Transfer> make_transfer(const Spec& array, Accelerator* accelerator);
/// A transfer through the host's memory, for a device that has no link of its own to the others.
std::unique_ptr<Transfer> make_transfer_through_host(const Spec& array, Accelerator& device);

}  // namespace lamina::detail
