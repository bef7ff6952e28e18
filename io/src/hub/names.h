#pragma once

// Names that become parts of paths and URLs. Users, servers and a model's own files all supply some.

#include <string>
#include <string_view>

namespace lamina::io {

inline constexpr std::string_view hub_scheme = "hf://";

struct HubName {
  /// OWNER/NAME, or NAME alone for the hub's oldest models.
  std::string repository;
  /// A branch, a tag or a commit.
  std::string revision;
};
/// Reads `hf://OWNER/NAME[@REVISION]`.
HubName parse_hub_name(std::string_view text);

/// Whether a relative name with `/` between its parts stays below the folder that it is joined to.
bool stays_inside(std::string_view name);
void require_inside(std::string_view name);

/// Lower-case hexadecimal of SHA-1's or SHA-256's length.
bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

}  // namespace lamina::io
