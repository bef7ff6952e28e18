#pragma once

#include <lamina/graph/kernel.h>

#include "compiler/backend.h"

namespace lamina::detail {

/// Grows with each change to the registry, which makes all plans stale.
uint64_t kernel_registry_version();

/// The backend's name in storage that lasts. Refuses an unknown one.
const std::string& known_backend(const std::string& name);
bool has_kernel(const std::string& backend, std::string_view op);
/// Whether a user's kernel, or a removal, has taken this node from the kernel that came with the backend.
bool overrides_built_in(const std::string& backend, const Node& node);
/// A backend that a user has made has the traits of the one that it was copied from, if any.
Backend backend_named(const std::string& name);

/// Asks the op's planners in turn. Gives nothing if all decline, or the request's backend has none.
std::optional<Kernel> plan_kernel(const KernelRequest& request);
/// Another backend's kernel, on the host.
struct FallbackKernel {
  Kernel kernel;
  const char* backend;
};
/// Plans another backend's kernel for an op that has neither a kernel nor a decomposition. Refuses if none has one.
FallbackKernel plan_fallback_kernel(const KernelRequest& request);

/// Whether the op has no effect and nothing to compute.
bool does_nothing(const Op& op, const Specs& outputs);

}  // namespace lamina::detail
