// NumPy's format, versions 1 to 3: the magic, the version, the header's length, a Python dict, the values.

#include <lamina/graph/error.h>
#include <lamina/io/yaml.h>

#include "arrays/formats.h"

namespace lamina::io {
namespace {

using Kind = ElementType::Kind;

/// NumPy's letters, in the order of Kind.
constexpr std::string_view kind_letters = "biuf";

/// With brackets for its parentheses, the dict is YAML.
Config parse_dict(std::string_view dict) {
  std::string yaml;
  for (const char c : dict) {
    const bool marks_python2_long = c == 'L' && !yaml.empty() && yaml.back() >= '0' && yaml.back() <= '9';
    if (c == '(' || c == ')') {
      yaml += c == '(' ? '[' : ']';
    } else if (!marks_python2_long) {
      yaml += c;
    }
  }
  return parse_yaml(yaml);
}

/// `descr` is like "<f4".
ElementType element_type_named(const Config& descr) {
  require(descr.is_text(), "the array holds records with named fields, not plain numbers.");
  const std::string& name = descr.as_text();
  const char letter = name.size() > 1 ? name[1] : '?';
  require(letter != 'U' && letter != 'S', "the array holds text, not numbers.");
  require(letter != 'O', "the array holds Python objects, not numbers. Are its rows of different lengths?");
  const size_t kind = kind_letters.find(letter);
  const size_t bytes = name.size() == 3 ? static_cast<size_t>(name[2] - '0') : 0;
  require(kind != std::string_view::npos && std::has_single_bit(bytes) && bytes <= (letter == 'b' ? 1 : 8) &&
              (letter != 'f' || bytes > 1),
          "the array has NumPy's type '{}'. lamina reads bool, integers, and floats of 16 to 64 bits.", name);
  ElementType type = {static_cast<Kind>(kind), bytes};
  if (name[0] == '<' || name[0] == '>') type.order = name[0] == '<' ? std::endian::little : std::endian::big;
  return type;
}

}  // namespace

ArrayLayout read_npy_header(ByteSource& source) {
  std::array<unsigned char, 4> start = {};
  source.read(start.data(), start.size());
  require(start[0] == 'P' && start[1] == 'Y', "the npy header is damaged.");
  const int version = start[2];
  require(version >= 1 && version <= 3, "this is npy version {}; lamina reads versions 1 to 3.", version);

  std::array<unsigned char, 4> digits = {};
  source.read(digits.data(), version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = digits.size(); i-- > 0;) length = length * 256 + digits[i];
  require(length <= size_t{1} << 20, "the npy header is damaged: it claims to be {} bytes long.", length);
  std::string dict(length, '\0');
  source.read(dict.data(), length);

  ArrayLayout layout;
  Config descr;
  try {
    const Config header = parse_dict(dict);
    descr = header.at("descr");
    layout.fortran_order = header.at("fortran_order").as_bool();
    for (const Config& dim : header.at("shape").items()) layout.shape.emplace_back(dim.as_integer());
  } catch (const InputError& error) {
    refuse("the npy header is damaged: {}", error.cause());
  }
  require(layout.shape.known(), "the npy header is damaged: its shape has a negative length.");
  layout.element = element_type_named(descr);
  return layout;
}

std::string npy_header(const Spec& spec) {
  const ElementType type = element_type_of(spec.dtype);
  std::string descr = type.order == std::endian::little ? "<" : ">";
  descr += kind_letters[static_cast<size_t>(type.kind)];
  std::string dict =
      format_text("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}", descr, type.bytes, spec.shape);
  // The values start at a multiple of 64 bytes.
  constexpr size_t prefix_bytes = 10;
  dict.append(63 - (prefix_bytes + dict.size()) % 64, ' ');
  dict += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() % 256),
                                          static_cast<char>(dict.size() / 256)};
  return "\x93NUMPY" + version_and_length + dict;
}

}  // namespace lamina::io
