#include "keras/long_lists.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>

#include "containers/checksum.h"
#include "keras/config/config.h"

namespace lamina::io {
namespace {

constexpr auto list_mark = "lamina_list";
/// An array costs about 1 KiB in HDF5. Shorter lists stay where people can read them.
constexpr size_t long_list_bytes = 16 << 10;

std::string list_path(size_t number, const char* part) { return format_text("lamina/lists/{}/{}", number, part); }

bool is_long_list(const Config& config) {
  if (!config.is_list()) return false;
  size_t bytes = 0;
  for (const Config& item : config.items()) {
    if (item.kind() != config.items()[0].kind() || (!item.is_number() && !item.is_text())) return false;
    bytes += sizeof(int64_t) + (item.is_text() ? item.as_text().size() : 0);
  }
  return bytes >= long_list_bytes;
}

class LongListReader {
 public:
  LongListReader(const VariableReader& file, size_t most_items) : file_(file), items_left_(most_items) {}

  void restore(Config& config) {
    const Location where = config.where();
    if (config.is_map() && config.find(list_mark) != nullptr) {
      config = Config::list(items_of(config));
    } else if (config.is_map()) {
      for (const std::string& key : config.keys()) restore(*config.find(key));
    } else if (config.is_list()) {
      std::vector<Config> items = config.items();
      for (Config& item : items) restore(item);
      config = Config::list(std::move(items));
    }
    config.set_where(where);
  }

 private:
  std::vector<Config> items_of(const Config& mark) {
    const auto number = static_cast<size_t>(mark.at(list_mark).as_integer());
    const bool has_texts = mark.at("kind") == "text";
    const std::string dataset = list_path(number, has_texts ? "lengths" : "values");
    const Tensor numbers = file_.read_variable(dataset);
    const std::string characters = has_texts ? file_.read_bytes(list_path(number, "values")) : "";
    require(checksum(characters, checksum(numbers)) == mark.at("crc32").as_integer(),
            "/lamina/lists/{} is damaged: its values do not match their checksum.", number);
    const auto count = static_cast<size_t>(numbers.shape().elements());
    require(count <= items_left_, "/{} has more items than a file of this size can hold.", dataset);
    items_left_ -= count;

    std::vector<Config> items;
    items.reserve(count);
    if (is_floating(numbers.dtype())) {
      for (const double value : numbers.to_vector<double>()) items.emplace_back(value);
    } else if (!has_texts) {
      for (const int64_t value : numbers.to_vector<int64_t>()) items.emplace_back(value);
    } else {
      size_t start = 0;
      for (const int64_t length : numbers.to_vector<int64_t>()) {
        require(static_cast<size_t>(length) <= characters.size() - start, "/{} is damaged: it exceeds its text.",
                dataset);
        start += items.emplace_back(characters.substr(start, length)).as_text().size();
      }
    }
    return items;
  }

  const VariableReader& file_;
  size_t items_left_;
};

}  // namespace

Config LongListWriter::shortened(const Config& config) {
  if (is_long_list(config)) return add(config.items());
  return with_each(config, [&](const Config& part) { return shortened(part); });
}

Config LongListWriter::add(const std::vector<Config>& items) {
  const bool has_texts = items[0].is_text(), has_reals = items[0].kind() == Config::Kind::real;
  List list = {detail::allocate_tensor({{items.size()}, has_reals ? DType::float64 : DType::int64})};
  std::string characters;
  if (has_reals) {
    std::ranges::transform(items, detail::elements_of<double>(list.numbers), &Config::as_real);
  } else if (!has_texts) {
    std::ranges::transform(items, detail::elements_of<int64_t>(list.numbers), &Config::as_integer);
  } else {
    std::ranges::transform(items, detail::elements_of<int64_t>(list.numbers),
                           [](const Config& item) { return std::ssize(item.as_text()); });
    for (const Config& item : items) characters += item.as_text();
  }
  const uint32_t sum = checksum(characters, checksum(list.numbers));
  if (has_texts) list.characters = std::move(characters);
  lists_.push_back(std::move(list));
  return Config::map({{list_mark, lists_.size() - 1}, {"kind", has_texts ? "text" : "number"}, {"crc32", sum}});
}

void LongListWriter::add_to(Hdf5Writer& file) const {
  for (size_t number = 0; number < lists_.size(); ++number) {
    const List& list = lists_[number];
    file.add_array(list_path(number, list.characters ? "lengths" : "values"), list.numbers);
    if (list.characters) file.add_bytes(list_path(number, "values"), *list.characters);
  }
}

void restore_long_lists(Config& config, const VariableReader& file, size_t most_items) {
  LongListReader(file, most_items).restore(config);
}

}  // namespace lamina::io
