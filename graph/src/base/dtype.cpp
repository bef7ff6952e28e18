#include <lamina/graph/error.h>

#include <array>

#include "base/storage_types.h"

namespace lamina {
namespace {

struct DTypeFacts {
  const char* name;
  size_t bytes;
  bool is_floating;
  DType arithmetic;
};
// In the order of DType.
constexpr std::array<DTypeFacts, detail::dtype_count> dtypes = {{
    {"float32", 4, true, DType::float32},
    {"float64", 8, true, DType::float64},
    {"int32", 4, false, DType::int32},
    {"int64", 8, false, DType::int64},
    {"bool", 1, false, DType::boolean},
    {"uint8", 1, false, DType::int32},
    {"int8", 1, false, DType::int32},
    {"float16", 2, true, DType::float32},
    {"bfloat16", 2, true, DType::float32},
}};

const DTypeFacts& facts_of(DType dtype) { return dtypes.at(static_cast<size_t>(dtype)); }

DType find_dtype(std::string_view name, bool takes_storage_types) {
  std::vector<std::string> names;
  for (size_t index = 0; index < dtypes.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (!takes_storage_types && detail::is_storage_type(dtype)) continue;
    if (name == dtypes[index].name) return dtype;
    names.emplace_back(dtypes[index].name);
  }
  refuse("the dtype '{}' is not supported. There are: {}.", name, names);
}

}  // namespace

std::string to_text(DType dtype) { return facts_of(dtype).name; }
size_t size_of(DType dtype) { return facts_of(dtype).bytes; }
bool is_floating(DType dtype) { return facts_of(dtype).is_floating; }
DType arithmetic_type(DType dtype) { return facts_of(dtype).arithmetic; }

DType dtype_named(std::string_view name) { return find_dtype(name, true); }
DType detail::arithmetic_type_named(std::string_view name) { return find_dtype(name, false); }

}  // namespace lamina
