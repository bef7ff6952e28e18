// Types and values as bytes. docs/internals/formats.md gives the format. Kinds are written as the numbers of their
// enums.

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/containers.h>

#include <cstring>

#include "federated/executors/nodes.h"
#include "federated/executors/stored_graph.h"

namespace lamina::federated {
namespace {

constexpr std::string_view value_mark = "LFV", type_mark = "LFT";
constexpr char format_version = 1;
constexpr size_t head_size = value_mark.size() + 1;

class Writer : detail::Encoder {
 public:
  explicit Writer(std::string_view mark) { raw(std::string(mark) + format_version); }

  std::string finish() && {
    const uint32_t checksum = io::checksum(bytes());
    raw({reinterpret_cast<const char*>(&checksum), sizeof checksum});
    return std::move(*this).Encoder::finish();
  }

  void write(const Type& type) {
    const Type::Node& node = type.node();
    number(node.kind);
    if (node.kind == Type::Kind::tensor) spec(node.spec);
    if (node.kind == Type::Kind::placed) write_place(node.placement, node.all_equal);
    if (node.kind != Type::Kind::structure) return write_each(node.parts);
    write(node.parts);
    write(node.names);
  }

  void write(const Value& value) {
    number(value.kind());
    switch (value.kind()) {
      case Value::Kind::tensor: return tensor(value.tensor());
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

  void write(const std::string& name) { text(name); }

  void write(const Computation& computation) {
    using Kind = Computation::Kind;
    const Computation::Node& node = computation.node();
    number(node.kind);
    switch (node.kind) {
      case Kind::graph: write(node.type); return config(node.graph->config());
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
};

/// The bytes between the head and the checksum.
std::string_view checked_body(std::string_view bytes, std::string_view mark) {
  uint32_t checksum = 0;
  require(bytes.size() >= head_size + sizeof checksum && bytes.starts_with(mark), "they do not begin as one does.");
  require(bytes[mark.size()] == format_version,
          "they are in version {} of the format, and this lamina reads version {}.",
          int{static_cast<uint8_t>(bytes[mark.size()])}, int{format_version});
  std::memcpy(&checksum, bytes.data() + bytes.size() - sizeof checksum, sizeof checksum);
  bytes.remove_suffix(sizeof checksum);
  require(checksum == io::checksum(bytes), "they are damaged or cut short.");
  return bytes.substr(head_size);
}

/// lamina 0.1.0 wrote any text as bytes if it could be read as hexadecimal, such as the name "face". In a stored graph
/// only the key "bytes" holds real ones.
Config with_names_as_text(const Config& config) {
  if (config.kind() == Config::Kind::bytes) return config.spelling();
  if (config.is_list()) return Config::list(each_of(config.items(), with_names_as_text));
  if (!config.is_map()) return config;
  Config map = Config::map();
  for (const std::string& key : config.keys())
    map.set(key, key == "bytes" && config.find("dtype") ? config.at(key) : with_names_as_text(config.at(key)));
  return map;
}

/// The reader builds all through the public constructors, so it checks what they check.
class Reader : public detail::Decoder {
 public:
  Reader(std::string_view bytes, std::string_view mark) : Decoder(checked_body(bytes, mark)) {}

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

  std::string name() { return text(); }

  template <class Item>
  std::vector<Item> list(Item (Reader::*read)()) {
    std::vector<Item> items;
    for (uint64_t left = number(); left > 0; --left) items.push_back((this->*read)());
    return items;
  }

  template <class Item>
  Item structure(Item (Reader::*read)()) {
    std::vector<Item> items = list(read);
    return Item::structure(std::move(items), list(&Reader::name));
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
        return graph_computation(with_names_as_text(config()), std::move(read));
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
        const auto locals = each_of(list(&Reader::name),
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
