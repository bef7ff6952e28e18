#pragma once

// The encoding that weights bring along, and how it meets new training data.

#include "core/base/advice.h"
#include "core/encoding/encoding.h"

namespace lamina::detail {

/// `fresh`, in which each target that had classes still has them, though this file may name them by numbers alone.
/// Labels and masks are read by the saved options, unless the source has its own.
Encoding with_saved_class_columns(Encoding fresh, const Encoding& saved);

/// The encoding to train on with. `learned` is what the new source gives by itself, if it can. The inputs stay as they
/// are saved, and so do the targets unless they have a new class. Refuses a source that asks for other inputs.
Encoding continuing(Encoding saved, const std::optional<Encoding>& learned, const Source& source, Advice& advice);

}  // namespace lamina::detail
