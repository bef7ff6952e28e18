#include "ir/codec.h"

#include <bit>

#include "ir/storage.h"

namespace lamina::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are written little-endian");

// A damaged config must not exhaust the stack.
constexpr int deepest_config = 512;

}  // namespace

void Encoder::raw(std::string_view bytes) {
  // The room for what follows keeps a large tensor from being moved for the sake of a checksum.
  const size_t needed = bytes_.size() + bytes.size();
  if (needed > bytes_.capacity()) bytes_.reserve(needed + 1024);
  bytes_ += bytes;
}

void Encoder::write_number(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
}

void Encoder::text(std::string_view value) {
  number(value.size());
  raw(value);
}

void Encoder::spec(const Spec& value) {
  number(value.dtype);
  number(value.rank());
  for (const Dim length : value.shape) number(length.known() ? static_cast<uint64_t>(length.code()) + 1 : 0);
}

void Encoder::tensor(const Tensor& value) {
  spec(value.spec());
  raw({elements_of<char>(value), value.spec().bytes()});
}

void Encoder::config(const Config& value) {
  using Kind = Config::Kind;
  // Bytes are text with a flag.
  number(value.kind() == Kind::bytes ? Kind::text : value.kind());
  switch (value.kind()) {
    case Kind::null: return;
    case Kind::boolean: return number(value.as_bool());
    case Kind::integer: return number(value.as_integer());
    case Kind::real: return number(std::bit_cast<uint64_t>(value.as_real()));
    case Kind::text: number(false); return text(value.as_text());
    case Kind::bytes: number(true); return text(value.as_bytes());
    case Kind::list:
      number(value.items().size());
      for (const Config& item : value.items()) config(item);
      return;
    case Kind::map:
      number(value.keys().size());
      for (const std::string& key : value.keys()) text(key);
      for (const std::string& key : value.keys()) config(value.at(key));
  }
}

std::string_view Decoder::take(uint64_t size) {
  require(size <= rest_.size(), "they end too early.");
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

uint64_t Decoder::number() {
  uint64_t read = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1)[0]);
    read |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return read;
  }
  refuse("a number has more than 64 bits.");
}

uint64_t Decoder::number_up_to(uint64_t last) {
  const uint64_t read = number();
  require(read <= last, "they have the unknown kind {}.", read);
  return read;
}

std::string Decoder::text() { return std::string(take(number())); }

Spec Decoder::spec() {
  Spec read{.dtype = static_cast<DType>(number_up_to(dtype_count - 1))};
  for (uint64_t left = number(); left > 0; --left) read.shape.emplace_back(number() - 1);
  return read;
}

Tensor Decoder::tensor() {
  const Spec read = spec();
  require(read.shape.known(), "a tensor has the shape {}.", read.shape);
  return checked_tensor(read, take(read.bytes()));
}

Config Decoder::config_at(int depth) {
  using Kind = Config::Kind;
  require(depth < deepest_config, "a config is nested more than {} levels deep.", deepest_config);
  switch (choice(Kind::map)) {
    case Kind::null: return {};
    case Kind::boolean: return choice(true);
    case Kind::integer: return static_cast<int64_t>(number());
    case Kind::real: return std::bit_cast<double>(number());
    case Kind::text: return choice(true) ? Config::bytes(text()) : text();
    case Kind::list: {
      Config list = Config::list();
      for (uint64_t left = number(); left > 0; --left) list.push_back(config_at(depth + 1));
      return list;
    }
    default: {
      std::vector<std::string> keys;
      for (uint64_t left = number(); left > 0; --left) keys.push_back(text());
      Config map = Config::map();
      for (const std::string& key : keys) map.set(key, config_at(depth + 1));
      return map;
    }
  }
}

void Decoder::finish() const { require(rest_.empty(), "{} bytes are left over.", rest_.size()); }

std::string encoded(const Config& config) {
  Encoder encoder;
  encoder.config(config);
  return std::move(encoder).finish();
}

Config decoded_config(std::string_view bytes) { return Decoder(bytes).config(); }

std::string encoded(const Tensors& tensors) {
  Encoder encoder;
  encoder.number(tensors.size());
  for (const Tensor& tensor : tensors) encoder.tensor(tensor);
  return std::move(encoder).finish();
}

Tensors decoded_tensors(std::string_view bytes) {
  Decoder decoder(bytes);
  Tensors tensors;
  for (uint64_t left = decoder.number(); left > 0; --left) tensors.push_back(decoder.tensor());
  return tensors;
}

Tensor checked_tensor(const Spec& spec, std::string_view bytes) {
  require(spec.shape.known() && bytes.size() == spec.bytes(), "a tensor of {} is stored with {} bytes.", spec,
          bytes.size());
  require(spec.dtype != DType::boolean || bytes.find_first_not_of(std::string_view("\0\1", 2)) == std::string::npos,
          "a bool is neither 0 nor 1.");
  return tensor_from_bytes(spec, bytes.data(), bytes.size());
}

}  // namespace lamina::detail
