#pragma once

#include <lamina/graph/kernel.h>

#include <span>

#include "compiler/editor.h"

namespace lamina::detail {

/// Grows with each change to the registry, which makes all plans stale.
uint64_t kernel_registry_version();

/// The backend's name in storage that lasts. Refuses an unknown one.
const std::string& known_backend(const std::string& name);
bool has_kernel(const std::string& backend, std::string_view op);
/// Whether a user has replaced or removed the kernel that came with the backend.
bool is_built_in_kernel_changed(const std::string& backend, std::string_view op);
std::span<const RewriteRule> rewrite_rules_of(const std::string& backend);

/// Nothing if the request's backend has no kernel for it.
std::optional<Kernel> plan_kernel(const KernelRequest& request);
/// A kernel of the host, for an op that has no decomposition either. Refuses if there is none.
Kernel plan_fallback_kernel(const KernelRequest& request);

/// Whether the op has no effect and nothing to compute.
bool does_nothing(const Op& op, const Specs& outputs);

}  // namespace lamina::detail
