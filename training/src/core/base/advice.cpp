#include "core/base/advice.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/options.h>
#include <lamina/io/internal/configs.h>

namespace lamina::detail {

Advice advice_of_all_ranks(const Advice& own) {
  Advice all;
  together([&] {
    for (const std::string& list : from_all_ranks(io::to_json(write_value(own)))) {
      const Config messages = io::parse_json(list, "");
      for (const Config& message : messages.items()) all.push_back(message.as_text());
    }
  });
  return all;
}

}  // namespace lamina::detail
