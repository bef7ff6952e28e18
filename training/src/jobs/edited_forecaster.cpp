#include "jobs/edited_forecaster.h"

#include <lamina/io/internal/text.h>

#include "jobs/job_config.h"

namespace lamina::detail {
namespace {

/// The slot that a layer picks, if it is the default forecaster's `last_value` of a target. Else null.
const Config* slot_of_last_value(const Config& layer) {
  const Config &arguments = part_of(layer, "ops.GetItem"), &name = part_of(arguments, "name"),
               &key = part_of(arguments, "key");
  const bool is_last_value = name.is_text() && name.as_text().ends_with("last_value") &&
                             part_of(arguments, "inputs") == Config("last_row") && key.is_list() &&
                             key.items().size() == 2 && key.items()[1].is_number();
  return is_last_value ? &key.items()[1] : nullptr;
}

bool has_plain_past_at(const Config& slot, const std::string& target, const Encoding& encoding) {
  int64_t first = 0;
  for (const ColumnEncoding& column : encoding.features) {
    if (column.name == target)
      return slot == Config(first) && column.center == 0 && column.scale == 1 && !column.is_clipped;
    first += column.width();
  }
  return false;
}

}  // namespace

void check_forecaster_slots(const std::vector<Config>& layers, const Encoding& encoding) {
  if (!encoding.source.window) return;
  Names targets;
  for (const ColumnEncoding& target : encoding.targets) {
    if (!target.is_category()) targets.push_back(target.name);
  }
  size_t next = 0;
  for (const Config& layer : layers) {
    const Config* slot = slot_of_last_value(layer);
    if (slot == nullptr || next == targets.size()) continue;
    const std::string& target = targets[next++];
    if (has_plain_past_at(*slot, target, encoding)) continue;
    refuse_at(layer.where(),
              "this forecaster goes on from slot {} of its input, which does not hold the plain past of the target {}. "
              "To change the columns or their scaling, change the config that has no model.",
              slot->as_real(), io::excerpt(target));
  }
}

}  // namespace lamina::detail
