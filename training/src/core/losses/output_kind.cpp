#include "core/losses/output_kind.h"

#include "core/losses/loss_facts.h"

namespace lamina::detail {

bool gives_logits(const OutputKind& kind, const std::optional<Loss>& loss) {
  if (kind.is_probability() || kind.form == OutputKind::Form::positive) return false;
  return loss ? takes_logits(*loss) || is_hinge(*loss) : kind.form == OutputKind::Form::scores;
}

}  // namespace lamina::detail
