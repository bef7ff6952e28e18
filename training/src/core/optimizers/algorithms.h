#pragma once

// The built-in optimizers' arithmetic. Slots have Keras's names and order.

#include "core/optimizers/state.h"

namespace lamina::detail {

Algorithm algorithm_of(const SGDOptions& options);
Algorithm algorithm_of(const AdamOptions& options);
Algorithm algorithm_of(const AdamWOptions& options);
Algorithm algorithm_of(const AdadeltaOptions& options);
Algorithm algorithm_of(const AdafactorOptions& options);
Algorithm algorithm_of(const AdagradOptions& options);
Algorithm algorithm_of(const AdamaxOptions& options);
Algorithm algorithm_of(const FtrlOptions& options);
Algorithm algorithm_of(const LambOptions& options);
Algorithm algorithm_of(const LionOptions& options);
Algorithm algorithm_of(const MuonOptions& options);
Algorithm algorithm_of(const NadamOptions& options);
Algorithm algorithm_of(const RMSpropOptions& options);

}  // namespace lamina::detail
