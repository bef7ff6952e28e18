#pragma once

#include <lamina/io/internal/hub.h>

#include "pretrained/assembly.h"

namespace lamina::detail {

/// Reads from the hub or a folder. Offline, it refuses a file of which the cache knows nothing, unless the model is the
/// same with that file and without it.
CheckpointReader checkpoint_reader(const io::PublishedFiles& files);

}  // namespace lamina::detail
