#include "jobs/defaults/choice.h"

namespace lamina::detail {

Choice segmenter(const Task& /*task*/) { refuse("with 'masks', a config needs 'model'."); }

}  // namespace lamina::detail
