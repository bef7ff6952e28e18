// Standard input has no file name to show what it holds, so its first bytes and the model decide.

#include "data/piped_input.h"

#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/streams.h>
#include <lamina/io/internal/tables.h>
#include <lamina/io/internal/text.h>
#include <lamina/io/yaml.h>

#include <algorithm>

#include "core/model/provenance.h"
#include "data/text_inputs.h"

namespace lamina::detail {
namespace {

/// Whether its first line is a header with the column `text`.
bool heads_texts(std::string_view start) {
  const size_t end = start.find_first_of("\r\n");
  std::string line(start.substr(0, end));
  // What is left is the same in each of a table's encodings.
  std::erase_if(line, [](unsigned char c) { return c == '"' || c == 0 || c > 127; });
  std::ranges::replace_if(
      line, [](char c) { return c == ';' || c == '\t'; }, ',');
  const bool has_rows = start.find_first_not_of("\r\n", end) != std::string_view::npos;
  return has_rows && io::folded("," + line + ",").find(",text,") != std::string::npos;
}

/// The key of a source that reads it, or null for an array.
const char* kind_of_input(const Model& model, std::string_view start) {
  if (io::format_of(io::standard_input_path) != io::FileFormat::other) return nullptr;
  const std::optional<Encoding> encoding = encoding_of(model);
  const bool reads_text = takes_text(model, 0);
  const bool may_be_picture = encoding ? encoding->has_pictures : !reads_text;
  if (may_be_picture && io::picture_format_of(start) != io::PictureFormat::other) return "images";
  if (encoding && (!encoding->features.empty() || !encoding->source.text.empty() || !encoding->source.image.empty()))
    return "csv";
  if (reads_text) return heads_texts(start) ? "csv" : "texts";
  return encoding ? "images" : nullptr;
}

}  // namespace

std::vector<std::string> with_piped_input(const Model& model, std::vector<std::string> x, const std::string& output) {
  const std::string path = io::standard_input_path;
  std::optional<std::string> start;
  const auto read = [&]() -> const std::string& {
    if (start) return *start;
    io::require_not_input(output, {path});
    located({path}, [&] {
      start = io::keep_standard_input(io::largest_table_bytes);
      require(io::format_of(path) != io::FileFormat::hdf5, "HDF5 is read only from a file. Give the file's name.");
    });
    return *start;
  };
  for (std::string& name : x) {
    if (name.starts_with('{')) {
      Config source = parse_yaml(name, "--x");
      for (const char* key : {"csv", "texts", "images"}) {
        const Config* given = source.find(key);
        if (given == nullptr || !given->is_text() || !io::is_standard_input(given->as_text())) continue;
        read();
        source.set(key, path);
        name = io::to_json(source);
      }
    } else if (io::is_standard_input(name)) {
      const char* kind = kind_of_input(model, read());
      name = kind != nullptr ? format_text("{{{}: {}}}", kind, path) : path;
    } else if (const size_t colon = name.find(':'); io::is_standard_input(name.substr(0, colon))) {
      read();
      name.replace(0, colon, path);
    }
  }
  return x;
}

}  // namespace lamina::detail
