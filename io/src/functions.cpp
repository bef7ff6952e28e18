#include <lamina/io/functions.h>

#include "configs/json.h"
#include "containers/files.h"
#include "containers/input.h"

namespace lamina {
namespace {

constexpr size_t most_file_bytes = size_t{2} << 30;

}  // namespace

void save_function(const std::string& path, const ConcreteFunction& function) {
  const std::string text = io::to_json(function.config());
  if (text.size() > most_file_bytes)
    refuse_at({path}, "the function would take {} MiB, and at most {} can be read back.", text.size() >> 20,
              most_file_bytes >> 20);
  io::write_file(path, text);
}

ConcreteFunction load_function(const std::string& path) {
  return located({path}, [&] {
    return ConcreteFunction::from_config(io::parse_json(io::read_text(path, most_file_bytes), path));
  });
}

}  // namespace lamina
