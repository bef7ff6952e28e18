#pragma once

// Where the ranks run. The first `together` finds that out, and until then this process counts as alone.

#include <string>
#include <vector>

namespace lamina::detail {

/// All ranks call it once.
void find_machines();

/// " on 'HOST'" for a message, or nothing where all ranks have one host.
std::string on_machine_of(int rank);

/// The ranks that can open each other's files, in order. This one is among them.
const std::vector<int>& ranks_sharing_files();
/// A path to the file that one of those has open, also if the file has no name.
std::string path_of_descriptor(int rank, int descriptor);

}  // namespace lamina::detail
