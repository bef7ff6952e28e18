#include "distributed/wire.h"

#include <lamina/graph/detail/storage.h>

#include <cstring>

#include "functions/stored_values.h"

namespace lamina::detail {
namespace {

template <class Number>
void put(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void put_text(std::string& bytes, const std::string& text) {
  put(bytes, text.size());
  bytes += text;
}

void put_config(std::string& bytes, const Config& config) {
  put(bytes, config.kind());
  switch (config.kind()) {
    case Config::Kind::null: return;
    case Config::Kind::boolean: return put(bytes, config.as_bool());
    case Config::Kind::integer: return put(bytes, config.as_integer());
    case Config::Kind::real: return put(bytes, config.as_real());
    case Config::Kind::text: return put_text(bytes, config.as_text());
    case Config::Kind::list:
      put(bytes, config.items().size());
      for (const Config& item : config.items()) put_config(bytes, item);
      return;
    case Config::Kind::map:
      put(bytes, config.keys().size());
      for (const std::string& key : config.keys()) {
        put_text(bytes, key);
        put_config(bytes, config.at(key));
      }
  }
}

std::string_view take(std::string_view& bytes, size_t size) {
  if (size > bytes.size()) throw Error("a message from another rank is cut short. All must run the same lamina.");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

template <class Number>
Number take_number(std::string_view& bytes) {
  Number number;
  std::memcpy(&number, take(bytes, sizeof(number)).data(), sizeof(number));
  return number;
}

std::string take_text(std::string_view& bytes) {
  const auto size = take_number<size_t>(bytes);
  return std::string(take(bytes, size));
}

Config take_config(std::string_view& bytes) {
  Config config;
  switch (take_number<Config::Kind>(bytes)) {
    case Config::Kind::null: break;
    case Config::Kind::boolean: return take_number<bool>(bytes);
    case Config::Kind::integer: return take_number<int64_t>(bytes);
    case Config::Kind::real: return take_number<double>(bytes);
    case Config::Kind::text: return take_text(bytes);
    case Config::Kind::list:
      config = Config::list();
      for (auto left = take_number<size_t>(bytes); left > 0; --left) config.push_back(take_config(bytes));
      break;
    case Config::Kind::map:
      config = Config::map();
      for (auto left = take_number<size_t>(bytes); left > 0; --left) {
        const std::string key = take_text(bytes);
        config.set(key, take_config(bytes));
      }
  }
  return config;
}

}  // namespace

std::string packed(const Config& config) {
  std::string bytes;
  put_config(bytes, config);
  return bytes;
}

Config unpacked(std::string_view bytes) { return take_config(bytes); }

Config packed_tensors(const Tensors& tensors) {
  Config list = Config::list();
  for (const Tensor& tensor : tensors) {
    Config item = write_spec(tensor.spec());
    item.set("bytes", std::string(reinterpret_cast<const char*>(bytes_of(tensor)), tensor.spec().bytes()));
    list.push_back(std::move(item));
  }
  return list;
}

Tensors unpacked_tensors(const Config& config) {
  Tensors tensors;
  for (const Config& item : config.items()) {
    const std::string& bytes = item.at("bytes").as_text();
    tensors.push_back(tensor_from_bytes(read_spec(item), bytes.data(), bytes.size()));
  }
  return tensors;
}

}  // namespace lamina::detail
