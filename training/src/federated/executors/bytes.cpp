// Types and values as bytes. docs/executors.md gives the format. Kinds are written as the numbers of their enums.

#include <lamina/graph/detail/storage.h>
#include <lamina/io/detail/checksum.h>

#include <bit>
#include <cstring>

#include "federated/executors/nodes.h"
#include "federated/executors/stored_graph.h"

namespace lamina::federated {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors and checksums are written little-endian");

constexpr std::string_view value_mark = "LFV", type_mark = "LFT";
constexpr char format_version = 1;
constexpr size_t head_size = value_mark.size() + 1;

/// A stored graph has its tensors as hexadecimal text. Such text is written as the bytes that it spells.
constexpr std::string_view hex_digits = "0123456789abcdef";

class Writer {
 public:
  explicit Writer(std::string_view mark) : bytes_(std::string(mark) + format_version) {}

  std::string finish() && {
    const uint32_t checksum = io::checksum(bytes_);
    raw(&checksum, sizeof checksum);
    return std::move(bytes_);
  }

  void write(const Type& type) {
    const Type::Node& node = type.node();
    number(node.kind);
    if (node.kind == Type::Kind::tensor) write(node.spec);
    if (node.kind == Type::Kind::placed) write_place(node.placement, node.all_equal);
    if (node.kind != Type::Kind::structure) return write_each(node.parts);
    write(node.parts);
    write(node.names);
  }

  void write(const Value& value) {
    number(value.kind());
    switch (value.kind()) {
      case Value::Kind::tensor:
        write(value.tensor().spec());
        return raw(detail::bytes_of(value.tensor()), value.tensor().spec().bytes());
      case Value::Kind::structure: write(value.items()); return write(value.names());
      case Value::Kind::sequence: return write(value.items());
      case Value::Kind::computation: return write(value.computation());
      case Value::Kind::placed:
        write_place(value.placement(), value.all_equal());
        return value.all_equal() ? write(value.member()) : write(value.items());
      case Value::Kind::placement: return number(value.placement());
      case Value::Kind::intrinsic: return write(value.intrinsic_name());
    }
  }

 private:
  void raw(const void* data, size_t size) {
    // With room for what follows, so that a large tensor is not moved for the sake of the checksum.
    if (bytes_.capacity() - bytes_.size() < size) bytes_.reserve(bytes_.size() + size + 1024);
    bytes_.append(static_cast<const char*>(data), size);
  }

  /// Seven bits a byte, the lowest first.
  template <class Number>
  void number(Number given) {
    auto rest = static_cast<uint64_t>(given);
    for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
    bytes_ += static_cast<char>(rest);
  }

  void write_place(Placement placement, bool all_equal) {
    number(placement == Placement::server ? 0 : all_equal ? 1 : 2);
  }

  template <class Item>
  void write_each(const std::vector<Item>& items) {
    for (const Item& item : items) write(item);
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    number(items.size());
    write_each(items);
  }

  void write(const std::string& text) {
    number(text.size());
    bytes_ += text;
  }

  void write(const Spec& spec) {
    number(spec.dtype);
    number(spec.rank());
    for (const Dim length : spec.shape) number(length.known() ? static_cast<uint64_t>(length.code()) + 1 : 0);
  }

  void write(const Computation& computation) {
    using Kind = Computation::Kind;
    const Computation::Node& node = computation.node();
    number(node.kind);
    switch (node.kind) {
      case Kind::graph: write(node.type); return write(node.graph->config());
      case Kind::constant: write(node.type); return write(*node.constant);
      case Kind::host:
      case Kind::reference: write(node.type); return write(node.name);
      case Kind::lambda:
        write(node.type.parameter());
        write(node.name);
        break;
      case Kind::block: write(node.local_names); break;
      case Kind::structure: write(node.parts); return write(node.type.names());
      case Kind::selection: number(node.index); break;
      case Kind::call: break;
    }
    write_each(node.parts);
  }

  void write(const Config& config) {
    number(config.kind());
    switch (config.kind()) {
      case Config::Kind::null: return;
      case Config::Kind::boolean: return number(config.as_bool());
      case Config::Kind::integer: return number(config.as_integer());
      case Config::Kind::real: return number(std::bit_cast<uint64_t>(config.as_real()));
      case Config::Kind::text: return write_packed(config.as_text());
      case Config::Kind::list: return write(config.items());
      case Config::Kind::map:
        write(config.keys());
        for (const std::string& key : config.keys()) write(config.at(key));
    }
  }

  void write_packed(const std::string& text) {
    const bool is_hex = text.size() % 2 == 0 && text.find_first_not_of(hex_digits) == std::string::npos;
    number(is_hex);
    if (!is_hex) return write(text);
    number(text.size() / 2);
    const auto digit = [&](size_t i) { return text[i] <= '9' ? text[i] - '0' : text[i] - 'a' + 10; };
    for (size_t i = 0; i < text.size(); i += 2) bytes_ += static_cast<char>(16 * digit(i) + digit(i + 1));
  }

  std::string bytes_;
};

/// It builds all through the public constructors, so it checks what they check.
class Reader {
 public:
  Reader(std::string_view bytes, std::string_view mark) {
    uint32_t checksum = 0;
    require(bytes.size() >= head_size + sizeof checksum && bytes.starts_with(mark), "they do not begin as one does.");
    require(bytes[mark.size()] == format_version,
            "they are in version {} of the format, and this lamina reads version {}.",
            int{static_cast<uint8_t>(bytes[mark.size()])}, int{format_version});
    std::memcpy(&checksum, bytes.data() + bytes.size() - sizeof checksum, sizeof checksum);
    bytes.remove_suffix(sizeof checksum);
    require(checksum == io::checksum(bytes), "they are damaged or cut short.");
    rest_ = bytes.substr(head_size);
  }

  void finish() const { require(rest_.empty(), "{} bytes are left over.", rest_.size()); }

  Type type() {
    const Level level(levels_);
    switch (choice(Type::Kind::placement)) {
      case Type::Kind::tensor: {
        const Spec read = spec();
        return Type::tensor(read.shape, read.dtype);
      }
      case Type::Kind::structure: return structure(&Reader::type);
      case Type::Kind::sequence: return Type::sequence(type());
      case Type::Kind::function: {
        const Type parameter = type();
        return Type::function(parameter, type());
      }
      case Type::Kind::placed: {
        const int place = choice(2);
        return place == 0 ? Type::at_server(type()) : Type::at_clients(type(), place == 1);
      }
      default: return Type::of_placements();
    }
  }

  Value value() {
    const Level level(levels_);
    switch (choice(Value::Kind::intrinsic)) {
      case Value::Kind::tensor: return tensor();
      case Value::Kind::structure: return structure(&Reader::value);
      case Value::Kind::sequence: return Value::sequence(list(&Reader::value));
      case Value::Kind::computation: return computation();
      case Value::Kind::placed: {
        const int place = choice(2);
        if (place == 2) return Value::at_clients(list(&Reader::value));
        return place == 0 ? Value::at_server(value()) : Value::at_all_clients(value());
      }
      case Value::Kind::placement: return choice(Placement::clients);
      default: return Value::intrinsic(text());
    }
  }

 private:
  /// The constructors see the nesting only on the way out. A value may hold a computation, and that a value or a type.
  struct Level {
    explicit Level(int& counter) : count(counter) { level_above(++count / 4); }
    ~Level() { --count; }
    int& count;
  };

  std::string_view take(uint64_t size) {
    require(size <= rest_.size(), "they end too early.");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number() {
    uint64_t read = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      read |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return read;
    }
    refuse("a number has more than 64 bits.");
  }

  template <class Choice>
  Choice choice(Choice last) {
    const uint64_t read = number();
    require(read <= static_cast<uint64_t>(last), "they have the unknown kind {}.", read);
    return static_cast<Choice>(read);
  }

  std::string text() { return std::string(take(number())); }

  template <class Item>
  std::vector<Item> list(Item (Reader::*read)()) {
    std::vector<Item> items;
    for (uint64_t left = number(); left > 0; --left) items.push_back((this->*read)());
    return items;
  }

  template <class Item>
  Item structure(Item (Reader::*read)()) {
    std::vector<Item> items = list(read);
    return Item::structure(std::move(items), list(&Reader::text));
  }

  Spec spec() {
    Spec read{.dtype = choice(DType::boolean)};
    for (const uint64_t length : list(&Reader::number)) read.shape.emplace_back(length - 1);
    return read;
  }

  Tensor tensor() {
    const Spec read = spec();
    require(read.shape.known(), "a tensor has the shape {}.", read.shape);
    const std::string_view values = take(read.bytes());
    require(read.dtype != DType::boolean || values.find_first_not_of(std::string_view("\0\1", 2)) == std::string::npos,
            "a bool is neither 0 nor 1.");
    return tensor_from_bytes(read, values.data(), values.size());
  }

  Computation reference() {
    Type read = type();
    return Computation::reference(text(), std::move(read));
  }

  Computation computation() {
    using Kind = Computation::Kind;
    const Level level(levels_);
    switch (choice(Kind::selection)) {
      case Kind::graph: {
        Type read = type();
        return graph_computation(config(), std::move(read));
      }
      case Kind::host: {
        const Computation named = reference();
        return Computation::host(named.name(), named.type());
      }
      case Kind::constant: {
        Type read = type();
        return Computation::constant(value(), std::move(read));
      }
      case Kind::reference: return reference();
      case Kind::lambda: {
        const Computation parameter = reference();
        return Computation::lambda(parameter, computation());
      }
      case Kind::block: {
        const auto locals = each_of(list(&Reader::text),
                                    [&](const std::string& name) { return Computation::Local(name, computation()); });
        return Computation::block(locals, computation());
      }
      case Kind::call: {
        const Computation function = computation();
        return function(computation());
      }
      case Kind::structure: return structure(&Reader::computation);
      default: {
        const uint64_t index = number();
        return computation()[index];
      }
    }
  }

  Config config() {
    const Level level(levels_);
    switch (choice(Config::Kind::map)) {
      case Config::Kind::null: return {};
      case Config::Kind::boolean: return choice(true);
      case Config::Kind::integer: return static_cast<int64_t>(number());
      case Config::Kind::real: return std::bit_cast<double>(number());
      case Config::Kind::text: return choice(true) ? hex_text() : text();
      case Config::Kind::list: return Config::list(list(&Reader::config));
      default: {
        Config map = Config::map();
        for (const std::string& key : list(&Reader::text)) map.set(key, config());
        return map;
      }
    }
  }

  std::string hex_text() {
    std::string digits;
    for (const char each : take(number())) {
      digits += hex_digits[static_cast<uint8_t>(each) / 16];
      digits += hex_digits[static_cast<uint8_t>(each) % 16];
    }
    return digits;
  }

  std::string_view rest_;
  int levels_ = 0;
};

template <class Item>
std::string written(const Item& item, std::string_view mark) {
  Writer writer(mark);
  writer.write(item);
  return std::move(writer).finish();
}

template <class Item>
Item read_whole(std::string_view bytes, std::string_view mark, Item (Reader::*read)(), const char* noun) {
  try {
    Reader reader(bytes, mark);
    Item item = (reader.*read)();
    reader.finish();
    return item;
  } catch (InputError& error) {
    error.add_context(format_text("cannot read these {} bytes as a {}: ", bytes.size(), noun));
    throw;
  }
}

}  // namespace

std::string to_bytes(const Value& value) { return written(value, value_mark); }
std::string to_bytes(const Type& type) { return written(type, type_mark); }
Value value_from_bytes(std::string_view bytes) { return read_whole(bytes, value_mark, &Reader::value, "value"); }
Type type_from_bytes(std::string_view bytes) { return read_whole(bytes, type_mark, &Reader::type, "type"); }

}  // namespace lamina::federated
